"""All the grouping factors of a mixed model."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.base import Covariance, Rows, Stratum
from hdstats.covariance.blocking import Blocking
from hdstats.covariance.grouping import Grouping, is_constant_within, is_nested

_BOUNDARY = 1e-5  # a random effect this small beside the error is 0
_FEWEST_UNITS = 4  # so that each half can still estimate their variance


@dataclass(frozen=True)
class RandomEffects(Covariance):
    """Independent sets of random effects. theta lists each grouping's parameters in turn."""

    groupings: tuple[Grouping, ...]
    subject_position: int = 0

    @property
    def subject_factor(self) -> Grouping:
        return self.groupings[self.subject_position]

    @property
    def subjects(self) -> Indices:
        return self.subject_factor.codes

    @property
    def factors(self) -> list[tuple[Indices, Floats]]:
        return [(each.codes, each.Z) for each in self.groupings]

    @cached_property
    def units(self) -> Indices:
        """What folds keep whole: the subjects, or the outermost factor that holds them and has enough levels."""
        large = [each for each in self.groupings if each.n_levels >= _FEWEST_UNITS]
        outer = [each for each in large if is_nested(self.subjects, each.codes)]
        return min([self.subject_factor, *outer], key=lambda each: each.n_levels).codes

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum([0, *(each.n_parameters for each in self.groupings)])

    @property
    def n_parameters(self) -> int:
        return int(self._starts[-1])

    @cached_property
    def pattern(self) -> Indices:
        """That of the block diagonal S of all the factors."""
        ends = np.cumsum([len(each.pattern) for each in self.groupings])
        pattern = np.full((ends[-1], ends[-1]), -1, dtype=np.intp)
        for each, end, start in zip(self.groupings, ends, self._starts, strict=False):
            block = slice(end - len(each.pattern), end)
            pattern[block, block] = np.where(each.pattern < 0, -1, each.pattern + start)
        return pattern

    @cached_property
    def blocking(self) -> Blocking:
        return Blocking(self.groupings, self.pattern)

    def subset(self, rows: Indices) -> Self:
        return replace(self, groupings=tuple(each.subset(rows) for each in self.groupings))

    def roots(self, theta: Floats) -> list[Floats]:
        return [each.root(theta[start:]) for each, start in zip(self.groupings, self._starts, strict=False)]

    @cached_property
    def start(self) -> Floats:
        """The theta of S = I."""
        return np.concatenate([each.parameters(np.eye(len(each.pattern))) for each in self.groupings])

    def cleaned(self, theta: Floats, unit: float) -> tuple[Floats, list[bool]]:
        """theta without directions that are negligible at this unit, and which groupings had any."""
        pieces, singular = [], []
        for grouping, root in zip(self.groupings, self.roots(theta), strict=True):
            values, vectors = np.linalg.eigh(root)
            kept = np.abs(values) * unit > _BOUNDARY
            singular.append(not kept.all())
            pieces.append(grouping.parameters(root if kept.all() else vectors * (values * kept) @ vectors.T))
        return np.concatenate(pieces), singular

    def loadings(self, theta: Floats) -> list[Floats]:
        """T S, which turns standard effects into those on the user's columns."""
        return [each.transform @ root for each, root in zip(self.groupings, self.roots(theta), strict=True)]

    def retained(self, old: Floats, new: Floats, weights: Floats) -> float:
        """A c <= 1 with W^-1 >= c W_old^-1, from W_old >= Z (S_old^2 + I / k) Z' where each level has Z'DZ <= k I."""
        growth = 1.0
        for grouping, before, after in zip(self.groupings, self.roots(old), self.roots(new), strict=True):
            floor = np.eye(len(before)) / grouping.totals(weights * np.sum(grouping.Z**2, axis=1)).max()
            change = np.linalg.solve(before @ before + floor, after @ after - before @ before)
            growth += max(float(np.linalg.eigvals(change).real.max()), 0)
        return 1 / growth

    def subject_level(self, sample: Rows, columns: Indices) -> Mask:
        """Those that vary only as the subjects' random effects can."""
        factor, weights = self.subject_factor, sample.weights
        basis = factor.orthogonalize(weights)[0]
        centred = [column - sample.is_centred * column[0] for column in sample.gather(columns).T]
        return np.array([np.sum(factor.beyond(x, basis, weights) ** 2) <= 1e-12 * (x @ x) for x in centred], bool)

    def strata(self, sample: Rows) -> list[Stratum]:
        return [Stratum(each.n_levels, partial(_is_constant, each, sample)) for each in self.groupings]

    def spanned(self, basis: Floats, weights: Floats) -> int | None:
        """A factor with a random effect that a basis spans: all its values by level, as an arbitrary set shows."""
        for position, grouping in enumerate(self.groupings):
            if grouping.n_levels <= basis.shape[1]:
                effects = grouping.Z * np.cos(grouping.codes**2 + 1.0)[:, None]
                rest = effects - basis @ (basis.T * weights @ effects) / len(effects)
                if np.any(np.sum(rest**2, axis=0) <= 1e-16 * np.sum(effects**2, axis=0)):
                    return position
        return None

    def is_identified(self, sample: Rows, with_error: bool) -> bool:
        return all(each.n_levels > 1 for each in self.groupings) and not self.confounded(sample, with_error)

    def confounded(self, sample: Rows, with_error: bool) -> list[int]:
        """The groupings whose variances cannot be told from each other, or from the error's if there is one.

        They are identified if I and the matrices Z E Z', one for each free cell E of a covariance, are independent.
        """
        products, starts = np.zeros((self.n_parameters + 1,) * 2), self._starts
        products[-1, -1], weights = sample.nobs, sample.weights
        for f, g in combinations_with_replacement(range(len(self.groupings)), 2):
            first, second = self.groupings[f], self.groupings[g]
            pairs = first.codes if f == g else np.unique(first.codes * second.n_levels + second.codes, False, True)[1]
            overlaps = np.array([[np.bincount(pairs, weights * a * b) for b in second.Z.T] for a in first.Z.T])
            moments = np.tensordot(overlaps, overlaps, (2, 2))
            block = np.tensordot(np.tensordot(first.cells, moments, ((1, 2), (0, 2))), second.cells, ((1, 2), (1, 2)))
            own, other = slice(starts[f], starts[f + 1]), slice(starts[g], starts[g + 1])
            products[own, other], products[other, own] = block, block.T
            if f == g and with_error:
                products[-1, own] = products[own, -1] = np.tensordot(first.cells, overlaps.sum(axis=2))
        sizes = np.sqrt(np.maximum(np.diag(products), 1e-300))
        values, vectors = np.linalg.eigh(products / np.outer(sizes, sizes))
        involved = np.abs(vectors[:-1, values <= 1e-13]).sum(axis=1) > 1e-4
        return np.flatnonzero(np.add.reduceat(involved, starts[:-1], dtype=int)).tolist()


def _is_constant(grouping: Grouping, sample: Rows, columns: Indices) -> Mask:
    return is_constant_within(grouping.codes, sample.gather(columns))
