"""The simulated studies have the moments that their documentation states."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

from hdstats import simulate

SMALL_DESIGNS = [
    partial(simulate.published, 8),
    partial(simulate.trial, 5),
    partial(simulate.genes_and_labs, 3, 4),
    partial(simulate.regression, 30, 25),
]


def fixed_design(study):
    """Encode the fixed terms with formulaic alone."""
    candidates = " + ".join(study.data.filter(regex=r"^(x|gene_|lab_)\d+$"))
    return model_matrix(f"{study.unpenalized or 1} + {candidates}", study.data)


def true_residuals(study):
    return (study.data["y"] - fixed_design(study) @ study.params).to_numpy()


@pytest.mark.parametrize("design", SMALL_DESIGNS)
def test_the_seed_decides_the_data(design):
    pd.testing.assert_frame_equal(design(seed=3).data, design(seed=3).data)
    assert not design(seed=3).data["y"].equals(design(seed=4).data["y"])


@pytest.mark.parametrize("design", SMALL_DESIGNS)
def test_params_carry_formulaics_names_in_its_order(design):
    study = design()
    assert list(study.params.index) == list(fixed_design(study).columns)


def test_published_layout():
    study = simulate.published()
    assert study.data.groupby("subject").size().tolist() == [6] * 25
    assert study.params.tolist() == [1, 2, 4, 3, 3] + [0] * 295
    assert study.signals == ["x2", "x3", "x4"]


def test_published_variance_components():
    study = simulate.published(5, n_subjects=20_000, n_visits=2)
    residuals = true_residuals(study).reshape(-1, 2)
    x1 = study.data["x1"].to_numpy().reshape(-1, 2)
    # Within a subject E[r r'] = Var(intercept) + Var(slope) x x', and the diagonal adds the error variance.
    across_visits = np.polyfit(x1.prod(axis=1), residuals.prod(axis=1), 1)
    same_visit = np.polyfit(x1.ravel() ** 2, residuals.ravel() ** 2, 1)
    assert_allclose(across_visits, [0.56, 0.56], atol=0.04)
    assert_allclose(same_visit, [0.56, 0.56 + 0.25], atol=0.04)


@pytest.mark.parametrize(
    ("design", "rho"),
    [
        (partial(simulate.published, 6, n_subjects=2000), 0.5),
        (partial(simulate.trial, 5, n_subjects=12_000), 0.8),
        (partial(simulate.regression, 12_000, 5, n_signals=1), -0.6),
        (partial(simulate.regression, 12_000, 5, n_signals=1), 0),
    ],
)
def test_columns_are_autoregressive(design, rho):
    lags = np.abs(np.subtract.outer(range(5), range(5)))
    assert_allclose(design(rho=rho).data.iloc[:, -5:].cov(), rho**lags, atol=0.05)


@pytest.mark.parametrize("design", [partial(simulate.trial, 4), partial(simulate.genes_and_labs, 3, 3)])
def test_trial_residuals_have_the_stated_covariance(design):
    residuals = true_residuals(design(n_subjects=20_000, treatment_effect=2)).reshape(-1, 3)
    times = np.array([0, 3 / 7, 1])
    assert_allclose(residuals.mean(axis=0), 0, atol=0.03)
    assert_allclose(np.cov(residuals.T), 1 + 0.25 * np.outer(times, times) + 0.25 * np.eye(3), atol=0.05)


def test_genes_and_arms_belong_to_subjects_and_labs_to_visits():
    study = simulate.genes_and_labs()
    distinct = study.data.groupby("subject")[["treatment", "gene_250", "lab_250"]].nunique()
    assert distinct.to_numpy().tolist() == [[1, 1, 3]] * 52
    assert study.data["treatment"].value_counts().to_dict() == {"A": 54, "B": 51, "C": 51}
    assert study.params[study.signals].tolist() == [1.2, -1.2, 0.35, -0.35]


@pytest.mark.parametrize(("effects", "signals"), [((), []), ((0, 2), ["gene_002"])])
def test_signals_are_the_genes_with_an_effect(effects, signals):
    assert simulate.trial(effects=effects).signals == signals


def test_gene_names_sort_in_numerical_order():
    genes = list(simulate.trial(1200).data.filter(like="gene_"))
    assert genes == sorted(genes)


def test_signal_to_noise_ratio_allows_for_correlated_signals():
    study = simulate.regression(20_000, 6, rho=0.7, n_signals=3, effect=2, snr=4)
    noise = true_residuals(study)
    assert study.params[study.signals].to_dict() == {"x1": 2, "x3": -2, "x5": 2}
    assert (study.data["y"] - noise).var() / noise.var() == pytest.approx(4, rel=0.05)


def test_without_signals_the_response_is_unit_noise():
    assert simulate.regression(20_000, 2, n_signals=0).data["y"].var() == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(
    ("family", "inverse_link"), [("binomial", lambda eta: 1 / (1 + np.exp(-eta))), ("poisson", np.exp)]
)
def test_the_score_vanishes_at_the_true_glm_coefficients(family, inverse_link):
    study = simulate.regression(20_000, 4, n_signals=2, effect=0.5, family=family)
    X = fixed_design(study).to_numpy()
    residuals = study.data["y"].to_numpy() - inverse_link(X @ study.params.to_numpy())
    assert_allclose(X.T @ residuals / len(X), 0, atol=0.025)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(simulate.published, 4), ValueError, "p must be a whole number, at least 5"),
        (partial(simulate.published, 30.0), TypeError, "p must be a whole number"),
        (partial(simulate.published, rho=1), ValueError, "rho must be .* below 1"),
        (partial(simulate.published, rho="high"), TypeError, "rho must be a finite number"),
        (partial(simulate.trial, 2), ValueError, "more than n_genes=2"),
        (partial(simulate.trial, effects=1), TypeError, "effects must be a sequence"),
        (partial(simulate.trial, n_subjects=2), ValueError, "n_subjects"),
        (partial(simulate.trial, treatment_effect=np.inf), ValueError, "treatment_effect"),
        (partial(simulate.genes_and_labs, lab_effects=[np.nan]), ValueError, "lab_effects"),
        (partial(simulate.regression, 10, 5), ValueError, "n_signals must be at most p=5"),
        (partial(simulate.regression, 10, 20, snr=0), ValueError, "snr"),
        (partial(simulate.regression, 10, 20, family="cox"), ValueError, "gaussian, binomial, poisson"),
        (partial(simulate.regression, 50, 20, family="poisson", effect=50), ValueError, "overflow"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
