"""The level and power of a treatment's test in the trial with three genes, at 5%, beside the true model's.

Targets: a null effect is rejected in at most 7% of trials; and the power is at least 72% at effects where a test that
trusts the model's covariance has 80%.

Usage: treatment.py [replicates] [first seed]
"""

import sys

import numpy as np
from common import conclude, fixed
from joblib import Parallel, delayed

import hdstats as hd

# Each effect is in arms B and C. A level is compared between subjects, where the genes matter; a slope within them.
TERMS = {"level": ["treatment[T.B]", "treatment[T.C]"], "slope": ["treatment[T.B]:time", "treatment[T.C]:time"]}
EFFECTS = {"level": 1.25, "slope": 0.85}
LABELS = {"level": "Level, between subjects", "slope": "Slope, within subjects"}
TRUE_MODEL = "y ~ treatment * time + gene_001 + gene_002 + gene_003 + (time || subject)"
ANALYSES = {
    "`unpenalized=`": {"unpenalized": "treatment * time"},
    "`randomized=` and `baseline=`": {"randomized": "treatment", "baseline": "cols('gene_*')"},
}


def rejections(seed: int, real: bool) -> list[list[float]]:
    study = hd.simulate.trial(treatment_effect=EFFECTS["slope"] * real, seed=seed)
    data = study.data.assign(y=study.data["y"] + EFFECTS["level"] * real * (study.data["treatment"] != "A"))
    fits = [hd.lmm(study.formula, data, **options).fit().refit() for options in ANALYSES.values()]
    fits.append(hd.lmm(TRUE_MODEL, data, penalty=None).fit())
    return [[(fit.pvalues[names] < 0.05).mean() for fit in fits] for names in TERMS.values()]


if __name__ == "__main__":
    replicates, first = int(sys.argv[1]) if sys.argv[1:] else 500, int(sys.argv[2]) if sys.argv[2:] else 0
    rows = []
    for real in (False, True):
        runs = Parallel(-1)(delayed(rejections)(seed, real) for seed in range(first, first + replicates))
        for term, (*ours, oracle) in zip(TERMS, np.mean(runs, axis=0), strict=True):
            row = {"treatment term": LABELS[term], "effect": EFFECTS[term] * real}
            row |= dict(zip(ANALYSES, map(fixed, ours), strict=True))
            rows.append(row | {"true model": fixed(oracle), "met": min(ours) >= 0.72 if real else max(ours) <= 0.07})
    conclude(sorted(rows, key=lambda row: row["treatment term"]))
