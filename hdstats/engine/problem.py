"""A penalized model, ready to be fitted on any of its rows or columns."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdstats._core import Matrix
from hdstats._core.stacked import StackedMatrix
from hdstats._typing import Floats, Indices
from hdstats.covariance.base import Stratum
from hdstats.design.stacked import coefficients_of, columns_of, completed
from hdstats.engine.blocks import Redundancy, in_groups, single_columns, stacked_blocks, stacked_redundancy
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.records import Fit, Nuisance
from hdstats.engine.sample import Sample
from hdstats.engine.stacked import StackedSample
from hdstats.penalties import Grouped, Penalty, Sorted
from hdstats.penalties.base import Columns

NEVER_ENTERS = 1e30  # a penalty weight


@dataclass(frozen=True)
class Problem:
    """What is selected, and counted, is a group if there are `groups`, else a column.

    `parents` and `margins` have two rows, which pair an interaction's column with one of a lower term: those
    that must be in the model with it, and those that its group's norm leaves out.

    With several linear predictors, "columns" are coefficients, and each group holds all those of its plain columns.
    Only `margins` then numbers the plain ones.
    """

    likelihood: Likelihood
    penalty: Penalty
    penalty_weights: Floats
    standardize: bool
    tol: float = 1e-5
    groups: Indices | None = None  # of each column; -1 if it is not penalized
    parents: Indices | None = None
    margins: Indices | None = None
    warm_start: Fit | None = None  # a good start for a robust loss, found on these very rows and columns

    @property
    def sample(self) -> Sample:
        return self.likelihood.sample

    @property
    def is_stacked(self) -> bool:
        return isinstance(self.sample, StackedSample)

    @property
    def by_column(self) -> "Problem":
        """With one coefficient for each column. If it had several, this serves only for questions about the design."""
        return self._unstacked if self.is_stacked else self

    @cached_property
    def _unstacked(self) -> "Problem":
        width = self.sample.width
        groups = self.groups[::width] if self.groups is not None and isinstance(self.penalty, Grouped) else None
        parents = None if self.parents is None else self.parents[:, ::width] // width
        likelihood, weights = self.likelihood.on(self.sample.plain), self.penalty_weights[::width]
        return replace(self, likelihood=likelihood, penalty_weights=weights, groups=groups, parents=parents)

    def stacked(self) -> "Problem":
        """From one coefficient for each column, to one for each of the response's classes if it has several."""
        if not (width := len(self.sample.response.suffixes)):
            return self
        weights = self.penalty_weights
        groups = np.where(weights > 0, np.arange(len(weights)), -1) if self.groups is None else self.groups
        return replace(
            self,
            likelihood=self.likelihood.on(StackedSample.of(self.sample)),
            penalty_weights=np.repeat(weights, width),
            groups=np.repeat(groups, width),
            parents=None if self.parents is None else np.array([coefficients_of(row, width) for row in self.parents]),
        )

    @cached_property
    def unpenalized(self) -> Indices:
        return np.flatnonzero(self.penalty_weights == 0)

    @property
    def n_penalized(self) -> int:
        return len(self.penalty_weights) - len(self.unpenalized)

    @cached_property
    def n_candidates(self) -> int:
        return self.size(np.flatnonzero(self.penalty_weights))

    def size(self, support: Indices) -> int:
        return len(support if self.groups is None else np.unique(self.groups[support]))

    @cached_property
    def largest_support(self) -> int:
        """The largest size that a criterion may choose: beyond, a refit mostly fits noise."""
        n = min(self.sample.n_rows, self.sample.n_units)
        return _support_cap(self.room, self.is_tall, n / np.log(max(n, 3)))

    @property
    def is_tall(self) -> bool:
        """Whether even all the candidates could not fit the data exactly."""
        return self.n_penalized < self.room and not self.likelihood.few_clusters

    @property
    def default_rule(self) -> str:
        """EBIC-R guards against interpolation. Where there can be none, it would only lose strong signals."""
        return "ebic" if self.penalty.default_rule == "ebicr" and self.is_tall else self.penalty.default_rule

    @property
    def room(self) -> int:
        """The dimensions of the response that are left for the candidates. The repeats of a row add none."""
        return min(self.sample.n_rows, self.sample.n_units) - len(self.unpenalized)

    @cached_property
    def _stratum_caps(self) -> list[tuple[Stratum, int]]:
        rooms = [(each, each.dimensions - each.count(self.unpenalized)) for each in self.likelihood.strata()]
        return [(each, _support_cap(room, self.n_penalized < room)) for each, room in rooms]

    def is_too_large(self, support: Indices) -> bool:
        """Whether a criterion could not judge these columns: in all, or in one stratum of the covariance."""
        if (key := support.tobytes()) not in self._too_large:
            self._too_large[key] = self._is_too_large(support)
        return self._too_large[key]

    @cached_property
    def _too_large(self) -> dict[bytes, bool]:
        return {}

    def _is_too_large(self, support: Indices) -> bool:
        if self.size(support) > self.largest_support or len(support) > max(self.room / 2, self.largest_support):
            return True
        return any(len(support) > cap and each.count(support) > cap for each, cap in self._stratum_caps)

    @cached_property
    def largest_shrunken(self) -> float:
        """The most degrees of freedom that a criterion may choose, for a penalty that keeps every column."""
        most, candidates = max(self.largest_support, self.room / 2), np.flatnonzero(self.penalty_weights)
        for each, cap in self._stratum_caps:
            if (inside := each.count(candidates)) > cap:  # at worst the fit spends all it can on this stratum
                most = min(most, cap + len(candidates) - inside)
        return most

    def on_part(self, freq_weights: Floats) -> "Problem":
        """The problem with each row counted so many times, and with its gaps filled from those rows alone."""
        sample = self.sample.imputed_from(freq_weights).part(freq_weights)
        return replace(self, likelihood=self.likelihood.on(sample), warm_start=None)

    def clustered(self, name: str, clusters: Indices | None) -> "Problem":
        return replace(self, likelihood=self.likelihood.clustered(name, clusters))

    def on_columns(self, columns: Indices) -> "Problem":
        """The problem on a copy of some sorted columns, which include the unpenalized ones."""
        if self.is_stacked:
            return self.by_column.on_columns(columns_of(columns, self.sample.width)).stacked()
        parents = self.parents
        if parents is not None:
            parents = np.searchsorted(columns, parents[:, np.isin(parents, columns).all(axis=0)])
        narrowed = self.on_matrix(self.sample.gather(columns[int(self.sample.intercept) :]))
        weights, groups = self.penalty_weights[columns], None if self.groups is None else self.groups[columns]
        return replace(narrowed, penalty_weights=weights, groups=groups, parents=parents, margins=None)

    def on_matrix(self, X: Floats) -> "Problem":
        return replace(self, likelihood=self.likelihood.on(self.sample.on_matrix(X)), warm_start=None)

    def support(self, fit: Fit) -> Indices:
        """The penalized columns that are not zero."""
        used = (self.penalty_weights[fit.columns] > 0) & (fit.coefficients != 0)
        return completed(fit.columns[used], self.sample.width)

    def with_unpenalized(self, support: Indices) -> Indices:
        return np.sort(np.concatenate([self.unpenalized, support]))

    def with_parents(self, columns: Indices) -> Indices:
        if self.parents is None:
            return columns
        return np.union1d(columns, self.parents[1, np.isin(self.parents[0], columns)])

    def describe_columns(self, matrix: Matrix) -> Columns:
        """How the penalty sees the matrix's normalized columns."""
        weights = self.penalty_weights.copy()
        scales = matrix.sds * matrix.units if self.standardize else matrix.units.copy()
        if self.standardize:
            weights[(scales == 0) & (matrix.units > 0)] = 0  # without an intercept, a constant is one
        # Unpenalized columns are held to the strictest scale in use.
        penalized = (weights > 0) & (matrix.units > 0)
        scales[~penalized] = 1 if self.standardize else scales[penalized].min(initial=1)
        scales[matrix.units == 0] = np.inf
        follows_metric = self.standardize and not self.sample.covariance.is_diagonal
        centres = (matrix.means - matrix.centres) * matrix.units * penalized if follows_metric else None
        return Columns(weights, scales, centres, self.likelihood.response_scale, self.likelihood.typical_curvature)

    def arrange_columns(self, matrix: Matrix) -> tuple[Columns, list[Redundancy]]:
        """The same, with the blocks and the sequence if the penalty has them."""
        columns, layout = self.describe_columns(matrix), None
        redundancies: list[Redundancy] = []
        if isinstance(matrix, StackedMatrix):
            plain, redundancies = self.by_column.arrange_columns(matrix.plain)
            layout = stacked_blocks(plain.layout or single_columns(plain.weights, plain.scales), self.sample.root)
            return replace(columns, layout=layout), [stacked_redundancy(each, matrix.width) for each in redundancies]
        if self.groups is not None:
            layout, redundancies = in_groups(
                matrix, self.sample.weights, self.groups, columns.weights, columns.scales, self.standardize
            )
        if not isinstance(self.penalty, Sorted):
            return replace(columns, layout=layout), redundancies
        layout = layout or single_columns(columns.weights, columns.scales)
        ranks = layout.ranks[layout.weights > 0]
        ranks = np.append(ranks, np.ones(self.n_candidates - len(ranks), dtype=np.intp))  # constant ones count too
        sequence = self.penalty.weights(ranks, self.sample.nobs)
        return replace(columns, layout=layout, sequence=sequence), redundancies

    def column_scales(self, columns: Indices, nuisance: Nuisance) -> Floats:
        """What turns these columns' coefficients into those that a separable penalty sees."""
        if not self.standardize:
            return np.ones(len(columns))
        X = self.sample.gather(columns)
        X -= self.sample.weights @ X / len(X)
        return np.sqrt(np.mean(X * self.likelihood.metric(nuisance).solve(X), axis=0))

    def magnitudes(self, fit: Fit) -> Floats:
        """The standardized magnitude t of each coefficient in the support."""
        support = self.support(fit)
        coefficients = fit.coefficients[np.searchsorted(fit.columns, support)]
        norms = np.linalg.norm(coefficients.reshape(-1, self.sample.width) @ self.sample.root, axis=1)
        return np.repeat(norms, self.sample.width) * self.column_scales(support, fit.nuisance)


def _support_cap(room: int, is_tall: bool, most_if_wide: float = np.inf) -> int:
    """A share of the dimensions that the unpenalized columns leave: larger, if the candidates cannot fill them."""
    return max(int(0.75 * room if is_tall else min(room / 2, most_if_wide)), min(1, room - 2), 0)
