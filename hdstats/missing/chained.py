"""Chained equations on one small table: each incomplete column in turn is filled by a regression on the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.storage.ordering import column_ranks

_ROUNDS, _MOST_PREDICTORS, _TREND_STEPS = 4, 40, 4
_MOST_UPDATES, _SETTLED = 300, 1e-3  # the sum of the standardized slopes' moves
_VAGUE = 2e-6  # twice the shape and the rate of the gamma priors on both precisions


def observed_means(table: Floats) -> Floats:
    """0 for a column that is never observed."""
    return np.nansum(table, axis=0) / np.maximum(np.sum(~np.isnan(table), axis=0), 1)


@dataclass(frozen=True)
class BayesianRidge:
    """A regression with a normal prior on its slopes."""

    centres: Floats
    mean: float
    slopes: Floats
    unlearnt: Floats  # a root of the slopes' posterior covariance, less the part that a bootstrap shows
    noise: float  # the error variance

    @classmethod
    def learn(cls, X: Floats, y: Floats, weights: Floats | None = None) -> "BayesianRidge":
        """MacKay's (1992) updates find the variances with most evidence. On X's principal axes each costs O(p)."""
        n = len(y)
        weights = np.ones(n) if weights is None else weights
        shares, roots = weights / weights.sum(), np.sqrt(weights)
        centres, mean = shares @ X, float(shares @ y)
        X, y = (X - centres) * roots[:, None], (y - mean) * roots
        values, axes = np.linalg.eigh(X.T @ X)
        values, gradients, total = np.maximum(values, 0), y @ X @ axes, float(y @ y)
        noise, prior, last = total / n + 1e-16, 1.0, None
        for _ in range(_MOST_UPDATES):
            ridge = noise / prior
            inverse = 1 / (values + ridge)
            rotated = gradients * inverse
            df, length, slopes = float(values.dot(inverse)), float(rotated.dot(rotated)), axes.dot(rotated)
            squares = max(total - float(rotated.dot(gradients)) - ridge * length, 0)
            noise, prior = (squares + _VAGUE) / (n - df + _VAGUE), (length + _VAGUE) / (df + _VAGUE)
            if last is not None and np.abs(slopes - last).sum() < _SETTLED:
                break
            last = slopes
        inverse = 1 / (values + noise / prior)
        root = axes * inverse @ axes.T  # the symmetric one: the axes' signs are arbitrary
        return cls(centres, mean, axes @ (gradients * inverse), root * (noise / np.sqrt(prior)), noise)

    def means(self, X: Floats) -> Floats:
        return self.mean + (X - self.centres) @ self.slopes

    def draws(self, X: Floats, rng: np.random.Generator, factors: Floats | float = 1.0) -> Floats:
        """All rows share one error of the slopes. So a site that never measured y is shifted, and not blurred."""
        shift = self.unlearnt @ rng.standard_normal(len(self.slopes))
        return self.means(X) + (X - self.centres) @ shift + np.sqrt(self.noise * factors) * rng.standard_normal(len(X))


@dataclass(frozen=True)
class _Trend:
    """A factor of the error variance that is log-linear in one column, within the range in which it was learnt."""

    low: float
    high: float
    slope: float
    log_mean: float

    @classmethod
    def learn(cls, w: Floats, errors: Floats, weights: Floats) -> "_Trend":
        """The slope gives w the same mean under the factors as under the squared errors."""
        target, slope = np.average(w, weights=errors**2 + 1e-300), 0.0
        for _ in range(_TREND_STEPS):
            shares = special.softmax(slope * w)
            slope += np.clip((target - shares @ w) / (shares @ (w - shares @ w) ** 2 + 1e-8), -0.5, 0.5)
        return cls(w.min(), w.max(), slope, float(np.log(np.average(np.exp(slope * w), weights=weights))))

    def factors(self, w: Floats) -> Floats:
        return np.exp(self.slope * np.clip(w, self.low, self.high) - self.log_mean)


class Step(NamedTuple):
    column: int
    predictors: Indices
    regression: BayesianRidge
    trend: _Trend | None


class Chain:
    """Fills gaps with conditional means or, given a seed, with draws. The columns' units and order do not matter.

    It learns a sequence of regressions while it fills its own table, and replays them on others.

    `log_counts` names a complete column, the logarithm of a response's counts. As in that response's own model, rows
    then weigh as much as their counts. A large count fixes the gaps more closely, so the draws' spread follows it too.
    """

    def __init__(
        self,
        table: Floats,
        seed: int | None = None,
        complete_too: bool = False,
        rounds: int = _ROUNDS,
        log_counts: int | None = None,
    ) -> None:
        observed = ~np.isnan(table)
        self.centres = observed_means(table)
        self.scales = np.sqrt(observed_means((table - self.centres) ** 2))
        self.varying = self.scales > 1e-12 * np.abs(self.centres)
        self._draws, self._rng = seed is not None, np.random.default_rng(seed or 0)
        self.steps: list[Step] = []
        self._guide = None if log_counts is None or not self.varying[log_counts] else self.varying[:log_counts].sum()
        if np.count_nonzero(self.varying) > 1:
            repeats = complete_too or np.count_nonzero(~observed.all(axis=0)) > 1
            self._learn(table, complete_too, rounds if repeats else 1)

    def fill(self, table: Floats) -> Floats:
        Z, missing = self._standardized(table)
        for step in self.steps:
            self._refill(Z, missing[step.column], step)
        guesses = np.tile(self.centres, (len(table), 1))
        guesses[:, self.varying] += Z * self.scales[self.varying]
        return np.where(np.isnan(table), guesses, table)

    def _standardized(self, table: Floats) -> tuple[Floats, list[Indices]]:
        """The varying columns with their means in the gaps, and the rows of each one's gaps."""
        Z = (table - self.centres)[:, self.varying] / self.scales[self.varying]
        missing = np.isnan(Z)
        return np.where(missing, 0, Z), [column.nonzero()[0] for column in missing.T]

    def _learn(self, table: Floats, complete_too: bool, rounds: int) -> None:
        """The fullest columns go first. Of too many predictors, each step draws some by their correlations.

        A column predicts only once it is filled. From a start at their means, close relatives that are missing
        together would hold each other there for hundreds of rounds.
        """
        Z, missing = self._standardized(table)
        width = Z.shape[1]
        strengths = np.maximum(np.abs(np.corrcoef(Z.T)), 1e-6) if width > _MOST_PREDICTORS else None
        listed = np.argsort(column_ranks(Z))
        order = sorted((j for j in listed.tolist() if complete_too or missing[j].size), key=lambda j: missing[j].size)
        observed, ready = ~np.isnan(table.T[self.varying]), np.ones(width, dtype=bool)
        ready[order] = False
        for column in order * rounds:
            ready[column] = True
            predictors = listed[ready[listed] & (listed != column)]
            if strengths is not None and len(predictors) > _MOST_PREDICTORS:
                chances = strengths[column, predictors]
                predictors = self._rng.choice(predictors, _MOST_PREDICTORS, replace=False, p=chances / chances.sum())
            X, y = Z[:, predictors][observed[column]], Z[observed[column], column]
            if self._guide is None:
                regression, trend = BayesianRidge.learn(X, y), None
            else:
                w = Z[observed[column], self._guide]
                weights = len(w) * special.softmax(w * self.scales[self.varying][self._guide])
                regression = BayesianRidge.learn(X, y, weights)
                trend = _Trend.learn(w, y - regression.means(X), weights)
            self.steps.append(Step(column, predictors, regression, trend))
            self._refill(Z, missing[column], self.steps[-1])

    def _refill(self, Z: Floats, rows: Indices, step: Step) -> None:
        if rows.size:
            X, regression = Z[rows[:, None], step.predictors], step.regression
            factors = 1.0 if step.trend is None else step.trend.factors(Z[rows, self._guide])
            Z[rows, step.column] = regression.draws(X, self._rng, factors) if self._draws else regression.means(X)
