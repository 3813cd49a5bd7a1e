import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from penalties_support import group_violation, sorted_prox
from scipy import stats
from support import KINDS, Case, quick, stored, table

import hdstats as hd
from hdstats._core.sorted_l1 import proximal_step
from hdstats.penalties import SLOPE, GroupSLOPE


def orthogonal(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, p))]))[0][:, 1:] * np.sqrt(n), rng


@quick
@given(seed=st.integers(0, 10**6), p=st.integers(1, 5))
def test_proximal_step_beats_every_pattern(seed, p):
    """The minimizer is the stationary point of one assignment of ranks to coordinates."""
    rng = np.random.default_rng(seed)
    z, weights = rng.normal(size=p) * 2, np.sort(rng.exponential(size=p))[::-1].copy()

    def objective(x):
        return np.sum((x - z) ** 2) / 2 + weights @ np.sort(np.abs(x))[::-1]

    def stationary(ranks):
        x, taken = np.zeros(p), 0
        for rank in sorted(set(ranks) - {0}, reverse=True):
            inside = ranks == rank
            x[inside] = np.abs(z[inside]).mean() - weights[taken : taken + inside.sum()].mean()
            taken += inside.sum()
        return x * np.sign(z)

    patterns = (ranks for ranks in itertools.product(range(p + 1), repeat=p) if max(ranks) == len(set(ranks) - {0}))
    candidates = (stationary(np.array(ranks)) for ranks in patterns)
    assert_allclose(proximal_step(z, weights), min(candidates, key=objective), atol=1e-12)


def test_proximal_step_on_a_long_vector():
    z, weights = np.random.default_rng(0).normal(size=3000).round(2), np.linspace(1.5, 0, 3000)
    assert_allclose(proximal_step(z, weights), sorted_prox(z, weights), atol=1e-12)


def test_identity_design():
    model = hd.LM([8, 6, 4, 2], np.eye(4), penalty=SLOPE(sequence=[4, 3, 2, 1]), intercept=False, standardize=False)
    assert_allclose(model.fit(1 / 4).params, [4, 3, 2, 1])


def test_orthogonal_design_is_one_proximal_step():
    X, rng = orthogonal(120, 60)
    y = X[:, :12] @ np.repeat([1, -0.5, 0.3], 4) + rng.normal(size=120)
    result = hd.LM(y, X, penalty=SLOPE(0.2, "bh")).fit(sigma=1)
    expected = sorted_prox(X.T @ y / 120, stats.norm.isf(0.2 * np.arange(1, 61) / 120) / np.sqrt(120))
    assert result.lam == pytest.approx(120**-0.5)
    assert_allclose(result.params[1:], expected, atol=1e-9)
    distinct = np.unique(np.abs(expected))
    assert_allclose(result.pattern, np.sign(expected) * np.searchsorted(distinct, np.abs(expected)))
    assert result.df_model == len(distinct)
    assert [len(cluster) for cluster in result.clusters] == [np.sum(np.abs(expected) == t) for t in distinct[:0:-1]]
    assert "Clusters of equal" in result.summary().as_text()


@pytest.mark.parametrize("case", stored("sortedl1")["fits"], ids=lambda case: case["name"])
def test_sortedl1(case):
    model = hd.glm(case["formula"], table(case["data"]), case["family"], penalty=SLOPE(sequence=case["weights"]))
    params = model.fit_path(case["lambdas"], tol=1e-9).params
    assert_allclose(params, pd.DataFrame(case["params"])[params.columns], atol=1e-4, rtol=0)
    assert model.fit_path().lambdas[0] == pytest.approx(case["lambda_max"], rel=1e-6)


@pytest.mark.parametrize("case", [case for case in stored("sortedl1")["sequences"] if case["kind"] != "oscar"])
def test_sequences_of_sortedl1(case):
    weights = SLOPE(case["q"], case["kind"]).weights(np.ones(case["p"]), case["n"])
    assert_allclose(weights, case["weights"], rtol=1e-7)


def test_other_sequences():
    assert_allclose(SLOPE(sequence="log").weights(np.ones(3), 9) ** 2, 2 * np.log([6, 3, 2]))
    assert_allclose(SLOPE(0.5, "oscar").weights(np.ones(3), 9), [2, 1.5, 1])


@pytest.mark.parametrize("sequence", ["max", "mean", "corrected"])
def test_grpslope(sequence):
    reference = stored("grpslope")
    expected, penalty = reference["fits"][sequence], GroupSLOPE(reference["groups"], sequence=sequence)
    result = hd.lm(reference["formula"], table("simulated.csv"), penalty=penalty).fit(sigma=1)
    assert_allclose(result.sequence, expected["weights"], atol=1e-4)
    assert_allclose(result.params, list(expected["params"].values()), atol=1e-4)
    assert result.selected_groups == expected["selected_groups"]


