import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from penalties_support import group_violation
from support import KINDS, Case, quick, stored, table

import hdstats as hd
from hdstats.penalties import MCP, SCAD, GroupLasso, GroupMCP, GroupSCAD, GroupSLOPE, Lasso

GROUPED = [GroupLasso, GroupSCAD, GroupMCP, GroupSLOPE]


@pytest.mark.parametrize("case", stored("grpreg")["fits"], ids=lambda case: case["name"])
def test_grpreg(case):
    penalty = hd.penalties.BY_NAME[case["penalty"]](case["groups"], *[case["a"]] * (case["a"] is not None))
    model = hd.glm(
        case["formula"], table(case["data"]), case["family"], penalty=penalty, unpenalized=case["unpenalized"]
    )
    params = model.fit_path(case["lambdas"], tol=1e-9).params
    assert_allclose(params, pd.DataFrame(case["params"])[params.columns], atol=1e-5, rtol=0)
    assert model.fit_path().lambdas[0] == pytest.approx(case["lambda_max"], rel=1e-4)


@pytest.mark.parametrize("p", [20, 200])
@pytest.mark.parametrize("penalty", GROUPED)
@pytest.mark.parametrize("kind", KINDS)
def test_path_is_optimal(kind, penalty, p):
    case, groups = Case(kind, n=80, p=p), np.random.default_rng(0).integers(p // 4, size=p)
    path, top = case.model(penalty=penalty(groups)).fit_path(), case.model(penalty="lasso").fit_path().lambdas[0]
    assert [len(path.at(lam).selected) > 0 for lam in path.lambdas[:2]] == [False, True]
    for lam in path.lambdas[:-1:9]:
        assert group_violation(case, path.at(lam), groups) <= 1e-5 * top


@settings(quick, max_examples=80)
@given(
    kind=st.sampled_from(KINDS),
    penalty=st.sampled_from(GROUPED),
    standardize=st.booleans(),
    count=st.integers(3, 60),
    width=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_weighted_problems(kind, penalty, standardize, count, width, seed):
    case, rng = Case(kind, n=100, p=count * width, seed=seed), np.random.default_rng(seed)
    groups, group_weights = np.arange(count * width) // width, rng.uniform(0.5, 2, count)
    options = {"weights": rng.uniform(0.5, 4, 100), "standardize": standardize}
    group_weights[-1] = 0
    model = case.model(penalty=penalty(groups), penalty_weights=group_weights[groups], **options)
    result = model.fit(0.7 * first_lambda(model), tol=1e-8)
    assert result.selected
    assert group_violation(case, result, groups, group_weights, **options) <= 1e-7


def first_lambda(model):
    return model.fit(select="ebic").path.lambdas[0]


@pytest.mark.parametrize(("grouped", "single"), [(GroupLasso, Lasso), (GroupSCAD, SCAD), (GroupMCP, MCP)])
def test_orthogonal_groups_shrink_their_norms_as_single_columns_would(grouped, single):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(np.column_stack([np.ones(80), rng.normal(size=(80, 60))]))[0][:, 1:] * np.sqrt(80)
    targets = rng.normal(size=(20, 3)) * np.linspace(0.05, 1.5, 20)[:, None]
    result = hd.LM(X @ targets.ravel(), X, penalty=grouped(np.arange(60) // 3)).fit(0.3, tol=1e-10)
    norms = np.linalg.norm(targets, axis=1)
    shrunk = np.array([single().shape().proximal_step(norm, 1, 0.3 * 3**0.5) for norm in norms])
    assert_allclose(result.params[1:], (targets * (shrunk / norms)[:, None]).ravel(), atol=1e-8)


@pytest.fixture
def clinic():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(160, 3)), columns=["x", "z", "w"]).assign(id=np.arange(160) // 4)
    data["site"], data["ward"] = rng.choice(list("abcd"), 160), rng.choice(list("pqr"), 160)
    data["y"] = 2 * (data.site == "b") + (data.ward == "q") * data.x + data.z**2 + rng.normal(size=160)
    return data


@pytest.mark.parametrize("penalty", ["group_lasso", "group_scad", "group_mcp", "group_slope"])
@pytest.mark.parametrize("terms", ["site + ward + x + bs(z, df=4)", "site * ward + ward * x + w + (1 | id)"])
def test_no_fit_depends_on_a_reference_level(clinic, terms, penalty):
    flipped = clinic.assign(
        site=pd.Categorical(clinic.site, list("cbda")), ward=pd.Categorical(clinic.ward, list("qrp"))
    )
    build = hd.lmm if "|" in terms else hd.lm
    first, second = (build(f"y ~ {terms}", data, penalty=penalty).fit(0.08, tol=1e-9) for data in (clinic, flipped))
    assert "site" in first.selected_groups
    assert first.selected_groups == second.selected_groups
    assert_allclose(first.fittedvalues, second.fittedvalues, atol=1e-6)
    assert_allclose(first.predict(clinic), first.fittedvalues)


def test_terms_are_the_groups_and_criteria_count_them(clinic):
    result = hd.lm("y ~ site + w + bs(z, df=4)", clinic, penalty="group_scad").fit()
    assert result.selected_groups == ["site", "bs(z, df=4)"]
    assert len(result.selected) == 7
    assert result.ebic - result.bic == pytest.approx(2 * 2 * np.log(3))
    assert result.refit().ebic == pytest.approx(result.ebic)
    assert "2 of 3" in result.summary().as_text()


def test_a_redundant_column_changes_no_fit(clinic):
    dummies = pd.get_dummies(clinic.site, dtype=float)
    full, reduced = (
        hd.LM(clinic.y, X.assign(w=clinic.w, one=1.0), penalty=GroupLasso([0] * X.shape[1] + [1, 1])).fit(0.1)
        for X in (dummies, dummies.iloc[:, 1:])
    )
    assert_allclose(full.fittedvalues, reduced.fittedvalues, atol=1e-6)
    assert set("abcd") <= set(full.selected)


def test_groups_by_name(clinic):
    by_name = hd.lm("y ~ x + site + z + w", clinic, penalty=GroupLasso({"x": "labs", "w": "labs"})).fit(0.01)
    assert by_name.selected_groups == ["labs", "site", "z"]


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([0, 0, 1], {}, "3 labels.*4 penalized"),
        ([0, 0, None, 1], {}, "no label.*x2"),
        ([[0, 1], [2, 3]], {}, "one label for each"),
        ("x0", {}, "one label for each"),
        ({"x9": 1}, {}, "x9"),
        ([0, 0, 1, 1], {"penalty_weights": {"x3": 2}}, "differ within the group 1"),
    ],
)
def test_bad_groups(groups, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Case("gaussian", p=4).model(penalty=GroupLasso(groups), **options)


@pytest.mark.parametrize("penalty", [GroupLasso, GroupSLOPE])
def test_far_more_columns_in_use_than_rows(penalty):
    """The solver then multiplies in single precision, which must not reach the answer."""
    case, groups = Case("gaussian", n=200, p=2000), np.arange(2000) // 10
    result = case.model(penalty=penalty(groups)).fit(0.004, tol=1e-9)
    assert len(result.selected) > 600
    assert group_violation(case, result, groups) <= 1e-8
