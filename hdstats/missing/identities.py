"""Exact linear relations among incomplete columns, such as mass = fat + lean.

An imputation that broke one would let a fit estimate, from the imputation's errors, what no data can tell.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from hdstats._typing import Floats, Indices, Mask
from hdstats.missing.chained import Chain, observed_means
from hdstats.storage.ordering import column_ranks

_EXACT = 1e-7  # in standard deviations, as for aliased columns
_SPARE_ROWS = 3  # beyond those that any values would fit
_MOST_TERMS = 40  # of an identity that is searched for term by term


@dataclass(frozen=True)
class Identity:
    """The `weights` of some standardized `columns` of X sum to `constant`. The last column counts as derived."""

    columns: Indices
    weights: Floats
    constant: float
    centres: Floats
    scales: Floats


def find_identities(table: Floats, columns: Indices) -> tuple[Identity, ...]:
    """Those that hold wherever their terms are observed, and bear on a gap. `table` holds these `columns` of X."""
    if not np.isnan(table).any():
        return ()
    centres = observed_means(table)
    scales = np.sqrt(observed_means((table - centres) ** 2))
    used = np.flatnonzero(scales > 1e-12 * np.abs(centres))
    if len(used) < 2:
        return ()
    Z = (table[:, used] - centres[used]) / scales[used]
    order = np.argsort(column_ranks(np.nan_to_num(Z)))
    Z, used = np.asfortranarray(Z[:, order]), used[order]
    observed, zeroed = ~np.isnan(Z), np.nan_to_num(Z)
    sets = [np.arange(len(used))]
    if observed.all(axis=1).sum() < len(used) + _SPARE_ROWS:
        sets = [_pursued(zeroed, observed, target) for target in np.flatnonzero(~observed.all(axis=0)).tolist()]
    found = {}
    for members in sets:
        for weights, constant in _dependencies(Z[np.ix_(observed[:, members].all(axis=1), members)]):
            terms, weights = members[weights != 0], weights[weights != 0]
            if _is_established(Z[:, terms], weights, constant):
                at = used[terms]
                found[frozenset(at)] = Identity(columns[at], weights, constant, centres[at], scales[at])
    return tuple(found.values())


class Constraints:
    """The identities among some sorted `columns` of X, for tables that begin with those."""

    def __init__(self, identities: tuple[Identity, ...], columns: Indices) -> None:
        identities = tuple(each for each in identities if np.isin(each.columns, columns).all())
        terms = np.unique(np.concatenate([columns[:0], *(each.columns for each in identities)]))
        self.weights, (self.centres, self.scales) = np.zeros((len(identities), len(terms))), np.empty((2, len(terms)))
        for row, each in zip(self.weights, identities, strict=True):
            own = np.searchsorted(terms, each.columns)
            row[own], self.centres[own], self.scales[own] = each.weights, each.centres, each.scales
        self.constants = np.array([each.constant for each in identities])
        self.terms = np.searchsorted(columns, terms)
        self.derived = np.searchsorted(columns, [each.columns[-1] for each in identities])

    def deduced(self, table: Floats) -> Floats:
        """A copy with the gaps filled that the identities settle."""
        missing = np.isnan(table)
        moved, settled = self.projected(np.nan_to_num(table), missing, np.zeros((len(self.terms),) * 2))
        return np.where(settled, moved, table)

    def projected(self, table: Floats, free: Mask, precision: Floats) -> tuple[Floats, Mask]:
        """Move each row's `free` cells onto the identities, by the step d with the least d' precision d.

        Also return those cells that have no choice.
        """
        table, settled, free = table.copy(), np.zeros(table.shape, dtype=bool), free[:, self.terms]
        errors = (table[:, self.terms] - self.centres) / self.scales @ self.weights.T - self.constants
        incomplete = np.flatnonzero(free.any(axis=1))
        patterns, kinds = np.unique(free[incomplete], axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            rows, A, P = incomplete[kinds.ravel() == kind], self.weights[:, pattern], precision[pattern][:, pattern]
            steps, leeway = np.linalg.pinv(A, _EXACT), null_space(A, _EXACT)
            steps -= leeway @ np.linalg.pinv(leeway.T @ P @ leeway, _EXACT) @ leeway.T @ P @ steps
            cells = np.ix_(rows, self.terms[pattern])
            table[cells] -= errors[rows] @ steps.T * self.scales[pattern]
            settled[cells] = np.linalg.norm(leeway, axis=1) < _EXACT
        return table, settled


class ConstrainedChain(Chain):
    """A chain that keeps identities. Among their terms a plain one could never move, as each fixes the others.

    So it runs without the derived columns, and its values are then conditioned on those. For a normal vector, that
    is a projection in the metric of its precision.
    """

    def __init__(self, table: Floats, constraints: Constraints, **options: Any) -> None:
        self.constraints = constraints
        table = self._without_derived(constraints.deduced(table))
        super().__init__(table, **options)
        Z, terms = self._standardized(super().fill(table))[0], constraints.terms
        precision, width = np.zeros((table.shape[1],) * 2), Z.shape[1]
        precision[np.ix_(self.varying, self.varying)] = np.linalg.inv((Z.T @ Z + width * np.eye(width)) / len(Z))
        self.precision = precision[np.ix_(terms, terms)]

    def fill(self, table: Floats) -> Floats:
        table = self.constraints.deduced(table)
        missing = np.isnan(table)
        guesses = np.where(missing, super().fill(self._without_derived(table)), table)
        return self.constraints.projected(guesses, missing, self.precision)[0]

    def _without_derived(self, table: Floats) -> Floats:
        table = table.copy()
        table[:, self.constraints.derived] = 0
        return table


def learn_chain(table: Floats, columns: Indices, identities: tuple[Identity, ...], **options: Any) -> Chain:
    """For a table that begins with these sorted `columns` of X."""
    constraints = Constraints(identities, columns)
    return ConstrainedChain(table, constraints, **options) if constraints.terms.size else Chain(table, **options)


def _pursued(Z: Floats, observed: Mask, target: int) -> Indices:
    """Orthogonal matching pursuit, for tables with too few complete rows. Z has 0 in its gaps.

    Return the target with the columns that explain it exactly, or else nothing.
    """
    members, rows = [target], observed[:, target]
    while len(members) <= _MOST_TERMS and rows.sum() >= len(members) + _SPARE_ROWS:
        block = Z[:, members][rows]
        block -= block.mean(axis=0)
        errors = np.zeros(len(Z))
        errors[rows] = block[:, 0] - block[:, 1:] @ np.linalg.lstsq(block[:, 1:], block[:, 0])[0]
        if np.abs(errors).max() < _EXACT:
            return np.sort(members)
        squares = (errors @ Z) ** 2 / (errors @ errors)  # about chi-squared on 1 df, for an unrelated column
        squares[members] = 0
        if squares.max() < 2 * np.log(len(squares)):
            break
        members.append(int(squares.argmax()))
        rows = rows & observed[:, members[-1]]
    return np.empty(0, dtype=np.intp)


def _dependencies(Z: Floats) -> list[tuple[Floats, float]]:
    """Weights and a constant for each column of a complete table that is a combination of earlier ones."""
    if Z.size == 0:
        return []
    means = Z.mean(axis=0)
    R = np.asarray(np.linalg.qr((Z - means) / np.sqrt(len(Z)), mode="r"))
    if np.abs(np.diag(R)).min() > _EXACT:
        return []
    kept: list[int] = []
    found, basis = [], np.empty((len(R), 0))
    for j, column in enumerate(R.T):
        rest = column - basis @ (column @ basis)
        rest -= basis @ (rest @ basis)
        if (length := np.linalg.norm(rest)) > _EXACT:
            kept, basis = [*kept, j], np.column_stack([basis, rest / length])
            continue
        weights = np.zeros(len(means))
        weights[kept], weights[j] = -np.linalg.solve(basis.T @ R[:, kept], column @ basis), 1
        weights[np.abs(weights) < _EXACT] = 0
        found.append((weights, float(means @ weights)))
    return found


def _is_established(Z: Floats, weights: Floats, constant: float) -> bool:
    """Whether a relation holds in all rows that show its terms, and not just because few of those are distinct.

    If few are, as for a factor's dummies, every incomplete row must match one of them.
    """
    missing = np.isnan(Z)
    seen = np.unique(Z[~missing.any(axis=1)], axis=0)
    if len(weights) < 2 or not missing.any() or np.sqrt(np.mean((seen @ weights - constant) ** 2)) > _EXACT:
        return False
    if len(seen) >= len(weights) + _SPARE_ROWS:
        return True
    return bool(np.any([(missing | (row == Z)).all(axis=1) for row in seen], axis=0).all())
