"""Least squares on the ranks of the response (Rejchel and Bogdan 2020)."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Sample
from hdstats.likelihoods.gaussian.likelihood import GaussianTests, Linear


class RankTests(GaussianTests):
    needs_sandwich = True  # ranks vary less near their limits


@dataclass(frozen=True)
class Ranks(Linear):
    """Its sample's response is the centred rank of y - offset, over n. Ties share their mean rank."""

    values: Floats  # the distinct y - offset, in order
    levels: Floats  # and their centred ranks

    is_least_squares = False  # ranks are far from normal

    @property
    def tests(self) -> GaussianTests:
        return RankTests(self)

    @classmethod
    def of(cls, sample: Sample) -> "Ranks":
        values, codes = np.unique(sample.y - sample.offset, return_inverse=True)
        counts = np.bincount(codes, sample.freq_weights)
        levels = (np.cumsum(counts) - counts / 2) / sample.nobs - 0.5
        return cls(sample.with_y(levels[codes], offset=np.zeros(sample.n_rows)), values, levels)

    @property
    def criterion_basis(self) -> Hashable:
        return "ranks"
