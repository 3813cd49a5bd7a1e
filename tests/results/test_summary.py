"""What summaries and plots show."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Case

import hdstats as hd


@pytest.fixture(scope="module")
def result():
    study = hd.simulate.trial(n_genes=12, effects=(2, -2))
    data = study.data.copy()
    data.loc[[0, 10], "y"] = np.nan
    return hd.lmm("y ~ treatment * time + cols('gene_*') + (time | subject)", data, unpenalized="treatment").fit()


def fact(text, label):
    return re.search(rf"(?<!\w){re.escape(label)}[^:\n]*: +(\S+(?: \S+)*)", text)[1]


def assert_row(text, label, values):
    """The printed numbers are the values, rounded at their last digit."""
    cells = re.search(rf"^{re.escape(label)}  +(.*)$", text, re.MULTILINE)[1].split()
    assert len(cells) == len(values)
    for cell, value in zip(cells, values, strict=True):
        digits, _, exponent = cell.partition("e")
        assert abs(float(cell) - value) <= 0.501 * 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))


def test_facts(result):
    text = result.summary().as_text()
    assert str(result.summary()) == text
    expected = {"Rows used": "154", "Rows dropped": "2", "Subjects": "52", "Converged": "yes"}
    assert {label: fact(text, label) for label in expected} == expected
    assert "SCAD" in fact(text, "Penalty")
    assert "EBIC" in fact(text, "Chosen by")
    assert float(fact(text, "Lambda")) == pytest.approx(result.lam, rel=2e-3)
    for label in ("AIC", "BIC", "EBIC", "HBIC"):
        assert float(fact(text, label)) == pytest.approx(getattr(result, label.lower()), abs=0.00501)


def test_a_penalized_summary_hides_zeros_and_has_no_pvalues(result):
    text, params = result.summary().as_text(), result.params
    for name, value in params[params != 0].items():
        assert_row(text, name, [value])
    assert not any(name in text for name in params.index[params == 0])
    assert result.summary_frame()["coef"].to_dict() == params[params != 0].to_dict()
    assert "P>" not in text
    assert not hasattr(result, "pvalues")


def test_terms_with_a_random_slope_are_not_penalized(result):
    frame = result.summary_frame()
    assert not frame.loc[["Intercept", "time"], "penalized"].any()
    assert list(frame.index[frame["penalized"]]) == result.selected


def test_random_effects_are_shown_as_sds_and_correlations(result):
    text, covariance = result.summary().as_text().split("Random effects")[1], result.cov_re["subject"].to_numpy()
    sds = np.sqrt(np.diag(covariance))
    assert_row(text, "Intercept", sds[:1])
    assert_row(text, "time", [sds[1], covariance[0, 1] / sds.prod()])
    assert_row(text, "Residual", [result.scale**0.5])


def test_a_refit_shows_both_pvalues(result):
    refit = result.refit()
    text = refit.summary().as_text()
    expected = np.column_stack([refit.params, refit.bse, refit.zvalues, refit.pvalues_nominal, refit.pvalues])
    assert_allclose(refit.summary_frame(), expected, rtol=0)
    for name, values in zip(refit.params.index, expected, strict=True):
        assert_row(text, name, values)
    assert "ignores selection" in " ".join(text.split())


def test_column_names_are_escaped():
    case = Case("gaussian", p=1)
    summary = hd.lm("y ~ .", {"y": case.y, "<b>a_1&": case.X[:, 0]}).fit().summary()
    assert "&lt;b&gt;a_1&amp;" in summary.as_html()
    assert r"a\_1\&" in summary.as_latex()


@pytest.fixture
def pyplot():
    pytest.importorskip("matplotlib").use("Agg")
    import matplotlib.pyplot as plt

    yield plt
    plt.close("all")


def test_the_plot_draws_each_penalized_coefficient(pyplot):
    path = Case("gaussian", p=14).model(penalty="lasso").fit_path()
    axes = pyplot.subplots()[1]
    assert path.plot(axes) is axes
    drawn = {tuple(line.get_ydata()) for line in axes.lines if np.array_equal(line.get_xdata(), path.lambdas)}
    assert drawn == {tuple(column) for column in path.params.to_numpy().T[1:]}
    assert {"x0", "x1", "x2"} <= {text.get_text() for text in axes.get_legend().get_texts()}
    assert axes.get_xscale() == "log"


def test_a_path_that_selects_nothing_can_be_drawn(pyplot):
    Case("gaussian", p=4).model().fit_path([100, 50]).plot().figure.canvas.draw()
