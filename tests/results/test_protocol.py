"""Mixtures, graphs, portfolios and Dantzig selectors answer to the same names as a regression."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure

import hdstats as hd

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 6))).add_prefix("v")
X["v1"] += X["v0"]
LINEAR = 2 * X["v2"] + RNG.normal(size=120)
MIXED = np.where(np.arange(120) < 80, 3 * X["v2"], -3 * X["v3"]) + RNG.normal(size=120) / 2
MODELS = {
    "regression": lambda: hd.LM(LINEAR, X),
    "mixture": lambda: hd.Mixture(MIXED, X, 2, n_starts=20),
    "graph": lambda: hd.graphical(X),
    "portfolio": lambda: hd.portfolio(X),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def result(model):
    return model.fit()


def test_tuning_shows_the_chosen_lambda_at_its_minimum(result):
    scores = result.tuning["score"]
    assert scores.index.name == "lam"
    assert scores[result.lam] == pytest.approx(scores.min(), rel=1e-4)
    assert result.chosen_by in result.summary().as_text()
    assert [result.lam] * 2 in [list(line.get_xdata()) for line in result.plot_tuning(Figure().subplots()).lines]


def test_a_result_leads_to_its_path(result):
    path = pickle.loads(pickle.dumps(result)).path
    criteria = path.criteria
    assert criteria.index.name == path.params.index.name == "lam"
    assert [criteria.columns[0], *criteria.columns[-2:]] == ["n_selected", "converged", "kkt_violation"]
    penalized = path.params.loc[:, ["Intercept" not in name for name in path.params.columns]]
    assert criteria["n_selected"].tolist() == (penalized != 0).sum(axis=1).tolist()
    assert path.select().selected == result.selected
    assert f"of {len(path)} lambdas" in repr(path)
    assert "Changes in the selection" in path._repr_html_()
    assert "chosen λ" in path.plot(Figure().subplots()).get_legend().get_texts()[-1].get_text()


def test_a_lambda_off_the_path_is_solved(model, result):
    found, expected = result.path.at(0.987 * result.lam), model.fit(0.987 * result.lam)
    np.testing.assert_allclose(found.params, expected.params, atol=1e-5)
    assert found.tuning is None
    with pytest.raises(ValueError, match="no curve to draw"):
        found.plot_tuning()


def test_a_graph_has_one_rule():
    with pytest.raises(ValueError, match="only rule is 'ebic'"):
        hd.graphical(X).fit_path([0.1]).select("cv")


def test_a_portfolios_score_is_near_the_least_variance():
    least = 1 / np.linalg.inv(np.cov(X.T)).sum()
    assert hd.portfolio(X).fit().tuning["score"].min() == pytest.approx(least, rel=0.15)


def test_mixtures_compare_with_a_linear_model():
    one, two = (hd.Mixture(MIXED, X, count, penalty=None, n_starts=20).fit() for count in (1, 2))
    table = hd.compare([hd.LM(MIXED, X, penalty=None).fit(), one, two])
    bic = -2 * sm.OLS(MIXED, sm.add_constant(X)).fit().llf + 8 * np.log(120)
    assert table.loc["bic"].tolist()[:2] == pytest.approx([bic, bic])
    assert table.loc["bic"].idxmin() == "Mixture of 2"
    assert table.loc["v3 (1)", "Mixture of 2"] == two.params.loc["v3", 1]
    assert two.df_model == 14
    residuals = one.plot_residuals(Figure().subplots()).lines[0].get_ydata()
    np.testing.assert_allclose(residuals, one.resid / one.resid.std(ddof=0), atol=1e-6)


def test_a_mixtures_fdr_takes_a_seed(monkeypatch):
    monkeypatch.setattr("hdstats.mixtures.splitting.N_SPLITS", 3)
    result = MODELS["mixture"]().fit(0.2, seed=1)
    own, same, other = (result.fdr(seed=seed).candidates["p-value"] for seed in (None, 1, 2))
    assert own.equals(same)
    assert not own.equals(other)


@pytest.mark.parametrize("penalty", ["lasso", "slope"])
def test_a_dantzig_selector_is_refitted_and_scored(penalty):
    result = hd.Dantzig(LINEAR, X, penalty=penalty).fit()
    ols = sm.OLS(LINEAR, sm.add_constant(X[result.selected])).fit()
    np.testing.assert_allclose(result.refit().nominal.params, ols.params)
    assert hd.compare([result]).loc["aic"].item() == pytest.approx(ols.aic + 2)
    assert result.fdr().discoveries == ["v2"]
    assert not hasattr(result, "path")
