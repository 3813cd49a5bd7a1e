"""Finds where to start EM, by iterating many small stepwise mixtures and keeping the best.

A random split of the rows seldom leads anywhere when p > n: each component fits its own rows with noise columns,
and keeps them. So a start here is a few lines that differ in their level or along a few promising columns, and it may
take on only one column a step. No random number belongs to a row, and columns get theirs in order of promise, so
the table's own order does not matter.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Problem
from hdstats.mixtures.components import SPARE_ROWS, Components, assemble, least_sd, posterior
from hdstats.mixtures.directions import by_promise, evidence, sparse_directions
from hdstats.mixtures.surcharge import distinct_shares, surcharge
from hdstats.tuning.folds import Units

_MOST_ROWS, _MOST_COLUMNS = 2000, 1000  # that the search looks at
_MOST_SLOTS, _SPARE_SLOTS = 30, 8  # for a component's penalized columns
_CELLS_AT_ONCE = 2**18
_LENIENT = 5.0  # the squared z that keeps a column while the components are still forming
_EMPTY = -1  # a free slot points at a last column of zeros
ROWS_PER_COLUMN = 4  # with fewer, a component can pick the rows that suit its columns


@dataclass(frozen=True)
class _Batch:
    """Mixtures side by side. The axes are: mixture, component, and slot or row."""

    slots: Indices
    memberships: Floats
    errors: Floats
    coefficients: Floats
    variances: Floats
    scores: Floats  # EBIC, with the surcharge

    def take(self, chosen: Indices | slice) -> "_Batch":
        return _Batch(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def best(self, count: int) -> "_Batch":
        """Mixtures whose scores agree are taken to be the same."""
        order = np.argsort(self.scores, kind="stable")
        with np.errstate(invalid="ignore"):
            distinct = np.append(True, np.diff(self.scores[order]) > 1e-3)
        return self.take(order[distinct][:count])

    @staticmethod
    def join(parts: list["_Batch"]) -> "_Batch":
        return _Batch(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(_Batch)))


class Search:
    """Works on normalized copies of the response and of the columns, the unpenalized ones first."""

    def __init__(self, problem: Problem, seed: int) -> None:
        most_rows = max(_MOST_ROWS, 50 * len(problem.unpenalized))
        if (n_parts := problem.sample.n_rows // most_rows) > 1:
            part = Units(problem.sample).deal(n_parts, np.random.default_rng(seed))(0)
            problem = replace(problem, likelihood=problem.likelihood.on(problem.sample.part(part)))
        self.seed, self.likelihood, self.sample = seed, problem.likelihood, problem.sample
        sample, self.matrix = problem.sample, problem.sample.matrix()
        self.y = (sample.y - sample.offset - self.likelihood.shift) / self.likelihood.response_scale
        self.mean_precision = sample.weight_unit * sample.n_rows / sample.nobs
        self.precision = sample.precision / self.mean_precision
        self.least_variance = (least_sd(self.likelihood) / self.likelihood.response_scale) ** 2
        self.shares = distinct_shares(sample)
        usable = self.matrix.units > 0
        fixed, free = (np.flatnonzero(usable & (problem.penalty_weights > 0) == kind) for kind in (False, True))
        fixed = fixed[usable[fixed]]
        first = int(sample.intercept)
        fixed[first:], free = self._by_promise(fixed[first:]), self._by_promise(free)[:_MOST_COLUMNS]
        self.columns, self.n_fixed, self.n_free = np.concatenate([fixed, free]), len(fixed), len(free)
        self.Z = np.vstack([self.matrix.take(self.columns).T, np.zeros(sample.n_rows)])
        self.column_cost = np.log(sample.nobs) + 2 * np.log(max(problem.n_penalized, 1))
        self._sets: dict[tuple[bytes, int], Floats] = {}
        self.null, self.single = self._fit_single(0), self._fit_single(self._room(1, _MOST_SLOTS))

    def _by_promise(self, columns: Indices) -> Indices:
        pieces = np.array_split(columns, max(len(columns) // _MOST_COLUMNS, 1))
        found = np.hstack([evidence(self.matrix.take(piece).T, self.y, self.sample.weights) for piece in pieces])
        return columns[by_promise(found)]

    @property
    def fits_exactly(self) -> bool:
        """Whether one component leaves no error."""
        return bool(self.single.variances[0, 0] <= self.least_variance)

    def starts(self, n_components: int, n_starts: int, count: int) -> list[Components]:
        """The most promising mixtures, the best first."""
        if n_components == 1:
            return [self._components(self.single, 0)]
        rng, strict = np.random.default_rng([self.seed, n_components]), self.column_cost
        n_slots = self._room(n_components, int(np.sum(self.single.slots != _EMPTY)) - self.n_fixed + _SPARE_SLOTS)
        share, finalists = -(-n_starts // 5), []
        for base in (self.null, self.single):
            directions = self._directions(base, share)
            for shared in (True, False):  # components that share their columns pool their evidence for them
                batch = self._random_starts(base, directions, n_components, n_slots, rng)
                batch = self._advance(batch, 8, _LENIENT, shared=shared, tied=True).best(-(-share // 3))
                batch = self._advance(batch, 12, _LENIENT, shared=shared, tied=True).best(-(-share // 8))
                finalists.append(self._tighten(batch, 6))
        # Components may also differ in their spread, or need no penalized column.
        batch = self._advance(self._random_starts(self.single, directions, n_components, n_slots, rng), 12, strict)
        finalists.append(self._advance(batch.best(-(-share // 4)), 25, strict))
        batch = _Batch.join(finalists).best(2 * count)
        # One component is often right while another, with fewer rows, is stuck with noise.
        for _ in range(2 if n_slots else 0):
            reopened = self._advance(self._reopen(batch.best(3), -(-share // 2), rng), 4, _LENIENT, frozen=True)
            reopened = self._advance(reopened, 8, _LENIENT).best(-(-share // 6))
            batch = _Batch.join([batch, self._tighten(reopened, 4)]).best(2 * count)
        batch = self._advance(batch, 20, strict).best(count)
        return [self._components(batch, position) for position in range(len(batch.scores))]

    def _tighten(self, batch: _Batch, lenient_steps: int) -> _Batch:
        return self._advance(self._advance(batch, lenient_steps, _LENIENT), 12, self.column_cost)

    def _room(self, n_components: int, wanted: int) -> int:
        """The number of slots: one is always left free to try a column in."""
        most = max(self.sample.nobs // (n_components * ROWS_PER_COLUMN) - self.n_fixed, 1)
        return min(wanted, most, self.n_free) + 1 if wanted and self.n_free else 0

    def _fit_single(self, n_slots: int) -> _Batch:
        slots = np.append(np.arange(self.n_fixed), np.full(n_slots, _EMPTY))[None, None]
        ones = np.ones((1, 1, len(self.y)))
        batch = _Batch(slots, ones, ones * self.y, np.zeros(slots.shape), np.ones((1, 1)), np.zeros(1))
        return self._advance(self._advance(batch, n_slots + 1, _LENIENT), n_slots, self.column_cost)

    def _directions(self, base: _Batch, count: int) -> Floats:
        """Rows of slopes on Z: sets of columns, and for a third of the rows single ones."""
        first, errors, weights = int(self.sample.intercept), base.errors[0, 0], self.sample.weights
        Z, directions = self.Z[first:-1], np.zeros((count, len(self.Z)))
        if len(Z):
            if (key := (np.unique(base.slots[base.slots != _EMPTY]).tobytes(), count)) not in self._sets:
                self._sets[key] = sparse_directions(Z, errors, weights, count)
            directions[:, first:-1] = np.resize(self._sets[key], (count, len(Z)))
            singles = np.arange(2, count, 3)
            directions[singles] = 0
            directions[singles, first + np.resize(by_promise(evidence(Z, errors, weights)), len(singles))] = 1
        return directions

    def _random_starts(
        self, base: _Batch, directions: Floats, n_components: int, n_slots: int, rng: np.random.Generator
    ) -> _Batch:
        """Random lines about a one-component fit: a mixture for each direction, along which it tilts them."""
        count, shape = len(directions), (len(directions), n_components)
        levels = rng.normal(size=shape) * rng.choice([0, 0.2, 0.7], size=(count, 1))
        tilts = rng.permuted(np.broadcast_to(np.linspace(-1, 1, n_components), shape), axis=1)
        tilts *= rng.uniform(0.5, 0.9, size=shape)
        by_level = slice(5, None, 6) if self.n_free else slice(None, None, 2)
        levels[by_level], tilts[by_level] = rng.normal(size=levels[by_level].shape), tilts[by_level] / 10
        sd, along = np.sqrt(base.variances[0, 0]), directions @ self.Z
        along /= np.sqrt(along**2 @ self.sample.weights / len(self.y) + 1e-12)[:, None]
        errors = base.errors[0, 0] - sd * (levels[..., None] + tilts[..., None] * along[:, None])
        variances = sd**2 * rng.uniform(0.2, 0.6, size=shape)
        memberships = posterior(errors, variances, np.full(shape, 1 / n_components), self.precision)[0]
        slots, inherited = np.full((*shape, self.n_fixed + n_slots), _EMPTY), base.slots[base.slots != _EMPTY]
        for own, direction in zip(slots, directions, strict=True):
            held = np.append(inherited, np.setdiff1d(np.flatnonzero(direction), inherited))
            held = held[: self.n_fixed + max(n_slots - 1, 0)]
            own[:, : len(held)] = held
        return _Batch(slots, memberships, errors, np.zeros(slots.shape), variances, np.zeros(count))

    def _reopen(self, batch: _Batch, count: int, rng: np.random.Generator) -> _Batch:
        """Copies in which one component keeps its rows but chooses anew, from a few promising columns at random."""
        batch = batch.take(np.arange(count) % len(batch.scores))
        copies = zip(batch.slots, batch.memberships, batch.errors, batch.variances, strict=True)
        for slots, memberships, errors, variances in copies:
            k = np.argmax(variances * rng.uniform(0.3, 1, len(variances)))
            weights = memberships[k] * self.sample.weights
            centred = self.y - np.average(self.y, weights=weights) * self.sample.intercept
            gradients = np.abs(self.Z[self.n_fixed : -1] @ (weights * centred))
            size = min(rng.integers(2, _SPARE_SLOTS), slots.shape[1] - self.n_fixed - 1)
            chosen = self.n_fixed + np.argsort(-gradients * rng.uniform(0.5, 1, len(gradients)))[:size]
            slots[k, self.n_fixed :] = _EMPTY
            slots[k, self.n_fixed : self.n_fixed + size], errors[k] = chosen, centred
        return batch

    def _advance(
        self, batch: _Batch, steps: int, cutoff: float, shared: bool = False, tied: bool = False, frozen: bool = False
    ) -> _Batch:
        """EM steps, or M steps if the memberships are `frozen`. With variances `tied`, none can collapse alone."""
        size, parts = max(1, _CELLS_AT_ONCE // (max(batch.slots[0].size, 1) * len(self.y))), []
        for first in range(0, len(batch.scores), size):
            stop_if_abandoned()
            part = batch.take(slice(first, first + size))
            for _ in range(steps):
                stepped = self._step(part, cutoff, shared, tied)
                part = replace(stepped, memberships=part.memberships) if frozen else stepped
            parts.append(part)
        return _Batch.join(parts)

    def _step(self, batch: _Batch, cutoff: float, shared: bool, tied: bool) -> _Batch:
        """Each component tries the column with the largest gradient, and drops its weakest if that is weak."""
        freq_weights, slots, n = self.sample.freq_weights, batch.slots.copy(), self.sample.nobs
        weights, rows = batch.memberships * (freq_weights * self.precision), batch.memberships @ freq_weights
        stepwise = slots.shape[-1] > self.n_fixed
        if stepwise:
            gradients = (weights * batch.errors).reshape(-1, len(self.y)) @ self.Z.T
            gains = _pooled(gradients.reshape(*rows.shape, -1) ** 2 / (rows * batch.variances)[..., None], shared)
            gains[..., _EMPTY] = 0
            np.put_along_axis(gains, slots, 0, axis=-1)
            entering = np.where(gains.max(axis=-1) > 0, gains.argmax(axis=-1), _EMPTY)
            np.put_along_axis(slots, slots.argmin(axis=-1)[..., None], entering[..., None], axis=-1)
        X = self.Z[slots]
        weighted = X * weights[..., None, :]
        inverse = np.linalg.inv(weighted @ X.swapaxes(-1, -2) + 1e-12 * n * np.eye(slots.shape[-1]))
        coefficients = (inverse @ (weighted @ self.y)[..., None])[..., 0]
        if stepwise:
            self._drop_weakest(slots, coefficients, inverse, batch.variances, cutoff, shared)
        errors = self.y - (coefficients[..., None, :] @ X)[..., 0, :]
        squares, sizes = np.sum(weights * errors**2, axis=-1), np.count_nonzero(slots != _EMPTY, axis=-1)
        variances = squares.sum(axis=-1, keepdims=True) / n + 0 * rows if tied else squares / rows
        selected = sizes - self.n_fixed
        thin = rows < ROWS_PER_COLUMN * (selected + 1) + 2 * self.n_fixed + SPARE_ROWS
        collapsed = (variances <= self.least_variance) | (rows < sizes + SPARE_ROWS)
        variances = np.maximum(variances, self.least_variance)
        memberships, densities = posterior(errors, variances, rows / n, self.precision)
        scores = self.column_cost * selected.sum(axis=-1) - 2 * densities @ freq_weights
        scores += surcharge(rows, batch.memberships @ self.shares, sizes, variances)
        scores += 100 * n * (thin.any(axis=-1) + 2 * collapsed.any(axis=-1))  # more than any fit can gain
        return _Batch(slots, memberships, errors, coefficients, variances, scores)

    def _drop_weakest(
        self, slots: Indices, coefficients: Floats, inverse: Floats, variances: Floats, cutoff: float, shared: bool
    ) -> None:
        """In place. One column has just come in, so up to two go."""
        mixture, component = np.indices(variances.shape)
        for _ in range(2):
            removable: Mask = slots >= self.n_fixed
            diagonal = np.where(removable, np.diagonal(inverse, axis1=-2, axis2=-1), 1).clip(1e-300)
            squared_z = _pooled(coefficients**2 / (diagonal * variances[..., None]), shared)
            strengths = np.where(removable, squared_z, np.inf)
            weakest = (mixture, component, strengths.argmin(axis=-1))
            leaves = (strengths[weakest] < cutoff) | (slots != _EMPTY).all(axis=-1)
            direction = inverse[weakest] * (leaves / diagonal[weakest])[..., None]
            coefficients -= direction * coefficients[weakest][..., None]
            inverse -= direction[..., None] * inverse[weakest][..., None, :]
            slots[weakest] = np.where(leaves, _EMPTY, slots[weakest])

    def _components(self, batch: _Batch, position: int) -> Components:
        scale, lines = self.likelihood.response_scale, []
        for slots, coefficients in zip(batch.slots[position], batch.coefficients[position], strict=True):
            columns, values = self.columns[slots[slots != _EMPTY]], scale * coefficients[slots != _EMPTY]
            self.matrix.restore(columns, values, self.likelihood.shift)
            lines.append((columns, values))
        proportions = batch.memberships[position] @ self.sample.freq_weights / self.sample.nobs
        return assemble(lines, batch.variances[position] * scale**2 * self.mean_precision, proportions)


def _pooled(statistics: Floats, shared: bool) -> Floats:
    return np.repeat(statistics.mean(axis=1, keepdims=True), statistics.shape[1], axis=1) if shared else statistics
