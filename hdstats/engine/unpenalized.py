"""The solver without a penalty, on the basis of a subspace."""

import numpy as np

from hdstats._core.dense import DenseMatrix
from hdstats._core.loss import Loss
from hdstats._core.solver import Solver
from hdstats._parallel import solver_threads
from hdstats._typing import Floats
from hdstats.penalties import Lasso
from hdstats.penalties.base import Columns


def unpenalized_solver(basis: Floats, weights: Floats, loss: Loss, start: Floats) -> Solver:
    k = len(start)
    matrix = DenseMatrix(basis, None, weights, False, solver_threads())
    return Solver(matrix, loss, Lasso().compile(Columns(np.zeros(k), np.ones(k))), np.arange(k), start)


def coordinates_of(solver: Solver, rank: int) -> Floats:
    columns, values = solver.coefficients()
    coordinates = np.zeros(rank)
    coordinates[columns] = values
    return coordinates
