"""Whether a vector is the only one of least norm among those with its fitted values.

It is if and only if the columns that its pattern leaves free are independent, and some X'v lies in the relative
interior of the norm's subdifferential. The statistic is the least gauge of such an X'v.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse

from hdstats._checks import check_flag
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.diagnostics.arguments import read_coefficients, read_design, read_weights
from hdstats.diagnostics.patterns import merged_columns
from hdstats.diagnostics.records import Condition
from hdstats.diagnostics.span import Span
from hdstats.diagnostics.subdifferential import Polytope, Subdifferential

_NAME = "identifiable"
_QUICK, _AFFORDABLE = 200_000, 10_000_000  # sizes of a linear program
_CELLS_PER_SHARE = 50  # what one variable of a permutation costs the solver, in cells of a dense matrix
_CELLS_FOR_GRAM = 200_000
_STEPS, _STEPS_PER_CHECK = 5000, 2


@computation()
def identifiable(X: Any, beta: Any, weights: Any = None, *, exact: bool | None = None) -> Condition:
    """Whether beta is the only minimizer of the L1 or SLOPE norm among the vectors b with ``X b = X beta``.

    A thresholded lasso needs this, and no more, to recover the signs of large coefficients. For the L1 norm the
    statistic is the least ``max |X_Sc' v|`` subject to ``X_S' v = sign(beta_S)``, which is never above that of
    `irrepresentable`. It must be below 1: at 1 beta is one of several minimizers. It is infinite if the support is
    singular.

    Parameters
    ----------
    X : array_like or DataFrame
    beta : array_like, Series or dict
        As in `irrepresentable`.
    weights : array_like, optional
        SLOPE's sequence. By default the norm is L1.
    exact : bool, optional
        True finds the statistic by one linear program. False only narrows bounds on it until they settle the
        verdict, which is much quicker; if they do not, it solves the program after all unless that is very large.
        By default, True if the program is small.

    Examples
    --------
    >>> identifiable([[1, 2]], [0, 1]).holds, identifiable([[1, 1]], [0, 1]).holds
    (True, False)
    """
    X, names = read_design(X)
    beta = read_coefficients(beta, names)
    weights = np.ones(len(names)) if weights is None else read_weights(weights, len(names))
    search = CertificateSearch(X, beta, weights)
    if search.program_size <= _QUICK if exact is None else check_flag("exact", exact):
        return search.solve()
    found = search.bracket(_STEPS)
    return search.solve() if found.holds is None and search.program_size <= _AFFORDABLE else found


class CertificateSearch:
    """On the free coordinates, the candidates X'v less the centre form an affine space through `start`."""

    def __init__(self, X: Floats, beta: Floats, weights: Floats) -> None:
        self.X, self.face = X, Subdifferential(beta, weights / weights[0])
        face = self.face
        self.span = Span(merged_columns(X, face.signs, face.sets[: len(X) + 1]))  # any more are dependent anyway
        self.singular = self.span.redundant.size > 0
        if not self.singular:
            self.start = (self.span.duals() @ face.totals @ X * face.signs)[face.free] - face.centre

    @property
    def program_size(self) -> int:
        shares = sum(len(each.corner) * (len(np.unique(each.corner)) - 1) for each in self.face.polytopes)
        return min(self.X.shape) * len(self.face.free) + _CELLS_PER_SHARE * shares

    @cached_property
    def _directions(self) -> Floats:
        """An orthonormal basis of the space's directions."""
        columns = self.X[:, self.face.free] * self.face.signs[self.face.free]
        directions, sizes, _ = scipy.linalg.svd(self.span.residuals(columns).T, full_matrices=False, overwrite_a=True)
        return directions[:, : np.count_nonzero(sizes > 1e-12 * np.linalg.norm(columns))]

    def _projection(self) -> Callable[[Floats], Floats]:
        """Onto those directions. A large, wide design needs no basis if its rows' Gram matrix has a clear rank."""
        X, free, signs = self.X, self.face.free, self.face.signs
        if X.size > _CELLS_FOR_GRAM and len(X) < X.shape[1]:
            gram = X @ X.T
            values, vectors = np.linalg.eigh(self.span.residuals(self.span.residuals(gram).T))
            kept = values > 1e-15 * np.trace(gram)
            if np.all(values[kept] > 1e-7 * np.trace(gram)):
                inverse = vectors[:, kept] / values[kept] @ vectors[:, kept].T
                return lambda h: (inverse @ (X @ (np.bincount(free, h, len(signs)) * signs)) @ X * signs)[free]
        return lambda h: self._directions @ (h @ self._directions)

    def _nearest(self, project: Callable[[Floats], Floats]) -> tuple[Floats, float]:
        """The direction of the space's point nearest 0, and its distance."""
        nearest = self.start - project(self.start)
        distance = float(np.linalg.norm(nearest))
        if distance <= 1e-9 * max(float(np.linalg.norm(self.start)), 1):
            return nearest, 0.0
        return nearest / distance, distance

    def solve(self) -> Condition:
        """The statistic is the space's distance from 0, over how far the polytopes reach that way within its span."""
        from scipy.optimize import LinearConstraint, milp

        if self.singular or not self.face.polytopes:
            return self.bracket(0)
        normal, distance = self._nearest(lambda h: self._directions @ (h @ self._directions))
        if distance == 0:
            return Condition.below_one(_NAME, 0, 0)
        frame = np.column_stack([self._directions, normal])
        on_frame, on_shares, lower, upper = zip(*(_rows(each, frame) for each in self.face.polytopes), strict=True)
        matrix = sparse.hstack([sparse.csr_array(np.vstack(on_frame)), sparse.block_diag(on_shares)], format="csc")
        variables, count = np.arange(matrix.shape[1]), frame.shape[1]
        # Unlike linprog, milp takes rows with two limits, which halves the matrix.
        rows = LinearConstraint(matrix, np.concatenate(lower), np.concatenate(upper))
        costs, bounds = -1.0 * (variables == count - 1), (np.where(variables < count, -np.inf, 0), np.inf)
        solution = milp(costs, constraints=rows, bounds=bounds, options={"presolve": False})
        if not solution.success:
            return self.bracket(_STEPS)
        return Condition.below_one(_NAME, distance / -solution.fun, distance / -solution.fun)

    def bracket(self, steps: int) -> Condition:
        """Douglas-Rachford steps on the dual: the least support function at an h whose product with the space is fixed.

        Each such h bounds the statistic from below, and each projection's correction, rescaled, is a candidate.
        """
        if self.singular:
            return Condition.below_one(_NAME, np.inf, np.inf)
        polytopes, lower, upper = self.face.polytopes, 0.0, self.face.gauge(self.start)
        if (found := Condition.below_one(_NAME, lower, upper)).holds:
            return found
        project = self._projection()
        normal, distance = self._nearest(project)
        if distance == 0:
            return Condition.below_one(_NAME, 0, 0)
        # The best h has about as many entries as X has rows, which are larger the fewer they are.
        squares = sum(float(each.corner @ each.corner) for each in polytopes)
        step = (max(len(normal) / (4 * len(self.X)), 1) / squares) ** 0.5
        iterate = np.zeros(len(normal))
        for count in range(steps):
            shortfall = 1 - float(iterate @ normal)
            correction = shortfall * normal - project(iterate)
            feasible = iterate + correction
            if count % _STEPS_PER_CHECK == 0:
                lower = max(lower, distance / sum(each.support_function(feasible) for each in polytopes))
                if shortfall > 0:
                    upper = min(upper, self.face.gauge(correction) * distance / shortfall)
                if (found := Condition.below_one(_NAME, lower, upper)).holds is not None:
                    break
            reflected = feasible + correction
            iterate = np.concatenate([each.shrink(reflected, step) for each in polytopes]) - correction
        return found


def _rows(polytope: Polytope, frame: Floats) -> tuple[Floats, sparse.sparray, Floats, Floats]:
    """Constraints that keep a point in the polytope: their matrices on the frame and on shares, and their limits.

    Each coordinate is held below a mixture of the corner's distinct entries, each of which is shared out as often
    as it occurs (Birkhoff's theorem).
    """
    part, size = frame[polytope.where], len(polytope.corner)
    levels, counts = np.unique(polytope.corner, return_counts=True)
    if len(levels) == 1:
        return part, sparse.csr_array((size, 0)), -polytope.corner, polytope.corner
    sides, each, ones = [part, -part] if polytope.signed else [part], sparse.eye_array(size), np.ones(size)
    on_shares = [sparse.kron(each, -levels[None])] * len(sides)
    on_shares += [sparse.kron(each, np.ones((1, len(levels)))), sparse.kron(ones[None], sparse.eye_array(len(levels)))]
    totals, zeros = np.append(ones, counts), np.zeros(size * len(sides))
    on_frame = np.vstack([*sides, np.zeros((len(totals), frame.shape[1]))])
    return on_frame, sparse.vstack(on_shares), np.append(zeros - np.inf, totals), np.append(zeros, totals)
