"""Predictions of random effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._typing import Floats, Indices
from hdstats.covariance.random_effects import RandomEffects


@dataclass(frozen=True)
class Posterior:
    """The standard random effects given the data: about normal, at `modes`, with the covariance A^-1 of `factor`.

    Covariances are over the error variance in a linear model. Lists have an entry for each grouping factor.
    """

    covariance: RandomEffects
    factor: EffectsFactor
    modes: Floats

    def effects(self) -> list[Floats]:
        """By level, on the user's columns."""
        return [self.modes[numbers] @ loading.T for numbers, loading in self._layout()]

    def covariances(self, position: int) -> Floats:
        """One factor's, by level, on the user's columns."""
        numbers, loading = self._layout()[position]
        return loading @ self.factor.inverse_blocks(numbers) @ loading.T

    def prediction_errors(self, rows: Sequence[tuple[Floats, Indices]], X: Floats) -> tuple[Floats, Floats]:
        """For new rows' Z and levels, negative if unseen: how their predicted effects follow each of the training
        columns X, and the variance of those effects (Henderson's, were the coefficients known).
        """
        index, seen, unseen = [], [], 0.0
        for (Z, codes), (numbers, loading) in zip(rows, self._layout(), strict=True):
            index.append(numbers[np.maximum(codes, 0)])
            seen.append(Z @ loading * (codes >= 0)[:, None])
            unseen = unseen + np.sum((Z @ loading) ** 2, axis=1) * (codes < 0)
        effects, loadings = np.hstack(index), np.hstack(seen)
        variances = np.einsum("ra,rab,rb->r", loadings, self.factor.inverse_blocks(effects), loadings)
        responses = self.factor.split(np.asfortranarray(X))[0]
        return np.einsum("ra,rak->rk", loadings, responses[effects]), np.maximum(variances, 0) + unseen

    def _layout(self) -> list[tuple[Indices, Floats]]:
        loadings = self.covariance.loadings(self.factor.parameters)
        return list(zip(self.covariance.blocking.numbers, loadings, strict=True))
