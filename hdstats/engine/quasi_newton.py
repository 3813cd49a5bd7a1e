"""Minimizes a smooth function of coefficients and variance parameters, given its exact gradient."""

from collections.abc import Callable

import numpy as np

from hdstats._parallel import stop_if_abandoned
from hdstats._progress import counted
from hdstats._typing import Floats, Indices

Objective = Callable[[Floats], tuple[float, Floats]]

_MAX_STEPS, _DIFFERENCE, _NEARLY_SINGULAR = 200, 1e-4, 0.03


def differenced(objective: Objective, x: Floats, positions: range, gradient: Floats | None = None) -> Floats:
    """Some columns of the Hessian: by forward differences if the gradient at x is given, else by central ones."""
    columns = np.empty((len(x), len(positions)))
    for column, position in zip(columns.T, positions, strict=True):
        move = (np.arange(len(x)) == position) * _DIFFERENCE * (0.1 + abs(x[position]))
        ahead = objective(x + move)[1]
        change = (ahead - objective(x - move)[1]) / 2 if gradient is None else ahead - gradient
        column[:] = change / move[position]
    return columns


class QuasiNewton:
    """BFGS from a measured Hessian, which is kept for the next call. The objective is in units of log-likelihood.

    The last entries of x fill a symmetric root S by `pattern`. A zero variance is always stationary in them, and only
    the curvature leads away. So where S is nearly singular, a minimum is accepted only with a fresh Hessian.
    """

    def __init__(self, pattern: Indices, largest: float, precision: float) -> None:
        self.pattern, self.largest, self.precision = pattern, largest, precision
        self.hessian: Floats | None = None

    def minimize(
        self, objective: Objective, x: Floats, leading_hessian: Callable[[], Floats] = lambda: np.empty((0, 0))
    ) -> tuple[Floats, bool]:
        """The minimum, and whether it was reached. `leading_hessian` approximates that of the other entries."""
        (value, gradient), k = objective(x), len(x) - self.pattern.max() - 1
        for count in counted(range(_MAX_STEPS), "step"):
            stop_if_abandoned()
            if not (np.isfinite(value) and np.abs(x[k:]).max() < self.largest):
                break
            escape, fresh = np.zeros_like(x), self.hessian is None
            if self.hessian is None:
                leading = leading_hessian()
                measured = differenced(objective, x, range(k, len(x)), gradient)
                self.hessian, escape = _definite(leading, measured, gradient)
                if not np.isfinite(self.hessian).all():
                    break
            step = escape - np.linalg.solve(self.hessian, gradient)
            length, slope = np.max(np.abs(step) / (0.1 + np.abs(x))), step @ gradient
            if length <= self.precision or (-slope < self.precision**2 / 100 and not escape.any()):
                if fresh or np.abs(np.linalg.eigvalsh(np.append(x[k:], 0)[self.pattern])).min() > _NEARLY_SINGULAR:
                    return x + step * (length < 1e-3), True
                self.hessian = None
                continue
            fraction, noise = min(1, (1 + np.linalg.norm(x) / 2) / np.linalg.norm(step)), 1e-13 * (abs(value) + 100)
            while fraction * length > 1e-9:
                reached, steeper = objective(x + fraction * step)
                if reached <= value + 1e-2 * fraction * slope + noise:
                    break
                fraction /= 3
            else:
                if fresh:
                    return x, bool(-slope < 1e-6)  # rounding hides any further gain
                self.hessian, (value, gradient) = None, objective(x)
                continue
            move, change = fraction * step, steeper - gradient
            image, x, value, gradient = self.hessian @ move, x + move, reached, steeper
            if move @ change > 1e-2 * (move @ image) and count % 12 < 11:
                self.hessian += np.outer(change, change / (move @ change)) - np.outer(image, image / (move @ image))
            else:
                self.hessian = None
        self.hessian = None
        return x, False


def _definite(leading: Floats, columns: Floats, gradient: Floats) -> tuple[Floats, Floats]:
    """A positive definite stand-in for the Hessian, and a step along any negative curvature of the variances."""
    k, escape = len(leading), np.zeros(len(gradient))
    if not (np.isfinite(columns).all() and np.isfinite(leading).all()):
        return np.full((len(gradient),) * 2, np.nan), escape
    leading = leading + (1e-12 * np.trace(leading) + 1e-14) * np.eye(k)
    cross, own = columns[:k], (columns[k:] + columns[k:].T) / 2
    values, vectors = np.linalg.eigh(own)
    downhill = vectors[:, values < -1e-3]
    escape[k:] = downhill @ np.where(gradient[k:] @ downhill > 0, -0.2, 0.2)
    explained = cross.T @ np.linalg.solve(leading, cross)
    values, vectors = np.linalg.eigh(own - explained)
    floor = 1e-12 * np.abs(own).max() + 1e-18
    return np.block([[leading, cross], [cross.T, explained + vectors * (np.abs(values) + floor) @ vectors.T]]), escape
