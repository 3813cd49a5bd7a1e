"""Runs the Python blocks of the README and the manual. A page's blocks share one namespace.

A block is skipped if the line before it starts with ``<!-- not run``. A ``text`` block straight after one must
be what it prints.
"""

import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(?P<skip><!-- not run.*\n)? *```python\n(?P<code>(?s:.*?))^ *```$", re.MULTILINE)
OUTPUT = re.compile(r"\n\n```text\n(?P<printed>(?s:.*?))^```$", re.MULTILINE)
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def adding_a_model(exponential, patients, study, result, **_):
    assert result.selected == sorted(result.fdr().discoveries) == study.signals
    assert abs(result.refit().params[study.signals] - 1).max() < 0.2
    hazard = exponential("cbind(time, event) ~ 1", patients, penalty=None).fit().predict().iloc[0]
    assert hazard == pytest.approx(patients["event"].sum() / patients["time"].sum())


def trial(differences, comparison, **_):
    first, last = differences.iloc[0], differences.iloc[-1]
    assert (round(first["estimate"]), round(last["estimate"])) == (-4, -1)
    assert first["p-value"] < 0.05 < 0.5 < last["p-value"]
    assert comparison.pvalue > 0.2


def clinical(visits, result, refit, **_):
    assert visits["chol"].isna().sum() == 821
    assert len(result.selected_groups) == 8
    assert not {"age", "sex", "hepato", "C(stage)", "log(platelet)"} & set(result.selected_groups)
    assert refit.pvalues[result.selected].idxmin() == "log(ast)"
    assert refit.pvalues_nominal["log(alk.phos)"] < 0.05
    assert refit.pvalues[["log(alk.phos)", "trt:years"]].min() > 0.05


def survival(refit, proportional, validation, chances, current, **_):
    assert refit.ratios().loc["trt"].round(2).tolist()[:3] == [0.88, 0.62, 1.23]
    assert len(refit.selected) == 4
    assert refit.pvalues.idxmin() == "log(bili)"
    assert refit.pvalues["log(albumin)"] > 0.05
    assert round(proportional.loc["GLOBAL", "p-value"], 2) == 0.33
    assert round(validation.scores.loc["concordance", "estimate"], 2) == 0.82
    assert chances[5].round(2).tolist() == [0.88, 0.53]
    assert current.params["log(albumin)"] < 1.3 * refit.nominal.params["log(albumin)"]


def cox(result, study, **_):
    assert result.selected == study.signals


def expression(result, refit, report, model, test, called, **_):
    assert result.selected == ["G0863", "G1808"]
    assert refit.nominal.zvalues["G0863"] > 12
    assert refit.pvalues["G0863"] == 1
    assert refit.pvalues["G1808"] > 0.5
    assert any("G0892" in note and "at least one of" in note for note in refit.summary().notes)
    assert sorted(map(sorted, report.sets)) == [["G0863", "G0892", "G1052"], ["G1808"]]
    assert report.set_table["probability"].min() > 0.9
    assert not model.fit().fdr().sets
    assert (called == test["ewing"]).sum() >= 19


def differential_expression(fit, table, nothing, **_):
    overall = fit.test("type")
    assert ((overall["q-value"] <= 0.1).sum(), overall["p-value"].idxmin()) == (1333, "G1389")
    assert ((table["q-value"] <= 0.1).sum(), table.index[0]) == (414, "G1003")
    assert (round(table["estimate"].iloc[0], 1), round(table["df"].iloc[0])) == (-2.0, 79 + 11)
    assert ((nothing["p-value"] < 0.05).sum(), (nothing["q-value"] <= 0.1).sum()) == (70, 0)


def fdr(study, simulated, nothing, result, report, **_):
    assert sorted(simulated.sets) == [[name] for name in study.signals]
    assert not nothing.sets
    assert (nothing.candidates["p-value"] < 0.05).sum() > 10
    assert (result.nobs, len(report.candidates), len(report.discoveries)) == (1113, 16, 7)
    assert report.discoveries[:2] == ["log(ast)", "log(chol)"]
    assert len(result.selected) == 8
    assert {"log(protime)", "C(stage)[T.3]"} <= set(result.selected) - set(report.discoveries)


