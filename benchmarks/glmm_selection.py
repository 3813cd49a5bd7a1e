"""What the defaults select and report in binary and count trials, with 500 candidates unless a name says otherwise.

Targets: at most 0.2 false columns selected in a null trial; FDR at most q plus two standard errors everywhere.

Usage: glmm_selection.py [replicates] [design ...]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import conclude
from joblib import Parallel, delayed

import hdstats as hd

Q = 0.1
null_trial = partial(hd.simulate.trial, effects=())
null_labs = partial(hd.simulate.genes_and_labs, gene_effects=(), lab_effects=())
LARGER = {"n_subjects": 100, "n_visits": 6}

# name: (design, the family fitted, the random effects fitted). The data have a random slope in every design.
DESIGNS = {
    "binary, null": (partial(null_trial, family="binomial"), "binomial", "1 |"),
    "binary, null, slope": (partial(null_trial, family="binomial"), "binomial", "time ||"),
    "binary, null labs, larger": (partial(null_labs, family="binomial", **LARGER), "binomial", "1 |"),
    "binary, 3 genes, larger": (partial(hd.simulate.trial, family="binomial", **LARGER), "binomial", "1 |"),
    "counts, null": (partial(null_trial, family="poisson"), "poisson", "time ||"),
    "counts, 3 genes": (partial(hd.simulate.trial, family="poisson"), "poisson", "time ||"),
    "overdispersed, null labs": (partial(null_labs, family="negative_binomial"), "poisson", "1 |"),
    "counts, null, 15 genes": (partial(null_trial, 15, family="poisson"), "poisson", "1 |"),
    "negative binomial, null labs": (partial(null_labs, family="negative_binomial"), "negative_binomial", "1 |"),
}


def replicate(name: str, seed: int) -> dict[str, float]:
    design, family, effects = DESIGNS[name]
    study = design(seed=seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = hd.glmm(study.formula.replace("time ||", effects), study.data, family, unpenalized=study.unpenalized)
        result = result.fit()
        signals, selected, found = set(study.signals), set(result.selected), set(result.fdr(Q).discoveries)
        treatment = result.refit().pvalues["treatment[T.B]"]
    return {
        "true selected": len(selected & signals),
        "false selected": len(selected - signals),
        "true discovered": len(found & signals),
        "FDR": len(found - signals) / max(len(found), 1),
        "null treatment p < 0.05": treatment < 0.05,
        "warned": bool(caught),
    }


def summarize(name: str, replicates: int) -> dict[str, object]:
    runs = pd.DataFrame(Parallel(-1)(delayed(replicate)(name, seed) for seed in range(replicates)))
    means, error = runs.mean(), runs["FDR"].sem()
    met = means["FDR"] <= Q + 2 * error and ("null" not in name or means["false selected"] <= 0.2)
    row = {"design": name, **means, "FDR's SE": error, "met": bool(np.all(met))}
    print(row, file=sys.stderr)
    return row


if __name__ == "__main__":
    conclude([summarize(name, int(sys.argv[1]) if sys.argv[1:] else 200) for name in sys.argv[2:] or DESIGNS])