@pytest.mark.parametrize("kind", KINDS)
def test_equal_weights_give_the_lasso(kind):
    case = Case(kind, p=150)
    slope, lasso = (case.model(penalty=each).fit(0.1, tol=1e-9) for each in (SLOPE(sequence=np.ones(150)), "lasso"))
    assert_allclose(slope.params, lasso.params, atol=1e-6)


@pytest.mark.parametrize("p", [20, 200])
@pytest.mark.parametrize("sequence", ["bh", "gaussian", "oscar"])
@pytest.mark.parametrize("kind", KINDS)
def test_path_is_optimal(kind, sequence, p):
    case = Case(kind, n=80, p=p)
    path, top = (
        case.model(penalty=SLOPE(sequence=sequence)).fit_path(),
        case.model(penalty="lasso").fit_path().lambdas[0],
    )
    assert [len(path.at(lam).selected) > 0 for lam in path.lambdas[:2]] == [False, True]
    for lam in path.lambdas[:-1:9]:
        assert group_violation(case, path.at(lam), np.arange(p)) <= 1e-5 * top


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "poisson"])
def test_duality_gap_bounds_the_excess_of_the_objective(kind):
    case = Case(kind, n=100, p=600)
    model = case.model(penalty=SLOPE(sequence="bh"))
    rough, exact = (model.fit(0.008, tol=tol) for tol in (1e-3, 1e-10))

    def objective(result):
        loss = np.mean(result.resid**2) / 2 if kind == "gaussian" else -result.llf / 100
        return loss + 0.008 * result.sequence @ np.sort(np.abs(result.params[1:] * case.X.std(axis=0)))[::-1]

    assert 0 < objective(rough) - objective(exact) <= rough.duality_gap < 1e-2 * objective(exact)
    assert exact.duality_gap < 1e-8


@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_estimated_sigma_is_that_of_its_own_refit(kind):
    result = Case(kind, p=100, effect=2).model(penalty="slope").fit()
    assert {"x0", "x1", "x2"} <= set(result.selected)
    assert result.lam == pytest.approx(np.sqrt(result.refit().scale / 120), rel=1e-4)
    assert result.path.lambdas[-1] == result.lam


def test_calibration_of_a_glm_uses_the_working_weights():
    result = Case("binomial", n=400, effect=2).model(penalty="slope").fit()
    assert result.lam == pytest.approx(
        np.sqrt(np.mean(result.fittedvalues * (1 - result.fittedvalues)) / 400), rel=0.02
    )


def test_the_summary_claims_control_only_where_it_is_proven():
    X, rng = orthogonal(50, 10)
    y = X[:, 0] + rng.normal(size=50)

    def claims(X=X, sequence="bh", **options):
        return "FDR is controlled" in " ".join(
            hd.LM(y, X, penalty=SLOPE(sequence=sequence)).fit(**options).summary().as_text().split()
        )

    assert claims(sigma=1)
    assert not claims()
    assert not claims(lam=0.1)
    assert not claims(sequence="log", sigma=1)
    assert not claims(X=rng.normal(size=(50, 10)), sigma=1)


def test_false_discovery_rate_on_an_orthogonal_design():
    (X, rng), shares = orthogonal(60, 40), []
    for _ in range(400):
        chosen = (
            hd.LM(X[:, :10].sum(axis=1) + rng.normal(size=60), X, penalty=SLOPE(0.2, "bh")).fit(sigma=1).params[1:] != 0
        )
        shares.append(chosen[10:].sum() / max(chosen.sum(), 1))
    assert abs(np.mean(shares) - 0.2 * 30 / 40) < 3 * stats.sem(shares)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sequence": [1, 2, 3]}, "non-increasing"),
        ({"sequence": [1, 0, -1]}, "non-negative"),
        ({"sequence": [1, np.nan, 0]}, "finite"),
        ({"sequence": [0, 0, 0]}, "all 0"),
        ({"sequence": [2, 1]}, "2 weights.*3 penalized"),
        ({"sequence": "bonferroni"}, "'bh'"),
        ({"sequence": [[2, 1]]}, "one-dimensional"),
        ({"q": 1}, "q must"),
    ],
)
def test_bad_sequences(options, message):
    with pytest.raises(ValueError, match=message):
        Case("gaussian", p=3).model(penalty=SLOPE(**options))


def test_sigma_belongs_to_the_calibration():
    case = Case("gaussian")
    for penalty, options in [("lasso", {}), ("slope", {"lam": 0.1}), ("slope", {"select": "cv"})]:
        with pytest.raises(ValueError, match="sigma"):
            case.model(penalty=penalty).fit(sigma=1, **options)
    with pytest.raises(AttributeError, match="SLOPE"):
        _ = case.model().fit().pattern
