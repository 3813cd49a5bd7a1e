"""An unstructured fit of mmrm's bcva_data, 1,000 subjects x 10 visits, beside mmrm's own. Needs R with mmrm.

Targets: with Satterthwaite's tests, 10 times as fast; a default fit with 5,000 added genes, faster than mmrm without
them; and ten times the subjects in at most 12 times the memory.
"""

import tracemalloc

import numpy as np
import pandas as pd
from common import conclude, run_r, timed

import hdstats as hd

FIXED, COVARIANCE = "RACE + BCVA_BL + ARMCD * AVISIT", "us(AVISIT | USUBJID)"
FORMULA, GENES = f"BCVA_CHG ~ {FIXED} + {COVARIANCE}", 5000


def ordinary(data: pd.DataFrame) -> hd.results.OrdinaryResult:
    fit = hd.lmm(FORMULA, data, penalty=None).fit()
    fit.summary_frame()
    return fit


def with_genes(data: pd.DataFrame) -> pd.DataFrame:
    """They are measured once for each subject, and three matter."""
    genes = np.random.default_rng(0).normal(size=(data["USUBJID"].nunique(), GENES))[pd.factorize(data["USUBJID"])[0]]
    response = data["BCVA_CHG"] + 0.3 * genes[:, :3].sum(axis=1)
    return pd.concat([data.assign(BCVA_CHG=response), pd.DataFrame(genes).add_prefix("gene_")], axis=1)


def peak_memory(data: pd.DataFrame, copies: int) -> float:
    larger = pd.concat([data.assign(USUBJID=data["USUBJID"] + f"/{copy}") for copy in range(copies)], ignore_index=True)
    tracemalloc.start()
    ordinary(larger)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    data = pd.DataFrame(run_r("bcva_data", {})["table"])
    peer, (seconds, fit) = run_r("mmrm", {}, formula=FORMULA, repeats=3), timed(lambda: ordinary(data), 5)
    agrees = abs(fit.llf - peer["llf"]) < 1e-3 and np.allclose(fit.bse, peer["se"], rtol=1e-3)
    wide, formula = with_genes(data), f"BCVA_CHG ~ {FIXED} + cols('gene_*') + {COVARIANCE}"
    tuned_seconds, tuned = timed(lambda: hd.lmm(formula, wide, unpenalized=FIXED).fit(), 3)
    small, large = peak_memory(data, 1), peak_memory(data, 10)
    rows = [
        ("The ordinary fit, beside mmrm's, s", seconds, peer["seconds"], agrees and 10 * seconds <= peer["seconds"]),
        (
            "With 5,000 genes, beside mmrm without them, s",
            tuned_seconds,
            peer["seconds"],
            len(tuned.selected) == 3 and tuned_seconds < peer["seconds"],
        ),
        ("Ten times the subjects, beside the study itself, MB", large, small, large <= 12 * small),
    ]
    conclude(
        [
            {"job": job, "measured": ours, "beside": other, "ratio": ours / other, "met": met}
            for job, ours, other, met in rows
        ]
    )


if __name__ == "__main__":
    main()
