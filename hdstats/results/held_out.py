"""Scores of out-of-fold predictions, with intervals that count whole subjects.

Each score comes with every row's influence on it: to first order, its error is the sum of those.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.design import Response
from hdstats.families import Family
from hdstats.likelihoods.cox.concordance import pairs_in_order
from hdstats.likelihoods.cox.risk_sets import RiskSets

# Two subjects in different folds each help to predict the other. Where the fits are mostly noise, such pairs make up
# a score's whole error and each occurs twice, which doubles the variance that independent subjects would give.
_VARIANCE_FACTOR = 2.0


class Score(NamedTuple):
    estimate: float
    influence: Floats
    lower: float
    upper: float
    sign: float  # 1 if higher is better, -1 if lower is, and NaN if neither


@dataclass(frozen=True)
class HeldOut(ABC):
    """The rows of all folds. One with frequency weights is listed for each fold that holds some of its repeats."""

    family: Family
    response: Response
    precision: Floats
    counts: Floats
    folds: Indices
    subjects: Indices | None
    alpha: float  # intervals have the level 1 - alpha
    offset: Floats | None = None

    @property
    def y(self) -> Floats:
        return self.response.y

    @abstractmethod
    def scores(self, predictions: Floats, /) -> dict[str, Score]: ...

    @abstractmethod
    def columns(self, predictions: Floats, baseline: Floats, /) -> dict[str, Any]:
        """Those of the table of predictions: "observed", "predicted", "baseline" and any others."""

    @abstractmethod
    def notes(self, scores: dict[str, Score]) -> list[str]: ...

    def gain(self, score: Score, baseline: Score) -> tuple[float, float, float]:
        """With its limits. It is positive where the score is better than the baseline."""
        gain = score.sign * (score.estimate - baseline.estimate)
        margin = self._margin(score.influence - baseline.influence)
        if not (score.influence.any() or baseline.influence.any()):  # a perfect AUC has only its own interval
            lower, upper = sorted(score.sign * (limit - baseline.estimate) for limit in (score.lower, score.upper))
            return gain, lower, upper
        return gain, gain - margin, gain + margin

    def _margin(self, influence: Floats) -> float:
        """Half the width of an interval."""
        squares = influence**2 / self.counts if self.subjects is None else np.bincount(self.subjects, influence) ** 2
        return self._quantile * float(np.sqrt(squares.sum() * self.n_subjects / (self.n_subjects - 1)))

    @cached_property
    def _quantile(self) -> float:
        return float(special.stdtrit(self.n_subjects - 1, 1 - self.alpha / 2)) * _VARIANCE_FACTOR**0.5

    def _undefined(self, sign: float) -> Score:
        return Score(np.nan, np.full(len(self.y), np.nan), np.nan, np.nan, sign)

    def _log_mean(self, losses: Floats) -> tuple[float, Floats]:
        """The mean, and the influence on its logarithm, which is less skewed."""
        mean = float(np.average(losses, weights=self.weights))
        return mean, self.weights * (losses - mean) / (self.weights.sum() * (mean or 1))

    def _mean_loss(self, losses: Floats, power: float = 1, most: float = np.inf) -> Score:
        mean, relative = self._log_mean(losses)
        value, factor = mean**power, np.exp(self._margin(power * relative))
        return Score(value, value * power * relative, value / factor, min(value * factor, most), -1)

    @cached_property
    def weights(self) -> Floats:
        return self.precision * self.counts

    @cached_property
    def n_subjects(self) -> int:
        return round(self.counts.sum()) if self.subjects is None else int(self.subjects.max()) + 1

    def _proportion(self, share: float, influence: Floats, size: float) -> Score:
        """With Wilson's interval at the sample size that gives this variance.

        At 0 or 1 there is no variance. The `size` then stands in: that which gives the most variance there can be.
        """
        inside = 1e-12 < share < 1 - 1e-12
        k = self._margin(influence) ** 2 / (share * (1 - share)) if inside else self._quantile**2 / 2 / size
        centre, half = (share + k / 2) / (1 + k), float(np.sqrt(k * share * (1 - share) + k**2 / 4) / (1 + k))
        return Score(share, influence, max(float(centre - half), 0.0), min(float(centre + half), 1.0), 1)

    def _concordance(self, risks: Floats, sets: RiskSets) -> Score:
        concordant, pairs = pairs_in_order(risks, sets)
        if not pairs.any():
            return self._undefined(1)
        share, n_events = float(np.clip(concordant.sum() / pairs.sum(), 0, 1)), int(np.count_nonzero(sets.events))
        return self._proportion(share, (concordant - share * pairs) / (pairs.sum() / 2), n_events)
