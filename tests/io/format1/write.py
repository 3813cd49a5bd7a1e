"""Wrote the files of format 1 in this folder, with the fits' own predictions for `new.csv`.

They stand for files that users hold, so never write them again. A new format gets a folder of its own.
Run from the repository's root, with `tests` on the PYTHONPATH.
"""

from pathlib import Path

import pandas as pd
from io_support import cohort, with_gaps

import hdstats as hd

if __name__ == "__main__":
    here, data = Path(__file__).parent, cohort()
    new = with_gaps(pd.concat([cohort(1).head(8), data.head(4)]), ["g0", "age"], 1).round(4)
    gaps = with_gaps(data.assign(g3=data["g0"] + data["g2"]), ["g0", "g2", "g3", "age"])
    bases = "bs(dose, df=4) + ns(age, 2) + poly(g1, 2) + scale(g2) + cr(g3, df=3) + cut(g4, c(-Inf, 0, Inf))"
    others = "C(site, contr.sum) + I(g0 - g0.mean()) + np.where(g5 > 0, 1, 0) + as.numeric(factor(time))"
    plain = hd.glm("event ~ cols('g*') + site + time:g1", data, "binomial", unpenalized="site + time:g1").fit()
    fits = {
        "plain": plain,
        "refit": plain.refit(),
        "transforms": hd.lm(f"y ~ {bases} + {others}", data, penalty=None).fit(),
        "glmm": hd.glmm("count ~ g0 + time + (time | subject)", data, "poisson", exposure="dose", penalty=None).fit(),
        "subjects": hd.lmm("y ~ g0 + g1 + age + (1 | subject)", gaps, missing="impute", penalty=None).fit(),
        "imputed": hd.lm("y ~ cols('g*')", gaps, missing="impute").fit(),
        "abslope": hd.abslope("y ~ g0 + g1 + g2", gaps).fit(),
        "arrays": hd.LM(data["y"], data[["g2", "g1", "g0"]]).fit(),
        "mixture": hd.mixture("two ~ g0 + g1", data, 2, penalty=None).fit(),
    }
    for name, result in fits.items():
        result.save(here / f"{name}.hdstats", include_subjects=name == "subjects")
    plain.fdr().save(here / "fdr.hdstats")
    new.to_csv(here / "new.csv")
    expected = {
        name: each.predict(new, **{"population": True} if name == "glmm" else {}) for name, each in fits.items()
    }
    pd.DataFrame(expected).to_csv(here / "expected.csv")
