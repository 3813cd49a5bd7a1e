"""A test of every pair of variables, which rests on no fitted graph.

A variable is independent of a non-neighbour given any set that holds its neighbours. So each end of a pair is
regressed on the other and on controls of its own, and the larger p-value holds if either end's controls suffice.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from hdstats._typing import Floats, Indices, Mask
from hdstats.beyond.inputs import ROUNDING, Moments, exceeds
from hdstats.inference.wald import two_sided

_ROWS_PER_VARIABLE = 5  # with so many, all the variables are controls
_ENTRY = 0.2  # a control enters if its p-value is below this over p
_MOST_FACTORS, _ROWS_PER_FACTOR = 3, 10

Parts = tuple[Floats, Floats, Floats]  # for each test, the estimate's row weights, the residuals and the leverages


@dataclass(frozen=True)
class PairTests:
    """Both matrices are symmetric."""

    partial_correlations: Floats
    pvalues: Floats
    uses_all_variables: bool


class _AllControls:
    """Each variable's regression on all others, which one inverse gives. Row i of `t` and `df` is variable i's."""

    def __init__(self, C: Floats, n: int, Z: Floats | None) -> None:
        precision = np.linalg.inv(C)
        roots = np.sqrt(np.diag(precision))
        self._partials = -precision / np.outer(roots, roots)
        np.fill_diagonal(self._partials, 0)
        self.df = np.full(C.shape, float(n - len(C)))
        self.t = self._partials * np.sqrt(self.df / (1 - self._partials**2))
        if Z is not None:
            self._residuals = Z @ (precision / roots)  # of norm 1
            self._leverages = 1 / n + (self._residuals * Z) @ roots

    def parts(self, node: int, wanted: Mask) -> Iterator[tuple[Indices, Parts]]:
        others, own = np.flatnonzero(wanted), self._residuals[:, [node]]
        weights = self._residuals[:, others] + own * self._partials[node, others]
        yield others, (weights, own, self._leverages[:, None] - own**2)


class _ChosenControls:
    """Each variable's regressions on its controls Z B, and on one other variable at a time.

    The controls are those of forward selection, and the leading principal components less the variable's own part,
    which stand for many weak neighbours. The other variable may be a part of them, so its total slope is tested.

    To test a variable that was selected, the selection is repeated without it. Those that followed it were picked for
    fitting well beside it, and would inflate its statistic.
    """

    def __init__(self, C: Floats, n: int, Z: Floats | None, names: tuple[str, ...]) -> None:
        self._C, self._n, self._Z, p = C, n, Z, len(C)
        values, axes = scipy.linalg.eigh(C, subset_by_index=[max(p - _MOST_FACTORS, 0), p - 1])
        self._axes = axes[:, values > _largest_by_chance(n - 1, p)][:, ::-1][:, : n // _ROWS_PER_FACTOR]
        self._cases: list[list[tuple[Indices, Indices]]] = []  # for each node, controls and whom they serve to test
        self.t, self.df = np.zeros(C.shape), np.zeros(C.shape)
        for node in range(p):
            chosen = _forward_selection(C, n, node, names)
            repeats = [(_forward_selection(C, n, node, names, other), np.array([other])) for other in chosen]
            self._cases.append([(chosen, np.setdiff1d(np.arange(p), [node, *chosen])), *repeats])
            self.df[node, node] = n
            for controls, others in self._cases[node]:
                self.t[node, others], self.df[node, others] = self._statistics(node, controls)[:, others]

    def _statistics(self, node: int, controls: Indices) -> Floats:
        B, loadings, inverses, gains = self._regressions(node, controls)
        covariances, df = self._C[node] - loadings[node] @ loadings.T, self._n - 1 - B.shape[1] - (inverses > 0)
        variances = np.maximum(covariances[node] - covariances**2 * inverses, ROUNDING) / df
        variances *= np.sum(B**2, axis=1) + gains**2 * inverses
        slopes = B @ loadings[node] + gains * inverses * covariances
        return np.array([slopes / np.sqrt(np.where(variances > 0, variances, np.inf)), df])

    def parts(self, node: int, wanted: Mask) -> Iterator[tuple[Indices, Parts]]:
        assert self._Z is not None
        for controls, served in self._cases[node]:
            if not (others := served[wanted[served]]).size:
                continue
            B, loadings, inverses, gains = self._regressions(node, controls)
            basis = self._Z @ B
            own, novel = self._Z[:, node] - basis @ loadings[node], self._Z[:, others] - basis @ loadings[others].T
            duals = novel * inverses[others]
            weights, residuals = basis @ B[others].T + duals * gains[others], own[:, None] - novel * (own @ duals)
            yield others, (weights, residuals, 1 / self._n + np.sum(basis**2, axis=1, keepdims=True) + novel * duals)

    def _regressions(self, node: int, chosen: Indices) -> tuple[Floats, Floats, Floats, Floats]:
        """B, with Z B orthonormal; and each variable's loadings on it, inverse residual variance (0 if it has none),
        and the change in its total slope for a unit slope on that residual.
        """
        p = len(self._C)
        axes = self._axes * (np.arange(p) != node)[:, None]
        B = np.column_stack([np.arange(p)[:, None] == chosen, axes])
        loadings = np.column_stack([self._C[:, chosen], self._C @ axes])
        values, vectors = np.linalg.eigh(B.T @ loadings)
        rotation = vectors[:, values > ROUNDING] / np.sqrt(values[values > ROUNDING])
        B, loadings = B @ rotation, loadings @ rotation
        left = 1 - np.sum(loadings**2, axis=1)
        left[[node, *chosen]] = 0
        return B, loadings, 1 / np.where(left > ROUNDING, left, np.inf), 1 - np.sum(B * loadings, axis=1)


def _largest_by_chance(df: int, p: int) -> float:
    """The 99% point of the largest eigenvalue among independent variables, by Tracy and Widom's law."""
    edge = df**0.5 + p**0.5
    return (edge**2 + 2.02 * edge * (df**-0.5 + p**-0.5) ** (1 / 3)) / df


