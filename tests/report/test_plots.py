"""Plots draw the numbers that results hold."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from mixed_support import model, multicentre
from numpy.testing import assert_allclose
from support import Case

import hdstats as hd
from hdstats.plots import penalty_shapes


@pytest.fixture(autouse=True)
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    import matplotlib.pyplot as plt

    yield plt
    try:
        for number in plt.get_fignums():
            plt.figure(number).draw_without_rendering()
    finally:
        plt.close("all")


@pytest.fixture(scope="module")
def study():
    return hd.simulate.trial(n_genes=12, effects=(2, -2))


@pytest.fixture(scope="module")
def result(study):
    return hd.lmm(study.formula, study.data, unpenalized=study.unpenalized).fit()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def has_line(ax, x, y):
    wanted = np.column_stack([x, y])
    return any(line.get_xydata().shape == wanted.shape and np.allclose(line.get_xydata(), wanted) for line in ax.lines)


def bars(ax):
    return np.array(ax.collections[0].get_segments())


def test_matplotlib_is_imported_lazily():
    code = "import sys, hdstats.plots; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_path_draws_each_penalized_coefficient(pyplot):
    path = Case("gaussian", p=14).model(penalty="lasso").fit_path()
    ax = pyplot.subplots()[1]
    assert path.plot(ax) is ax
    drawn = {tuple(line.get_ydata()) for line in ax.lines if np.array_equal(line.get_xdata(), path.lambdas)}
    assert drawn == {tuple(column) for column in path.params.to_numpy().T[1:]}
    assert {"x0", "x1", "x2", "4 others"} <= set(legend(ax))
    assert ax.get_xscale() == "log"


def test_a_result_marks_its_lambda_and_names_its_columns_first(result):
    ax = result.path.plot()
    assert has_line(ax, [result.lam] * 2, [0, 1])
    assert set(legend(ax)[: len(result.selected)]) == set(result.selected)
    other = result.path.at(result.path.lambdas[3])
    assert has_line(other.path.plot(), [other.lam] * 2, [0, 1])


@pytest.mark.parametrize("lambdas", [[100, 50], [0.1], [1, 0.1, 0], [0]])
def test_odd_grids_are_within_the_axis(lambdas):
    left, right = Case("gaussian", p=4).model().fit_path(lambdas).plot().get_xlim()
    assert left > max(lambdas)
    assert right < min(lambdas)


def test_a_wide_ridge_path_is_a_few_lines_and_a_band(monkeypatch):
    rng = np.random.default_rng(0)
    path = hd.LM(rng.normal(size=30), rng.normal(size=(30, 3000)), penalty="ridge").fit_path([10, 1, 0.1])
    monkeypatch.setattr(type(path), "params", None)
    ax = path.plot()
    assert len(ax.lines) == 201
    assert legend(ax)[-1] == "range of 2,800 more"


def test_odd_names_are_drawn_literally():
    case, names = Case("gaussian", p=3), [r"a$\nonsense$", "_x", "p" * 50 + "end"]
    result = hd.LM(case.y, pd.DataFrame(case.X, columns=names)).fit(lam=0.01)
    expected = {r"a\$\nonsense\$", "_x", "p" * 15 + "…" + "p" * 13 + "end"}
    assert expected <= set(legend(result.path.plot()))
    assert expected == {label.get_text() for label in result.refit().plot_forest().get_yticklabels()}


def test_long_names_keep_what_tells_them_apart():
    names = [f"treatment[T.Drug {dose} mg]:visit[T.Week 12]" for dose in (10, 20)]
    names += ["p" * 40 + a + "p" * 40 + b + "p" * 40 for a, b in ("aa", "ab", "ba")] + ["q" * 50, "q" * 51]
    case = Case("gaussian", p=7)
    result = hd.LM(case.y, pd.DataFrame(case.X, columns=names), penalty="lasso").fit(lam=1e-4)
    forest = [label.get_text() for label in result.refit().plot_forest().get_yticklabels()]
    assert len(set(forest)) == 7
    assert set(forest) <= set(legend(result.path.plot()))
    assert "Drug 20 mg" in forest[1]
    assert max(map(len, forest)) < 70


def test_tuning_curves(result):
    scores = result.tuning["score"].loc[np.isfinite]
    assert has_line(result.plot_tuning(), scores.index, scores)
    model = Case("gaussian", p=5).model(penalty="lasso")
    fit = model.fit(select="cv1se")
    ax, (scores, errors) = fit.plot_tuning(), fit.tuning.to_numpy().T
    assert_allclose(bars(ax)[:, :, 1].T, [scores - errors, scores + errors])
    assert has_line(ax, [fit.lam], [fit.tuning["score"][fit.lam]])
    with pytest.raises(ValueError, match="the user"):
        model.fit(lam=0.1).plot_tuning()


def test_variances_are_those_of_each_fit(study):
    weights = np.linspace(1, 5, len(study.data))
    path = hd.lmm(study.formula, study.data, weights=weights).fit_path([0.3, 0.1, 0.03])
    for lam, row in path.variances.iterrows():
        fit = path.at(lam)
        assert_allclose(row, [*np.diag(fit.cov_re["subject"]), fit.scale])
    ax = path.plot_variances()
    assert legend(ax) == ["Intercept", "time", "Residual"]
    assert all(has_line(ax, path.lambdas, column) for column in path.variances.to_numpy().T)


def test_a_forest_shows_adjusted_intervals(result):
    refit = result.refit()
    assert_allclose(bars(refit.plot_forest(alpha=0.1))[:, :, 0], refit.conf_int(0.1)[1:])
    assert len(bars(refit.plot_forest("treatment"))) == 2
    strongest = refit.plot_forest(max_rows=2).get_yticklabels()
    assert {label.get_text() for label in strongest} == set(refit.pvalues[1:].nsmallest(2).index)
    with pytest.raises(ValueError, match="not in this fit"):
        refit.plot_forest("gene")


def test_a_logistic_forest_shows_odds_ratios():
    fit = Case("binomial", p=4).model(penalty=None).fit()
    ax = fit.plot_forest()
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "odds ratio (95% interval)")
    assert_allclose(bars(ax)[:, :, 0], fit.ratios().iloc[:, 1:3])
    assert_allclose(bars(fit.plot_forest(ratios=False))[:, :, 0], fit.conf_int()[1:])


def test_the_fdr_plot_ranks_the_discoveries(result):
    report = result.fdr()
    ax, ranks = report.plot(), np.arange(len(report.discoveries)) + 1
    assert has_line(ax, ranks, -np.log10(report.table["p-value"]))
    assert legend(ax)[3:] == [f"{rank}. {name}" for rank, name in zip(ranks, report.discoveries, strict=True)]


def test_residuals(result):
    standardized = result.resid / result.scale**0.5
    assert has_line(result.plot_residuals(), result.fittedvalues, standardized)
    assert_allclose(result.plot_residuals(kind="qq").lines[0].get_ydata(), np.sort(standardized))
    fit = Case("binomial", p=4).model(penalty=None).fit()
    mu = fit.fittedvalues
    assert has_line(fit.plot_residuals(), mu, fit.resid / np.sqrt(mu * (1 - mu)))
    deviances = fit.plot_residuals(kind="qq").lines[0].get_ydata() ** 2
    assert deviances.sum() == pytest.approx(-2 * fit.llf)


def test_random_intercepts_have_their_conditional_intervals(study):
    fit = hd.lmm("y ~ time + (1 | subject)", study.data, penalty=None).fit()
    ax, effects = fit.plot_random_effects(), fit.random_effects["subject"]["Intercept"].sort_values()
    margin = 1.959964 * (1 / fit.cov_re["subject"].iloc[0, 0] + 3 / fit.scale) ** -0.5
    assert_allclose(bars(ax)[:, :, 0].T, [effects - margin, effects + margin], atol=1e-6)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, effects.index))


def test_trajectories(study, result):
    rows = study.data[study.data["subject"] == 7]
    for x in ("time", study.data["time"][::-1]):
        ax = result.plot_trajectories(x, [7])
        assert has_line(ax, rows["time"], rows["y"])
        assert has_line(ax, rows["time"], result.fittedvalues[rows.index])
    assert sum(label.startswith("subject") for label in legend(result.plot_trajectories("time"))) == 6
    with pytest.raises(ValueError, match="'day' is not a column"):
        result.plot_trajectories("day")


def test_penalty_shapes():
    z, soft = penalty_shapes("lasso", kind="threshold", lam=2).lines[-1].get_data()
    assert_allclose(soft, np.sign(z) * np.maximum(np.abs(z) - 2, 0))
    ax = penalty_shapes(["l0", hd.penalties.MCP(a=2)])
    t = np.minimum(np.abs(ax.lines[1].get_xdata()), 2)
    assert_allclose([line.get_ydata() for line in ax.lines], [t > 0, t - t**2 / 4])
    assert legend(ax) == ["L0", "MCP(a=2)"]
    with pytest.raises(ValueError, match="no shape"):
        penalty_shapes("slope")


def test_random_effects_of_any_factor():
    result = model(multicentre("poisson"), "(1 | batch) + (1 | patient)", "poisson").fit()
    for factor, axes in (
        ("batch", result.plot_random_effects(factor="batch")),
        ("patient", result.plot_random_effects()),
    ):
        assert factor in axes.get_xlabel() + axes.get_ylabel()
    with pytest.raises(ValueError, match="factor must be one of 'batch', 'patient'"):
        result.plot_random_effects(factor="ward")
