"""Weights that are not whole numbers count no patients."""

from functools import partial

import numpy as np
import pytest

import hdstats as hd


@pytest.mark.parametrize(
    ("model", "classes"), [(partial(hd.GLM, family="binomial"), 2), (hd.Ordinal, 3), (hd.Multinomial, 3)]
)
def test_large_weights_make_no_discoveries_of_noise(model, classes):
    rng = np.random.default_rng(0)
    y, X, weights = rng.integers(classes, size=300), rng.normal(size=(300, 12)), rng.uniform(5, 30, 300)
    result = model(y, X, weights=weights).fit()
    assert not result.selected
    assert not result.fdr().sets
    assert "Unless the weights count patients" in " ".join(
        model(y, X, weights=weights, penalty=None).fit().summary().notes
    )
