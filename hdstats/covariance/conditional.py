"""What a subject's other visits say about the error at one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.covariance.patterns import BlockMetric, Patterns


@dataclass(frozen=True)
class ConditionalErrors:
    """Lists have an entry for each grouping factor, and then one for the visits. Covariances are relative to the scale.

    The visits' Z has a dummy for each visit, or under sp_exp the time; and then a dummy for each arm, if there are any.
    """

    patterns: Patterns
    theta: Floats
    errors: Floats

    @cached_property
    def _metric(self) -> BlockMetric:
        return BlockMetric(self.patterns, self.patterns.matrices(self.theta))

    @cached_property
    def _weights(self) -> Floats:
        """V^-1 e. The mean of anything, given the data, is its covariance with e times these."""
        return self._metric.solve(self.errors[:, None])[:, 0]

    def effects(self) -> list[Floats]:
        """The random effects by level; and by subject, what `expected_errors` needs."""
        covariance, patterns, effects = self.patterns.covariance, self.patterns, []
        pivots = patterns.scatter(np.diagonal(self._metric.inverses, axis1=1, axis2=2)[patterns.labels])[:, 0]
        from_others = self.errors - self._weights / pivots
        for grouping, root in zip(covariance.groupings, covariance.roots(self.theta), strict=True):
            modes = np.column_stack([grouping.totals(z * self._weights) for z in grouping.Z.T]) @ root @ root
            from_others = from_others - np.sum(grouping.Z * modes[grouping.codes], axis=1)
            effects.append(modes @ grouping.transform.T)
        return [*effects, self._by_subject(from_others)]

    def _by_subject(self, from_others: Floats) -> Floats:
        """A visit that was missed is taken at the subject's mean precision."""
        covariance, structure = self.patterns.covariance, self.patterns.covariance.structure
        codes, sizes = covariance.codes, np.bincount(covariance.codes)
        weights = self._weights / np.sqrt(
            covariance.precision * (np.bincount(codes, covariance.precision) / sizes)[codes]
        )
        arms = np.empty(len(sizes), dtype=np.intp)
        arms[codes] = covariance.arms
        if structure.is_continuous:
            order, places = np.argsort(codes, kind="stable"), np.empty_like(codes)
            places[order] = np.arange(len(codes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
            variances = covariance.covariances(self.theta, covariance.arms, *np.zeros((2, len(codes))))
            table = np.zeros((len(sizes), sizes.max(), 4))
            table[codes, places] = np.column_stack(
                [np.ones(len(codes)), covariance.positions, variances * weights, from_others]
            )
            return np.column_stack(
                [structure.range(covariance.by_arm(self.theta))[arms], table.reshape(len(sizes), -1)]
            )
        visits, table = covariance.positions.astype(np.intp), np.zeros((len(sizes), structure.n_visits))
        table[codes, visits] = weights
        for arm, matrix in enumerate(covariance.visit_matrices(self.theta, structure.n_visits)):
            table[arms == arm] = table[arms == arm] @ matrix
        table[codes, visits] = from_others
        return table

    def covariances(self, position: int) -> Floats:
        """One grouping factor's effects', by level, on the user's columns."""
        covariance, patterns = self.patterns.covariance, self.patterns
        grouping, root = covariance.groupings[position], covariance.roots(self.theta)[position]
        codes, Z = grouping.codes[patterns.rows], patterns.gather(grouping.Z)
        inverses = self._metric.inverses[patterns.labels] * (codes[:, :, None] == codes[:, None, :])
        information = np.zeros((grouping.n_levels, *root.shape))
        np.add.at(information, grouping.codes, grouping.Z[:, :, None] * patterns.scatter(inverses @ Z)[:, None, :])
        prior, T = root @ root, grouping.transform
        return T @ (prior - prior @ information @ prior) @ T.T / covariance.unit(self.theta)

    def prediction_errors(self, rows: Sequence[tuple[Floats, Indices]], X: Floats) -> tuple[Floats, Floats]:
        """For new rows' Z and levels, negative if unseen: how their predicted errors follow each of the training
        columns X, and the variance of a new observation about its prediction, were the coefficients known.
        """
        covariance, patterns, (Z, subjects) = self.patterns.covariance, self.patterns, rows[-1]
        positions, arms = positions_and_arms(np.nan_to_num(Z), covariance.structure.name, covariance.n_arms)
        blocks, width = np.zeros(len(Z), dtype=np.intp), patterns.rows.shape[1]
        for (_, levels), codes in zip(
            rows, [*(each.codes for each in covariance.groupings), covariance.codes], strict=True
        ):
            first = np.unique(codes, return_index=True)[1]
            blocks[levels >= 0] = patterns.slots[first[levels[levels >= 0]]] // width
        members = patterns.rows[blocks]
        own = (members >= 0) & (covariance.codes[members] == subjects[:, None])
        pairs = arms.repeat(width), positions.repeat(width), covariance.positions[members].ravel()
        crossed = covariance.covariances(self.theta, *pairs).reshape(members.shape) * own
        variances = covariance.covariances(self.theta, arms, positions, positions)
        for (Z, levels), grouping, root in zip(rows, covariance.groupings, covariance.roots(self.theta), strict=False):
            loadings, same = (
                Z @ grouping.transform @ root,
                (members >= 0) & (grouping.codes[members] == levels[:, None]),
            )
            crossed += same * np.einsum("ra,rka->rk", loadings @ root, grouping.Z[members])
            variances += np.sum(loadings**2, axis=1)
        inverses = self._metric.inverses[patterns.labels[blocks]]
        slopes = np.einsum("rab,rb->ra", inverses, crossed)
        variances -= np.sum(slopes * crossed, axis=1)
        # A visit that was observed is predicted from the others.
        at, place = np.nonzero(own & (covariance.positions[members] == positions[:, None]))
        variances[at] = 1 / inverses[at, place, place]
        slopes[at] = -inverses[at, place] * variances[at, None]
        slopes[at, place] = 0
        absorbed = np.einsum("ra,rak->rk", slopes, patterns.gather(X)[blocks])
        return absorbed, np.maximum(variances, 0) / covariance.unit(self.theta)


def positions_and_arms(Z: Floats, structure: str, n_arms: int) -> tuple[Floats, Indices]:
    """From the visits' Z."""
    own, dummies = np.hsplit(Z, [Z.shape[1] - (n_arms if n_arms > 1 else 0)])
    positions = own[:, 0] if structure == "sp_exp" else own.argmax(axis=1).astype(float)
    return positions, dummies.argmax(axis=1) if n_arms > 1 else np.zeros(len(Z), dtype=np.intp)


def expected_errors(structure: str, Z: Floats, values: Floats) -> Floats:
    """At the visits of Z's rows, from their subjects' `values`.

    Those are the errors at each visit. Under sp_exp they are the range; and for each observed visit a 1, its time,
    its weight in predictions at other times, and its own prediction.
    """
    if structure != "sp_exp":
        return np.sum(Z[:, : values.shape[1]] * values, axis=1)
    present, times, weights, from_others = np.moveaxis(
        values[:, 1:].reshape(len(values), values.shape[1] // 4, 4), 2, 0
    )
    observed = present * (times == Z[:, :1])
    elsewhere = np.sum(weights * np.exp(-np.abs(times - Z[:, :1]) / values[:, :1]), axis=1)
    return np.where(observed.any(axis=1), np.sum(observed * from_others, axis=1), elsewhere)
