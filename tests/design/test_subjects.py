"""Groups and random effects given as arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hdstats.design import design_from_arrays


def locate(training, new):
    design = design_from_arrays(np.arange(4), np.arange(4), groups=training)
    return design.encoder.new_rows(np.zeros(len(new)), np.arange(1), random=True, groups=new).random[0].codes.tolist()


def test_the_default_is_a_random_intercept(y, X, groups):
    random = design_from_arrays(y, X, groups=10 - groups).random[0]
    assert (random.factor, random.names, random.blocks) == ("group", ("Intercept",), ((0,),))
    assert_array_equal(random.levels[random.codes], 10 - groups)
    assert_array_equal(random.Z, np.ones((12, 1)))


def test_exog_re_is_used_as_given(y, X, groups):
    Z = np.c_[X[:, 0], np.ones(12), X[:, 1]]
    random = design_from_arrays(y, X, groups=pd.Series(groups, name="id"), exog_re=Z).random[0]
    assert (random.factor, random.names, random.blocks) == ("id", ("z0", "Intercept", "z2"), ((0, 1, 2),))
    assert_array_equal(random.Z, Z)
    assert not np.shares_memory(random.Z, Z)
    assert design_from_arrays(y, X, groups=groups, exog_re=pd.Series(y, name="time")).random[0].names == ("time",)


def test_a_subject_whose_rows_are_all_dropped_is_gone(y, X, groups):
    assert list(design_from_arrays(y, X, groups=groups, weights=groups != 1).random[0].levels) == [0, 2, 3]


def test_repeated_rows_count_as_visits(y, X):
    assert len(design_from_arrays(y, X, groups=np.arange(12), freq_weights=np.full(12, 2)).random[0].levels) == 12


DAYS = np.array(["2020-01-01", "2020-01-02"], dtype="datetime64[ns]")


@pytest.mark.parametrize(
    ("training", "new", "codes"),
    [
        ([1, 1, 2, 2], [2.0, 3.0, np.nan], [1, -1, -2]),
        ([1.0, 1.0, 2.0, 2.0], pd.Categorical([2, 1]), [1, 0]),
        (pd.Categorical(list("aabb"), ["b", "a"]), ["a", "c", ""], [1, -1, -2]),
        (["1.1", "1.1", "1.2", "1.2"], ["1.10"], [-1]),
        ([2**60, 2**60, 5, 5], pd.array([2**60 + 1, 2**60, None]), [-1, 1, -2]),
        (np.repeat(DAYS, 2), pd.Series(DAYS[::-1].astype("datetime64[s]")), [1, 0]),
    ],
)
def test_subjects_are_recognised_across_dtypes(training, new, codes):
    assert locate(training, new) == codes


@pytest.mark.parametrize(
    ("training", "new"),
    [
        ([1, 1, 2, 2], ["1"]),
        ([1.0, 1.0, 2.0, 2.0], ["01"]),
        (["001", "001", "002", "002"], [1]),
        (["a", "a", "b", "b"], ["A"]),
        (["a", "a", "b", "b"], ["b "]),
        (np.repeat(DAYS, 2), ["2020-01-02"]),
    ],
)
def test_a_near_miss_is_never_a_new_subject(training, new):
    with pytest.raises(ValueError, match="where the model was fitted with"):
        locate(training, new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a"] * 12}, r"single subject \('a'\)"),
        ({"groups": [1, "1", 2] * 4}, "both 1 and '1'"),
        ({"groups": [1, None, 2] * 4}, r"'group' \(4\)"),
        ({"groups": np.ones((12, 2))}, "groups must have one value for each"),
        ({"groups": None, "exog_re": np.ones(12)}, "exog_re needs groups"),
        ({"exog_re": np.ones(5)}, "exog_re has 5 rows"),
        ({"exog_re": np.ones((12, 0))}, "no columns"),
        ({"exog_re": np.zeros(12)}, "'z0' is zero"),
        ({"exog_re": np.ones((12, 2)) * [1, 2]}, "'z1' is collinear with 'Intercept'"),
        ({"exog_re": [np.nan] + [1] * 11}, r"'z0' \(1\)"),
    ],
)
def test_bad_random_effects(y, X, groups, options, message):
    with pytest.raises(ValueError, match=message):
        design_from_arrays(y, X, **{"groups": groups, **options})
