"""Deals whole subjects into folds, the same way whatever the order of the rows or the subjects' labels."""

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.fitting.likelihood import Likelihood
from hdstats.fitting.sample import Sample

_TIE_BREAKING_COLUMNS = 32


class Units:
    """The subjects, or the rows where there are none, listed in an order that depends on their data alone."""

    def __init__(self, likelihood: Likelihood, codes: Indices | None = None) -> None:
        sample = likelihood.sample
        if codes is None:
            codes = np.arange(sample.n_rows) if sample.grouping is None else sample.grouping.codes
        self.codes, self.count = codes, int(codes.max()) + 1
        self._order = _canonical_order(sample, codes)
        self.strata = np.zeros(self.count, dtype=np.intp)
        if likelihood.has_classes:  # all failures, some of each, all successes
            successes, failures = (np.bincount(codes, values) > 0 for values in (sample.y, 1 - sample.y))
            self.strata = successes * (2 - failures)

    def deal(self, n_folds: int, rng: np.random.Generator) -> Indices:
        """Each row's fold. Folds differ by at most one unit in size, and in each class's count."""
        shuffled = self._order[rng.permutation(self.count)]
        folds = np.empty(self.count, dtype=np.intp)
        folds[shuffled[np.argsort(self.strata[shuffled], kind="stable")]] = np.arange(self.count) % n_folds
        return folds[self.codes]


def _canonical_order(sample: Sample, codes: Indices) -> Indices:
    """Units by their first row, once rows are sorted by the response and then by some columns."""
    columns = np.unique(
        np.linspace(0, sample.n_columns - 1, min(sample.n_columns, _TIE_BREAKING_COLUMNS)).astype(np.intp)
    )
    keys: list[Floats] = [
        sample.repeats,
        sample.precision,
        sample.offset,
        *sample.gather(columns).T[::-1],
        sample.y,
    ]
    ordered = codes[np.lexsort(keys)]
    return ordered[np.sort(np.unique(ordered, return_index=True)[1])]
