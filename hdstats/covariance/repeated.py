"""A residual covariance over each subject's visits, alone or beside random effects."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.base import Covariance, Rows, Stratum
from hdstats.covariance.grouping import Grouping, is_constant_within
from hdstats.covariance.patterns import Patterns
from hdstats.covariance.random_effects import RandomEffects
from hdstats.covariance.structures import Structure


@dataclass(frozen=True)
class RepeatedMeasures(Covariance):
    """V = P^-1/2 Sigma P^-1/2 + Z S^2 Z', for the rows' precisions P. Each arm has a Sigma of its own.

    theta lists each arm's parameters and then each grouping's. It includes the scale, so W is V over `unit`.
    """

    structure: Structure
    codes: Indices  # each row's subject
    positions: Floats
    arms: Indices
    n_arms: int
    precision: Floats
    groupings: tuple[Grouping, ...] = ()

    @property
    def subjects(self) -> Indices:
        return self.codes

    @cached_property
    def effects(self) -> RandomEffects:
        return RandomEffects(self.groupings)

    @cached_property
    def units(self) -> Indices:
        subjects = Grouping.build(self.codes, np.ones((len(self.codes), 1)), [[0]], "diagonal")
        return RandomEffects((subjects, *self.groupings)).units

    @cached_property
    def blocks(self) -> Indices:
        """Each row's block of V: its subject, with all others that share a random effect with it."""
        first, labels = self.codes.max() + 1, self.codes
        for grouping in self.groupings:
            size = first + grouping.n_levels
            links = sparse.coo_array((np.ones(len(labels)), (labels, first + grouping.codes)), (size, size))
            labels = connected_components(links, directed=False)[1][labels]
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self)

    @property
    def n_residual(self) -> int:
        return self.n_arms * self.structure.n_parameters

    @property
    def n_parameters(self) -> int:
        """Without the scale, as for any other covariance."""
        return self.n_residual + self.effects.n_parameters - 1

    @property
    def factors(self) -> list[tuple[Indices, Floats]]:
        return [(self.codes, np.column_stack([self.positions, self.arms])), *self.effects.factors]

    def subset(self, rows: Indices) -> Self:
        return replace(
            self,
            codes=np.unique(self.codes[rows], return_inverse=True)[1],
            positions=self.positions[rows],
            arms=self.arms[rows],
            precision=self.precision[rows],
            groupings=tuple(each.subset(rows) for each in self.groupings),
        )

    def by_arm(self, theta: Floats) -> Floats:
        return theta[..., : self.n_residual].reshape(*theta.shape[:-1], self.n_arms, -1)

    def covariances(self, theta: Floats, arms: Indices, first: Floats, second: Floats) -> Floats:
        """Entries of Sigma, for a stack of thetas."""
        return self.structure.covariances(self.by_arm(theta), first, second)[..., arms, np.arange(len(arms))]

    def visit_matrices(self, theta: Floats, count: int) -> Floats:
        """Each arm's Sigma at the positions 0 to count - 1."""
        pairs = np.indices((count, count), dtype=float).reshape(2, -1)
        return self.structure.covariances(self.by_arm(theta), *pairs).reshape(-1, count, count)

    def roots(self, theta: Floats) -> list[Floats]:
        return self.effects.roots(theta[self.n_residual :])

    def unit(self, theta: Floats) -> float:
        """The errors' mean variance."""
        visits = np.arange(self.structure.n_scales, dtype=float)
        return float(self.structure.covariances(self.by_arm(theta), visits, visits).mean())

    def at_same_scale(self, theta: Floats, step: Floats) -> Floats:
        """The step without its part that only multiplies V by a constant, which changes no profiled likelihood."""
        direction, scales = theta.copy(), slice(self.structure.n_scales)
        direction[: self.n_residual] = 0
        self.by_arm(direction)[:, scales] = 1
        return step - self.by_arm(step)[:, scales].mean() * direction

    def start(self, residuals: Floats, *, correlated: bool = True) -> Floats:
        """A theta from their moments. Random effects start at about half the errors' size."""
        scaled, structure, pieces = residuals * np.sqrt(self.precision), self.structure, []
        scaled = scaled / (np.sqrt(np.mean(scaled**2)) or 1)
        visits = np.zeros(len(scaled), np.intp) if structure.is_continuous else self.positions.astype(np.intp)
        for arm in range(self.n_arms):
            rows, shape = self.arms == arm, (self.codes.max() + 1, structure.n_visits)
            values, seen = (
                sparse.csr_array((each, (self.codes[rows], visits[rows])), shape)
                for each in (scaled[rows], np.ones(rows.sum()))
            )
            moments = (values.T @ values).toarray() / np.maximum((seen.T @ seen).toarray(), 1)
            moments = moments if correlated else np.diag(np.diag(moments))
            pieces.append(structure.start((moments + np.eye(len(moments)) * (0.01 + bool(self.groupings))) / 1.01))
        return np.concatenate([*pieces, self.effects_start])

    @property
    def effects_start(self) -> Floats:
        return self.effects.start / np.sqrt(2 * self.precision.mean()) if self.groupings else np.empty(0)

    def subject_level(self, sample: Rows, columns: Indices) -> Mask:
        return is_constant_within(self.codes, sample.gather(columns))

    def strata(self, sample: Rows) -> list[Stratum]:
        """A variance for each visit rests on that visit's rows. An unstructured matrix is singular if the columns fit
        a contrast of the subjects who have every visit. Where those are very few, the search stays far from that.
        """
        structure, subjects = self.structure, int(self.codes.max()) + 1
        strata = [Stratum(subjects, partial(self.subject_level, sample)), *self.effects.strata(sample)]
        if structure.n_scales == 1 and self.n_arms == 1:
            return strata
        cells = self.arms * structure.n_scales + (self.positions.astype(np.intp) if structure.n_scales > 1 else 0)
        fewest = np.bincount(cells, minlength=self.n_arms * structure.n_scales).min()
        if structure.name == "us":
            is_complete = np.bincount(self.codes)[self.codes] == structure.n_visits
            complete = np.bincount(self.arms[is_complete], minlength=self.n_arms).min() // structure.n_visits
            fewest = max(complete - structure.n_visits, fewest // 5)
        return [*strata, Stratum(int(fewest), partial(_has_many_values, sample))]

    def is_identified(self, sample: Rows, with_error: bool) -> bool:
        return self.shortage() is None and all(each.n_levels > 1 for each in self.groupings)

    def shortage(self) -> tuple[int, int, int, int] | None:
        """An arm and two visits, perhaps the same, that too few subjects have for their parameter; and how many do.

        With no more subjects than visits, an unstructured matrix can be singular, and the likelihood is unbounded.
        """
        structure = self.structure
        for arm in range(self.n_arms):
            rows = self.arms == arm
            if structure.n_scales == 1:
                if (count := len(np.unique(self.codes[rows]))) < 2:
                    return arm, -1, -1, count
                continue
            shape, visits = (self.codes.max() + 1, structure.n_visits), self.positions[rows].astype(np.intp)
            seen = sparse.csr_array((np.ones(len(visits)), (self.codes[rows], visits)), shape)
            together = (seen.T @ seen).toarray()
            needed = np.eye(len(together)) * 2 + (structure.name == "us") * (1 - np.eye(len(together)))
            if structure.name == "us" and (count := len(np.unique(self.codes[rows]))) <= structure.n_visits:
                return arm, -1, -1, count
            for short in (np.diag(np.diag(together < needed)), together < needed):
                if short.any():
                    a, b = np.argwhere(short)[0].tolist()
                    return arm, a, b, int(together[a, b])
        return None


def _has_many_values(sample: Rows, columns: Indices) -> Mask:
    """Not a dummy, such as those of the visits, of which each visit's rows feel only a few."""
    X = sample.gather(columns)
    return ((X.min(axis=0) != X) & (X.max(axis=0) != X)).any(axis=0)