def _forward_selection(C: Floats, n: int, node: int, names: tuple[str, ...], without: int = -1) -> Indices:
    """Grow a Cholesky factor, each time by the variable with the largest partial correlation with the node."""
    p = len(C)
    most = min(int(n / np.log(n)), n // 3, n - 3, p - 1)
    factor, variances, covariances = np.empty((most, p)), np.ones(p), C[node].copy()
    chosen: list[int] = []
    for k in range(most):
        free = (variances > ROUNDING) & (np.arange(p) != node) & (np.arange(p) != without)
        explained = covariances**2 / np.where(free, variances, np.inf)
        best, df = int(explained.argmax()), n - k - 2
        if not (left := variances[node] - explained[best]) > ROUNDING:
            raise ValueError(
                f"{names[node]!r} is a linear combination of other variables, {names[best]!r} among them, so its "
                "edges have no tests. Leave it out."
            )
        if two_sided(np.sqrt(df * explained[best] / left), df) > _ENTRY / p:
            break
        factor[k] = (C[best] - factor[:k, best] @ factor[:k]) / np.sqrt(variances[best])
        variances, covariances = variances - factor[k] ** 2, covariances - factor[k] * factor[k, node]
        chosen.append(best)
    return np.array(chosen, dtype=np.intp)


def _sandwich_pvalues(t: Floats, df: Floats, parts: Parts) -> Floats:
    """By HC3, with Satterthwaite's degrees of freedom from the rows' own scores, which heavy tails make few."""
    weights, residuals, leverages = parts
    sizes = np.linalg.norm(weights, axis=0) * np.linalg.norm(residuals, axis=0) + 1e-300
    squares = (weights * residuals / sizes / np.maximum(1 - leverages, ROUNDING)) ** 2 + 1e-100
    variances = squares.sum(axis=0)  # the model's is 1 / df
    return two_sided(t / np.sqrt(df * variances), np.minimum(df, 3 * variances**2 / np.sum(squares**2, axis=0)))


def pair_tests(moments: Moments, sandwich_below: float) -> PairTests:
    """Given the rows, a p-value up to `sandwich_below` is the larger of the model's and a sandwich's.

    Without that, one shared outlier, or a common change of scale, makes an edge.
    """
    n, p, scales = moments.nobs, len(moments.names), np.sqrt(np.diag(moments.covariance))
    assert n is not None
    C, Z = moments.covariance / np.outer(scales, scales), moments.rows
    if Z is not None:
        Z = Z - Z[0]
        Z = np.asfortranarray((Z - Z.mean(axis=0)) / (scales * n**0.5))
    whole = n >= _ROWS_PER_VARIABLE * p and exceeds(C, ROUNDING)
    fits = _AllControls(C, n, Z) if whole else _ChosenControls(C, n, Z, moments.names)
    t, df = fits.t, fits.df
    pvalues = two_sided(t, df)
    partials = np.triu(np.where(pvalues >= pvalues.T, r := t / np.sqrt(t**2 + df), r.T))
    if Z is not None:
        for node, wanted in enumerate(np.maximum(pvalues, pvalues.T) <= sandwich_below):
            for others, parts in fits.parts(node, wanted):
                robust = _sandwich_pvalues(t[node, others], df[node, others], parts)
                pvalues[node, others] = np.maximum(pvalues[node, others], robust)
    return PairTests(partials + partials.T, np.maximum(pvalues, pvalues.T), whole)
