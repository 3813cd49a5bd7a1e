"""A loss written in Python."""

import numpy as np
import pytest

import hdstats as hd

C = 1.345
HUBER = {
    "value": lambda u: np.where(np.abs(u) <= C, u**2 / 2, C * np.abs(u) - C**2 / 2),
    "gradient": lambda u: np.clip(u, -C, C),
    "curvature": lambda u: np.abs(u) <= C,
}


@pytest.mark.parametrize("penalty", ["scad", None])
def test_it_equals_the_built_in_one(spoiled, penalty):
    X = spoiled.X[:, : 80 if penalty else 5]
    own, built_in = (
        hd.LM(spoiled.y, X, loss=loss, penalty=penalty).fit() for loss in (hd.losses.Custom(**HUBER), "huber")
    )
    np.testing.assert_allclose(own.params, built_in.params, atol=1e-9)
    np.testing.assert_allclose([own.scale, own.ebic], [built_in.scale, built_in.ebic])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"value": 1.0}, "value must be a function"),
        ({"value": lambda u: 1 / 0}, "value raised ZeroDivisionError"),
        ({"gradient": np.sqrt}, "gradient returned NaN"),
        ({"value": lambda u: np.sum(u**2)}, "one number for each row"),
        ({"gradient": lambda u: -np.clip(u, -C, C)}, "gradient must be the derivative of its value"),
        ({"curvature": np.ones_like}, "curvature must be the derivative of its gradient"),
        ({"value": lambda u: -np.cos(u), "gradient": np.sin, "curvature": np.cos}, "convex"),
    ],
)
def test_mistakes_show_at_once(parts, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hd.losses.Custom(**HUBER | parts)


@pytest.mark.parametrize("penalty", ["lasso", None])
def test_a_failure_inside_the_solver_is_raised(spoiled, penalty):
    loss = hd.losses.Custom(**HUBER | {"value": lambda u: np.where(u > 50, np.nan, HUBER["value"](u))})
    with pytest.raises(ValueError, match="value returned NaN"):
        hd.LM(spoiled.y, spoiled.X[:, :5], loss=loss, penalty=penalty).fit()
