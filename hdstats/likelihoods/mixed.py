"""What linear and generalized mixed models share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hdstats._core.effects import EffectsFactor
from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import Grouping
from hdstats.covariance.random_effects import RandomEffects
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.subspace import Subspace
from hdstats.engine.support_cap import Stratum


@dataclass(frozen=True)
class Posterior:
    """The standard random effects given the data: about normal, at `modes`, with the covariance A^-1 of `factor`.

    Covariances are over the error variance in a linear model. Lists have an entry for each grouping factor.
    """

    structure: RandomEffects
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
        return list(zip(self.structure.blocking.numbers, self.structure.loadings(self.factor.parameters), strict=True))


@dataclass(frozen=True)
class WithEffects(Likelihood):
    """A model with random effects. Its nuisance parameters end with their theta."""

    @property
    def structure(self) -> RandomEffects:
        assert self.sample.random is not None
        return self.sample.random

    @property
    @abstractmethod
    def theta_unit(self) -> float:
        """theta times this is on the scale of a typical row's error."""

    @abstractmethod
    def posterior(self, eta: Floats, nuisance: Floats) -> Posterior: ...

    @property
    def has_own_variance(self) -> bool:
        """Whether a random effect for each row would be lost in the rows' own variation."""
        return True

    def confounded(self) -> list[int]:
        return self.structure.confounded(self.sample.weights, self.sample.nobs, self.has_own_variance)

    def is_identified(self) -> bool:
        return all(each.n_levels > 1 for each in self.structure.groupings) and not self.confounded()

    def cleaned(self, nuisance: Floats) -> tuple[Floats, list[bool]]:
        """theta without its negligible directions, and whether each factor is on the boundary."""
        return self.structure.cleaned(nuisance[-self.structure.n_parameters :], self.theta_unit)

    def relative_covariances(self, nuisance: Floats) -> list[Floats]:
        """Those of each factor's effects on the user's columns; in a linear model, over the error variance."""
        return [loading @ loading.T for loading in self.structure.loadings(self.cleaned(nuisance)[0])]

    def can_fit_full_model(self, columns: Indices) -> bool:
        return (
            len(columns) <= self.sample.nobs / 3
            and super().can_fit_full_model(columns)
            and self.subject_level(columns).sum() <= self.structure.subjects.n_levels / 2
        )

    def strata(self) -> list[Stratum]:
        return [Stratum(each.n_levels, partial(self._is_constant, each)) for each in self.structure.groupings]

    def _is_constant(self, grouping: Grouping, columns: Indices) -> Mask:
        return grouping.is_constant(self.sample.gather(columns))

    def last_testable(self, supports: list[Indices]) -> Indices:
        union, m = np.unique(np.concatenate(supports)), self.structure.subjects.n_levels
        between = union[self.subject_level(union)]
        return next(s for s in reversed(supports) if np.isin(s, between).sum() <= m / np.log(m + 2))

    @cached_property
    def subject_bases(self) -> tuple[Floats, Floats]:
        return self.structure.subjects.orthogonalize(self.sample.weights)

    def within(self, values: Floats) -> Floats:
        """What the subjects' random effects cannot reach of a column."""
        return self.structure.subjects.beyond(values, self.subject_bases[0], self.sample.weights)

    def subject_level(self, columns: Indices) -> Mask:
        centred = [column - self.sample.intercept * column[0] for column in self.sample.gather(columns).T]
        return np.array([np.sum(self.within(x) ** 2) <= 1e-12 * (x @ x) for x in centred], dtype=bool)

    def spanned(self, subspace: Subspace) -> int | None:
        """A factor with a random effect that the columns span: all its values by level, as an arbitrary set shows."""
        for position, grouping in enumerate(self.structure.groupings):
            if grouping.n_levels <= subspace.rank:
                effects = grouping.Z * np.cos(grouping.codes**2 + 1.0)[:, None]
                rest = effects - subspace.basis @ (subspace.basis.T * self.sample.weights @ effects) / len(effects)
                if np.any(np.sum(rest**2, axis=0) <= 1e-16 * np.sum(effects**2, axis=0)):
                    return position
        return None

    def is_saturated(self, subspace: Subspace) -> bool:
        return super().is_saturated(subspace) or self.spanned(subspace) is not None
