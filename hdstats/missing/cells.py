"""Missing cells of a design. Columns are imputed as they are coded.

Selection and prediction use conditional means given other predictors, and never the response. Tests pool draws,
which do use it. A column that is constant within subjects is imputed subject by subject.

Conditional means come from chained regressions or, if very many columns have gaps, from a low-rank model. Draws are
only ever needed for the few columns of one fit, and always come from chained regressions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import summing
from hdstats.missing.chained import Chain, observed_means
from hdstats.missing.identities import Constraints, Identity, find_identities, learn_chain
from hdstats.missing.low_rank import LowRank

Identities = tuple[Identity, ...]
Products = dict[int, list[int]]  # the columns that an interaction multiplies

_MOST_CHAINED = 1000  # incomplete columns
_N_IMPUTATIONS, _N_WIDE_IMPUTATIONS = 20, 10
_AUXILIARIES = 5  # factors, and as many neighbours, that help the draws of a wide design
_HELPERS = 30  # complete columns that help to predict the others
_RELATIVES = 200  # complete columns that may be terms of an identity
_VISIT_ROUNDS = 3
_THIN = 0.15  # a share of gaps at which a second round already learns from nearly complete predictors
_CELLS_AT_ONCE = 2**21


def _totals(table: Floats, subjects: Indices) -> tuple[Floats, Floats]:
    """Each subject's sums and counts of the observed cells."""
    add, missing = summing(subjects), np.isnan(table)
    return add @ np.where(missing, 0, table), add @ ~missing


def _by_subject(table: Floats, subjects: Indices) -> Floats:
    """Each subject's mean, or NaN."""
    sums, counts = _totals(table, subjects)
    return sums / np.where(counts > 0, counts, np.nan)


def _constant_within(table: Floats, subjects: Indices | None) -> Mask:
    if subjects is None:
        return np.zeros(table.shape[1], dtype=bool)
    return ~np.any(np.abs(table - _by_subject(table, subjects)[subjects]) > 1e-12 * np.abs(table), axis=0)


@dataclass(frozen=True)
class Imputer:
    """Conditional means for some `columns` of X. Those that are `between` subjects depend only on each other."""

    columns: Indices
    between: Mask
    between_chain: Chain | LowRank
    chain: Chain | LowRank
    products: Products

    def fill(self, table: Floats) -> Floats:
        table, missing = table.copy(), np.isnan(table)
        table[:, self.between] = self.between_chain.fill(table[:, self.between])
        table = self.chain.fill(table)
        for columns, factors in _by_order(self.products):
            at, products = np.searchsorted(self.columns, columns), table[:, np.searchsorted(self.columns, factors)]
            table[:, at] = np.where(missing[:, at], products.prod(axis=2), table[:, at])
        return table


def _by_order(products: Products) -> Iterator[tuple[Indices, Indices]]:
    """The interactions with equally many factors, and a row of factors for each."""
    for order in sorted({len(factors) for factors in products.values()}):
        columns = [column for column, factors in products.items() if len(factors) == order]
        yield np.array(columns), np.array([products[column] for column in columns])


@dataclass(frozen=True)
class Auxiliaries:
    """What a low-rank model lends to the draws: its leading factors, and each column's nearest neighbour."""

    scores: Floats
    nearest: Indices
    gains: Floats  # the number of gaps, times the squared correlation with that neighbour

    def neighbours(self, targets: Indices) -> Indices:
        best = targets[np.argsort(-self.gains[targets])[:_AUXILIARIES]]
        return self.nearest[best[self.gains[best] > 0]]


