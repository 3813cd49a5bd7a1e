"""New rows and independent samples for a design made from arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hdstats.design import design_from_arrays

ALL = np.arange(4)


def test_arrays_are_matched_by_position(y, X):
    encoder = pickle.loads(pickle.dumps(design_from_arrays(y, X).encoder))
    for new in ([4, np.nan, 6], [[4, np.nan, 6]], pd.DataFrame([[4, np.nan, 6]], columns=["x2", "x1", "x0"])):
        assert_array_equal(encoder.new_rows(new, np.array([3, 0, 2]), random=False).X, [[6, 1, np.nan]])
    with pytest.raises(ValueError, match="has 2 columns, but the model was fitted with 3"):
        encoder.new_rows(X[:, :2], ALL, random=False)
    with pytest.raises(ValueError, match="'x1' holds inf"):
        encoder.new_rows([1, np.inf, 1], ALL, random=False)


def test_frames_are_matched_by_name(y, X):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    encoder = design_from_arrays(y, frame, intercept=False).encoder
    for new in (frame.loc[[5], ["c", "a"]], frame.loc[5][::-1], X[5]):
        assert_array_equal(encoder.new_rows(new, np.array([0, 2]), random=False).X, X[[5]][:, [0, 2]])
    assert list(encoder.new_rows(frame[5:7], np.arange(0), random=False).index) == [5, 6]
    with pytest.raises(ValueError, match="no column 'b'"):
        encoder.new_rows(frame[["a", "c"]], np.arange(3), random=False)


def test_offsets_must_be_passed_again(y, X):
    encoder = design_from_arrays(y, X, exposure=np.exp(y)).encoder
    assert_allclose(encoder.new_rows(X[:2], ALL, random=False, exposure=[np.e, np.nan]).offset, [1, np.nan])
    with pytest.raises(ValueError, match="Pass exposure="):
        encoder.new_rows(X, ALL, random=False)


def test_random_effects_of_new_rows(y, X, groups):
    Z = pd.DataFrame({"one": 1.0, "time": np.arange(12)})
    encoder = design_from_arrays(y, X, groups=groups, exog_re=Z).encoder
    for exog_re in (Z.loc[[3], ["time", "one"]], [1, 3]):
        rows = encoder.new_rows(X[3], ALL, random=True, groups=[3], exog_re=exog_re)
        assert (rows.random[0].Z.tolist(), rows.random[0].codes.tolist()) == ([[1, 3]], [3])
    assert encoder.new_rows(X[:2], ALL, random=True, groups=None).random[0].codes.tolist() == [-1, -1]
    assert encoder.new_rows(X, ALL, random=False, groups=groups).random == ()
    with pytest.raises(ValueError, match=r"Pass exog_re=.*\['one', 'time'\]"):
        encoder.new_rows(X, ALL, random=True, groups=groups)
    with pytest.raises(ValueError, match="exog_re has 3 columns"):
        encoder.new_rows(X, ALL, random=True, groups=groups, exog_re=X)


def test_an_independent_sample(y, X, groups):
    encoder = design_from_arrays(y, X, groups=groups, penalty_weights=[1, 2, 3], missing="drop").encoder
    X[0, 0] = X[1, 2] = np.nan
    sample = encoder.new_design(X, np.array([0, 3]), y=-y, groups=groups + 10, weights=np.exp(y))
    kept = np.delete(np.arange(12), 1)
    assert (sample.names, sample.penalty_weights.tolist()) == (("Intercept", "x2"), [0, 3])
    assert_array_equal([sample.X[:, 0], sample.y, sample.weights], np.array([X[:, 2], -y, np.exp(y)])[:, kept])
    rows = sample.encoder.new_rows([7, 8, 9], np.array([1]), random=True, groups=[12])
    assert (rows.X.tolist(), rows.random[0].codes.tolist()) == ([[9]], [2])
    with pytest.raises(ValueError, match="as y="):
        encoder.new_design(X, ALL, groups=groups)
    with pytest.raises(ValueError, match="as groups="):
        encoder.new_design(X, ALL, y=y)
