"""One model for each feature, against stored answers of limma, edgeR and lmerTest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, stored

import hdstats as hd

ANSWERS = stored("featurewise")


@pytest.fixture(scope="module")
def tables():
    row, visits = np.arange(83), hd.datasets.load("pbcseq").query("id <= 80")
    layout = pd.DataFrame({"subject": row // 4, "time": row % 4, "batch": row % 5, "arm": pd.Categorical(row // 4 % 3)})
    labs = {name: np.log(visits[name]) for name in ANSWERS["mixed"][-1]["features"]}
    return {
        "khan": pd.concat([hd.datasets.load("khan"), layout], axis=1),
        "pbcseq": visits.assign(time=visits["day"] / 365, stage=pd.Categorical(visits["stage"]), **labs),
    }


def assert_equals_limma(fit, table, case, rtol):
    assert fit.prior == pytest.approx(case["prior"], rel=rtol)
    for ours, theirs in {"estimate": "estimate", "t": "t", "p-value": "p", "q-value": "q"}.items():
        assert_allclose(table[ours][:25], case[theirs], rtol=rtol * (100 if theirs in "pq" else 1))


@pytest.mark.parametrize("case", ["limma", "gaps", "weights"])
def test_moderated_tests_equal_limmas(tables, case):
    data, weights = tables["khan"].copy(), 1 + np.arange(83) % 3 if case == "weights" else None
    if case == "gaps":
        genes, (row, gene) = data.filter(regex="^G"), np.ogrid[1:84, 1:2309]
        data = pd.concat([genes.mask(((gene + 3 * row) % 11 == 0) & (gene % 2 == 0)), data[["Y", "time"]]], axis=1)
    fit = hd.featurewise("cols('G*') ~ C(Y) + time", data, weights=weights).fit()
    assert_equals_limma(fit, fit.test("C(Y)[T.2]"), ANSWERS[case], 1e-7)
    if "F" in ANSWERS[case]:
        expected = pd.DataFrame(ANSWERS[case]["F"])[["F", "P.Value"]]
        assert_allclose(fit.test("Y")[["F", "p-value"]][:25], expected, rtol=1e-6)


def test_counts_equal_edgers_factors_and_vooms_tests():
    fit = hd.featurewise("cols('ENSG*') ~ tissue + run", pd.read_csv(REFERENCE / "marioni.csv"), counts=True).fit()
    assert_allclose(fit.libraries["TMM factor"], ANSWERS["voom"]["factors"], rtol=1e-9)
    assert_equals_limma(fit, fit.test("tissue").query("reason == ''"), ANSWERS["voom"], 1e-5)


@pytest.mark.parametrize("case", ANSWERS["mixed"], ids=lambda case: case["formula"])
def test_unmoderated_mixed_tests_equal_lmertests(tables, case):
    formula = f"cols({', '.join(map(repr, case['features']))}) ~ {case['formula']}"
    fit = hd.featurewise(formula, tables[case["data"]], moderate=False).fit()
    expected = np.array(case["tests"])
    assert case["data"] == "pbcseq" or 0 < expected[:, 5].sum() < len(expected)  # some fits are on the boundary
    assert_allclose(fit.test("time")[["estimate", "std err"]], expected[:, :2], rtol=1e-5, atol=1e-7)
    assert_allclose(fit.test("time")["df"], expected[:, 2], rtol=1e-3)
    assert_allclose(fit.test(case["term"])["F"], expected[:, 3], rtol=1e-4)
    assert_allclose(fit.test(case["term"])["df denominator"], expected[:, 4], rtol=1e-3)