@dataclass(frozen=True)
class MissingCells:
    """Positions are those of X's rows and columns. `table` holds the incomplete columns, with their NaN."""

    columns: Indices
    table: Floats
    between: Mask
    subjects: Indices | None
    products: Products
    n_draws: int = _N_IMPUTATIONS
    identities: Identities = ()
    ranks: Indices | None = None  # the rows' turns for random numbers, if not their positions
    auxiliaries: Auxiliaries | None = None
    relearnt: bool = True  # whether a part of the rows learns conditional means of its own

    @property
    def is_wide(self) -> bool:
        return len(self.columns) > _MOST_CHAINED

    @classmethod
    def find(cls, X: Floats, subjects: Indices | None, products: Products, unpenalized: Indices) -> "MissingCells":
        """A subject-level value that is recorded at any visit holds at all. An interaction follows its factors,
        and the last term of an identity follows the others.

        A wide design is searched only for identities of `unpenalized` columns.
        """
        columns = np.flatnonzero(np.isnan(X.sum(axis=0)))
        table, plain = X[:, columns], ~np.isin(columns, list(products))
        between = _constant_within(table, subjects) & plain
        missing, rows = cls(columns, table, between, subjects, products), np.arange(len(X))
        missing._share_within_subjects()
        searched, n_draws = np.ones(len(columns), dtype=bool), _N_IMPUTATIONS
        if missing.is_wide:
            searched, n_draws = np.isin(columns, unpenalized) & (len(unpenalized) <= _MOST_CHAINED), _N_WIDE_IMPUTATIONS
        terms, identities = missing._identities(X, columns[plain & searched])
        if identities:
            deduced = Constraints(identities, terms).deduced(missing._raw(X, terms, rows))
            table[:, plain & searched] = deduced[:, np.isin(terms, columns)]
            missing._share_within_subjects()
        for interactions, factors in _by_order(products):
            at, values = np.searchsorted(columns, interactions), [missing._raw(X, each, rows) for each in factors.T]
            table[:, at] = np.where(np.any([each == 0 for each in values], axis=0), 0, np.prod(values, axis=0))
            between[at] = np.all([_constant_within(each, subjects) for each in values], axis=0)
        identities += missing._identities(X, columns[~plain & searched])[1]
        return replace(missing, n_draws=n_draws, identities=identities)

    def _identities(self, X: Floats, targets: Indices) -> tuple[Indices, Identities]:
        """The columns searched, and the identities that tie these targets to each other or to complete columns."""
        if len(targets) == 0:
            return targets, ()
        rows = np.arange(len(X))
        terms = np.union1d(targets, self._strongest(X, targets, rows, _RELATIVES, by_chance_too=True))
        return terms, find_identities(self._raw(X, terms, rows), terms)

    def _share_within_subjects(self) -> None:
        if self.subjects is not None:
            shared = _by_subject(self.table, self.subjects)[self.subjects]
            np.copyto(self.table, shared, where=self.between & np.isnan(self.table))

    def _raw(self, X: Floats, columns: Indices, rows: Indices) -> Floats:
        """Some columns, with their gaps."""
        table, incomplete = X[np.ix_(rows, columns)], np.isin(columns, self.columns)
        table[:, incomplete] = self.table[np.ix_(rows, np.searchsorted(self.columns, columns[incomplete]))]
        return table

    def _helpers(self, X: Floats, targets: Indices, rows: Indices, limit: int = _HELPERS) -> Indices:
        """The complete columns that predict the targets. Among many, chance winners would blur the rest."""
        most = min(_HELPERS, max(len(rows) // 5, 1))
        return self._strongest(X, targets, rows, min(most, limit), X.shape[1] - len(self.columns) <= most)

    def _strongest(self, X: Floats, targets: Indices, rows: Indices, most: int, by_chance_too: bool) -> Indices:
        """The complete columns that correlate most with any of the targets. A tie for the last place goes to none."""
        complete = np.setdiff1d(np.arange(X.shape[1]), self.columns)
        if by_chance_too and len(complete) <= most:
            return complete
        if len(targets) == 0:
            return complete[:0]

        def unit_length(table: Floats) -> Floats:
            centred = np.nan_to_num(table - observed_means(table))
            return centred / (np.linalg.norm(centred, axis=0) + 1e-300)

        known, step = unit_length(self._raw(X, targets, rows)), max(1, _CELLS_AT_ONCE // len(rows))
        strengths = [
            np.abs(known.T @ unit_length(X[np.ix_(rows, chunk)])).max(axis=0, initial=0)
            for chunk in np.split(complete, range(step, len(complete), step))
        ]
        strength = np.concatenate(strengths)
        units = len(rows) if self.subjects is None else len(np.unique(self.subjects[rows]))
        chance = 0 if by_chance_too else np.sqrt(2 * np.log(len(complete) * len(targets)) / units)
        return complete[strength > max(chance, np.sort(strength)[-most - 1] + 1e-9)]

    def imputer(self, X: Floats, rows: Indices, complete_too: bool = False) -> Imputer:
        """Learn from these rows alone. With `complete_too`, it can also fill the columns that help."""
        identities = tuple(each for each in self.identities if self.products.keys().isdisjoint(each.columns))
        if self.is_wide:
            return self._low_rank_imputer(X, rows, identities)
        needed = [*self.products.values(), *(each.columns for each in identities)]
        columns = np.unique(np.concatenate([self.columns, self._helpers(X, self.columns, rows), *needed]))
        table, first = self._raw(X, columns, rows), np.arange(len(rows))
        table[:, np.isin(columns, list(self.products))] = 0  # they follow their factors, and so predict nothing
        between = _constant_within(self._raw(X, columns, np.arange(len(X))), self.subjects)
        between[np.isin(columns, self.columns)] = self.between
        if self.subjects is not None:
            first = np.unique(self.subjects[rows], return_index=True)[1]
        learn = partial(learn_chain, identities=identities, complete_too=complete_too)
        between_chain = learn(table[np.ix_(first, between)], columns[between])
        table[:, between] = between_chain.fill(table[:, between])
        return Imputer(columns, between, between_chain, learn(table, columns), self.products)

    def _low_rank_imputer(self, X: Floats, rows: Indices, identities: Identities) -> Imputer:
        columns, subjects = np.arange(X.shape[1]), rows if self.subjects is None else self.subjects[rows]
        between = _constant_within(X, self.subjects)
        between[self.columns] = self.between
        table, first = self._raw(X, columns, rows), np.unique(subjects, return_index=True)[1]
        table[:, list(self.products)] = 0
        constraints, given = Constraints(identities, columns[between]), np.zeros(between.sum(), dtype=bool)
        by_subject = LowRank.learn(table[np.ix_(first, between)], given, first, constraints)
        table[:, between] = by_subject.fill(table[:, between])
        by_row = LowRank.learn(table, between, subjects, Constraints(identities, columns))
        return Imputer(columns, between, by_subject, by_row, self.products)

    def helped_by(self, imputer: Imputer, X: Floats) -> "MissingCells":
        """With the auxiliaries of a wide design, from the imputer that filled X."""
        scores, nearest, gains = [], np.arange(X.shape[1]), np.zeros(X.shape[1])
        most = min(_AUXILIARIES, (len(X) if self.subjects is None else self.subjects.max() + 1) // 20)
        for model, own in ((imputer.between_chain, imputer.between), (imputer.chain, slice(None))):
            if not isinstance(model, LowRank):
                return self
            targets, near = imputer.columns[own][model.neighbours.columns[:, :2].T]
            nearest[targets], gains[targets] = near, model.neighbours.squared_correlations
            scores.append(model.scores(X[:, own])[:, :most])
        gains[self.columns] *= np.isnan(self.table).sum(axis=0)
        return replace(self, auxiliaries=Auxiliaries(np.hstack(scores), nearest, gains))

    def filled(self, X: Floats, imputer: Imputer) -> Floats:
        """A copy of X with all its rows completed."""
        X = X.copy(order="K")
        X[:, imputer.columns] = imputer.fill(self._raw(X, imputer.columns, np.arange(len(X))))
        return X

    def rows_lacking(self, columns: Indices) -> Mask:
        return np.isnan(self.table[:, np.isin(self.columns, columns)].sum(axis=1))

    def draws(self, X: Floats, columns: Indices, rows: Indices, response: Floats) -> list[Callable[[], Floats]]:
        """Each call makes a completed copy of some sorted columns. It learns from a bootstrap sample, and so is proper.

        A response of several columns begins with the logarithm of its counts.
        """
        targets = np.intersect1d(columns, self.columns)
        terms = [each.columns for each in self.identities if np.isin(each.columns, targets).any()]
        if self.auxiliaries is None:
            helpers, scores = self._helpers(X, targets, rows, max(_HELPERS - len(columns), 5)), np.empty((len(rows), 0))
        else:
            helpers, scores = self.auxiliaries.neighbours(targets), self.auxiliaries.scores[rows]
        used = np.unique(np.concatenate([columns, helpers, *terms]))
        order = np.argsort(rows if self.ranks is None else self.ranks[rows])
        table = np.column_stack([self._raw(X, used, rows), response, scores])[order]
        back, wanted = np.argsort(order), np.searchsorted(used, columns)
        streams = np.random.default_rng(list(b"imputation")).spawn(self.n_draws)

        def chain(rng: Generator, table: Floats, identities: Identities = self.identities, **options: Any) -> Chain:
            seed, log_counts = int(rng.integers(2**31)), len(used) if response.ndim > 1 else None
            if self.is_wide:
                options.setdefault("rounds", 2 if np.isnan(table).mean(axis=0).max() <= _THIN else 3)
            return learn_chain(table, used, identities, seed=seed, log_counts=log_counts, **options)

        def by_row(rng: Generator) -> Floats:
            return chain(rng, table[rng.integers(len(rows), size=len(rows))]).fill(table)[back].take(wanted, axis=1)

        if self.subjects is None:
            return [partial(by_row, rng) for rng in streams]
        _, first, codes = np.unique(self.subjects[rows[order]], return_index=True, return_inverse=True)
        subjects = np.argsort(np.argsort(first))[codes]  # numbered as they first appear
        between = np.pad(np.isin(used, self.columns[self.between]), (0, table.shape[1] - len(used)))
        means, by_visit = _by_subject(table, subjects), self.columns[~self.between]
        # Means over different visits obey no identity.
        of_means = tuple(each for each in self.identities if not np.isin(each.columns, by_visit).any())

        def by_subject(rng: Generator) -> Floats:
            chosen, draw, completed = rng.integers(len(means), size=len(means)), table.copy(), means
            if np.isnan(means).any():
                completed = chain(rng, means[chosen], of_means).fill(means)
                draw[:, between] = completed[np.ix_(subjects, between)]
            if np.isnan(draw).any():
                resampled = np.repeat(np.arange(len(rows)), np.bincount(chosen, minlength=len(means))[subjects])
                draw = _draw_visits(draw, completed[subjects], subjects, resampled, partial(chain, rng))
            return draw[back].take(wanted, axis=1)

        return [partial(by_subject, rng) for rng in streams]


def _draw_visits(
    table: Floats, start: Floats, subjects: Indices, resampled: Indices, chain: Callable[..., Chain]
) -> Floats:
    """Each column's mean over a subject's other visits helps, and is itself completed by the last round."""
    varying, sizes = ~_constant_within(table, subjects), np.bincount(subjects)[subjects, None]
    varying |= np.isnan(table).any(axis=0)
    draw = np.where(np.isnan(table), start, table)
    for _ in range(_VISIT_ROUNDS):
        centred = draw[:, varying] - draw[:, varying].mean(axis=0)
        elsewhere = (_totals(centred, subjects)[0][subjects] - centred) / np.maximum(sizes - 1, 1)
        widened = np.column_stack([table, elsewhere])
        draw = chain(widened[resampled], rounds=2).fill(widened)[:, : table.shape[1]]
    return draw
