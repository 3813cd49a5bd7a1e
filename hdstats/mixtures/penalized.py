"""Penalized EM in phi = beta / sigma and rho = 1 / sigma (Städler, Bühlmann and van de Geer 2010).

With the memberships as row weights, the M step of a component with proportion pi minimizes

    -log rho + mean (rho y - x'phi)^2 / 2 + P(phi; lambda / sqrt(pi)).

The gradient of an unrelated column has standard deviation 1 / sqrt(n pi), so one lambda suits all components.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from hdstats._core import Loss, Solver
from hdstats._typing import Floats, Indices
from hdstats.engine import GRID_SIZE, PathSolver, Problem
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.mixtures.components import Components, assemble, refuse_exact_fit, refuse_few_rows
from hdstats.mixtures.em import MAX_CYCLES, Solution, iterate
from hdstats.penalties import Sorted

_ROUGH_CYCLES = 8
_GRID_RATIO = 0.9  # of successive gradient thresholds


def solve(problem: Problem, lam: float, start: Components, cycles: int = MAX_CYCLES) -> Solution:
    """Gradients are in error SDs, so the tolerance needs no unit."""
    if isinstance(problem.penalty, Sorted):  # its sequence is worked out once
        sequence = problem.arrange_columns(problem.sample.matrix())[0].sequence
        if sequence is not None and sequence.size:
            problem = replace(problem, penalty=replace(problem.penalty, sequence=sequence))  # type: ignore[type-var]
    tolerance = min(problem.tol, max(1e-3 * lam, 1e-9))
    solution = iterate(problem.sample, partial(_maximize, problem, lam, tolerance / 10), start, tolerance, cycles)
    return replace(solution, components=solution.components.by_size(), lam=lam)


def solve_roughly(problem: Problem, lam: float, start: Components) -> Solution:
    """A rough fit, good enough to learn its supports from. `solve` can finish it."""
    return replace(solve(replace(problem, tol=1.0), lam, start, _ROUGH_CYCLES), converged=False)


def default_lambdas(problem: Problem) -> Floats:
    """From where a column would need a correlation of 1 to enter, down to well below the correlations of noise."""
    sample, likelihood = problem.sample, problem.likelihood
    y = (sample.y - sample.offset - likelihood.shift) / likelihood.response_scale
    unitless = sample.with_y(y, offset=0 * sample.offset)
    path_solver = PathSolver(replace(problem, likelihood=Linear(unitless)))
    if not problem.penalty.selects:
        return np.array([path_solver.grid(step) for step in range(0, GRID_SIZE, 4)])
    gradients = path_solver.penalty.block_gains * (path_solver.block_weights > 0)
    if not gradients.any():
        return np.ones(1)
    # The columns that are penalized hardest must have their turn too.
    ease = gradients[gradients > 0] / path_solver.block_weights[gradients > 0]
    depth = max(0.1 / np.sqrt(sample.nobs) * ease.min() / ease.max(), 1e-6)
    fractions = _GRID_RATIO ** np.arange(np.log(depth) / np.log(_GRID_RATIO))
    top, bottom = (path_solver.solver.entry_level(gradients * each) for each in fractions[[0, -1]])
    return np.geomspace(top, bottom, len(fractions))


def _maximize(
    problem: Problem, lam: float, tolerance: float, current: Components, memberships: Floats
) -> tuple[Components, float]:
    rows = memberships @ problem.sample.freq_weights
    proportions = rows / rows.sum()
    lines, variances, worst = [], np.empty(len(current)), 0.0
    for k, membership in enumerate(memberships):
        refuse_few_rows(rows[k], int(problem.sample.intercept))
        own_lam = lam / np.sqrt(proportions[k])
        line, variances[k], violation = _regress(problem, own_lam, tolerance, current, k, membership)
        if problem.penalty.selects:
            refuse_few_rows(rows[k], len(line[0]))
        lines.append(line)
        worst = max(worst, violation)
    return assemble(lines, variances, proportions), worst


def _regress(
    problem: Problem, lam: float, tolerance: float, current: Components, k: int, membership: Floats
) -> tuple[tuple[Indices, Floats], float, float]:
    """Component k's columns and coefficients given its variance; its variance given those; the solver's violation."""
    whole = problem.sample
    likelihood = Linear(replace(whole, precision=whole.precision * membership))
    sample, response = likelihood.sample, likelihood.response
    mean_precision = sample.weight_unit * sample.n_rows / (membership @ whole.freq_weights)
    rho = np.sqrt(mean_precision / current.variances[k])

    matrix = sample.matrix()
    columns = replace(problem, likelihood=likelihood).arrange_columns(matrix)[0]
    penalty = problem.penalty.compile(replace(columns, response_scale=1.0))
    usable = penalty.block_gains > 0
    slopes = (current.coefficients[k] != 0) & (current.columns >= sample.intercept)
    warm = slopes & usable[penalty.blocks_of(current.columns)]
    start, held = np.zeros(sample.n_columns), usable & (penalty.block_weights == 0 if problem.penalty.selects else True)
    start[current.columns[warm]] = rho * current.coefficients[k, warm] / matrix.units[current.columns[warm]]
    held[penalty.blocks_of(current.columns[warm])] = True
    solver = Solver(matrix, Loss(rho * response, sample.weights), penalty, np.flatnonzero(held), start)
    if problem.penalty.selects:
        solver.start_screening()
    solver.solve(lam, tolerance)

    own, phi = solver.coefficients()
    if sample.intercept and (len(own) == 0 or own[0] != 0):
        own, phi = np.append(0, own), np.append(0.0, phi)
    coefficients = phi / rho
    fitted = matrix.take(own) @ coefficients
    errors = response - fitted
    mean_square = sample.weights @ errors**2 / sample.n_rows
    refuse_exact_fit(mean_square, problem.likelihood)
    # Holding beta, not phi, lets rho move freely. By the KKT conditions the penalty's slope in rho is
    # rho mean(fitted errors), and the new rho solves 1 / rho = rho mean_square + slope.
    slope = max(rho * (sample.weights @ (fitted * errors)) / sample.n_rows, 0)
    sd = (slope + np.sqrt(slope**2 + 4 * mean_square)) / 2
    matrix.restore(own, coefficients, likelihood.shift)
    return (own, coefficients), mean_precision * sd**2, solver.violation
