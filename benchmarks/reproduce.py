"""Reproduces the published figures, and rewrites the tables and plots of docs/methods/reproduction.md.

Usage: reproduce.py [section ...]
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import reproduce_mixed
import reproduce_theory

DOCS = Path(__file__).parents[1] / "docs" / "methods"
SECTIONS = {
    "mixed_table": reproduce_mixed.mixed_table,
    "trial_analysis": reproduce_mixed.trial_analysis,
    "slope_fdr": reproduce_theory.slope_fdr,
    "recovery_curves": reproduce_theory.recovery_curves,
    "slope_and_lasso": reproduce_theory.slope_and_lasso,
    "least_squares": reproduce_theory.least_squares,
    "ridge": reproduce_theory.ridge,
}


def markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.astype(str).to_numpy().tolist()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hdstats"})
    page = DOCS / "reproduction.md"
    for name in sys.argv[1:] or SECTIONS:
        table = markdown(SECTIONS[name]())
        print(table, flush=True)
        if plt.get_fignums():
            plt.savefig(DOCS / f"{name}.svg", metadata={"Date": None})
            plt.close()
        # Each table follows a comment that names its section.
        marker = f"<!-- {name} -->\n\n"
        text, found = re.subn(rf"{marker}(\|.*\n)*", marker + table, page.read_text(encoding="utf-8"))
        assert found == 1
        page.write_text(text, encoding="utf-8")
