"""The cells of the calibration grid in which more than a thousand candidates have gaps."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from calibration_designs import BARS, Trial
from scipy import special, stats

import hdstats as hd
from hdstats.models import Model


@dataclass(frozen=True)
class TrialWithGaps(Trial):
    """`gaps` is "at random", "by response", "by batch" or "low values". The batch is that of `errors="hidden batch"`.

    With `twins`, each odd column is correlated at 0.9 with the one before it, and only that one has gaps or an effect.
    """

    rate: float = 0.05
    gaps: str = "at random"
    twins: bool = False
    random: str = "none"

    def __str__(self) -> str:
        design = super().__str__().replace(", no random effects", "")
        return f"{design}, {self.rate:.0%} missing {self.gaps}" + (", complete twins" if self.twins else "")

    def _columns(self, rng: np.random.Generator, n: int, p: int) -> np.ndarray:
        X = super()._columns(rng, n, p)
        if self.twins:
            X[:, 1::2] = 0.9 * X[:, ::2] + np.sqrt(1 - 0.9**2) * X[:, 1::2]
        return X

    def _effects(self, rng: np.random.Generator, names: list[str], planted: bool) -> dict[str, float]:
        """Beside twins they are large, since a twin could inherit a share of them."""
        effects = super()._effects(rng, names[::2] if self.twins else names, planted)
        return {name: effect * (3 if self.twins else 1) for name, effect in effects.items()}

    def _model(self, data: pd.DataFrame) -> Model:
        rng = np.random.default_rng(data["batch"].to_numpy())  # the batches are a random permutation
        first = ~data["subject"].duplicated().to_numpy()
        genes, labs = (data.filter(like=f"{name}_") for name in ("gene", "lab"))
        means = data.groupby("subject")["y"].mean().to_numpy()
        genes = genes.mask(self._lost(rng, genes.to_numpy()[first], means)[data["subject"]])
        labs = labs.mask(self._lost(rng, labs.to_numpy(), data["y"].to_numpy()))
        fixed = "arm * time" if self.visits > 1 else "arm"
        candidates = " + ".join(f"cols('{name}_*')" for name, each in (("gene", genes), ("lab", labs)) if each.size)
        data = pd.concat([data[["y", "arm", "time", "subject"]], genes, labs], axis=1)
        formula, options = f"y ~ {candidates} + {fixed}{BARS[self.random]}", {"unpenalized": fixed, "missing": "impute"}
        return (hd.glm if self.random == "none" else hd.glmm)(formula, data, self.family, **options)

    def _lost(self, rng: np.random.Generator, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        if X.size == 0:
            return np.zeros(X.shape, dtype=bool)
        chances = np.ones(X.shape)
        if self.gaps == "by response":
            chances *= special.expit(2 * stats.zscore(y) - 1)[:, None]
        if self.gaps == "by batch":  # each column is lost in one batch only, which the leading component shows
            batch = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, :1] > 0
            chances *= batch == rng.integers(2, size=X.shape[1])
        if self.gaps == "low values":
            blurred = stats.zscore(X) + rng.normal(scale=0.3, size=X.shape)
            lost = blurred < np.quantile(blurred, self.rate)
        else:
            lost = rng.uniform(size=X.shape) < self.rate * chances / chances.mean()
        if self.twins:
            lost[:, 1::2] = False
        return lost


def gap_cells(files: list[str]) -> list[Trial]:
    kinds = ("at random", "by response", "low values")
    real = [TrialWithGaps(70, genes=1500, source=source) for source in ("khan", *files)]
    return [
        TrialWithGaps(100, genes=1500),
        TrialWithGaps(100, genes=1500, source="skewed", rate=0.1),
        TrialWithGaps(100, genes=1500, source="correlated", rate=0.3),
        TrialWithGaps(100, genes=1500, errors="hidden batch", rate=0.2, gaps="by batch"),
        *(TrialWithGaps(100, genes=2400, twins=True, rate=0.2, gaps=gaps) for gaps in kinds),
        *real,
        *(replace(cell, rate=0.2, gaps=gaps) for cell in real for gaps in kinds[1:]),
        TrialWithGaps(80, genes=1500, source="khan", family="binomial", rate=0.1, gaps="by response"),
        TrialWithGaps(50, 3, genes=1500, source="khan", random="intercept"),
        TrialWithGaps(50, 3, genes=600, labs=600, source="correlated", random="intercept", rate=0.1),
    ]
