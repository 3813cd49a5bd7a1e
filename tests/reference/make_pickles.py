"""Pickles results, paths, refits and FDR reports, with what they answered. Run it with the release to be stored."""

import gzip
import pickle
import sys

import numpy as np

import hdstats as hd


def small(family="gaussian", n_genes=12):
    return hd.simulate.trial(n_genes, (1.5, -1.5), n_subjects=30, family=family, seed=1).data


def models():
    data, counts = small(n_genes=25), small("poisson", 4)
    gaps = data.iloc[:, :9].assign(gene_001=data["gene_001"].mask(data["subject"] % 7 == 0))
    formula = "y ~ treatment * time + cols('gene_*')"
    yield "lmm", data, hd.lmm(f"{formula} + (1 | subject)", data, unpenalized="treatment * time")
    yield "glmm", counts, hd.glmm(f"{formula} + (1 | subject)", counts, "poisson", unpenalized="treatment * time")
    yield "imputed", gaps, hd.lm(formula, gaps, missing="impute")
    X = np.random.default_rng(0).normal(size=(60, 20))
    yield "glm", X, hd.GLM(2 * X[:, 0] > np.random.default_rng(1).logistic(size=60), X, "binomial")


stored = {}
for name, data, model in models():
    result = model.fit()
    refit, report = result.refit(), result.fdr()
    refit.summary()  # so that whatever they cache is stored too
    stored[name] = {
        "data": data,
        "result": result,
        "path": result.path,
        "refit": refit,
        "report": report,
        "params": result.params.to_numpy(),
        "predictions": result.predict(data).to_numpy(),
        "refit params": refit.params.to_numpy(),
        "refit bse": refit.bse.to_numpy(),
        "refit predictions": refit.predict(data).to_numpy(),
        "q-values": report.candidates["q-value"].to_numpy(),
    }
ordinary = hd.lmm("y ~ treatment * time + (1 | subject)", small(), penalty=None).fit(cluster="subject")
stored["ordinary"] = {"result": ordinary, "table": ordinary.summary_frame().to_numpy()}
with gzip.open(sys.argv[1], "wb") as file:
    pickle.dump(stored, file)
