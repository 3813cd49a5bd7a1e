"""Which coefficients are penalized, and how much."""

import numpy as np
import pandas as pd
import pytest

from hdstats.design import design_from_arrays


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 1, 1, 1]),
        ({"unpenalized": "x1"}, [0, 1, 0, 1]),
        ({"unpenalized": "x0 + x2"}, [0, 0, 1, 0]),
        ({"unpenalized": ["x0", 2]}, [0, 0, 1, 0]),
        ({"unpenalized": np.array([0]), "intercept": False}, [0, 1, 1]),
        ({"penalty_weights": [2, 0, 3]}, [0, 2, 0, 3]),
        ({"penalty_weights": [9, 2, 0, 3]}, [0, 2, 0, 3]),
        ({"penalty_weights": {"x2": 0.5}}, [0, 1, 1, 0.5]),
        ({"penalty_weights": pd.Series({"x2": 4, "x0": 2}), "unpenalized": 0}, [0, 0, 1, 4]),
    ],
)
def test_weights(y, X, options, expected):
    assert design_from_arrays(y, X, **options).penalty_weights.tolist() == expected


def test_only_columns_equal_to_a_random_slope_in_every_row_are_freed(y, X, groups):
    time = np.arange(12.0)
    nearly = [np.where(time == row, -1, time) for row in range(12)]
    design = design_from_arrays(y, np.column_stack([*nearly, time]), groups=groups, exog_re=np.c_[X, time])
    assert design.penalty_weights.tolist() == [0] + [1] * 12 + [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unpenalized": "x0 + X1"}, "unpenalized names 'X1'.*Did you mean 'x1'"),
        ({"unpenalized": [3]}, "position 3.*0 to 2"),
        ({"unpenalized": [True, False, True]}, "names or positions of columns, not True"),
        ({"penalty_weights": [1, 2]}, r"shape \(2,\).*3 columns"),
        ({"penalty_weights": [1, -2, 1]}, "'x1' has -2.0"),
        ({"penalty_weights": {"x2": np.inf}}, "'x2' has inf"),
        ({"penalty_weights": {"x2": None}}, "'x2' has nan"),
        ({"penalty_weights": {"x2": "high"}}, "'penalty_weights' must be numeric"),
        ({"penalty_weights": {"x22": 1}}, "penalty_weights names 'x22'.*'x2'"),
        ({"penalty_weights": pd.Series([1, 2], ["x0", "x0"])}, "'x0' more than once"),
    ],
)
def test_bad_weights(y, X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        design_from_arrays(y, X, **options)
