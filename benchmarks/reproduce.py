"""Reproduces the published figures, and rewrites the tables and plots of docs/methods/reproduction.md.

Usage: reproduce.py [section ...]
"""

import sys

import matplotlib.pyplot as plt
import reproduce_mixed
import reproduce_theory
from common import METHODS, markdown, write_table

SECTIONS = {
    "mixed_table": reproduce_mixed.mixed_table,
    "trial_analysis": reproduce_mixed.trial_analysis,
    "slope_fdr": reproduce_theory.slope_fdr,
    "recovery_curves": reproduce_theory.recovery_curves,
    "slope_and_lasso": reproduce_theory.slope_and_lasso,
    "least_squares": reproduce_theory.least_squares,
    "ridge": reproduce_theory.ridge,
}


if __name__ == "__main__":
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hdstats"})
    for name in sys.argv[1:] or SECTIONS:
        table = markdown(SECTIONS[name]())
        print(table, flush=True)
        if plt.get_fignums():
            plt.savefig(METHODS / f"{name}.svg", metadata={"Date": None})
            plt.close()
        write_table(name, table)
