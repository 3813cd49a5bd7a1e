"""Minimizes -log det T + tr(S T) + 2 J(T's upper triangle), for a sorted-L1 norm J."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from hdstats._core.neighbourhoods import sweep
from hdstats._typing import Floats, Indices, Mask
from hdstats.beyond.inputs import ROUNDING
from hdstats.beyond.norms import excess, shrink

MOST_SWEEPS = 2000
MOST_STEPS = 3000
_REFIT_SWEEPS = 200
_MEMORY = 10  # steps that Anderson's extrapolation combines


def inverse(matrix: Floats) -> Floats | None:
    """None unless the matrix is positive definite."""
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not np.isfinite(factor).all():
        return None
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    whole = lower + lower.T
    np.fill_diagonal(whole, np.diag(lower))
    return np.ascontiguousarray(whole)


def components(linked: Mask) -> list[Indices]:
    """The connected components that have an edge."""
    from scipy.sparse import csgraph, csr_array

    labels = csgraph.connected_components(csr_array(linked), directed=False)[1]
    return [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1)]


@dataclass(frozen=True)
class GraphProblem:
    """S should have variances near 1."""

    S: Floats

    @cached_property
    def upper(self) -> Mask:
        return ~np.tri(len(self.S), dtype=bool)

    @cached_property
    def _units(self) -> Floats:
        scales = np.sqrt(np.diag(self.S))
        return np.outer(scales, scales)

    @property
    def empty_graph(self) -> Floats:
        return np.diag(1 / np.diag(self.S))

    @cached_property
    def correlations(self) -> Floats:
        return self.S / self._units

    def solve(self, sequence: Floats, start: Floats, tol: float) -> tuple[Floats, float]:
        """The precision matrix, and its KKT violation."""
        if sequence[0] != sequence[-1]:
            return self._douglas_rachford(sequence, start, tol)
        # The lasso's solution is block diagonal, on the components of the graph of |S| > lambda.
        precision, worst = self.empty_graph, 0.0
        for members in components(np.abs(self.S) > sequence[0]):
            block = np.ix_(members, members)
            precision[block], violation = GraphProblem(self.S[block]).solve_lasso(sequence[0], start[block], tol)
            worst = max(worst, violation)
        return precision, worst

    def violation(self, precision: Floats, sequence: Floats) -> float:
        """The gradient's largest departure from the penalty's subdifferential, in units of correlation."""
        if (fitted := inverse(precision)) is None:
            return np.inf
        residual = fitted - self.S
        edges = excess(precision[self.upper], residual[self.upper], sequence) / self._units[self.upper]
        return float(max(np.abs(edges).max(), np.abs(np.diag(residual) / np.diag(self.S)).max()))

    def refit_deviance(self, linked: Mask) -> float:
        """The least -log det R + tr(C R), for the correlations C and R on this graph. Infinite if there is none."""
        total = float(len(self.S))
        for members in components(linked):
            block = np.ix_(members, members)
            sample, levels = self.correlations[block], np.where(linked[block], 0, np.inf)
            fitted, slopes = sample.copy(), np.zeros_like(sample)
            for _ in range(_REFIT_SWEEPS):
                if sweep(sample, levels, fitted, slopes, 1e-7) < 1e-5:
                    break
            factor, singular = lapack.dpotrf(fitted)
            if singular or not np.diag(factor).min() ** 2 > ROUNDING:
                return np.inf
            total += 2 * np.log(np.diag(factor)).sum()  # at the optimum the trace is the size
        return total

    def solve_lasso(self, lam: float, start: Floats, tol: float) -> tuple[Floats, float]:
        """The graphical lasso, by block coordinate ascent on its dual (Friedman, Hastie and Tibshirani 2008)."""
        sequence, units = np.full(len(self.S) * (len(self.S) - 1) // 2, lam), self._units
        if lam == 0 and (exact := inverse(self.S)) is not None:
            return exact, self.violation(exact, sequence)
        # A mixture of S and the start's covariance is positive definite, and near enough to S is feasible.
        sample, levels, cold = self.S / units, lam / units, np.count_nonzero(start) == len(start)
        np.fill_diagonal(sample, 1)
        warm = None if cold else inverse(start)
        away = np.eye(len(start)) if warm is None else warm / np.sqrt(np.outer(np.diag(warm), np.diag(warm)))
        away -= sample
        fitted = sample + away / max(1, np.abs(away / levels).max())
        slopes = -(start * units) / np.diag(start * units)[:, None]
        np.fill_diagonal(slopes, 0)
        change, wanted = min(0.1, levels.min()), tol
        for count in range(1, MOST_SWEEPS + 1):
            change = sweep(sample, levels, fitted, slopes, max(0.003 * change, 1e-15))
            if not change > wanted or count == MOST_SWEEPS:
                rows = (np.eye(len(start)) - slopes) / (1 - np.einsum("ij,ij->i", slopes, fitted))[:, None]
                precision = (rows + rows.T) / (2 * units)
                violation = self.violation(precision, sequence)
                if violation <= tol or not change > 1e-14:
                    break
                wanted = change * max(0.01, 0.5 * tol / violation)
        return (precision, violation) if np.isfinite(violation) else (start, self.violation(start, sequence))

    def _douglas_rachford(self, sequence: Floats, start: Floats, tol: float) -> tuple[Floats, float]:
        """Douglas-Rachford splitting between the likelihood and the penalty, with Anderson's extrapolation.

        Its state is T + (inverse(T) - S) / rho, packed so that its length is proportional to Frobenius' norm.
        """
        best, fitted = (start, self.violation(start, sequence)), inverse(start)
        if best[1] <= tol or fitted is None:
            return best
        pairs, rho = len(sequence), _step_size(scipy.linalg.eigvalsh(start))
        state, anderson = self._pack(start + (fitted - self.S) / rho), _Anderson(pairs + len(start))
        sample, wanted = self._pack(self.S), tol
        for count in range(1, MOST_STEPS + 1):
            sparse = np.concatenate([shrink(state[:pairs], sequence / rho), state[pairs:]])
            values, vectors = scipy.linalg.eigh(
                self._unpack(rho * (2 * sparse - state) - sample), driver="evd", overwrite_a=True, check_finite=False
            )
            root = np.sqrt(values**2 + 4 * rho) + np.abs(values)
            values = np.where(values > 0, root / (2 * rho), 2 / root)  # the positive solution of rho t - 1/t = value
            vectors *= np.sqrt(values)
            step = self._pack(vectors @ vectors.T) - sparse
            size = rho * np.abs(step).max()
            if size <= wanted or count % 100 == 0:
                precision = self._unpack(sparse)
                violation = self.violation(precision, sequence)
                best = min(best, (precision, violation), key=lambda entry: entry[1])
                if violation <= tol or size < 1e-15:
                    break
                wanted = size * max(0.1, 0.7 * tol / violation)
            if count % 5 == 0 and count <= 200 and not 0.5 < (ratio := _step_size(values) / rho) < 2:
                state, rho, anderson = sparse + (state - sparse) / ratio, rho * ratio, _Anderson(len(state))
            else:
                state = anderson.advance(state, step)
        return best

    def _pack(self, matrix: Floats) -> Floats:
        return np.concatenate([matrix[self.upper], np.diag(matrix) / np.sqrt(2)])

    def _unpack(self, packed: Floats) -> Floats:
        matrix, p = np.empty_like(self.S), len(self.S)
        matrix[self.upper] = matrix.T[self.upper] = packed[:-p]
        np.fill_diagonal(matrix, packed[-p:] * np.sqrt(2))
        return matrix


def _step_size(eigenvalues: Floats) -> float:
    """A typical curvature of the likelihood, at a precision matrix with these eigenvalues."""
    return float(1 / (eigenvalues.max() * np.exp(np.log(eigenvalues).mean())))


class _Anderson:
    """Extrapolates x <- x + step(x), and takes back an extrapolation that lengthens the step."""

    def __init__(self, size: int) -> None:
        self._images, self._steps = np.empty((2, _MEMORY, size))  # their differences
        self._gram, self._count = np.empty((_MEMORY, _MEMORY)), 0
        self._last: tuple[Floats, Floats] | None = None

    def advance(self, state: Floats, step: Floats) -> Floats:
        image = state + 1.5 * step  # over-relaxed
        last, self._last = self._last, (image, step)
        if last is None:
            return image
        if self._count and step @ step > last[1] @ last[1]:
            self._count, self._last = 0, None
            return last[0]
        slot, used = self._count % _MEMORY, min(self._count + 1, _MEMORY)
        self._count += 1
        self._images[slot], self._steps[slot] = image - last[0], step - last[1]
        self._gram[slot, :used] = self._gram[:used, slot] = self._steps[:used] @ self._steps[slot]
        gram = self._gram[:used, :used]
        ridge = 1e-10 * (np.trace(gram) + step @ step) * np.eye(used)
        return image - np.linalg.solve(gram + ridge, self._steps[:used] @ step) @ self._images[:used]
