"""Time and memory of building a design, beside plain formulaic in the same run.

Run ``python benchmarks/formula.py``. formulaic takes some ten seconds; ``--skip-formulaic`` leaves it out,
and with it the verdict: ``y ~ .`` must take under a tenth of formulaic's time.
"""

import argparse
import io
import timeit
import tracemalloc
from collections.abc import Callable

import formulaic
import numpy as np
import pandas as pd
from common import conclude

from hdstats.design import design_from_arrays
from hdstats.formula import design_from_formula

GENES = 20_000
TARGET = 0.1  # of formulaic's time


def gene_table(rows: int) -> pd.DataFrame:
    values = np.random.default_rng(0).random((rows, GENES + 1))
    return pd.DataFrame(values, columns=["y", *(f"gene_{j}" for j in range(GENES))], copy=False)


def as_from_csv(table: pd.DataFrame) -> pd.DataFrame:
    """The same table with one block of memory for each column."""
    return pd.read_csv(io.StringIO(table.to_csv(index=False, float_format="%.3f")))


def report(case: str, build: Callable[[], object], repeats: int = 5) -> float:
    # timeit would turn the garbage collector off, which flatters code that makes many small objects.
    seconds = min(timeit.repeat(build, setup="import gc; gc.enable()", number=1, repeat=repeats))
    print(f"{case:<58}{1000 * seconds:>10.2f} ms")
    return seconds


def time_formulas(with_formulaic: bool) -> list[dict]:
    """Print the times, and return the verdicts."""
    table = gene_table(200)
    fragmented = as_from_csv(table)
    trial = table.assign(arm=np.resize(["a", "b", "c"], 200))
    written_out = "y ~ " + " + ".join(table.columns[1:8001])
    small = trial[["y", "arm", "gene_0", "gene_1"]].assign(subject=np.arange(200) // 4)
    mixed = "y ~ arm * gene_0 + log(gene_1) + (gene_0 | subject)"

    ours = report("y ~ . on 200 x 20,000", lambda: design_from_formula("y ~ .", table))
    from_csv = report("  the same, from read_csv", lambda: design_from_formula("y ~ .", fragmented))
    verdicts = []
    if with_formulaic:
        theirs = report("  formulaic", lambda: formulaic.model_matrix("y ~ .", table), repeats=1)
        verdicts = [
            {
                "table": table,
                "seconds": seconds,
                "formulaic's": theirs,
                "ratio": seconds / theirs,
                "met": seconds < TARGET * theirs,
            }
            for table, seconds in {"one matrix": ours, "from read_csv": from_csv}.items()
        ]
    report("y ~ arm * cols('gene_*'), 3 arms", lambda: design_from_formula("y ~ arm * cols('gene_*')", trial))
    report("8,000 written-out terms", lambda: design_from_formula(written_out, table))
    report(mixed, lambda: design_from_formula(mixed, small, mixed=True))
    return verdicts


def time_arrays(rows: int, columns: int) -> None:
    rng = np.random.default_rng(0)
    X, y, groups = rng.random((rows, columns)), rng.random(rows), np.arange(rows) // 5
    Z = np.column_stack([np.ones(rows), X[:, 0]])
    report(f"arrays, {rows} x {columns:,}", lambda: design_from_arrays(y, X), repeats=50)
    report("  with a random slope", lambda: design_from_arrays(y, X, groups=groups, exog_re=Z), repeats=50)


def measure_memory() -> None:
    table = gene_table(3000)
    table.iloc[::100, 0] = np.nan
    tracemalloc.start()
    design = design_from_formula("y ~ .", table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{'peak memory, 3,000 x 20,000 with dropped rows':<58}{peak / design.X.nbytes:>10.2f} x the design")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-formulaic", action="store_true")
    verdicts = time_formulas(with_formulaic=not parser.parse_args().skip_formulaic)
    time_arrays(150, 300)
    time_arrays(200, GENES)
    measure_memory()
    if verdicts:
        conclude(verdicts)
