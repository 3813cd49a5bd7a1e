"""Penalized mixtures: optimality, recovery, tuning, tests and bad input."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import hdstats as hd
from hdstats.mixtures.components import Components
from hdstats.mixtures.splitting import score_test

SUPPORTS = [["x0", "x1"], ["x2", "x3"]]


def draw(seed=0, n=150, p=20):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = np.where(np.arange(n) < 0.6 * n, 1 + 2 * X[:, 0] - 2 * X[:, 1], 2 * X[:, 2] + 2 * X[:, 3])
    return y + rng.normal(size=n) / 2, X


def table(seed=0):
    y, X = draw(seed)
    return pd.DataFrame(X, index=np.arange(len(y)) + 100).add_prefix("x").assign(y=y)


def model(y, X, n_components=2, **options):
    return hd.Mixture(y, X, n_components, n_starts=5, **options)


@pytest.fixture(scope="module")
def result():
    return hd.mixture("y ~ .", table(), [1, 2], n_starts=20).fit()


def stationary_parts(fit, y, X, precision, standardize=True):
    """Checks pi and rho, and yields each component's lambda, standardized phi and gradient, all from scratch."""
    errors = y[:, None] - fit.params.iloc[0].values - X @ fit.params.values[1:]
    joint = fit.mixing_weights.values * stats.norm.pdf(errors, 0, np.sqrt(fit.scale.values / precision[:, None]))
    assert fit.llf == pytest.approx(np.log(joint.sum(axis=1)).sum())
    for k, membership in enumerate((joint / joint.sum(axis=1, keepdims=True)).T):
        weights = membership * precision / (membership @ precision)
        rho = np.sqrt(np.average(precision, weights=membership) / fit.scale[k])
        assert membership.mean() == pytest.approx(fit.mixing_weights[k], abs=1e-5)
        assert weights @ errors[:, k] == pytest.approx(0, abs=1e-4)
        assert rho**2 * weights @ (y * errors[:, k]) == pytest.approx(1, abs=2e-4)
        sds = np.sqrt(weights @ (X - weights @ X) ** 2) if standardize else 1
        gradient = rho * (weights * errors[:, k]) @ X / sds
        yield fit.lam / membership.mean() ** 0.5, rho * fit.params.values[1:, k] * sds, gradient


SLOPES = {
    "lasso": lambda t, lam: lam + 0 * t,
    "scad": lambda t, lam: np.clip((3.7 * lam - t) / 2.7, 0, lam),
    "mcp": lambda t, lam: np.maximum(lam - t / 3, 0),
    "elastic_net": lambda t, lam: lam * (1 + t) / 2,
    "ridge": lambda t, lam: lam * t,
}


@pytest.mark.parametrize(("penalty", "standardize"), [*((name, True) for name in SLOPES), ("lasso", False)])
def test_kkt_conditions(penalty, standardize):
    y, X = draw()
    X, precision = X * np.linspace(1, 2, 20), np.linspace(1, 4, len(y))
    options = {"weights": precision, "unpenalized": "x5", "penalty_weights": {"x0": 0.5}, "standardize": standardize}
    fit, factors = model(y, X, penalty=penalty, **options).fit(0.08), np.array([0.5, 1, 1, 1, 1, 0, *[1] * 14])
    assert fit.converged
    assert {"x0", "x1", "x2", "x3"} <= set(fit.selected)
    for lam, phi, gradient in stationary_parts(fit, y, X, precision, standardize):
        slopes = SLOPES[penalty](np.abs(phi), lam * factors)
        assert np.where(phi == 0, np.abs(gradient) - slopes, np.abs(gradient - np.sign(phi) * slopes)).max() < 2e-5


