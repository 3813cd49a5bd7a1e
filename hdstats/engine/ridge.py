"""Ridge through n x n matrices, however many columns there are."""

from dataclasses import replace

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from hdstats._core import Matrix
from hdstats._typing import Floats, Mask
from hdstats.design.stacked import coefficients_of
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit
from hdstats.penalties import Separable

_CELLS_AT_ONCE = 2**19


def is_ridge(problem: Problem) -> bool:
    return isinstance(problem.penalty, Separable) and problem.penalty.is_ridge


class Rotation:
    """Ridge's penalty ignores rotations. So if the scaled penalized columns are U D V', n columns U D will do."""

    @classmethod
    def of(cls, problem: Problem) -> "Rotation | None":
        """None if nothing is gained, if scales move with the fit, or if X X' would lose some columns' digits."""
        plain, sample = problem.by_column, problem.sample.plain
        scales_move = problem.standardize and not sample.covariance.is_diagonal
        if not is_ridge(problem) or plain.n_penalized <= sample.n_rows or scales_move:
            return None
        matrix = sample.matrix()
        columns = plain.describe_columns(matrix)
        shrunk = (columns.weights > 0) & (matrix.units > 0)
        stretch = 1 / (columns.scales[shrunk] * np.sqrt(columns.weights[shrunk]))
        if not (stretch.size and stretch.max() < 1e3 * stretch.min()):
            return None
        return cls(problem, matrix, shrunk, stretch)

    def __init__(self, problem: Problem, matrix: Matrix, shrunk: Mask, stretch: Floats) -> None:
        sample, n = problem.sample.plain, matrix.n_rows
        self.matrix, self.shrunk, self.stretch = matrix, np.flatnonzero(shrunk), stretch
        self.free = np.flatnonzero(~shrunk & (matrix.units > 0))
        self.columns = np.flatnonzero(matrix.units > 0)
        kernel, step = np.zeros((n, n), order="F"), max(64, _CELLS_AT_ONCE // n)
        for start in range(0, len(stretch), step):
            part = matrix.take(self.shrunk[start : start + step])
            part *= stretch[start : start + step]
            kernel = blas.dsyrk(1.0, part, 1.0, kernel, lower=True, overwrite_c=True)
        squares, U = scipy.linalg.eigh(kernel, overwrite_a=True, driver="evd")
        kept = squares > 1e-13 * squares[-1]
        U, D = U[:, kept], np.sqrt(squares[kept])
        self.to_dual = U / D
        X = np.asfortranarray(np.hstack([sample.gather(self.free[int(sample.intercept) :]), U * D]))
        weights = np.repeat([0.0, 1.0], [len(self.free), len(D)])
        tol = problem.tol / np.sqrt(len(D) * len(stretch))  # a rotation may move a gradient between columns
        rotated = problem.by_column.on_matrix(X)
        self.reduced = replace(rotated, penalty_weights=weights, standardize=False, tol=tol, parents=None).stacked()

    def restore(self, fit: Fit) -> Fit:
        width = self.reduced.sample.width
        solved = fit.dense(self.reduced.sample.n_columns).reshape(-1, width)
        coefficients = np.column_stack([self._unrotated(each)[self.columns] for each in solved.T]).ravel()
        columns, free = coefficients_of(self.columns, width), coefficients_of(self.free, width)
        violation = fit.violation * np.sqrt(self.to_dual.shape[1])
        return replace(fit, columns=columns, coefficients=coefficients, violation=violation, unshrunk=free)

    def _unrotated(self, solved: Floats) -> Floats:
        """V = X' U / D."""
        matrix = self.matrix
        products = matrix.products(self.to_dual @ solved[len(self.free) :])
        dense = np.zeros(matrix.n_columns)
        dense[self.shrunk] = products[self.shrunk] * matrix.n_rows * self.stretch**2 * matrix.units[self.shrunk]
        shift = dense @ matrix.centres
        dense[self.free] = solved[: len(self.free)]
        dense[0] -= shift
        return dense


class Spectrum:
    """A linear model's ridge fit has the hat matrix Q Q' + U diag(d^2 / (d^2 + lambda)) U', in weighted rows."""

    def __init__(self, problem: Problem) -> None:
        rotation = Rotation.of(problem)
        problem = problem if rotation is None else rotation.reduced
        self.sample, matrix = problem.sample, problem.sample.matrix()
        columns = problem.describe_columns(matrix)
        shrunk = (columns.weights > 0) & (matrix.units > 0)
        self.root_weights = np.sqrt(self.sample.weights / matrix.n_rows)
        X = matrix.take(np.arange(matrix.n_columns)) * self.root_weights[:, None]
        self.Q = scipy.linalg.orth(X[:, ~shrunk], 1e-7) if (~shrunk).any() else X[:, :0]
        stiffness = columns.weights[shrunk] * problem.penalty.ridge_part(np.ones(1), columns.response_scale)
        X = X[:, shrunk] / (columns.scales[shrunk] * np.sqrt(stiffness))
        U, d, _ = np.linalg.svd(X - self.Q @ (self.Q.T @ X), full_matrices=False)
        kept = d > 1e-13 * d.max(initial=0)
        self.U, self.squares = U[:, kept], d[kept] ** 2

    def degrees_of_freedom(self, lam: float) -> float:
        return self.Q.shape[1] + float(np.sum(self.squares / (self.squares + lam)))

    def left_out_errors(self, lambdas: Floats) -> Floats:
        """Rows x lambdas: each observation's error when the others are fitted with the same scales and n lambda."""
        sample, shares = self.sample, self.squares[:, None] / (self.squares[:, None] + lambdas)
        y = (sample.y - sample.offset) * self.root_weights
        y -= self.Q @ (y @ self.Q)
        errors = (y[:, None] - self.U @ (shares * (y @ self.U)[:, None])) / self.root_weights[:, None]
        leverages = np.sum(self.Q**2, axis=1)[:, None] + self.U**2 @ shares
        return errors / np.maximum(1 - leverages / sample.freq_weights[:, None], 1e-100)
