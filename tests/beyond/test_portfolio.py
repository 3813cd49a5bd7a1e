"""Portfolios equal cvxpy's, and no feasible trade improves them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import optimize
from sorted_support import FRENCH, MARKET, PENALTIES, RETURNS, bh, check_record, sorted_norm
from support import stored

import hdstats as hd
from hdstats.beyond.portfolios import solver

DECADE = RETURNS.iloc[:120]


def test_the_data_match_the_source():
    assert FRENCH.shape == (819, 35)
    assert FRENCH.index[[0, -1]].tolist() == ["1949-01-01", "2017-03-01"]
    assert FRENCH.iloc[-1][["MktRF", "S5M5"]].tolist() == pytest.approx([0.17, -1.07])


@pytest.mark.parametrize("case", stored("cvxpy")["portfolio"])
def test_it_equals_cvxpy(case):
    options = {name: case[name] for name in ("bounds", "target_return") if name in case}
    benchmark = MARKET if case.get("tracks") else None
    model = hd.portfolio(RETURNS[: case["rows"]], benchmark=benchmark, penalty=PENALTIES[case["penalty"]], **options)
    weights = model.fit(case["lam"]).weights
    np.testing.assert_allclose(weights, case["solution"], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(weights == 0, np.abs(case["solution"]) < 1e-7)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 9999), st.integers(4, 20), st.integers(2, 7), st.floats(0.001, 2))
def test_no_trade_within_the_bounds_improves_it(seed, n, p, lam):
    rng = np.random.default_rng(seed)
    returns, feasible = rng.normal(size=(n, p)) + rng.normal(size=(n, 1)), rng.normal(0, 0.3, p)
    feasible += (1 - feasible.sum()) / p
    lower, upper = feasible + rng.choice([0, 0.1, 0.5, np.inf], (2, p)) * [[-1], [1]]
    x, C = hd.portfolio(returns, bounds=(lower, upper)).fit(lam).weights.to_numpy(), np.cov(returns.T, ddof=0)
    assert x.sum() == pytest.approx(1, abs=1e-9)
    assert ((lower <= x) & (x <= upper)).all()
    for trade in 1e-3 * rng.integers(-1, 2, (100, p)):
        if trade.max() > 0 > trade.min():
            y = x + trade / np.where(trade > 0, (trade > 0).sum(), (trade < 0).sum())
            if ((lower <= y) & (y <= upper)).all():
                assert y @ C @ y + lam * sorted_norm(y, bh(p)) >= x @ C @ x + lam * sorted_norm(x, bh(p)) - 1e-9


def test_the_path_runs_from_equal_weights_to_least_variance():
    model = hd.portfolio(DECADE)
    path, plain = model.fit_path(), np.linalg.solve(DECADE.cov(), np.ones(30))
    assert path.weights.iloc[1].nunique() > 1
    np.testing.assert_allclose(path.weights.iloc[0], 1 / 30)
    np.testing.assert_allclose(model.fit(0).weights, plain / plain.sum(), atol=1e-6)
    result = path.at(path.lambdas[4])
    assert [result.weights[cluster].abs().nunique() for cluster in result.clusters] == [1] * len(result.clusters)
    assert path.patterns.iloc[4].abs().max() == len(result.clusters) < len(result.selected)
    assert path.plot(Figure().subplots()).get_ylabel() == "weight"


def test_the_default_ignores_units_and_order_and_helps_in_new_data():
    past, future = RETURNS.iloc[-100:-60], RETURNS.iloc[-60:]
    result, moved = hd.portfolio(past).fit(), hd.portfolio(past.iloc[::-1, ::-1] / 100).fit()
    np.testing.assert_allclose(moved.weights[::-1], result.weights, atol=1e-7)
    rivals = hd.portfolio(past).fit(0).predict(future), future.mean(axis=1)
    assert result.predict(future.iloc[:, ::-1]).std() < min(rival.std() for rival in rivals)


def test_an_index_made_of_the_assets_is_recovered():
    returns = DECADE.assign(index=0.7 * DECADE["Utils"] + 0.3 * DECADE["Money"]).iloc[:, ::-1]
    result = hd.portfolio(returns, benchmark="index", long_only=True).fit(0)
    assert result.weights[["Utils", "Money"]].tolist() == pytest.approx([0.7, 0.3], abs=1e-6)
    tracker = hd.portfolio(DECADE, benchmark=MARKET[::-1]).fit(1)
    assert tracker.risk == pytest.approx((tracker.predict(DECADE) - MARKET[:120]).std(ddof=0))


def test_the_highest_target_is_that_of_a_linear_program():
    highest = -optimize.linprog(-DECADE.mean(), A_eq=np.ones((1, 30)), b_eq=[1], bounds=(-0.05, 0.2)).fun
    result = hd.portfolio(DECADE, bounds=(-0.05, 0.2), target_return=highest - 1e-3).fit(0.1)
    assert result.mean_return == pytest.approx(highest - 1e-3)
    with pytest.raises(ValueError, match=f"infeasible.*above {highest:g}"):
        hd.portfolio(DECADE, bounds=(-0.05, 0.2), target_return=highest + 1e-6)


def test_the_result_is_a_record():
    check_record(hd.portfolio(DECADE.rename(columns={"Telcm": "<b>&"})).fit(0.1), "weights", "<b>&")


def test_an_unfinished_fit_says_so(monkeypatch):
    monkeypatch.setattr(solver, "MOST_ROUNDS", 1)
    with pytest.warns(hd.ConvergenceWarning, match="KKT"):
        assert not hd.portfolio(DECADE[:20]).fit(0.001).converged


@pytest.mark.parametrize(
    ("arguments", "lam", "message"),
    [
        ({"covariance": [[1, 2], [2, 1]]}, 0.1, "semidefinite"),
        ({"covariance": np.eye(3)}, None, "give lam"),
        ({"covariance": np.eye(3), "target_return": 1}, 0.1, "means="),
        ({"covariance": np.eye(2), "means": {"x0": 1}}, 0.1, "no value for 'x1'"),
        ({"covariance": np.eye(2), "means": [1, 1], "target_return": 2}, 0.1, "infeasible"),
        ({"returns": DECADE[:20]}, 0, "singular"),
        ({"returns": DECADE, "bounds": (None, 0.03)}, 0.1, "infeasible.*to 0.9"),
        ({"returns": DECADE, "long_only": True, "bounds": (None, {"Utils": -1})}, 0.1, "infeasible: 'Utils'"),
        ({"returns": DECADE, "bounds": (pd.Series({"Util": 0}), 1)}, 0.1, "Did you mean 'Utils'"),
        ({"returns": DECADE, "benchmark": "market"}, 0.1, "not a column"),
        ({"returns": DECADE, "benchmark": np.ones(5)}, 0.1, "120 rows"),
        ({"returns": np.ones((3, 2001))}, 0.1, "limit is 2,000"),
    ],
)
def test_bad_input_is_refused(arguments, lam, message):
    with pytest.raises(ValueError, match=message):
        hd.portfolio(**arguments).fit(lam)
