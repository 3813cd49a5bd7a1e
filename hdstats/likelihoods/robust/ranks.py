"""Least squares on the ranks of the response (Rejchel and Bogdan 2020)."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats
from hdstats.engine.sample import Sample
from hdstats.likelihoods.gaussian.likelihood import Linear


@dataclass(frozen=True)
class Ranks(Linear):
    """Its sample's response is the centred rank of y - offset, over n. Ties share their mean rank."""

    values: Floats  # the distinct y - offset, in order
    levels: Floats  # and their centred ranks

    needs_sandwich = True  # ranks vary less near their limits

    @classmethod
    def of(cls, sample: Sample) -> "Ranks":
        values, codes = np.unique(sample.y - sample.offset, return_inverse=True)
        counts = np.bincount(codes, sample.freq_weights)
        levels = (np.cumsum(counts) - counts / 2) / sample.nobs - 0.5
        return cls(replace(sample, y=levels[codes], offset=np.zeros(sample.n_rows)), values, levels)

    @property
    def criterion_basis(self) -> Hashable:
        return "ranks"

    def cov_type(self, power: float, searched: bool) -> float | None:
        return power

    def to_response(self, eta: Floats) -> Floats:
        return np.where(np.isnan(eta), np.nan, np.interp(eta, self.levels, self.values))

    def check_intervals(self, observation: bool) -> None:
        raise ValueError(
            "A fit on ranks has no intervals on the response's scale. Fit hd.losses.Quantile at two levels instead."
        )
