"""Cells of the calibration grid for ordinal models, gamma mixed models and mixed models of risk ratios."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from calibration_designs import BARS, Trial

import hdstats as hd
from hdstats.models import Model

THRESHOLDS = {"ordinal": [-1, 0, 1, 2], "ordinal, rare grades": [2, 3, 4.5], "ordinal probit": [-1, 0.5, 2]}


@dataclass(frozen=True)
class Graded(Trial):
    """`family` is a key of THRESHOLDS, "gamma" or "log-binomial"."""

    family: str = "ordinal"

    def _effects(self, rng: np.random.Generator, names: list[str], planted: bool) -> dict[str, float]:
        scale = {"gamma": 1, "log-binomial": 3}.get(self.family, 2.5)
        return {name: scale * effect for name, effect in super()._effects(rng, names, planted).items()}

    def _response(self, rng: np.random.Generator, data: pd.DataFrame, eta: np.ndarray) -> np.ndarray:
        if self.family == "gamma":
            return rng.gamma(2, np.exp(eta / 1.5) / 2)
        if self.family == "log-binomial":
            return 1 * (rng.uniform(size=len(eta)) < 0.2 * np.exp(eta / 2.5))
        noise = rng.normal(scale=1.7, size=len(eta)) if "probit" in self.family else rng.logistic(size=len(eta))
        return np.searchsorted(THRESHOLDS[self.family], eta + noise)

    def _model(self, data: pd.DataFrame) -> Model:
        fixed = "arm * time" if self.visits > 1 else "arm"
        counts = {"gene": self.genes, "lab": self.labs, "site": self.sites}
        candidates = " + ".join(f"cols('{name}_*')" for name, count in counts.items() if count)
        formula = f"y ~ {candidates} + {fixed}{BARS[self.random]}"
        if self.family in THRESHOLDS:
            return hd.ordinal(formula, data, "probit" if "probit" in self.family else "logit", unpenalized=fixed)
        return hd.glmm(formula, data, self.family.removeprefix("log-"), link="log", unpenalized=fixed)


def cells() -> dict[str, list[Trial]]:
    return {
        "Ordered categories": [
            Graded(30, genes=600, random="none"),
            Graded(100, genes=300, random="none"),
            Graded(200, genes=12, random="none", family="ordinal probit"),
            Graded(70, genes=500, source="khan", random="none"),
            Graded(100, genes=300, source="skewed", random="none", family="ordinal, rare grades"),
            Graded(52, 3, genes=200, random="none"),
            Graded(60, 4, genes=50, labs=50),
            Graded(50, 3, genes=200, source="khan", family="ordinal, rare grades"),
            Graded(50, 4, genes=100, errors="omitted slope", family="ordinal probit"),
        ],
        "Gamma responses and risk ratios": [
            Graded(50, 3, genes=100, labs=100, family="gamma"),
            Graded(30, 4, genes=30, labs=30, source="skewed", errors="omitted slope", family="gamma"),
            Graded(60, 4, genes=50, labs=50, family="log-binomial"),
        ],
    }
