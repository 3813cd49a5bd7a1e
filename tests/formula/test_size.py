"""Wide tables: the right columns, in little memory, and a refusal where they cannot fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hdstats.formula import design_from_formula


def wide_table(rows, genes):
    values = np.random.default_rng(0).random((rows, genes + 1))
    return pd.DataFrame(values, columns=["y", *(f"gene_{j}" for j in range(genes))])


def test_thousands_of_written_terms():
    table = wide_table(20, 8000)
    design = design_from_formula("y ~ " + " + ".join(table.columns[:0:-1]), table)
    assert_array_equal(design.X, table.to_numpy()[:, :0:-1])


def test_thousands_of_interactions_with_a_factor():
    table = wide_table(60, 3000)
    genes = table.to_numpy()[:, 1:]
    arm = np.resize(["a", "b", "c"], 60)
    design = design_from_formula("y ~ arm * cols('gene_*')", table.assign(arm=arm))
    assert design.names[-2:] == ("arm[T.b]:gene_2999", "arm[T.c]:gene_2999")
    assert_array_equal(design.X[:, 2:3002], genes)
    assert_array_equal(design.X[:, 3003::2], genes * (arm == "c")[:, None])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_peak_memory_is_the_design_itself(dtype):
    table = wide_table(3000, 1500).astype(dtype)
    table.iloc[::50] = np.nan
    tracemalloc.start()
    design = design_from_formula("y ~ .", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * design.X.nbytes
    assert design.X.flags.f_contiguous
    assert_array_equal(design.X, table.dropna().to_numpy()[:, 1:])


@pytest.mark.parametrize(("terms", "size"), [(".^2", "200,010,000 columns.*14.9 GiB"), (".:.", "400,000,000")])
def test_too_many_terms_are_refused_with_the_size(terms, size):
    with pytest.raises(ValueError, match=size):
        design_from_formula(f"y ~ {terms}", wide_table(10, 20_000))


def test_too_many_levels_are_refused_with_the_size():
    data = {"y": np.arange(2000), "a": np.arange(2000), "b": np.arange(2000)}
    with pytest.raises(ValueError, match=r"4,000,000 columns, which on 2,000 rows take 59\.6 GiB"):
        design_from_formula("y ~ C(a):C(b)", data)
