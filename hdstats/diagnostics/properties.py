"""The three properties that Fan and Li (2001) ask of a penalty, read off its shape."""

from dataclasses import dataclass

import numpy as np

from hdstats._checks import check_number
from hdstats._core.shapes import Shape
from hdstats._typing import Floats
from hdstats.penalties import Penalty, Separable, as_penalty
from hdstats.penalties.grouped import GroupSum

_GRID_POINTS = 5000


@dataclass(frozen=True)
class PenaltyProperties:
    """Those of the estimate that minimizes ``(t - z)^2 / 2 + P(|t|)``, as a function of z.

    Attributes
    ----------
    unbiased : bool
        P' tends to 0 as t grows, so that large coefficients are hardly shrunk.
    sparse : bool
        Small z give exactly 0.
    continuous : bool
        The estimate never jumps: t + P'(t) never falls.
    threshold : float
        The largest z that gives 0.
    unbiased_beyond : float
        The t from which P' is exactly 0; infinite if it never is.
    """

    unbiased: bool
    sparse: bool
    continuous: bool
    threshold: float
    unbiased_beyond: float


def penalty_properties(penalty: Penalty | str, lam: float = 1.0) -> PenaltyProperties:
    """Find whether a penalty gives unbiased, sparse and continuous estimates on a standardized column.

    They are computed from the function that the solver uses, on a fine grid, so that a penalty of your own works too.

    Parameters
    ----------
    penalty : Penalty or str
        A separable penalty, or the group lasso, SCAD or MCP, which are such functions of a group's norm.
    lam : float
        Some properties depend on it: SICA is continuous only if it is small.

    Examples
    --------
    >>> found = penalty_properties("l0")
    >>> found.unbiased, found.sparse, found.continuous
    (True, True, False)
    """
    described, lam = as_penalty(penalty), check_number("lam", lam, above=0)
    if not isinstance(described, Separable | GroupSum):
        raise ValueError(
            f"penalty must be one function of each coefficient, such as 'lasso' or 'scad', but {described!r} is not."
        )
    shape = described.shape()
    grid = np.append(0, np.geomspace(1e-8 * min(lam, 1), 1e8 * max(lam, 1), _GRID_POINTS))
    values, slopes = np.array([shape.evaluate(t, lam) for t in grid]).T
    # A jump of P at 0 shows as an infinite slope there.
    stationary = grid + slopes
    continuous, sparse = bool(np.all(stationary[1:] >= stationary[:-1] * (1 - 1e-14))), bool(slopes[0] > 0)
    far, further = (shape.evaluate(t * max(lam, 1), lam)[1] for t in (1e15, 1e30))
    unbiased = further <= far * (1 - 1e-6)
    threshold = float(slopes[0]) if continuous else _jump(shape, lam, grid, values)
    return PenaltyProperties(unbiased, sparse, continuous, threshold, _levelling(shape, lam, grid, slopes))


def _jump(shape: Shape, lam: float, grid: Floats, values: Floats) -> float:
    """The least z at which some t does as well as 0, which is the least t / 2 + P(t) / t."""
    for _ in range(3):
        scores = grid[1:] / 2 + values[1:] / grid[1:]
        best = int(scores.argmin()) + 1
        grid = np.linspace(grid[best - 1], grid[min(best + 1, len(grid) - 1)], 101)
        values = np.array([shape.evaluate(t, lam)[0] for t in grid])
    return float(min(scores.min(), shape.evaluate(0, lam)[1]))


def _levelling(shape: Shape, lam: float, grid: Floats, slopes: Floats) -> float:
    """By bisection after the last point of the grid that has a slope."""
    last = np.flatnonzero(slopes)[-1]
    if last == len(grid) - 1 or slopes[last] < 1e-100 * lam:  # an exponential tail only underflows
        return np.inf
    if last == 0:
        return 0.0
    low, high = grid[last : last + 2]
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if shape.evaluate(middle, lam)[1] > 0 else (low, middle)
    return float(high)
