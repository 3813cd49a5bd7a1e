"""Both Dantzig selectors equal cvxpy's, and the lasso and SLOPE where the columns are orthogonal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sorted_support import PENALTIES, check_record
from support import stored, table

import hdstats as hd
from hdstats.beyond.dantzig import solver

WIDE = table("wide.csv").filter(regex=r"^(y|x\d+)$")


@pytest.mark.parametrize("case", stored("cvxpy")["dantzig"])
def test_it_equals_cvxpy(case):
    data, options = table(case["table"]), {name: case[name] for name in ("standardize", "intercept") if name in case}
    X, free = data.filter(regex=r"^x\d+$"), list(range(case.get("unpenalized", 0)))
    result = hd.Dantzig(data["y"], X, penalty=PENALTIES[case["penalty"]], unpenalized=free, **options).fit(case["lam"])
    np.testing.assert_allclose(result.params, case["solution"], rtol=0, atol=1e-5)
    np.testing.assert_array_equal(result.params == 0, np.abs(case["solution"]) < 1e-7)
    np.testing.assert_allclose(result.predict(X), result.fittedvalues)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 25), st.floats(0.01, 1), st.sampled_from(list(PENALTIES.values())))
def test_orthogonal_columns_give_the_penalized_fit(seed, p, lam, penalty):
    rng = np.random.default_rng(seed)
    X = np.linalg.qr(np.column_stack([np.ones(30), rng.normal(size=(30, p))]))[0][:, 1:] * np.sqrt(30)
    y = X @ rng.normal(size=p) + rng.normal(size=30)
    expected = hd.LM(y, X, penalty=penalty).fit(lam, tol=1e-10).params
    np.testing.assert_allclose(hd.Dantzig(y, X, penalty=penalty).fit(lam).params, expected, atol=1e-6)


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
def test_the_default_finds_signals_among_thousands_whatever_the_units_and_order(penalty):
    rng = np.random.default_rng(0)
    X, units = rng.normal(size=(100, 2000)), np.geomspace(1e-4, 1e4, 2000)
    y = X[:, :3] @ [2, -2, 2] + rng.normal(size=100)
    result = hd.Dantzig(y, X, penalty=penalty).fit()
    assert result.selected[:3] == ["x0", "x1", "x2"]
    assert len(result.selected) <= 5
    moved = hd.Dantzig(1e6 * y[::-1], ((X + 9) * units)[::-1, ::-1], penalty=penalty).fit()
    np.testing.assert_allclose(moved.params.to_numpy()[:0:-1] * units / 1e6, result.params.iloc[1:], atol=1e-7)


def test_a_formula_with_a_factor_and_an_offset_gives_least_squares_at_zero():
    data, formula = table("tall.csv"), "y ~ C(fold) + x01 + x02 + offset(w)"
    result, expected = hd.dantzig(formula, data, unpenalized="C(fold)").fit(0), hd.lm(formula, data, penalty=None).fit()
    assert result.selected == ["x01", "x02"]
    np.testing.assert_allclose(result.params, expected.params)
    np.testing.assert_allclose(result.predict(data[:5]), expected.fittedvalues[:5])
    np.testing.assert_allclose(result.resid, expected.resid)


def test_constants_get_zeros():
    assert "x01" not in hd.dantzig("y ~ .", WIDE.assign(x01=0.1)).fit(0.2).selected
    assert hd.dantzig("y ~ .", WIDE.assign(y=0.1)).fit().params.tolist() == [0.1] + [0] * 50


def test_the_result_is_a_record():
    check_record(hd.dantzig("y ~ .", WIDE.rename(columns={"x01": "<b>&"})).fit(0.1), "params", "<b>&")


def test_an_unfinished_fit_says_so(monkeypatch):
    monkeypatch.setattr(solver, "_program", lambda *_: None)
    with pytest.warns(hd.ConvergenceWarning, match="KKT"):
        assert not hd.dantzig("y ~ .", WIDE).fit(0.1).converged


def test_bad_requests_are_refused(monkeypatch):
    model = hd.dantzig("y ~ .", WIDE)
    with pytest.raises(ValueError, match="singular"):
        model.fit(0)
    with pytest.raises(ValueError, match="not both"):
        model.fit(0.1, sigma=1)
    with pytest.raises(ValueError, match="exactly"):
        hd.dantzig("y ~ .", WIDE, unpenalized="cols('x*')")
    monkeypatch.setattr(solver, "MOST_COLUMNS", 12)
    with pytest.raises(ValueError, match="more than 12 columns"):
        model.fit(0.01)


def test_without_penalized_columns_it_is_least_squares():
    table = np.random.default_rng(0).normal(size=(30, 3))
    model = hd.Dantzig(table[:, 0], table[:, 1:], unpenalized=["x0", "x1"])
    expected = np.linalg.lstsq(np.insert(table[:, 1:], 0, 1, axis=1), table[:, 0])[0]
    np.testing.assert_allclose(model.fit().params, expected)
