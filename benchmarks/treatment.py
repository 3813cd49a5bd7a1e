"""Tests of an unpenalized treatment in the trial with three genes, at the 5% level, beside the true model's.

Targets: a null effect is rejected in 3% to 7% of trials; power is within 10 points of the true model's.
"""

import sys

import numpy as np
from common import conclude
from joblib import Parallel, delayed

import hdstats as hd

# Each effect is in arms B and C. A level is compared between subjects, where the genes matter; a slope within them.
TERMS = {"level": ["treatment[T.B]", "treatment[T.C]"], "slope": ["treatment[T.B]:time", "treatment[T.C]:time"]}
EFFECTS = {"level": 1.0, "slope": 0.7}
TRUE_MODEL = "y ~ treatment * time + gene_001 + gene_002 + gene_003 + (time || subject)"


def rejections(seed: int, real: bool) -> list[list[float]]:
    study = hd.simulate.trial(treatment_effect=EFFECTS["slope"] * real, seed=seed)
    data = study.data.assign(y=study.data["y"] + EFFECTS["level"] * real * (study.data["treatment"] != "A"))
    ours = hd.lmm(study.formula, data, unpenalized=study.unpenalized).fit().refit().pvalues
    oracle = hd.lmm(TRUE_MODEL, data, penalty=None).fit().pvalues
    return [[(pvalues[names] < 0.05).mean() for pvalues in (ours, oracle)] for names in TERMS.values()]


if __name__ == "__main__":
    replicates, rows = int(sys.argv[1]) if sys.argv[1:] else 500, []
    for real in (False, True):
        rates = np.mean(Parallel(-1)(delayed(rejections)(seed, real) for seed in range(replicates)), axis=0)
        for term, (ours, oracle) in zip(TERMS, rates, strict=True):
            met = ours >= oracle - 0.1 if real else 0.03 <= ours <= 0.07
            rows.append(
                {"term": term, "effect": EFFECTS[term] * real, "rejected": ours, "true model": oracle, "met": met}
            )
    conclude(rows)
