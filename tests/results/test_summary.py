"""What summaries show."""

import re
from xml.etree import ElementTree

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
    assert "Subset" in fact(text, "Penalty")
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


def test_a_refit_shows_both_kinds_of_test_in_tables_of_their_own(result):
    refit = result.refit()
    adjusted, textbook = refit.summary().as_text().split("Textbook tests, which ignore selection")
    expected = np.column_stack([refit.params, refit.bse, refit.df, refit.zvalues, refit.pvalues, refit.conf_int()])
    assert_allclose(refit.summary_frame(), expected, rtol=0)
    for name, values in refit.summary_frame().iterrows():
        assert_row(
            adjusted.split("without the candidates")[0] if name not in refit.selected else adjusted, name, values
        )
    for name, values in refit.nominal.summary_frame().iterrows():
        assert_row(textbook.split("Random effects")[0], name, values)


def test_column_names_are_escaped():
    case = Case("gaussian", p=1)
    summary = hd.lm("y ~ .", {"y": case.y, "<b>a_1&": case.X[:, 0]}).fit().summary()
    assert "&lt;b&gt;a_1&amp;" in summary.as_html()
    assert r"a\_1\&" in summary.as_latex()


def test_a_refit_summary_follows_alpha(result):
    refit = result.refit()
    assert_allclose(refit.summary_frame(0.2)[["[0.1", "0.9]"]], refit.conf_int(0.2))
    assert "0.9]" in refit.summary(alpha=0.2).as_text()


def test_reprs_are_one_line_and_notebooks_get_tables(result):
    for shown in (result, result.refit(), result.path, result.fdr()):
        assert re.fullmatch(r"<\w+ .{20,140}>", repr(shown))
        cells = [cell.text or "" for cell in ElementTree.fromstring(shown._repr_html_()).iter()]
        assert any("gene_001" in cell for cell in cells)


def test_an_fdr_report_prints_its_discoveries(result):
    report = result.fdr()
    for text in (str(report), report.as_markdown()):
        assert all(name in text for name in report.discoveries)
    assert report.discoveries[1] not in report.summary(max_rows=1).as_text()


def test_a_path_summary_replays_the_selection(result):
    path, selected = result.path, set()
    params = path.params[list(result.params.index[result.penalty_weights > 0])]
    for lam, size, changes in path.summary(max_rows=3).tables[0].rows:
        selected ^= {change[1:] for change in changes.split(", ")}
        row = params.iloc[np.argmin(np.abs(path.lambdas - float(lam)))]
        assert selected == set(row.index[row != 0])
        assert int(size) == len(selected)
