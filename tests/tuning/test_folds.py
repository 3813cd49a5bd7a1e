"""Folds, splits and resamples are a function of the data, and not of their arrangement."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import Case

import hdstats as hd
from hdstats.mixtures.search import Search
from hdstats.tuning.folds import Units


def dealt(model):
    folds = Units(model.problem.sample).deal(4, np.random.default_rng(0))
    return np.array([folds(fold) for fold in range(4)])


def arrangements(n, p):
    rng = np.random.default_rng(1)
    return [(np.arange(n), np.arange(p)[::-1]), (rng.permutation(n), rng.permutation(p))]


COLUMNS = {
    "continuous": lambda rng: rng.normal(size=(80, 100)),
    "genotypes": lambda rng: rng.binomial(2, 0.3, (80, 100)).astype(float),
    "rare": lambda rng: 1.0 * (rng.random((80, 600)) < 0.02),
}


@pytest.mark.parametrize("columns", COLUMNS)
@pytest.mark.parametrize("repeated", [False, True])
def test_rows_with_tied_responses_keep_their_folds(columns, repeated):
    rng = np.random.default_rng(0)
    X, y, counts = COLUMNS[columns](rng), rng.integers(2, size=80), rng.integers(1, 2 + repeated, 80)
    expected = dealt(hd.GLM(y, X, "binomial", freq_weights=counts))
    for store, (rows, order) in zip((np.array, sparse.csc_array), arrangements(*X.shape), strict=True):
        moved = store((X * rng.choice([-3, 1e-4, 1e5], X.shape[1]))[rows][:, order])
        assert_array_equal(dealt(hd.GLM(y[rows], moved, "binomial", freq_weights=counts[rows])), expected[:, rows])


def test_subjects_that_differ_only_in_their_histories():
    """No row is unique, so only a subject's other rows tell it apart. Equal subjects may swap."""
    rng, subject = np.random.default_rng(0), np.arange(120) // 4
    X, y = np.column_stack([np.arange(120) % 4, subject % 2]), rng.integers(2, size=120)
    history = np.bincount(subject, y * 2.0 ** X[:, 0] + 4 * X[:, 1])[subject]
    expected = [sorted(history[fold > 0]) for fold in dealt(hd.GLMM(y, X, subject, family="binomial"))]
    for rows, order in arrangements(120, 2):
        folds = dealt(hd.GLMM(y[rows], X[rows][:, order], 7 * subject[rows] % 31, family="binomial"))
        assert [sorted(history[rows][fold > 0]) for fold in folds] == expected


def test_a_column_that_is_balanced_in_each_class():
    y, X = np.arange(40) % 2, (np.arange(40) // 20)[:, None]
    rows = np.random.default_rng(0).permutation(40)
    first, second = (dealt(hd.GLM(y[at], X[at], "binomial")) @ (X[at, 0] * (1 + 20 * y[at])) for at in (..., rows))
    assert_array_equal(first, second)


@pytest.mark.parametrize("kind", ["binomial", "poisson"])
def test_cross_validation_with_the_columns_reversed(kind):
    case = Case(kind, p=40)
    first, second = (case.model(X=X, penalty="lasso").fit(select="cv") for X in (case.X, case.X[:, ::-1]))
    assert_allclose(first.tuning["score"].iloc[:30], second.tuning["score"].iloc[:30], rtol=1e-3)
    assert first.lam == pytest.approx(second.lam)


def test_portfolios_of_rounded_returns():
    returns = np.random.default_rng(0).choice([-0.01, 0, 0.01], (60, 6)) * [1, 1, 1, 2, 2, 3]
    expected = hd.portfolio(returns).fit().lam
    for rows, order in arrangements(60, 6):
        assert hd.portfolio(returns[rows][:, order]).fit().lam == pytest.approx(expected)


def test_a_mixtures_starts_follow_the_columns():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(80, 20)), rng.normal(size=80)
    first, second = (Search(hd.LM(y, each).problem, 0).starts(2, 20, 1)[0] for each in (X, X[:, ::-1].copy()))
    assert_allclose(first.variances, second.variances, rtol=1e-6)