def test_group_kkt_conditions():
    y, X = draw()
    fit = model(y, X, penalty=hd.penalties.GroupLasso(np.arange(20) // 2), standardize=False).fit(0.15)
    assert fit.supports == SUPPORTS
    for lam, phi, gradient in stationary_parts(fit, y, X, np.ones(len(y)), standardize=False):
        for values, pull in zip(phi.reshape(-1, 2), gradient.reshape(-1, 2) / (lam * 2**0.5), strict=True):
            if values.any():
                assert_allclose(pull, values / np.linalg.norm(values), atol=2e-4)
            else:
                assert np.linalg.norm(pull) <= 1


def test_slope_kkt_conditions():
    (y, X), sequence = draw(), np.linspace(2, 1, 20)
    fit = model(y, X, penalty=hd.penalties.SLOPE(sequence=sequence)).fit(0.05)
    for lam, phi, gradient in stationary_parts(fit, y, X, np.ones(len(y))):
        assert np.max(np.cumsum(np.sort(np.abs(gradient))[::-1]) / np.cumsum(lam * sequence)) < 1 + 1e-3
        assert gradient @ phi == pytest.approx(lam * sequence @ np.sort(np.abs(phi))[::-1], rel=1e-3)


def test_opposite_slopes_are_found_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 200))
    y = rng.choice([-2, 2], 150) * X[:, :4].sum(axis=1) + rng.normal(size=150) / 2
    assert hd.Mixture(y, X, 2, n_starts=60).fit().supports == [["x0", "x1", "x2", "x3"]] * 2


def test_row_order_and_units_do_not_matter(result):
    (y, X), order, units = draw(), np.random.default_rng(0).permutation(150), np.geomspace(1e-5, 1e5, 20)
    moved = model(1e4 * y[order] + 7, X[order] * units).fit()
    assert moved.supports == result.supports == SUPPORTS
    assert moved.lam == pytest.approx(result.lam)
    assert_allclose(moved.params[1:] * units[:, None] / 1e4, result.params[1:], atol=1e-4)


def test_distant_components_keep_their_own_variances():
    (y, X), first = draw(p=6), np.arange(150) < 90
    fit = model(y + 2e8 * first, X).fit()
    assert fit.supports == SUPPORTS
    assert_allclose(fit.scale, 0.25, rtol=0.35)


def test_predictions_and_memberships(result):
    data, new = table(), table(1)
    assert_allclose(result.predict(data[["x3", "x2", "x1", "x0"]]), data["y"] - result.resid)
    pd.testing.assert_frame_equal(result.memberships(data), result.memberships())
    means = result.predict(new, by_component=True)
    assert_allclose(means, result.params.values[0] + new.drop(columns="y").values @ result.params.values[1:])
    joint = stats.norm.pdf(new[["y"]], means, result.scale**0.5) * result.mixing_weights.values
    assert_allclose(result.memberships(new), joint / joint.sum(axis=1, keepdims=True), atol=1e-10)
    assert np.mean(result.labels == (np.arange(150) >= 90)) > 0.85


def test_criteria_score_the_refit(result):
    assert result.bic == pytest.approx(9 * np.log(150) - 2 * result.refit().llf)
    assert result.ebic == pytest.approx(result.bic + 2 * 4 * np.log(2 * 20))
    assert result.ebic == result.component_criteria["ebic"].min()
    assert result.tuning["score"].min() == result.ebic + result.component_criteria["surcharge"][2]


def test_path(result):
    path = result.path
    assert path.criteria["n_selected"].iloc[0] == 0
    assert path.criteria["converged"].all()
    assert_allclose(path.params[1].loc[result.lam], result.params[1], atol=1e-4)
    assert len(path.select("aic").selected) > len(result.selected)
    assert path.plot(Figure().subplots()).lines
    given = model(*draw()).fit_path([result.lam, 5.0])
    assert given.lambdas.tolist() == [5.0, result.lam]
    assert_allclose(given.at(result.lam).params, result.params, atol=1e-4)


def test_cross_validation_scores_held_out_rows():
    (y, X), folds = draw(p=6), np.arange(150) % 2
    fit = model(y, X).fit_path([0.3, 0.2]).select(hd.tuning.CrossValidation(folds))
    losses = []
    for held in (folds == 0, folds == 1):
        part = model(y[~held], X[~held]).fit(0.2)
        densities = stats.norm.pdf(y[held, None], part.predict(X[held], by_component=True), part.scale**0.5)
        losses.append(-2 * np.log(densities @ part.mixing_weights.values).mean())
    assert fit.tuning["score"][0.2] == pytest.approx(np.mean(losses), rel=1e-3)


def test_results_are_immutable_and_print(result):
    copy = pickle.loads(pickle.dumps(result))
    for values in (copy.scale, copy.mixing_weights, copy.params):
        values.iloc[0] = 9
    assert copy.summary().as_text() == result.summary().as_text()
    assert copy.summary_frame().loc[1].index.tolist() == ["Intercept", "x2", "x3"]
    assert all("x3" in text for text in (copy.summary().as_html(), copy.summary().as_latex()))
    assert "x3" not in copy.summary(max_rows=1).as_text()
    with pytest.raises(FrozenInstanceError):
        copy.lam = 1


