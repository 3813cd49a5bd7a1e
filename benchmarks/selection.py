"""What the defaults select in the simulation designs, and how often a refit's p-values raise a false alarm.

Usage: selection.py [replicates] [first seed]
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from common import fixed, report, require
from joblib import Parallel, delayed

import hdstats as hd
from hdstats.simulate import Simulation

# name: (design, fewest true columns to find, most false ones). The published |S| of 5.4 counts 5 true ones.
DESIGNS: dict[str, tuple[Callable[..., Simulation], float, float]] = {
    **{
        f"published, p = {p}, ρ = {rho}": (partial(hd.simulate.published, p, rho), 3, 0.4)
        for p in (300, 500)
        for rho in (0, 0.5)
    },
    "null trial": (partial(hd.simulate.trial, effects=()), 0, 0.15),
    "trial, three genes": (hd.simulate.trial, 2.0, 0.3),
    "genes and labs": (hd.simulate.genes_and_labs, 3.6, 0.3),
}


def model_of(study: Simulation) -> hd.LMM:
    return hd.lmm(study.formula, study.data, unpenalized=study.unpenalized)


def count_selected(design: Callable[..., Simulation], seed: int) -> tuple[int, int, bool]:
    study = design(seed=seed)
    result = model_of(study).fit()
    found = len(set(result.selected) & set(study.signals))
    return found, len(result.selected) - found, result.converged


def false_alarms(seed: int) -> tuple[int, bool, bool]:
    """Force about five genes into a null trial's model, and test them."""
    path = model_of(hd.simulate.trial(effects=(), seed=seed)).fit_path()
    result = path.at((path.criteria["n_selected"] - 5).abs().idxmin())
    refit, genes = result.refit(), result.selected
    return len(genes), (refit.pvalues[genes] < 0.05).any(), (refit.pvalues_nominal[genes] < 0.05).any()


if __name__ == "__main__":
    replicates, rows = int(sys.argv[1]) if len(sys.argv) > 1 else 100, []
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    seeds = range(first, first + replicates)
    for name, (design, fewest, most) in DESIGNS.items():
        runs = Parallel(-1)(delayed(count_selected)(design, seed) for seed in seeds)
        found, false, converged = np.mean(runs, axis=0)
        signals = len(design(seed=first).signals)
        row = {"design": name, "true columns found": f"{found:.3g} of {signals}" if signals else np.nan}
        rows.append(row | {"false ones": false, "met": found >= fewest and false <= most and converged == 1})
    size, alarms, nominal = np.mean(Parallel(-1)(map(delayed(false_alarms), seeds)), axis=0)
    limit = 0.05 + 2 * np.sqrt(0.05 * 0.95 / replicates)
    forced = {"genes forced in": fixed(size, 1), "`refit().pvalues`": alarms, "textbook p-values": nominal}
    require(report("selection", rows), report("selection_forced", [forced | {"met": alarms <= limit}]))
