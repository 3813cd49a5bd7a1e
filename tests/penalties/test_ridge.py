import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import Case

import hdstats as hd


@pytest.mark.parametrize("p", [8, 300])
def test_trace_cp_and_leave_one_out_by_brute_force(p):
    case, rng = Case("gaussian", n=40, p=p), np.random.default_rng(0)
    weights, multipliers = rng.uniform(0.5, 2, 40), np.append([0, 0], rng.uniform(0.5, 2, p - 2))
    path = case.model(penalty="ridge", weights=weights, penalty_weights=multipliers).fit_path([5, 0.3])
    X, shares = np.column_stack([np.ones(40), case.X]), weights / weights.sum()
    variances = np.diag(np.cov(case.X.T, aweights=weights, ddof=0))
    for lam in path.lambdas:
        stiffness = np.diag(np.append(0, lam * multipliers * variances))

        def smoother(shares, stiffness=stiffness):
            return X @ np.linalg.solve(X.T * shares @ X + stiffness, X.T * shares)

        errors = [(case.y - smoother(shares * (np.arange(40) != i)) @ case.y)[i] for i in range(40)]
        hat = smoother(shares)
        assert_allclose(path.at(lam).fittedvalues, hat @ case.y, atol=1e-7)
        assert path.criteria["df"][lam] == pytest.approx(np.trace(hat))
        assert path.criteria["loo"][lam] == pytest.approx(shares @ np.square(errors))
        cp = weights @ (case.y - hat @ case.y) ** 2 + 2 * 0.49 * np.trace(hat)
        assert path.select(hd.tuning.Cp(sigma=0.7)).tuning["score"][lam] == pytest.approx(cp)
    assert path.select("loo").lam == path.criteria["loo"].idxmin()


@pytest.mark.parametrize("p", [10, 300])
def test_trace_in_a_glm(p):
    case = Case("poisson", n=60, p=p)
    result, X = case.model(penalty="ridge").fit(2.0), np.column_stack([np.ones(60), stats.zscore(case.X)])
    information = X.T * result.fittedvalues.to_numpy() @ X / 60
    expected = np.trace(np.linalg.solve(information + 2 * np.diag(np.arange(p + 1) > 0), information))
    assert result.df_model == pytest.approx(expected)
    with pytest.raises(ValueError, match="linear model"):
        result.path.select("loo")


def test_no_matrix_of_columns_by_columns():
    case = Case("gaussian", n=50, p=40000)
    tracemalloc.start()
    result = case.model(penalty="ridge").fit(100.0)
    assert 1 < result.df_model < 50
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * case.X.nbytes
