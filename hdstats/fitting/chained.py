"""scikit-learn's chained equations on one small table. It is imported only when there are gaps."""

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import BayesianRidge

from hdstats._typing import Floats

_ROUNDS, _MOST_PREDICTORS = 4, 40


class _ConditionalMean(BayesianRidge):
    """Its draws have no spread. So the imputer runs a set number of rounds, with no test of convergence."""

    def predict(self, X: Floats, return_std: bool = True) -> tuple[Floats, Floats]:
        return super().predict(X), np.zeros(len(X))


class Chain:
    """Fills gaps with conditional means or, given a seed, with draws. No column's units matter."""

    def __init__(
        self, table: Floats, seed: int | None = None, complete_too: bool = False, rounds: int = _ROUNDS
    ) -> None:
        observed = ~np.isnan(table)
        counts = np.maximum(observed.sum(axis=0), 1)
        self.centres = np.nansum(table, axis=0) / counts
        self.scales = np.sqrt(np.nansum((table - self.centres) ** 2, axis=0) / counts)
        self.varying = self.scales > 1e-12 * np.abs(self.centres)
        self.imputer = IterativeImputer(
            _ConditionalMean() if seed is None else BayesianRidge(),
            sample_posterior=True,
            max_iter=rounds if complete_too or np.count_nonzero(~observed.all(axis=0)) > 1 else 1,
            n_nearest_features=_MOST_PREDICTORS,
            skip_complete=not complete_too,
            random_state=seed or 0,
        )
        if self.varying.any():
            self.imputer.fit(self._standardized(table))

    def _standardized(self, table: Floats) -> Floats:
        return (table - self.centres)[:, self.varying] / self.scales[self.varying]

    def fill(self, table: Floats) -> Floats:
        guesses = np.tile(self.centres, (len(table), 1))
        if self.varying.any():
            guesses[:, self.varying] += self.imputer.transform(self._standardized(table)) * self.scales[self.varying]
        return np.where(np.isnan(table), guesses, table)
