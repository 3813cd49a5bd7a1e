"""How far from singular a design is on the cone in which the lasso's errors lie."""

from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import scipy.linalg

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.diagnostics.arguments import read_design, read_support
from hdstats.diagnostics.nearest import ZERO, nearest
from hdstats.diagnostics.records import Condition
from hdstats.diagnostics.span import Span

MAX_EXACT = 10
_WIDTH = 3  # of the cone
_ROUNDS_PER_PROGRAM, _TRIED_PATTERNS = 300, 4


@computation()
def compatibility(X: Any, support: Any, *, max_exact: int = MAX_EXACT) -> Condition:
    """The compatibility constant: the least ``s |X b|^2 / (n |b_S|_1^2)`` subject to ``|b_Sc|_1 <= 3 |b_S|_1``.

    The lasso's fast error bounds need it to be positive. It is 0 if the support is singular.

    Parameters
    ----------
    X : array_like or DataFrame
    support : array_like
        The s columns S, as positions, names or a mask.
    max_exact : int
        Up to this s, it solves a quadratic program for each of the 2^(s - 1) sign patterns. Beyond, it tries a few
        and returns bounds.

    Returns
    -------
    Condition
        Its `value` is the lower bound, unless it is `exact`.

    Examples
    --------
    >>> round(compatibility(2 * np.eye(4), [0, 1]).value, 6)
    1.0
    """
    return _read_cone(X, support, max_exact).compatibility


@computation()
def restricted_eigenvalue(X: Any, support: Any, *, max_exact: int = MAX_EXACT) -> Condition:
    """Bounds on the least ``|X b|^2 / (n |b_S|_2^2)`` subject to ``|b_Sc|_1 <= 3 |b_S|_1``.

    It lies between the compatibility constant over s and that constant. The problem is not convex, so that the
    result is `exact` only where the bounds happen to meet.

    Parameters
    ----------
    X, support, max_exact
        As in `compatibility`.

    Returns
    -------
    Condition
        Its `value` is the lower bound. The upper bound is attained by some b.
    """
    return _read_cone(X, support, max_exact).restricted_eigenvalue


def _read_cone(X: Any, support: Any, max_exact: int) -> "Cone":
    X, names = read_design(X)
    return Cone(X, read_support(support, names), check_count("max_exact", max_exact, 0))


class Cone:
    """Both constants of one support. With few `rounds` for all the programs together, the bounds are wider."""

    def __init__(self, X: Floats, support: Indices, max_exact: int = MAX_EXACT, rounds: float = np.inf) -> None:
        n, p = X.shape
        root = scipy.linalg.qr(X, mode="r")[0][:p] if n > p else X
        self.inside, self.outside = root[:, support] / np.sqrt(n), np.delete(root, support, axis=1)
        self.outside *= _WIDTH / np.sqrt(n)
        self.size, self.span = len(support), Span(self.inside)
        self._is_wide, self._enumerates, self._rounds = p > n, len(support) <= max_exact, rounds

    @cached_property
    def compatibility(self) -> Condition:
        if self.span.redundant.size or self._over_signs[1] == 0:
            return Condition.positive("compatibility", 0, 0)
        lower, upper, _ = self._over_signs
        return Condition.positive("compatibility", max(self.size * lower**2, self._floor(1)), self.size * upper**2)

    @cached_property
    def restricted_eigenvalue(self) -> Condition:
        if self.compatibility.upper == 0:
            return Condition.positive("restricted eigenvalue", 0, 0)
        _, distance, direction = self._over_signs
        upper = distance**2 / float(direction @ direction)
        for values, vectors in self._spectra:
            weakest = vectors[len(values) - 1]
            total = np.abs(weakest).sum()
            found = nearest((self.inside @ weakest / total)[:, None], self.outside, self._allowance(self._rounds / 4))
            upper = min(upper, (found.upper * total) ** 2)
        lower = max(self.compatibility.lower / self.size, self._floor(2))
        return Condition.positive("restricted eigenvalue", lower, upper)

    @cached_property
    def _spectra(self) -> list[tuple[Floats, Floats]]:
        """The singular values and vectors of the support; then, unless it is wide, of what the rest leave of it."""
        parts = [self.inside] if self._is_wide else [self.inside, Span(self.outside).residuals(self.inside)]
        return [scipy.linalg.svd(part, full_matrices=False)[1:] for part in parts]

    def _floor(self, norm: int) -> float:
        """A lower bound in closed form, with b_S measured in the 1- or 2-norm.

        Regressing X b on the support gives b_S + C b_Sc. On the cone, the second term is at most `ratio` times the
        first. Another bound lets b_Sc be anything.
        """
        values = self._spectra[0][0]
        slopes = np.linalg.norm(self.span.duals().T @ self.outside, norm, axis=0)
        ratio = slopes.max(initial=0) * self.size ** (1 - 1 / norm)
        root = max((1 - ratio) * values[-1], 0 if self._is_wide else self._spectra[1][0][-1])
        return float(root**2) if root > ZERO * values[0] else 0.0

    def _patterns(self) -> Iterator[Floats]:
        """Up to a common sign. Those of the weakest directions come first, so that the rest are soon ruled out."""
        weakest = self._spectra[-1][1][::-1][:_TRIED_PATTERNS]
        likely = dict.fromkeys(tuple(np.where((row < 0) == (row[0] < 0), 1.0, -1.0)) for row in weakest)
        yield from map(np.array, likely)
        if self._enumerates:
            every = ((1.0, *rest) for rest in product((1.0, -1.0), repeat=self.size - 1))
            yield from (np.array(signs) for signs in every if signs not in likely)

    @cached_property
    def _over_signs(self) -> tuple[float, float, Floats]:
        """Bounds on the least |X b| / sqrt(n) with |b_S|_1 = 1, and the b_S that attains the upper one."""
        lowers, upper, direction, left = [], np.inf, np.empty(0), self._rounds
        for signs in self._patterns():
            found = nearest(self.inside * signs, self.outside, self._allowance(left), enough=upper)
            lowers.append(found.lower)
            if found.upper < upper:
                upper, direction = found.upper, signs * found.shares
            left -= found.rounds
            if upper == 0 or left <= 0:
                break
        return min(lowers) if len(lowers) == 2 ** (self.size - 1) else 0.0, upper, direction

    @staticmethod
    def _allowance(rounds: float) -> int:
        return int(np.clip(rounds, 1, _ROUNDS_PER_PROGRAM))
