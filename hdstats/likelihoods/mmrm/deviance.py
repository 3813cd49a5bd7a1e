"""-2 log likelihood as a function of theta, with the coefficients and the scale profiled out; and its minimum."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from hdstats._parallel import stop_if_abandoned
from hdstats._typing import Floats
from hdstats.covariance.patterns import BlockMetric, Patterns

_CELLS_AT_ONCE = 2**22
_MAX_STEPS, _REFRESH = 300, 20  # BFGS starts again from the information after so many steps
_LARGEST_STEP, _DIFFERENCE, _SINGULAR, _COLLINEAR = 2.0, 1e-6, 1e8, 1e-3


@dataclass(frozen=True)
class Deviance:
    """At one theta. `columns` are [X y] by block."""

    patterns: Patterns
    columns: Floats
    reml: bool
    theta: Floats

    @cached_property
    def metric(self) -> BlockMetric:
        return BlockMetric(self.patterns, self.patterns.matrices(self.theta))

    @property
    def rank(self) -> int:
        return self.columns.shape[2] - 1

    @property
    def df(self) -> int:
        return len(self.patterns.slots) - self.rank * self.reml

    @cached_property
    def _whitened(self) -> Floats:
        return (self.metric.whiteners[self.patterns.labels] @ self.columns).reshape(-1, self.rank + 1)

    @cached_property
    def factor(self) -> Floats:
        """Cholesky's, of [X y]' V^-1 [X y]. Very unequal variances make the whitened columns nearly collinear, and
        their products then lose the digits that a search needs. A second pass restores them (Fukaya et al. 2014).
        """
        products = self._whitened.T @ self._whitened
        factor = np.linalg.cholesky(products).astype(float)
        if np.all(np.diag(factor) ** 2 > _COLLINEAR * np.diag(products)):
            return factor
        basis = self._whitened @ lapack.dtrtri(factor, lower=True)[0].T
        return factor @ np.linalg.cholesky(basis.T @ basis)

    @cached_property
    def inverse_factor(self) -> Floats:
        return lapack.dtrtri(self.factor, lower=True)[0]

    @property
    def rss(self) -> float:
        return float(self.factor[-1, -1] ** 2)

    @property
    def coefficients(self) -> Floats:
        return -self.inverse_factor[-1, :-1] * self.factor[-1, -1]

    @cached_property
    def value(self) -> float:
        try:
            with np.errstate(all="ignore"):
                value = self.metric.log_determinant + self.df * np.log(self.rss)
        except np.linalg.LinAlgError:
            return np.inf
        value += 2 * self.reml * np.log(np.diag(self.factor)[:-1]).sum()
        return float(value) if np.isfinite(value) else np.inf

    def _basis(self, first: int) -> Floats:
        """By block: the whitened X's orthonormal basis Q, from column `first`; then the residuals e at variance 1."""
        transform = self.inverse_factor[first:].copy()
        transform[-1] *= self.df**0.5
        return (self._whitened @ transform.T).reshape(*self.columns.shape[:2], -1)

    @cached_property
    def _moments(self) -> Floats:
        """For each pattern, the sum of e e', and under REML of Q Q' too. Its expectation is the count times I."""
        basis = self._basis(0 if self.reml else self.rank)
        return self.patterns.totals(basis @ basis.swapaxes(1, 2))

    @cached_property
    def _counts(self) -> Floats:
        return self.patterns.counts[:, None, None] * np.eye(self.columns.shape[1])

    @cached_property
    def _collected(self) -> tuple[Floats, list[Floats]]:
        C = self.metric.whiteners
        return self.patterns.collected(C.swapaxes(1, 2) @ (self._counts - self._moments) @ C)

    @cached_property
    def gradient(self) -> Floats:
        return self.patterns.gradient(self.theta, *self._collected)

    def _changes(self) -> Iterator[tuple[slice, Floats]]:
        """For some patterns at a time, E_a = C (dV / d theta_a) C'."""
        patterns, C, jacobian = self.patterns, self.metric.whiteners, self.patterns.jacobian(self.theta)
        step = max(_CELLS_AT_ONCE // (len(self.theta) * C[0].size), 1)
        for start in range(0, len(C), step):
            part = slice(start, start + step)
            yield part, C[part] @ patterns.derivatives(self.theta, jacobian, part) @ C[part].swapaxes(1, 2)

    def information(self) -> Floats:
        """The expected Hessian under ML, sum of tr(E_a E_b)."""
        total = np.zeros((len(self.theta),) * 2)
        for part, changes in self._changes():
            weighted = (changes * np.sqrt(self.patterns.counts[part])[:, None, None]).reshape(len(changes), -1)
            total += weighted @ weighted.T
        return total

    @cached_property
    def second_order(self) -> tuple[Floats, Floats]:
        """The observed Hessian, at the scale's estimate; and each F_a = Q' E_a Q.

        The Hessian is 2 y'P V_a P V_b P y - tr(P V_a P V_b), and a term in V's own curvature (Harville 1977).
        """
        patterns, basis, count = self.patterns, self._basis(0), len(self.theta)
        hessian, products = np.zeros((count, count)), np.zeros((count, self.rank + 1, self.rank + 1))
        for part, changes in self._changes():
            weighted = changes @ (2 * self._moments[part] - self._counts[part])
            hessian += changes.reshape(count, -1) @ weighted.reshape(count, -1).T
            inside = (patterns.labels >= part.start) & (patterns.labels < part.stop)
            own, labels = basis[inside], patterns.labels[inside] - part.start
            for product, change in zip(products, changes, strict=True):
                product += own.reshape(-1, self.rank + 1).T @ (change[labels] @ own).reshape(-1, self.rank + 1)
        F, h = products[:, :-1, :-1], products[:, -1, :-1]
        hessian -= 2 * h @ h.T + self.reml * F.reshape(count, -1) @ F.reshape(count, -1).T
        moved = [patterns.gradient(self.theta + move, *self._collected) for move in _DIFFERENCE * np.eye(count)]
        hessian += (moved - self.gradient) / _DIFFERENCE
        return (hessian + hessian.T) / 2, F

    def squared_changes(self, directions: Floats) -> Floats:
        """The sum of Q' E^2 Q over these directions in theta, which are columns."""
        squares = np.empty_like(self.metric.matrices)
        for part, changes in self._changes():
            combined = np.tensordot(directions.T, changes, 1)
            squares[part] = np.sum(combined @ combined, axis=0)
        Q = self._basis(0)[:, :, :-1]
        return np.tensordot(Q, squares[self.patterns.labels] @ Q, ((0, 1), (0, 1)))


class Scoring:
    """BFGS from Fisher's information. Its Hessian is kept for the next call."""

    def __init__(self, hessian: Floats | None = None) -> None:
        self.hessian = hessian

    def minimize(self, point: Deviance, tolerance: float) -> tuple[Deviance, bool]:
        """Stop when a step promises less than this gain. Return the last point, and whether it is a minimum."""
        for count in range(_MAX_STEPS):
            stop_if_abandoned()
            if not np.isfinite(point.value) or point.metric.conditioning > _SINGULAR:
                break
            if fresh := self.hessian is None or count % _REFRESH == _REFRESH - 1:
                information = point.information()
                self.hessian = information + np.diag(1e-10 * np.diag(information) + 1e-8)
            assert self.hessian is not None
            step = -np.linalg.solve(self.hessian, point.gradient).astype(float)
            step = point.patterns.covariance.at_same_scale(point.theta, step)
            if abs(gain := float(-step @ point.gradient)) < tolerance:
                return point, True
            if gain < 0 or (reached := _line_search(point, step, gain)) is None:  # rounding can spoil the Hessian
                if fresh:
                    return point, abs(gain) < 1e-4  # rounding hides any further gain
                self.hessian = None
                continue
            move, change = reached.theta - point.theta, reached.gradient - point.gradient
            point, image = reached, self.hessian @ move
            # Powell's damping keeps the Hessian positive definite.
            if (curvature := move @ change) < 0.2 * (expected := move @ image):
                change = image + (change - image) * 0.8 * expected / (expected - curvature)
            self.hessian = self.hessian + np.outer(change, change / (move @ change)) - np.outer(image, image / expected)
        self.hessian = None
        return point, False


def _line_search(point: Deviance, step: Floats, gain: float) -> Deviance | None:
    fraction, noise = min(1, _LARGEST_STEP / np.max(np.abs(step) / (1 + np.abs(point.theta)))), 1e-13 * abs(point.value)
    for _ in range(30):
        if fraction < 1e-3 and fraction * gain < noise:  # so short a step would pass by rounding alone
            break
        reached = Deviance(point.patterns, point.columns, point.reml, point.theta + fraction * step)
        is_lower = reached.value <= point.value - 1e-3 * fraction * gain + noise
        if is_lower and reached.metric.conditioning < 100 * _SINGULAR:  # beyond, only luck lets it be factorized
            return reached
        fraction /= 3
    return None
