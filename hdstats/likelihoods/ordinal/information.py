"""What the rows tell of the thresholds, and what estimating those costs the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from hdstats._core.ordinal import row_derivatives
from hdstats._typing import Floats

_SPENT = 1e-8  # a direction with less than this share of its information left has none


def by_threshold(codes: Floats, m: int, upper: Floats, lower: Floats) -> Floats:
    """Rows x thresholds, from each row's values at the two around its category."""
    padded, rows, above = np.zeros((len(codes), m + 2)), np.arange(len(codes)), codes.astype(np.intp) + 1
    padded[rows, above], padded[rows, above - 1] = upper, lower
    return padded[:, 1:-1]


@dataclass(frozen=True)
class RowInformation:
    """Each row's about the thresholds, less its eta: a tridiagonal matrix, whose rows add up to `cross` and whose
    entries beside the diagonal are -`ties`.
    """

    cross: Floats
    ties: Floats

    @classmethod
    def observed(
        cls, link: str, codes: Floats, predictor: Floats, thresholds: Floats, weights: Floats
    ) -> "RowInformation":
        _, upper, lower, by_upper, by_lower = row_derivatives(link, codes, predictor, thresholds)
        ties = by_threshold(codes, len(thresholds), weights * upper * lower, np.zeros(len(codes)))
        return cls(by_threshold(codes, len(thresholds), weights * by_upper, weights * by_lower), ties[:, 1:])

    @classmethod
    def expected(cls, link: str, predictor: Floats, thresholds: Floats, weights: Floats) -> "RowInformation":
        n, m = len(predictor), len(thresholds)
        cross, ties = np.zeros((n, m + 2)), np.zeros((n, m + 1))
        for category in range(m + 1):
            codes = np.full(n, float(category))
            loss, upper, lower, by_upper, by_lower = row_derivatives(link, codes, predictor, thresholds)
            share = weights * np.exp(-loss)
            cross[:, category] += share * by_lower
            cross[:, category + 1] += share * by_upper
            ties[:, category] = share * upper * lower
        return cls(cross[:, 1:-1], ties[:, 1:-1])

    @cached_property
    def curvatures(self) -> Floats:
        """In eta."""
        return np.maximum(self.cross.sum(axis=1), 1e-300)

    def summed(self, factors: Floats) -> Floats:
        """The rows' matrices times these, added up."""
        cross, ties = factors @ self.cross, factors @ self.ties
        steps = np.diff(np.eye(len(cross)), axis=0)
        return np.diag(cross) + steps.T * ties @ steps


@dataclass(frozen=True)
class Information:
    """That of all the rows together. `whiten` is a root of the curvature in eta at fixed thresholds, which has the
    rows' own curvatures as its weights and allows for any random effects.

    To the scores in eta, raising a threshold is like lowering eta by that threshold's `shares` of the curvatures.
    """

    rows: RowInformation
    whiten: Callable[[Floats], Floats]

    @cached_property
    def shares(self) -> Floats:
        return self.rows.cross / self.rows.curvatures[:, None]

    @cached_property
    def whitened_shares(self) -> Floats:
        return self.whiten(self.shares)

    @cached_property
    def of_thresholds(self) -> Floats:
        Z = self.whitened_shares
        return self.rows.summed(np.ones(len(Z))) - self.shares.T @ self.rows.cross + Z.T @ Z

    @cached_property
    def inverse(self) -> Floats:
        """Of the thresholds' information. One between separated categories has none."""
        return scipy.linalg.pinvh(self.of_thresholds, rtol=1e-14)

    def regression(self, X: Floats) -> Floats:
        """How far the best thresholds move with these columns' coefficients."""
        return self.inverse @ (self.whitened_shares.T @ self.whiten(X))

    def profiled(self, columns: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Whitened columns and residuals, once the thresholds are estimated too. Their products stay as they were.

        The curvature becomes I - Z T^-1 Z'. A common shift of the rows keeps none, and the other m - 1 directions of
        Z keep most of theirs.
        """
        values, vectors = np.linalg.eigh(self.of_thresholds)
        kept = values > 1e-14 * values.max(initial=0)
        axes, spent, _ = np.linalg.svd(self.whitened_shares @ (vectors[:, kept] / np.sqrt(values[kept])), False)
        left = np.where(1 - spent**2 > _SPENT, 1 - spent**2, 0) ** 0.5
        growth = np.divide(1, left, out=np.zeros(len(left)), where=left > 0)
        return columns - axes * (1 - left) @ (axes.T @ columns), residuals - axes * (1 - growth) @ (residuals @ axes)

    def influences(self, X: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's term in the errors of the coefficients and of the thresholds, from its scores in those."""
        regression, whitened = self.regression(X), self.whiten(X)
        information = whitened.T @ whitened - regression.T @ self.of_thresholds @ regression
        efficient = scores @ regression - scores.sum(axis=1, keepdims=True) * X
        of_coefficients = efficient @ np.linalg.pinv(information, 1e-13, hermitian=True)
        return of_coefficients, scores @ self.inverse + of_coefficients @ regression.T

    def of_separate_slopes(self, X: Floats) -> Floats:
        """That of a model in which threshold j of a row moves by x'g_j. It is ordered by column, then by threshold."""
        n, k = X.shape
        own = np.block([[self.rows.summed(X[:, a] * X[:, b]) for b in range(k)] for a in range(k)])
        shares = (X[:, :, None] * self.shares[:, None]).reshape(n, -1)
        whitened = self.whiten(shares)
        return own - shares.T * self.rows.curvatures @ shares + whitened.T @ whitened
