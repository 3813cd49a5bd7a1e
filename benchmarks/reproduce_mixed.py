"""The simulation and the fish-oil analysis of Ghosh and Thoresen (2018)."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import hdstats as hd

# Their estimator leaves the columns unscaled, and BIC scores the penalized fit.
THEIR_WAY = ({"standardize": False}, {"select": hd.tuning.BIC(refit=False)})
WAYS = {"their way": THEIR_WAY, "default": ({}, {})}

# (p, rho): lasso |S|, SCAD |S|, SCAD's mean squared errors, sigma^2, theta^2
PUBLISHED = {
    (300, 0.0): (11.23, 7.29, 0.0029, 0.0027, 0.0026, 0.22, 0.42),
    (300, 0.5): (9.37, 7.22, 0.0042, 0.0037, 0.0038, 0.22, 0.43),
    (500, 0.0): (10.85, 8.30, 0.0024, 0.0025, 0.0033, 0.21, 0.42),
    (500, 0.5): (10.53, 7.62, 0.0056, 0.0051, 0.0044, 0.23, 0.42),
}


def _mixed_run(p: int, rho: float, way: str, seed: int) -> list[float]:
    study, (options, rule) = hd.simulate.published(p, rho, seed=seed), WAYS[way]
    lasso, scad = (
        hd.lmm(study.formula, study.data, covariance="identity", penalty=name, **options).fit(**rule)
        for name in ("lasso", "scad")
    )
    errors = (scad.params - study.params)[study.signals] ** 2
    found = all(set(study.signals) <= set(fit.selected) for fit in (lasso, scad))
    return [
        len(lasso.selected) + 2,
        len(scad.selected) + 2,
        *errors,
        scad.scale,
        scad.cov_re["subject"].iloc[0, 0],
        found,
    ]


def mixed_table(replicates: int = 100) -> pd.DataFrame:
    rows = []
    for (p, rho), published in PUBLISHED.items():
        figures = {"published": [*published, 1]}
        for way in WAYS:
            runs = Parallel(-1)(delayed(_mixed_run)(p, rho, way, seed) for seed in range(replicates))
            figures[f"ours, {way}"] = np.mean(runs, axis=0)
        for source, (lasso, scad, *errors, error, effect, found) in figures.items():
            cells = f"{lasso:.2f}", f"{scad:.2f}", " ".join(f"{each:.4f}" for each in errors), f"{error:.2f}"
            rows.append([f"{p}, {rho:g}", source, *cells, f"{effect:.2f}", f"{found:.0%}"])
    header = ["p, ρ", "Source", "Lasso size", "SCAD size", "SCAD's MSE of β₃, β₄, β₅", "σ̂²", "θ̂²", "All found"]
    return pd.DataFrame(rows, columns=header)


def _trial_run(effects: tuple[float, ...], screened: bool, way: str, seed: int) -> list[float]:
    study, (options, rule) = hd.simulate.trial(5000, effects, seed=seed), WAYS[way]
    genes = study.data.filter(like="gene_")
    unseen = genes.corrwith(study.data["y"]).abs().nsmallest(genes.shape[1] - 506).index if screened else []
    data, fixed = study.data.drop(columns=unseen), "y ~ treatment * time + cols('gene_*')"
    plain = partial(hd.lm, independent_rows=way == "their way")  # they count each visit as a subject
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hd.ConvergenceWarning)  # their rule runs into saturated fits
        fits = [
            build(formula, data, penalty=name, unpenalized=study.unpenalized, **options).fit(**rule)
            for build, formula in ((hd.lmm, f"{fixed} + (time || subject)"), (plain, fixed))
            for name in ("scad", "lasso")
        ]
    true = len(set(fits[0].selected) & set(study.signals))
    return [*(len(fit.selected) for fit in fits), true, fits[0].cov_re["subject"].iloc[0, 0] ** 0.5]


def trial_analysis(replicates: int = 20) -> pd.DataFrame:
    rows = [["fish-oil study", "published", "29", "30", "32", "37", "unknown", "0"]]
    for effects, (screened, way) in product([(), (1, -1, 1)], [(True, "their way"), (False, "default")]):
        runs = Parallel(-1)(delayed(_trial_run)(effects, screened, way, seed) for seed in range(replicates))
        *counts, sd = np.mean(runs, axis=0)
        analysis = "ours, their way after screening" if screened else "ours, default on all genes"
        rows.append([f"{len(effects)} real genes", analysis, *(f"{count:.1f}" for count in counts), f"{sd:.2f}"])
    header = ["Data", "Source", "Mixed SCAD", "Mixed lasso", "Plain SCAD", "Plain lasso", "Real", "Intercept's SD"]
    return pd.DataFrame(rows, columns=header)
