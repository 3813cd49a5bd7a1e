"""Scores of out-of-fold predictions, with intervals that count whole subjects.

Each score comes with every row's influence on it: to first order, its error is the sum of those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.families import Family

# Two subjects in different folds each help to predict the other. Where the fits are mostly noise, such pairs make up
# a score's whole error and each occurs twice, which doubles the variance that independent subjects would give.
_VARIANCE_FACTOR = 2.0
_EDGE = 1e-10  # predicted means are kept so far inside their range


class Score(NamedTuple):
    estimate: float
    influence: Floats
    lower: float
    upper: float
    sign: float  # 1 if higher is better, -1 if lower is, and NaN if neither


@dataclass(frozen=True)
class HeldOut:
    """The rows of all folds. One with frequency weights is listed for each fold that holds some of its repeats."""

    family: Family
    y: Floats
    precision: Floats
    counts: Floats
    folds: Indices
    subjects: Indices | None
    alpha: float  # intervals have the level 1 - alpha
    offset: Floats | None = None

    @cached_property
    def weights(self) -> Floats:
        return self.precision * self.counts

    @cached_property
    def n_subjects(self) -> int:
        return round(self.counts.sum()) if self.subjects is None else int(self.subjects.max()) + 1

    @cached_property
    def scoring_family(self) -> Family:
        """It has no parameter that a fold estimates, and a link under which any slope gives valid means."""
        return Family("poisson" if self.family.is_count else self.family.name)

    def scores(self, means: Floats) -> dict[str, Score]:
        if self.family.is_binomial:
            squares = self.y * (1 - means) ** 2 + (1 - self.y) * means**2
            scores = {"AUC": self._auc(means), "Brier": self._mean_loss(squares, most=1)}
        elif self.family.name == "gaussian":
            errors = self.y - means
            scores = {"R2": self._explained(means), "RMSE": self._mean_loss(errors**2, power=0.5)}
            scores["MAE"] = self._mean_loss(np.abs(errors))
        else:
            squares = (self.y - means) ** 2
            scores = {"deviance explained": self._explained(means), "RMSE": self._mean_loss(squares, power=0.5)}
        return scores | {"calibration slope": self._calibration_slope(means)}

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

    def _predictors(self, means: Floats) -> Floats:
        """On the scoring family's link."""
        if self.family.is_binomial:
            return special.logit(np.clip(means, _EDGE, 1 - _EDGE))
        return means if self.family.name == "gaussian" else np.log(np.maximum(means, _EDGE * self.y.mean()))

    def _explained(self, means: Floats) -> Score:
        """1 less the deviance over that of the mean of all rows."""
        if not np.ptp(self.y):
            return self._undefined(1)
        constant = np.full(len(means), np.average(self.y, weights=self.weights))
        own, null = (self.scoring_family.deviances(self.y, self._predictors(each), 0) for each in (means, constant))
        (loss, of_loss), (total, of_total) = self._log_mean(own), self._log_mean(null)
        ratio, factor = loss / total, np.exp(self._margin(of_loss - of_total))
        # The mean of these rows fits them better than the population's does, by a share chi-squared(1) / subjects.
        # Influences miss this second-order error, which is one-sided: it only lowers the score.
        optimism = np.exp(float(special.chdtri(1, self.alpha)) / self.n_subjects)
        return Score(1 - ratio, ratio * (of_total - of_loss), 1 - ratio * factor, 1 - ratio / factor / optimism, 1)

    def _ranked_by_fold(self, means: Floats) -> list[tuple[Indices, Indices, Floats, Floats]]:
        """Each fold's rows, their ranks among its distinct predictions, and the cases and controls at each rank."""
        ranked: list[Any] = []
        for fold in range(self.folds.max() + 1):
            rows = np.flatnonzero(self.folds == fold)
            ranks, weights, y = np.unique(means[rows], return_inverse=True)[1], self.weights[rows], self.y[rows]
            ranked.append((rows, ranks, np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))))
        return ranked

    def _auc(self, means: Floats) -> Score:
        """Among the pairs of a case and a control in one fold.

        A fold with many cases is predicted from rows with few, so pairs across folds would put noise below 1/2.
        """
        concordant, pairs = np.zeros((2, len(means)))
        for rows, ranks, cases, controls in self._ranked_by_fold(means):
            below, above = np.cumsum(controls) - controls / 2, cases.sum() - np.cumsum(cases) + cases / 2
            y, weights = self.y[rows], self.weights[rows]
            concordant[rows] = weights * (y * below[ranks] + (1 - y) * above[ranks])
            pairs[rows] = weights * (y * controls.sum() + (1 - y) * cases.sum())
        if not pairs.any():
            return self._undefined(1)
        auc = min(float(concordant.sum() / pairs.sum()), 1.0)
        influence = (concordant - auc * pairs) / (pairs.sum() / 2)
        # Wilson's interval at the sample size that gives this variance. Where every pair is in order there is no
        # variance, and the size is that of the rarer class, which gives the most that an AUC can have.
        margin, units = self._margin(influence), self.subjects
        sizes = [self.counts @ (y > 0) if units is None else len(set(units[y > 0])) for y in (self.y, 1 - self.y)]
        k = margin**2 / (auc * (1 - auc)) if 1e-12 < auc < 1 - 1e-12 else self._quantile**2 / 2 / min(sizes)
        centre, half = (auc + k / 2) / (1 + k), float(np.sqrt(k * auc * (1 - auc) + k**2 / 4) / (1 + k))
        return Score(auc, influence, max(float(centre - half), 0.0), min(float(centre + half), 1.0), 1)

    def roc(self, means: Floats, false_positive_rates: Floats) -> Floats:
        """The folds' sensitivities, averaged with the weights that make the area under them the AUC."""
        total, pairs = np.zeros(len(false_positive_rates)), 0.0
        for _, _, cases, controls in self._ranked_by_fold(means):
            if count := cases.sum() * controls.sum():
                x, y = (np.append(0, np.cumsum(each[::-1])) / each.sum() for each in (controls, cases))
                total, pairs = total + count * np.interp(false_positive_rates, x, y), pairs + count
        return total / (pairs or np.nan)

    def _calibration_slope(self, means: Floats) -> Score:
        """That of the response on the prediction, within folds: each fold's mean prediction is a covariate.

        An offset keeps its slope of 1. As part of the prediction it would pull the slope there, however poor the rest.
        """
        on_scoring_link = self.family.link == self.scoring_family.link
        offset = self.offset if self.offset is not None and on_scoring_link else np.zeros(len(means))
        predictors = self._predictors(means)
        x, rounding = predictors - offset, 1e-9 * np.abs(predictors).max()
        between = (np.bincount(self.folds, self.weights * x) / np.bincount(self.folds, self.weights))[self.folds]
        if not np.abs(x - between).max() > rounding:
            return self._undefined(np.nan)
        columns = [x - between, np.ones(len(x))]
        if np.ptp(between) > rounding:
            columns.append((between - between.mean()) / between.std())
        spread = columns[0].std()
        X = np.column_stack([columns[0] / spread, *columns[1:]])
        start = self.scoring_family.predictor(float(np.average(self.y, weights=self.weights)))
        if (found := self._regress(X, start + offset - np.average(offset, weights=self.weights))) is None:
            return self._undefined(np.nan)
        slope, influence = found[0] / spread, found[1] / spread
        return Score(slope, influence, slope - self._margin(influence), slope + self._margin(influence), np.nan)

    def _regress(self, X: Floats, start: Floats) -> tuple[float, Floats] | None:
        """The first coefficient and its influence, by Fisher scoring. None if the outcomes are separated."""
        family, coefficients = self.scoring_family, np.zeros(X.shape[1])
        for _ in range(50):
            mu, slope, variance = family.moments(start + X @ coefficients, 0)
            factors = self.weights * slope / np.maximum(variance, 1e-300)
            scores, information = X * (factors * (self.y - mu))[:, None], (X.T * (factors * slope)) @ X
            if not np.isfinite(information).all() or np.linalg.cond(information) > 1e12:
                return None
            influence = np.linalg.solve(information, scores.T)
            step = influence.sum(axis=1)
            if family.is_linear:
                residuals = self.y - start - X @ step
                return float(step[0]), np.linalg.solve(information, X.T * (self.weights * residuals))[0]
            if np.abs(step).max() < 1e-9:
                return float(coefficients[0]), influence[0]
            coefficients += step / max(1, np.abs(step).max() / (1 + np.abs(coefficients).max()))
        return None
