"""The subdifferential of a sorted-L1 norm, as a product of polytopes around its centre."""

from dataclasses import dataclass

import numpy as np

from hdstats._core.sorted_l1 import proximal_step
from hdstats._typing import Floats, Indices
from hdstats.diagnostics.patterns import clusters, dual_norm, partial_sum_ratios


@dataclass(frozen=True)
class Polytope:
    """The convex hull of the permutations of `corner`, on some coordinates.

    That of the zero coefficients is `signed`: it allows changes of sign too. Any other's corner sums to 0.
    """

    where: slice
    corner: Floats  # non-increasing
    signed: bool

    def gauge(self, point: Floats) -> float:
        """The factor by which it must grow to hold the point."""
        if self.signed:
            return dual_norm(point[self.where], self.corner)
        return float(partial_sum_ratios(point[self.where], self.corner[:-1]).max())

    def support_function(self, direction: Floats) -> float:
        """Its largest product with the direction."""
        part = direction[self.where]
        return float(np.sort(np.abs(part) if self.signed else part)[::-1] @ self.corner)

    def shrink(self, direction: Floats, step: float) -> Floats:
        """The proximal step of `support_function`. A shift that keeps all entries positive makes it that of a norm."""
        part = direction[self.where]
        if self.corner[0] == self.corner[-1]:  # a cube needs no sorting
            return part - np.clip(part, -step * self.corner[0], step * self.corner[0])
        shift = 0 if self.signed else step * self.corner[0] - part.min()
        return proximal_step(part + shift, step * self.corner) - shift


class Subdifferential:
    """With entries multiplied by `signs`, a subgradient sums to `totals` over `sets`, and on the coordinates `free`
    is `centre` plus a point of each polytope.

    Equal weights tie nothing together, so that a cluster which has them is as many sets as it has members.
    """

    def __init__(self, beta: Floats, weights: Floats) -> None:
        self.signs = np.where(beta < 0, -1.0, 1.0)
        self.sets: list[Indices] = []
        self.polytopes: list[Polytope] = []
        self.free, self.centre, self.totals = np.empty(0, dtype=np.intp), np.empty(0), np.empty(0)
        for members, taken in clusters(beta, weights):
            if taken[0] - taken[-1] <= 1e-12 * weights[0]:
                self._fix(list(members[:, None]), taken)
            else:
                self._fix([members], taken.sum())
                self._release(members, taken, signed=False)
        zeros, rest = np.flatnonzero(beta == 0), weights[np.count_nonzero(beta) :]
        if rest.any():
            self._release(zeros, rest, signed=True)
        else:
            self._fix(list(zeros[:, None]), rest)

    def _fix(self, sets: list[Indices], totals: Floats | float) -> None:
        self.sets += sets
        self.totals = np.append(self.totals, totals)

    def _release(self, members: Indices, weights: Floats, signed: bool) -> None:
        start, centre = len(self.free), 0 if signed else weights.mean()
        self.polytopes.append(Polytope(slice(start, start + len(members)), weights - centre, signed))
        self.free, self.centre = np.append(self.free, members), np.append(self.centre, np.full(len(members), centre))

    def gauge(self, point: Floats) -> float:
        """Below 1 exactly in the relative interior."""
        return max((polytope.gauge(point) for polytope in self.polytopes), default=0.0)
