"""Ways of writing down the same data that must not change the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import KINDS, Case

import hdstats as hd


def assert_same_fit(first, second):
    assert first.selected == second.selected
    assert first.lam == pytest.approx(second.lam, rel=1e-5)
    assert_allclose(first.params, second.params, atol=1e-4)


@pytest.mark.parametrize("select", ["ebic", "cv"])
@pytest.mark.parametrize("kind", KINDS)
def test_row_order(kind, select):
    case, order = Case(kind, p=10), np.random.default_rng(1).permutation(120)
    first, second = (case.model(rows=rows, penalty="lasso").fit(select=select) for rows in (slice(None), order))
    assert_same_fit(first, second)
    assert_allclose(first.fittedvalues.to_numpy()[order], second.fittedvalues, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_column_order(kind):
    case = Case(kind, effect=1.5)
    first, second = case.model().fit(), case.model(X=case.X[:, ::-1]).fit()
    assert_allclose(first.params.to_numpy()[1:], second.params.to_numpy()[:0:-1], atol=1e-4)


@pytest.mark.parametrize("penalty", ["scad", "lasso", "elastic_net"])
@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 1000), (1e6, 0), (1e-6, 0), (-1, 0)])
def test_units_of_the_response(kind, penalty, factor, shift):
    case = Case(kind)
    plain, moved = (case.model(y=y, penalty=penalty).fit() for y in (case.y, factor * case.y + shift))
    params = moved.params
    params["Intercept"] -= shift
    assert moved.selected == plain.selected
    assert_allclose(params / factor, plain.params, atol=1e-4)
    assert moved.scale / factor**2 == pytest.approx(plain.scale, rel=1e-3)


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_units_of_a_gamma_response(factor):
    case = Case("gamma")
    plain, moved = case.model().fit(), case.model(y=factor * case.y).fit()
    params = moved.params
    params["Intercept"] -= np.log(factor)
    assert_allclose(params, plain.params, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_units_of_a_column(kind, factor, shift):
    case = Case(kind, n=200, effect=1.5)
    X = case.X.copy()
    X[:, 0] = factor * X[:, 0] + shift
    plain, moved = case.model().fit(), case.model(X=X).fit()
    assert "x0" in plain.selected
    assert moved.selected == plain.selected
    for before, after in [(plain, moved), (plain.refit(), moved.refit())]:
        params = after.params
        params["x0"] *= factor
        assert_allclose(params.iloc[1:], before.params.iloc[1:], atol=1e-4)
        assert_allclose(after.fittedvalues, before.fittedvalues, rtol=1e-3, atol=1e-3)
    assert_allclose(moved.refit().zvalues.iloc[1:], plain.refit().zvalues.iloc[1:], rtol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_freq_weights_are_repeated_rows(kind):
    case, counts = Case(kind, p=10), np.random.default_rng(2).integers(0, 4, 120)
    weighted, repeated = case.model(freq_weights=counts), case.model(rows=np.repeat(np.arange(120), counts))
    assert_allclose(weighted.fit_path().lambdas, repeated.fit_path().lambdas, rtol=1e-6)
    first, second = weighted.fit(), repeated.fit()
    assert_same_fit(first, second)
    assert (first.nobs, first.llf, first.ebic) == pytest.approx((counts.sum(), second.llf, second.ebic), rel=1e-5)
    for name in ("params", "bse", "pvalues_nominal"):
        assert_allclose(getattr(first.refit(), name), getattr(second.refit(), name), rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("kind", ["gaussian", "gamma", "mixed"])
def test_only_ratios_of_precision_weights_matter(kind):
    case, weights = Case(kind), np.random.default_rng(3).uniform(0.5, 2, 120)
    first, second = (case.model(weights=factor * weights).fit() for factor in (1, 1000))
    assert_same_fit(first, second)
    assert second.nobs == 120
    assert_allclose(first.refit().bse, second.refit().bse, rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_exposure_is_a_log_offset(family):
    case, exposure = Case("poisson", effect=1.5), np.random.default_rng(4).uniform(0.7, 1.5, 120)
    first = hd.GLM(case.y, case.X, family, exposure=exposure).fit()
    second = hd.GLM(case.y, case.X, family, offset=np.log(exposure)).fit()
    assert_same_fit(first, second)
    assert_allclose(first.path.lambdas, second.path.lambdas)
    assert_allclose(first.refit().summary_frame(), second.refit().summary_frame())


@pytest.mark.parametrize("kind", ["gaussian", "mixed"])
def test_a_linear_offset_comes_off_the_response(kind):
    case, offset = Case(kind), np.random.default_rng(5).normal(size=120)
    assert_same_fit(case.model(y=case.y + offset, offset=offset).fit(), case.model().fit())


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=-1)[..., ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "read-only": read_only,
    "list": lambda X: X.tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "mixed"])
def test_array_layouts(kind, layout):
    case, convert = Case(kind, n=60, p=80, effect=2), LAYOUTS[layout]
    y, X = np.round(case.y), np.round(8 * case.X)  # whole numbers, which every dtype holds exactly
    plain = case.model(y=y, X=X).fit()
    if kind == "mixed":
        other = hd.LMM(convert(y), convert(X), case.groups, case.Z).fit()
    else:
        other = hd.GLM(convert(y), convert(X), kind).fit()
    assert_same_fit(plain, other)


def test_subject_labels():
    case = Case("mixed")
    relabelled = np.array([f"patient {97 * group % 31}" for group in case.groups])
    assert_same_fit(case.model().fit(), hd.LMM(case.y, case.X, relabelled, case.Z).fit())


def test_swapping_the_classes_flips_the_signs():
    case = Case("binomial", effect=1.5)
    assert_allclose(case.model(y=1 - case.y).fit().params, -case.model().fit().params, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_fitting_twice_gives_the_same_bits(kind):
    model = Case(kind).model()
    first = model.fit()
    model.fit(lam=0.3 * first.lam, tol=1e-3)
    assert_array_equal(model.fit().params, first.params)