def randomized_treatment(refit, **_):
    assert refit.pvalues[["treatment[T.B]:time", "treatment[T.C]:time"]].max() < 0.05
    assert list(refit.controls["treatment[T.B]"]) == ["gene_001", "gene_002"]


def exposure(refit, **_):
    assert refit.without_candidates().loc["x2", "P>|t|"] < 0.05 < refit.pvalues["x2"]
    assert "x1" in refit.controls["x2"]


def discoveries(study, report, close, by_set, **_):
    assert set(report.discoveries) == set(study.signals)
    assert [len(set(each) & set(close.signals)) for each in by_set.sets] == [1, 1, 1]
    assert len(by_set.discoveries) < 3


def mixed_model(result, **_):
    assert result.selected == ["gene_001", "gene_002", "gene_003"]


def counts(result, **_):
    assert result.selected == ["x1", "x11", "x21"]
    assert result.scale > 1


def choose_penalty(fits, **_):
    assert all(fit.selected == ["x1", "x67", "x134"] for fit in fits)
    lasso, *others = ((fit.params[fit.selected] - [1, -1, 1]).abs() for fit in fits)
    assert all((lasso > other).all() for other in others)


def choose_lambda(study, by_ebic, by_cv, **_):
    assert by_ebic.selected == study.signals
    assert len(by_cv.selected) > 10


def whole_terms(by_column, by_term, joined, **_):
    assert by_column.selected == ["C(stage)[T.4]", "C(edema)[T.1.0]", "log(ast)"]
    assert by_term.selected_groups == ["C(stage)", "C(edema)", "log(ast)"]
    assert "enzymes" in joined.selected_groups


def missing_values(visits, result, **_):
    assert (visits["chol"].isna().sum(), result.nobs) == (28, 312)


def abslope(predictors, result, **_):
    assert predictors.dropna().empty
    assert result.selected == ["x1", "x31", "x61", "x91", "x121"]


def outliers(data, outliers, **_):
    assert set(outliers.rows) == set(data.index[:10])


def validate(report, **_):
    assert report.scores.at["R2", "gain lower"] > 0.2


# What each page's prose says of its output.
TUTORIALS = (survival, trial, clinical, expression, differential_expression, fdr)
GUIDES = (
    cox,
    randomized_treatment,
    exposure,
    discoveries,
    mixed_model,
    counts,
    choose_penalty,
    choose_lambda,
    whole_terms,
    missing_values,
    abslope,
    outliers,
    validate,
)
CLAIMS = {
    f"docs/{folder}/{check.__name__.replace('_', '-')}.md": check
    for folder, checks in (("tutorials", TUTORIALS), ("how-to", GUIDES), ("contributing", [adding_a_model]))
    for check in checks
}


def test_every_claim_has_its_page():
    assert set(CLAIMS) <= set(PAGES)


def test_the_picture_shows_the_genes_that_the_readme_prints(tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.setattr("sys.argv", ["gene_sets.py", str(tmp_path / "drawn.svg")])
    with plt.rc_context():
        plt.close(runpy.run_path(str(ROOT / "examples/gene_sets.py"))["figure"])
    printed = OUTPUT.search((ROOT / "README.md").read_text(encoding="utf-8"))["printed"]
    for picture in (tmp_path / "drawn.svg", ROOT / "docs/gene_sets.svg"):
        labelled = re.findall(r"<!-- (G\d{4})", picture.read_text(encoding="utf-8"))
        assert set(labelled) == set(re.findall(r"G\d{4}", printed))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", PAGES)
def test_examples(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "__main__"}
    try:
        for block in BLOCK.finditer(text):
            padding = "\n" * text.count("\n", 0, block.start("code"))  # tracebacks then give the page's lines
            code = compile(padding + block["code"], ROOT / page, "exec")
            if not block["skip"]:
                exec(code, namespace)
            printed = capsys.readouterr().out
            if shown := OUTPUT.match(text, block.end()):
                assert printed == shown["printed"]
    finally:
        plt.close("all")
    if page in CLAIMS:
        CLAIMS[page](**namespace)
