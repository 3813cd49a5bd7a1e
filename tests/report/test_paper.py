"""Tables for a paper: their numbers against statsmodels, their labels, and their files read back."""

import subprocess
import sys
import zipfile

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lxml import html
from markdown_it import MarkdownIt

import hdstats as hd
from hdstats.report import PaperTable, paper_table, rounding
from hdstats.report.layout import Row

EPIL = hd.datasets.load("epil")
NAN, INF = np.nan, np.inf


def fit(formula, data=EPIL):
    return hd.lm(formula, data, penalty=None).fit()


def terms(table):
    """The labels, with a heading as "# ..." and a row beneath one as "- ..."."""
    return [f"{'# ' if row.is_heading else '- ' if row.is_indented else ''}{row.cells[0]}" for row in table.rows]


def cells(table):
    return {row.cells[0]: list(row.cells[1:]) for row in table.rows}


def test_a_linear_fit_has_the_numbers_of_statsmodels():
    formula = "y ~ trt * C(period) + lbase"
    peer, table = smf.ols(formula, EPIL).fit(), fit(formula).table(alpha=0.1)
    assert list(table.header) == ["Term", "Coefficient (90% CI)", "p-value"]
    assert terms(table) == [
        "Intercept", "# trt", "- placebo", "- progabide", "# period", "- 1", "- 2", "- 3", "- 4", "lbase",
        "# trt × period", "- progabide × period 2", "- progabide × period 3", "- progabide × period 4",
    ]  # fmt: skip
    for label, name in [("3", "C(period)[T.3]"), ("progabide × period 4", "trt[T.progabide]:C(period)[T.4]")]:
        expected = "{:.2f} ({:.2f}, {:.2f})".format(peer.params[name], *peer.conf_int(0.1).loc[name])
        assert cells(table)[label] == [expected.replace("-", "−"), f"{peer.pvalues[name]:.3f}"]
    assert (cells(table)["placebo"], cells(table)["lbase"][1]) == (["Reference", ""], "<0.001")
    assert "236 observations" in table.notes[0]
    assert "at their reference levels" in table.notes[-1]
    assert "KKT" not in str(table)


def test_a_logistic_fit_has_odds_ratios_for_its_event():
    data = hd.datasets.load("toenail")
    result = hd.glm("outcome ~ treatment + time", data, family="binomial", penalty=None).fit(use_t=False)
    data["y"] = data["outcome"].cat.codes
    peer = smf.glm("y ~ treatment + time", data, family=sm.families.Binomial()).fit()
    table, name = result.table({"outcome": "onycholysis"}), "treatment[T.terbinafine]"
    assert (table.title, table.header[1]) == ("Odds ratios for onycholysis = moderate or severe", "Odds ratio (95% CI)")
    assert terms(table) == ["# treatment", "- itraconazole", "- terbinafine", "time"]
    assert cells(table)["itraconazole"][0] == "1 (reference)"
    expected = np.exp([peer.params[name], *peer.conf_int().loc[name]])
    assert cells(table)["terbinafine"][0] == "{:.2f} ({:.2f}, {:.2f})".format(*expected)
    assert cells(result.table(ratios=False, digits=4))["Intercept"][0].startswith(f"−{-peer.params['Intercept']:.4f} (")


def test_labels_of_each_kind():
    labels = {"y": "count", "trt": "Arm", "placebo": "Control", "trt[T.progabide]": "Drug", "base": "baseline"}
    labels |= {("V4", 1): "Last", 1: "First", "C(V4)": "Visit", "age": "Age", "trt:age": "By age", "Intercept": "Mean"}
    table = fit("log(y + 1) ~ trt * age + log(base) + C(V4) + C(period)").table(labels)
    assert terms(table) == [
        "Mean", "# Arm", "- Control", "- Drug", "Age", "log(baseline)", "# Visit", "- 0", "- Last",
        "# period", "- First", "- 2", "- 3", "- 4", "# By age", "- Drug × Age",
    ]  # fmt: skip
    assert table.title == "Coefficients for log(count + 1)"
    assert cells(table)["4"] == ["Not estimable", ""]  # it is V4


