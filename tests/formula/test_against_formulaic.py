"""Names, order and values equal plain formulaic's wherever it gives the right answer."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hdstats.formula import design_from_formula

rng = np.random.default_rng(1)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=30),
        "x": rng.uniform(1, 2, 30),
        "z": rng.normal(size=30),
        "k": rng.integers(3, size=30),
        "f": rng.choice(["a", "b", "c"], 30),
        "g": pd.Categorical(rng.choice(["lo", "hi"], 30), categories=["lo", "hi"]),
        "flag": rng.random(30) < 0.5,
        "HLA-H": rng.normal(size=30),
    }
)


def assert_same(formula, spelled_out=None):
    expected = formulaic.model_matrix(spelled_out or formula, DATA).rhs
    design = design_from_formula(formula, DATA)
    assert list(design.names) == list(expected.columns)
    assert_allclose(design.X, expected.to_numpy(float)[:, design.intercept :], atol=1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        ".",
        ".^2",
        "0 + .",
        "x - 1",
        "-1 + f + g",
        "0 + x + 1",
        "f:g",
        "0 + f:g",
        "f:g:C(k)",
        "x:f + g",
        "f/x + g/z",
        "(x + f + g)**3 - f:g",
        "flag * f",
        "`HLA-H`:f + np.abs(`HLA-H`) + Q('HLA-H')",
        "{x+z} + I(x**2) + log( x )",
        "scale(x) + center(z):f + standardize(k)",
        "poly(x, 3) * g + poly(z, 2, raw=True)",
        "bs(x, df=5):f + cr(z, df=3) + cc(x, df=3)",
        "bs(x, df=4, include_intercept=True)",
        "0 + bs(x, df=4, include_intercept=True) + f",
        "C(f, contr.sum) * x",
        '0 + C(f, contr.treatment("b")) + C(k, contr.poly)',
        "C(f, Treatment('c')) + C(k, contr.helmert):g",
        "C(f, levels=['c', 'a', 'b'])",
        "C(f, {'u': [1, 0, -1], 'v': [0, 1, -1]})",
        "C(f, spans_intercept=False)",
        "C(k // 2) + I(x > 1.5) + f.str.upper()",
        "hashed(f, levels=4)",
    ],
)
def test_formula(terms):
    assert_same(f"y ~ {terms}")


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("g:cols('[xz]')", "g:(x + z)"),
        ("f * cols('[xz]')", "f * (x + z)"),
        ("cols('[fg]'):cols('x', 'k')", "(f + g):(x + k)"),
        ("x + f:cols('[xz]')", "x + f:(x + z)"),
        ("cols('[xzf]')^2", "(x + z + f)^2"),
    ],
)
def test_cols_is_a_sum_of_columns(short, long):
    assert_same(f"y ~ {short}", f"y ~ {long}")


def combine(children):
    operators = st.sampled_from([" + ", " + ", ":", " * ", " / "])
    pairs = st.tuples(children, operators, children).map("".join)
    return pairs | pairs.map("({})".format) | children.map("({})^2".format)


expressions = st.recursive(st.sampled_from(["x", "z", "f", "g", "C(k)", "log(x)", "poly(z, 2)"]), combine, max_leaves=6)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["", "0 + "]), expressions, st.sampled_from(["", " - x", " - f", " - g:f"]))
def test_random_formulas(start, terms, removal):
    assert_same(f"y ~ {start}z + {terms}{removal}")
