"""The forms of a binomial response."""

import numpy as np
import pandas as pd
import pytest

from hdstats.design import design_from_arrays
from hdstats.likelihoods.glm.response import BinomialCoding

X = np.arange(4.0)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([1, 0, 0, 1], None),
        ([True, False, False, True], (False, True)),
        (["yes", "no", "no", "yes"], ("no", "yes")),
        (np.array(["yes", "no", "no", "yes"]), ("no", "yes")),
        (pd.Categorical(["dead", "well", "well", "dead"], ["unused", "well", "dead"]), ("well", "dead")),
        ([2, 1, 1, 2], (1, 2)),
        ([1.0, -1.0, -1.0, 1.0], (-1, 1)),
    ],
)
def test_two_classes(y, classes):
    design = design_from_arrays(y, X, coding=BinomialCoding())
    assert (design.y.tolist(), design.response.classes, design.response.trials) == ([1, 0, 0, 1], classes, None)


def test_proportions():
    assert design_from_arrays([0.2, 0.8, 0.2, 0.8], X, coding=BinomialCoding()).y.tolist() == [0.2, 0.8, 0.2, 0.8]


@pytest.mark.parametrize("convert", [list, np.array, pd.DataFrame])
def test_counts(convert):
    design = design_from_arrays(convert([[1, 3], [0, 0], [2, 0], [np.nan, 1]]), X, coding=BinomialCoding())
    assert (design.y.tolist(), design.response.trials.tolist()) == ([0.25, 1], [4, 2])
    assert design.dropped == {"no response": 1, "no trials": 1}


def test_labels_with_gaps():
    design = design_from_arrays(["a", None, " ", "b"], X, coding=BinomialCoding())
    assert (design.response.classes, design.dropped) == (("a", "b"), {"no response": 2})


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1, 1], r"only one class \(1\)"),
        (["no"] * 4, r"only one class \('no'\)"),
        ([[0, 1]] * 4, r"only one class \(failures\)"),
        (["a", "b", "c", "a"], "3 classes: 'a', 'b', 'c'"),
        (["yes", "Yes", "yes", "Yes"], "both 'Yes' and 'yes'"),
        ([0, 1, 2, 1], "holds 2 among 3 distinct values"),
        ([0.5, 1.5, 0.5, 1.5], "holds 1.5"),
        ([[1, -1]] * 4, "whole numbers.*-1"),
        ([[0.3, 0.7]] * 4, "whole numbers.*0.3"),
        ([[1, 1, 1]] * 4, "has 3 columns"),
    ],
)
def test_bad_binomial_responses(y, message):
    with pytest.raises(ValueError, match=message):
        design_from_arrays(y, X, coding=BinomialCoding())
