"""Deals whole subjects into folds, the same way whatever the order of the rows and columns, or the subjects' labels."""

from collections.abc import Callable

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine import Sample
from hdstats.storage.ordering import row_order

Folds = Callable[[int], Floats]  # how many times each row is in a given fold


class Units:
    """The subjects, or the rows where there are none, listed in an order that depends on their data alone."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.codes = codes = np.arange(sample.n_rows) if sample.units is None else sample.units
        self._order = _canonical_order(sample, codes)
        self.count = sample.nobs if sample.units is None else len(self._order)
        self.strata = sample.ranked_response.strata(codes)

    def deal(self, n_folds: int, rng: np.random.Generator) -> Folds:
        """Folds differ by at most one unit in size, and in each class's count."""
        if self.count > len(self._order):
            return self._deal_freq_weights(n_folds, rng).__getitem__
        shuffled = self._order[rng.permutation(self.count)]
        folds = np.empty(self.count, dtype=np.intp)
        folds[shuffled[np.argsort(self.strata[shuffled], kind="stable")]] = np.arange(self.count) % n_folds
        return lambda fold: self.sample.freq_weights * (folds[self.codes] == fold)

    def _deal_freq_weights(self, n_folds: int, rng: np.random.Generator) -> Floats:
        """Each repeat of a row is a unit, drawn without writing them all out."""
        shares, dealt = np.zeros((n_folds, len(self._order))), 0
        for stratum in np.unique(self.strata):
            rows = self._order[self.strata[self._order] == stratum]
            left = self.sample.freq_weights[rows].astype(np.int64)
            total = int(left.sum())
            for fold in range(n_folds):
                size = len(range((fold - dealt) % n_folds, total, n_folds))
                shares[fold, rows] = drawn = rng.multivariate_hypergeometric(left, size)
                left -= drawn
            dealt += total
        return shares


def _canonical_order(sample: Sample, codes: Indices) -> Indices:
    """Units by their first row, once rows are sorted by the response and then by all else."""
    factors = sample.covariance.factors
    if sample.clusters is not None:
        factors.append((sample.clusters, np.ones((sample.n_rows, 1))))
    keys = [*sample.ranked_response.keys, sample.offset, sample.precision, sample.freq_weights]
    ordered = codes[row_order(keys, sample.X, sample.rows, factors, codes)]
    return ordered[np.sort(np.unique(ordered, return_index=True)[1])]
