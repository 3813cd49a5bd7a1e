"""Chained equations on one small table: each incomplete column in turn is filled by a regression on the others."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices

_ROUNDS, _MOST_PREDICTORS = 4, 40
_MOST_UPDATES, _SETTLED = 300, 1e-3  # the sum of the standardized slopes' moves
_VAGUE = 2e-6  # twice the shape and the rate of the gamma priors on both precisions


@dataclass(frozen=True)
class BayesianRidge:
    """A regression with a normal prior on its slopes."""

    centres: Floats
    mean: float
    slopes: Floats
    unlearnt: Floats  # a root of the slopes' posterior covariance, less the part that a bootstrap shows
    noise: float  # the error variance

    @classmethod
    def learn(cls, X: Floats, y: Floats) -> "BayesianRidge":
        """MacKay's (1992) updates find the variances with most evidence. On X's principal axes each costs O(p)."""
        n = len(y)
        centres, mean = X.sum(axis=0) / n, float(y.sum()) / n
        X, y = X - centres, y - mean
        values, axes = np.linalg.eigh(X.T @ X)
        values, pulls, total = np.maximum(values, 0), y @ X @ axes, float(y @ y)
        noise, prior, last = total / n + 1e-16, 1.0, None
        for _ in range(_MOST_UPDATES):
            ridge = noise / prior
            inverse = 1 / (values + ridge)
            rotated = pulls * inverse
            df, length, slopes = float(values.dot(inverse)), float(rotated.dot(rotated)), axes.dot(rotated)
            squares = max(total - float(rotated.dot(pulls)) - ridge * length, 0)
            noise, prior = (squares + _VAGUE) / (n - df + _VAGUE), (length + _VAGUE) / (df + _VAGUE)
            if last is not None and np.abs(slopes - last).sum() < _SETTLED:
                break
            last = slopes
        inverse = 1 / (values + noise / prior)
        return cls(centres, mean, axes @ (pulls * inverse), axes * inverse * (noise / np.sqrt(prior)), noise)

    def means(self, X: Floats) -> Floats:
        return self.mean + (X - self.centres) @ self.slopes

    def draws(self, X: Floats, rng: np.random.Generator) -> Floats:
        """All rows share one error of the slopes. So a site that never measured y is shifted, and not blurred."""
        shift = self.unlearnt @ rng.standard_normal(len(self.slopes))
        return self.means(X) + (X - self.centres) @ shift + np.sqrt(self.noise) * rng.standard_normal(len(X))


class Chain:
    """Fills gaps with conditional means or, given a seed, with draws. No column's units matter.

    It learns a sequence of regressions while it fills its own table, and replays them on others.
    """

    def __init__(
        self, table: Floats, seed: int | None = None, complete_too: bool = False, rounds: int = _ROUNDS
    ) -> None:
        observed = ~np.isnan(table)
        counts = np.maximum(observed.sum(axis=0), 1)
        self.centres = np.nansum(table, axis=0) / counts
        self.scales = np.sqrt(np.nansum((table - self.centres) ** 2, axis=0) / counts)
        self.varying = self.scales > 1e-12 * np.abs(self.centres)
        self._draws, self._rng = seed is not None, np.random.default_rng(seed or 0)
        self._steps: list[tuple[int, Indices, BayesianRidge]] = []
        if np.count_nonzero(self.varying) > 1:
            repeats = complete_too or np.count_nonzero(~observed.all(axis=0)) > 1
            self._learn(table, complete_too, rounds if repeats else 1)

    def fill(self, table: Floats) -> Floats:
        Z, gaps = self._standardized(table)
        for column, predictors, regression in self._steps:
            self._refill(Z, gaps[column], column, predictors, regression)
        guesses = np.tile(self.centres, (len(table), 1))
        guesses[:, self.varying] += Z * self.scales[self.varying]
        return np.where(np.isnan(table), guesses, table)

    def _standardized(self, table: Floats) -> tuple[Floats, list[Indices]]:
        """The varying columns with their means in the gaps, and the rows of each one's gaps."""
        Z = (table - self.centres)[:, self.varying] / self.scales[self.varying]
        gaps = np.isnan(Z)
        return np.where(gaps, 0, Z), [column.nonzero()[0] for column in gaps.T]

    def _learn(self, table: Floats, complete_too: bool, rounds: int) -> None:
        """The fullest columns go first. Of too many predictors, each step draws some by their correlations.

        A column predicts only once it is filled. From a start at their means, close relatives that are missing
        together would hold each other there for hundreds of rounds.
        """
        Z, gaps = self._standardized(table)
        width = Z.shape[1]
        strengths = np.maximum(np.abs(np.corrcoef(Z.T)), 1e-6) if width > _MOST_PREDICTORS else None
        order = sorted((j for j in range(width) if complete_too or gaps[j].size), key=lambda j: gaps[j].size)
        observed, ready = ~np.isnan(table.T[self.varying]), np.ones(width, dtype=bool)
        ready[order] = False
        for column in order * rounds:
            ready[column] = False
            predictors, ready[column] = np.flatnonzero(ready), True
            if strengths is not None and len(predictors) > _MOST_PREDICTORS:
                chances = strengths[column, predictors]
                predictors = self._rng.choice(predictors, _MOST_PREDICTORS, replace=False, p=chances / chances.sum())
            known = observed[column]
            regression = BayesianRidge.learn(Z[:, predictors][known], Z[known, column])
            self._steps.append((column, predictors, regression))
            self._refill(Z, gaps[column], column, predictors, regression)

    def _refill(self, Z: Floats, rows: Indices, column: int, predictors: Indices, regression: BayesianRidge) -> None:
        if rows.size:
            X = Z[rows[:, None], predictors]
            Z[rows, column] = regression.draws(X, self._rng) if self._draws else regression.means(X)