def test_the_reference_follows_the_coding():
    table = fit("y ~ C(period, Treatment(3))").table()
    means = EPIL.groupby("period")["y"].mean()
    assert terms(table)[1:] == ["# period", "- 3", "- 1", "- 2", "- 4"]
    assert cells(table)["3"][0] == "Reference"
    assert cells(table)["1"][0].startswith(f"{means[1] - means[3]:.2f} (")
    for formula in ("y ~ C(period, Sum)", "y ~ ordered(period)", "y ~ 0 + trt", "y ~ bs(age, df=3)"):
        assert "Reference" not in str(fit(formula).table())
    assert "are contrasts" in fit("y ~ C(trt, Sum)").table().notes[-1]
    assert terms(fit("y ~ ordered(period)").table())[2:] == ["- Linear", "- Quadratic", "- Cubic"]
    part = fit("y ~ trt * age").table(columns=["trt:age", "age"])
    assert terms(part) == ["# trt × age", "- progabide × age", "age"]
    assert "Reference level: trt, placebo." in part.notes


def test_a_mixed_model_has_its_groups_in_the_footnotes():
    result = hd.glmm("y ~ trt + (1 | subject)", EPIL, family="poisson", penalty=None).fit()
    notes = " ".join(result.table({"subject": "patient"}).notes)
    assert "236 observations in 59 groups (patient)" in notes
    assert f"Intercept {result.cov_re['subject'].iat[0, 0] ** 0.5:.2f}" in notes
    assert "conditional" in notes


def test_a_refit_has_adjusted_tests_and_a_penalized_fit_none():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 12))).add_prefix("g").assign(site=list("abc") * 40)
    data["y"] = 0.45 * data["g1"] + 2 * (data["site"] == "c") + rng.normal(size=120)
    result = hd.lm("y ~ .", data).fit()
    table = result.table({"g1": "TP53", "g7": "not selected, but known"})
    assert terms(table) == ["Intercept", "TP53", "# site", "- a", "- c", "- b"]
    assert (cells(table)["TP53"], cells(table)["b"]) == ([f"{result.params['g1']:.2f}"], ["Not selected"])
    refit = result.refit()
    table = refit.table(digits=3)
    adjusted, nominal = (
        "{:.3f} ({:.3f}, {:.3f})".format(each.params["g1"], *each.conf_int().loc["g1"])
        for each in (refit, refit.nominal)
    )
    assert cells(table)["g1 †"] == [adjusted, rounding.pvalue(refit.pvalues["g1"])]
    assert adjusted != nominal
    assert (table.header[2], table.notes[-1][0]) == ("Adjusted p-value", "†")
    assert "†" not in str(refit.nominal.table())
    average = hd.LM(data["y"], data[["g0", "g1"]]).fit(goal="predict")
    assert cells(average.table({"g1": "TP53"}))["TP53"] == [f"{average.params['g1']:.2f}"]


