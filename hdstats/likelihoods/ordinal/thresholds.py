"""The probabilities of ordered categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.families import Family
from hdstats.likelihoods.glmm.population import marginal_means
from hdstats.likelihoods.outcome import Outcome


@dataclass(frozen=True)
class Thresholds(Outcome):
    """P(y <= level j) = F(values[j] - eta)."""

    levels: tuple[Any, ...]
    values: Floats
    link: str

    def predictions(self, eta: Floats, variances: Floats, index: pd.Index) -> pd.DataFrame:
        family, averaged, below = Family("binomial", self.link), variances != 0, []
        for value in self.values:
            below.append(family.mean(value - eta))
            if averaged.any():
                below[-1][averaged] = marginal_means(family, value - eta[averaged], variances[averaged])
        return pd.DataFrame(np.diff(below, axis=0, prepend=0, append=1).T, index, list(self.levels))