def test_refit_on_independent_data(result):
    cohort = result.refit(table(1))
    assert cohort.supports == SUPPORTS
    assert cohort.bse.notna().sum().tolist() == [3, 3]
    assert_allclose(cohort.pvalues[1:], 4 * replace(cohort, _family_wise=False).pvalues[1:])
    assert cohort.pvalues[1:].max(axis=None) < 1e-6
    assert (cohort.conf_int().loc[1].loc[["x2", "x3"]] - 2).prod(axis=1).max() < 0
    with pytest.raises(ValueError, match="independent sample"):
        result.refit(table())


def test_splitting_rejects_signals_and_not_selected_noise(monkeypatch):
    monkeypatch.setattr("hdstats.mixtures.splitting.N_SPLITS", 8)
    fit = hd.Mixture(*draw(p=40), 2, n_starts=5).fit(0.08)
    refit, noise = fit.refit(), sorted(set(fit.selected) - {"x0", "x1", "x2", "x3"})
    assert refit.pvalues_nominal.loc[noise].min(axis=None) < 0.05 < refit.pvalues[noise].min()
    assert sorted(fit.fdr().discoveries) == ["x0", "x1", "x2", "x3"]
    assert "P adjusted" in pickle.loads(pickle.dumps(refit)).summary().as_text()
    with pytest.raises(ValueError, match="too narrow"):
        refit.conf_int()


def test_the_score_test_keeps_its_level_under_a_wrong_mixture():
    wrong = Components(np.arange(4), np.array([[0, 1, 0, 1.0], [1, 0, 1, -0.5]]), np.ones(2), np.full(2, 0.5))
    pvalues = []
    for seed in range(200):
        y, X = draw(seed, 100, 5)
        X = np.column_stack([X[:, :2], X[:, 0] + X[:, 4]])  # the last only follows one that matters
        pvalues.append(score_test(hd.LM(y, X)._bound.likelihood.sample, wrong, 3, np.arange(3)))
    for level in (0.05, 0.5):
        low, high = stats.binom.interval(0.999, len(pvalues), level)
        assert low <= np.sum(np.array(pvalues) < level) <= high


def test_missing_values():
    data = table()
    data.loc[100:102, "x0"], data.loc[110, "y"] = np.nan, np.nan
    with pytest.raises(ValueError, match="x0"):
        hd.mixture("y ~ .", data)
    assert hd.mixture("y ~ .", data, 2, missing="drop", n_starts=5).fit(0.25).nobs == 146
    imputed = hd.mixture("y ~ .", data, 2, missing="impute", n_starts=5).fit(0.25)
    assert imputed.nobs == 149
    assert "Rubin" not in imputed.summary().as_text()
    with pytest.raises(ValueError, match="no tests with imputed"):
        imputed.fdr()


@pytest.mark.parametrize(
    ("options", "arguments", "error", "message"),
    [
        ({"n_components": 0}, {}, ValueError, "n_components"),
        ({"n_components": 2.5}, {}, TypeError, "n_components"),
        ({"n_components": "2"}, {}, TypeError, "n_components"),
        ({"n_components": []}, {}, ValueError, "empty"),
        ({"n_components": 7, "penalty": None}, {}, ValueError, "at least 161 rows"),
        ({"penalty": "adaptive_lasso"}, {}, ValueError, "in stages"),
        ({"n_starts": 0}, {}, ValueError, "n_starts"),
        ({"family": "poisson"}, {}, TypeError, "no keyword 'family'"),
        ({"offset": draw()[0]}, {}, ValueError, "constant"),
        ({}, {"select": "cp"}, ValueError, "tuned by its likelihood"),
        ({}, {"lam": -1}, ValueError, "lam"),
        ({}, {"lam": [1, 2]}, TypeError, "fit_path"),
        ({}, {"lam": 1, "select": "bic"}, ValueError, "not both"),
        ({}, {"seed": -1}, ValueError, "seed"),
        ({"penalty": None}, {"lam": 1}, ValueError, "penalty=None"),
    ],
)
def test_bad_input(options, arguments, error, message):
    with pytest.raises(error, match=message):
        hd.Mixture(*draw(), **options).fit(**arguments)