def test_a_fit_that_failed_says_so():
    data = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) >= 10})
    with pytest.warns(hd.ConvergenceWarning):
        table = hd.glm("y ~ x", data, family="binomial", penalty=None).fit().table()
    assert cells(table)["x"] == ["Not estimable", ""]
    assert "did not converge" in table.notes[0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"labels": {"progabid": "P"}}, ValueError, "no variable, level, term or coefficient.*'progabide'"),
        ({"labels": {("trt", "plaebo"): "P"}}, ValueError, "no such level.*'placebo'"),
        ({"labels": {("age", 3): "P"}}, ValueError, "not a factor"),
        ({"labels": {"trt": {"placebo": "P"}}}, TypeError, "For a level, write"),
        ({"labels": ["trt"]}, TypeError, "must be a dict"),
        ({"ratios": True}, ValueError, "logit or log link"),
        ({"columns": "base"}, ValueError, "not in this fit"),
        ({"digits": -1}, ValueError, "digits"),
        ({"title": 2}, TypeError, "title"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        fit("y ~ trt + age").table(**arguments)


@pytest.mark.parametrize(
    ("values", "ratios", "expected"),
    [
        ((1.516, 1.1, 2.094), True, "1.52 (1.10, 2.09)"),
        ((1.0412, 1.0203, 1.0626), True, "1.041 (1.020, 1.063)"),
        ((0.87, 0.76, 0.9962), True, "0.87 (0.76, 0.996)"),
        ((0.2, 0.0004, INF), True, "0.20 (0.0004, ∞)"),
        ((-0.001, -0.5, 0.5), False, "0.00 (−0.50, 0.50)"),
        ((0.5, -0.003, 1.003), False, "0.50 (−0.003, 1.00)"),
        ((1234.5, 1100.2, 1368.8), False, "1234 (1100, 1369)"),
        ((2.5e-8, 1.2e-8, 3.8e-8), False, "2.5×10⁻⁸ (1.2×10⁻⁸, 3.8×10⁻⁸)"),
        ((2.5e9, 1.2e9, 3.8e9), False, "2.50×10⁹ (1.20×10⁹, 3.80×10⁹)"),
        ((2, 2 - 1e-15, 2 + 1e-15), False, "2.000000 (2.000000, 2.000000)"),
        ((0, NAN, NAN), False, "Not estimable"),
    ],
)
def test_rounding(values, ratios, expected):
    assert rounding.with_limits(np.array(values), ratios=ratios) == expected


def test_pvalues():
    shown = [rounding.pvalue(p) for p in (0, 0.00099, 0.001, 0.04996, 0.05, 0.1234, 1, NAN)]
    assert shown == ["<0.001", "<0.001", "0.001", "0.0499", "0.050", "0.123", ">0.999", ""]


def test_estimates_in_the_same_units_share_their_decimals():
    labels = pd.DataFrame({"Visit": [1, 1, 2], "Arm": ["A", "B", "B"]})
    table = paper_table(labels, [1, 2, 150], [0.5, 1.99, 149], [1.5, 2.01, 151], [0.5, 0, NAN])
    assert table.to_frame().to_numpy().tolist() == [
        ["1", "A", "1.00 (0.50, 1.50)", "0.500"],
        ["", "B", "2.00 (1.99, 2.01)", "<0.001"],
        ["2", "B", "150.00 (149.00, 151.00)", ""],
    ]


ODD = ["=1+1", "+1", "-1", "@SUM(A1)", "#N/A", "007", "<script>alert(1)</script>", "<r>x</r>", r"_ & % \ | \|"]
ODD += ["*a* `b` [c](d) $e$ {f}", "&amp;", "ends\\", "1. β ≥ 漢"]
SHOWN = dict(zip(ODD, ODD, strict=True)) | {"a\x00b\x1b\ud800\uffff\nc\td": r"a\x00b\x1b\ud800\uffff c d"}


def from_html(text):
    root = html.fromstring(f"<div>{text}</div>")
    assert not root.xpath("//script | //a | //em | //code | //r | //li")
    parts = root.xpath("//caption | //h4 | //th | //td | //p")
    return [part.text_content().strip() for part in parts]


def read_back(table, kind, path):
    """The title, the cells and the notes, in order."""
    returned = getattr(table, f"to_{kind}")(path)
    if kind == "docx":
        document = docx.Document(path)
        title, *notes = (paragraph.text for paragraph in document.paragraphs)
        return [title, *(cell.text for row in document.tables[0].rows for cell in row.cells), *notes]
    if kind == "excel":
        filled = [cell for row in openpyxl.load_workbook(path).active for cell in row if cell.value is not None]
        assert {cell.data_type for cell in filled} == {"s"}
        return [cell.value for cell in filled]
    assert path.read_text(encoding="utf-8") == returned
    return from_html(returned if kind == "html" else MarkdownIt().enable("table").render(returned))


@pytest.mark.parametrize("kind", ["html", "markdown", "docx", "excel"])
def test_text_stays_text(kind, tmp_path):
    styles = [{}, {"is_heading": True}, {"is_indented": True}]
    rows = [Row((text, text), **style) for text in SHOWN for style in styles]
    table = PaperTable("=A1 <b>", ("=B1", "a|b"), rows, list(SHOWN))
    expected = ["=A1 <b>", "=B1", "a|b", *(text for text in SHOWN.values() for _ in range(6)), *SHOWN.values()]
    assert read_back(table, kind, tmp_path / ("table.xlsx" if kind == "excel" else "table")) == expected
    assert "\x1b" not in repr(table)


def test_excel_does_not_read_a_label_as_a_character_code(tmp_path):
    PaperTable("", ["a_x0041_"], []).to_excel(tmp_path / "table.xlsx")
    with zipfile.ZipFile(tmp_path / "table.xlsx") as file:
        assert any(b"a_x005F_x0041_" in file.read(name) for name in file.namelist())


def test_latex_escapes_every_string(tmp_path):
    odd, escaped = "_ & % \\ |\x07", r"\_ \& \% \textbackslash{} \textbar{}\textbackslash{}x07"
    text = fit("y ~ trt").table({"trt": odd, "placebo": odd}, title=odd).to_latex(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text(encoding="utf-8") == text
    assert rf"\textbf{{{escaped}}}\par" in text
    assert rf"\textbf{{{escaped}}} &  &  \\" in text
    assert rf"\quad {escaped} & Reference &  \\" in text
    assert r"Coefficient (95\% CI)" in text


def test_the_office_libraries_are_imported_on_first_use():
    code = "import sys, hdstats; sys.exit('docx' in sys.modules or 'openpyxl' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
