"""Minimizes J(b) subject to J*(X'(y - Xb)/n) <= lambda, for a sorted-L1 norm J and its dual J*.

With c = X'y/n and G = X'X/n, the dual problem maximizes c'a - lambda J(a) subject to J*(Ga) <= 1. Linear programs
are solved on a growing set of columns, until both solutions are feasible for all columns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices
from hdstats.beyond.norms import norm
from hdstats.diagnostics.patterns import dual_norm

MOST_COLUMNS, MOST_ORDERED_COLUMNS = 1500, 400  # in one linear program
_ROUNDING = 1e-10


class Selection(NamedTuple):
    coefficients: Floats
    gap: float  # between the primal and dual objectives, over the larger of 1 and the primal
    infeasibility: float  # over the lambda that selects nothing


def solve(X: Floats, y: Floats, sequence: Floats, lam: float) -> Selection:
    """X and y should have entries of about unit size."""
    n, p = X.shape
    scores = X.T @ y / n
    top, most = dual_norm(scores, sequence), MOST_ORDERED_COLUMNS if np.diff(sequence).any() else MOST_COLUMNS
    primal, dual, working = np.zeros(p), np.zeros(p), np.empty(0, dtype=np.intp)
    if lam >= top:
        return Selection(primal, 0.0, 0.0)
    while True:
        block = X[:, working]
        correlations = scores - X.T @ (block @ primal[working]) / n
        dual_correlations = X.T @ (block @ dual[working]) / n
        room = max(10, len(working) // 3)
        by_primal = _violators(correlations, lam * sequence, working)[:room]
        entering = np.union1d(by_primal, _violators(dual_correlations, sequence, working)[:room])
        if len(entering) == 0:
            break
        if len(working) >= most:
            raise ValueError(
                f"This lambda needs a linear program on more than {most:,} columns, which is the limit. "
                "Use a larger one."
            )
        working = np.concatenate([working, entering])[:most]
        block = X[:, working]
        if (found := _program(block.T @ block / n, scores[working], sequence[: len(working)], lam)) is None:
            break
        primal[working], dual[working] = found
    dual /= max(1, dual_norm(dual_correlations, sequence))
    value = norm(primal, sequence)
    gap = abs(value - scores @ dual + lam * norm(dual, sequence)) / max(1, value)
    return Selection(primal, float(gap), max(0, dual_norm(correlations, sequence) - lam) / top)


def _violators(x: Floats, limits: Floats, working: Indices) -> Indices:
    """The columns outside `working` that keep x out of the dual norm's ball, the largest first."""
    order = np.argsort(-np.abs(x), kind="stable")
    overshoot = np.cumsum(np.abs(x[order]) - limits - _ROUNDING)
    if overshoot.max() <= 0:
        return order[:0]
    culprits = order[: overshoot.argmax() + 1]
    if np.isin(culprits, working).all():  # rounding within the program may hide a later excess
        culprits = order[: np.flatnonzero(overshoot > 0)[-1] + 1]
    return culprits[~np.isin(culprits, working)]


def _program(gram: Floats, scores: Floats, sequence: Floats, lam: float) -> tuple[Floats, Floats] | None:
    """The primal and dual solutions on these columns alone, or None if the solver fails."""
    from scipy.optimize import linprog

    m, identity = len(scores), sparse.eye_array(len(scores))
    signed = sparse.csr_array(np.hstack([gram, -gram]))  # b is split into its positive and negative parts
    if sequence[0] == sequence[-1]:
        bounds = [(0, None)] * (2 * m) + [(-lam * sequence[0], lam * sequence[0])] * m
        cost = np.repeat([sequence[0], sequence[0], 0], m)
        problem = {"A_eq": sparse.hstack([signed, identity]), "b_eq": scores, "bounds": bounds}
    else:  # one network sorts |b| for the objective, and another the constraint's |c - Gb|
        conserved, ordered, outputs = sorting_network(m)
        width = outputs.shape[1]
        cost = np.concatenate([sequence @ outputs, np.zeros(width)])
        fit = [sparse.csr_array(each, copy=True) for each in (signed, sparse.hstack([identity, -identity]))]
        for each in fit:
            each.resize((m, width))
        problem = {
            "A_eq": sparse.block_array([fit, [None, outputs], [conserved, None], [None, conserved]]),
            "b_eq": np.concatenate([scores, lam * sequence, np.zeros(2 * conserved.shape[0])]),
            "A_ub": sparse.block_diag([ordered, ordered]),
            "b_ub": np.zeros(2 * ordered.shape[0]),
        }
    options = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9, "presolve": False}
    answer = linprog(cost, **problem, method="highs-ds", options=options)
    if not answer.success:
        return None
    coefficients = answer.x[:m] - answer.x[m : 2 * m]
    coefficients[np.abs(coefficients) <= _ROUNDING * np.abs(coefficients).max()] = 0
    return coefficients, answer.eqlin.marginals[:m]


def sorting_network(m: int) -> tuple[sparse.csr_array, sparse.csr_array, sparse.csr_array]:
    """Linear constraints that make the first k outputs sum to at least the k largest inputs (Goemans 2015).

    Input i is the sum of variables i and m + i. A comparator of a and b adds the variables high and low, with
    high + low = a + b and high >= a, b. This takes O(m log^2 m) variables, where one for each rank would take m^2.
    Returns the equalities (= 0), the inequalities (<= 0) and the outputs, as rows.
    """
    wires = list(range(m))
    gates: list[tuple[int, int, int, int]] = []
    for i, j in _comparators(m):
        high = m + 2 * len(gates)
        gates.append((wires[i], wires[j], high, high + 1))
        wires[i], wires[j] = high, high + 1
    parts = sparse.hstack([sparse.eye_array(m)] * 2)
    values = sparse.csr_array(sparse.block_diag([parts, sparse.eye_array(2 * len(gates))]))
    a, b, highs, lows = (values[column] for column in np.array(gates).T)
    return highs + lows - a - b, sparse.vstack([a - highs, b - highs]), values[wires]


def _comparators(m: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, for any length."""
    for level in range((m - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for start in range(gap % run, m - gap, 2 * gap):
                for i in range(start, min(start + gap, m - gap)):
                    if i // (2 * run) == (i + gap) // (2 * run):
                        yield i, i + gap
