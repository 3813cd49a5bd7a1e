"""Estimators that the solver reaches in stages, or in other coordinates."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.engine.path_solver import PathSolver
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit
from hdstats.engine.ridge import Rotation
from hdstats.engine.warm_start import WarmStartPathSolver
from hdstats.penalties import AdaptiveLasso, Lasso, RelaxedLasso, Separable, ThresholdedLasso


class PathStrategy:
    """A path solver on some related problem, whose fits `finish` turns into the problem's own."""

    def __init__(self, problem: Problem, solved: Problem | None = None) -> None:
        solved = solved or problem
        is_warm = solved.warm_start is not None and isinstance(solved.penalty, Separable) and not solved.penalty.convex
        self.problem, self.path_solver = problem, (WarmStartPathSolver if is_warm else PathSolver)(solved)

    def finish(self, fit: Fit) -> Fit:
        return fit

    def advance_to(self, lam: float) -> Fit:
        return self.finish(self.path_solver.advance_to(lam))

    def descend(self, lambdas: Floats | None = None) -> Iterator[tuple[Fit, str | None]]:
        """Fits along the lambdas, or the default ones, each with the reason to go no further, if any."""
        is_mixed = not self.problem.sample.covariance.is_diagonal
        may_skip = lambdas is None and is_mixed and not self.problem.penalty.convex
        skipped = False
        for lam in self.path_solver.default_lambdas() if lambdas is None else lambdas:
            fit = self.path_solver.advance_to(float(lam))
            # At the odd lambda, coefficients and variances have no solution in common near the path.
            skipped = may_skip and not (fit.converged or fit.separated or skipped)
            if skipped or (lambdas is None and self.path_solver.is_lost):
                continue
            yield self.finish(fit), self.path_solver.dead_end(fit)


def path_strategy(problem: Problem) -> PathStrategy:
    match problem.penalty:
        case AdaptiveLasso(steps=steps):
            return _Adaptive(problem, steps)
        case RelaxedLasso(phi=phi):
            return _Relaxed(problem, phi)
        case ThresholdedLasso(threshold=threshold):
            return _Thresholded(problem, threshold)
    if problem.margins is not None:
        return _WithoutMargins(problem, problem.margins)
    rotation = Rotation.of(problem)
    return PathStrategy(problem) if rotation is None else _Rotated(problem, rotation)


def _widened(fit: Fit, columns: Indices) -> Fit:
    """A fit on these columns alone, as one on all."""
    return replace(fit, columns=columns[fit.columns], unshrunk=columns[fit.unshrunk])


def _after(earlier: Fit, fit: Fit) -> Fit:
    """A later stage is no better certified than the one that it builds on."""
    violation = max(earlier.violation, fit.violation)
    return replace(fit, lam=earlier.lam, converged=earlier.converged and fit.converged, violation=violation)


class _Adaptive(PathStrategy):
    def __init__(self, problem: Problem, steps: int) -> None:
        self.problem, self.steps, initial = problem, steps, None
        for fit, dead_end in PathStrategy(replace(problem, penalty=Lasso())).descend():
            if initial is not None and (dead_end or problem.is_too_large(problem.support(fit))):
                break
            initial = fit
        assert initial is not None
        self.columns, reweighted = self._reweighted(initial)
        super().__init__(problem, reweighted)

    def _reweighted(self, fit: Fit) -> tuple[Indices, Problem]:
        columns = self.problem.with_unpenalized(self.problem.support(fit))
        narrowed = self.problem.on_columns(columns)
        weights = narrowed.penalty_weights.copy()
        weights[weights > 0] /= np.maximum(self.problem.magnitudes(fit), 1e-100)
        return columns, replace(narrowed, penalty_weights=weights)

    def finish(self, fit: Fit) -> Fit:
        columns, reweighted = self.columns, self.path_solver.problem
        fit = _widened(fit, columns)
        for _ in range(self.steps - 1):
            columns, reweighted = self._reweighted(fit)
            fit = _after(fit, _widened(PathSolver(reweighted).solve(fit.lam), columns))
        return replace(fit, reweighting=(columns, reweighted.penalty_weights))


class _Relaxed(PathStrategy):
    def __init__(self, problem: Problem, phi: float) -> None:
        super().__init__(problem)
        self.phi = phi

    def finish(self, fit: Fit) -> Fit:
        columns = self.problem.with_unpenalized(self.problem.support(fit))
        relaxed = PathSolver(self.problem.on_columns(columns)).advance_to(self.phi * fit.lam)
        return _after(fit, _widened(relaxed, columns))


class _Thresholded(PathStrategy):
    def __init__(self, problem: Problem, threshold: float) -> None:
        super().__init__(problem)
        self.threshold = threshold
        self.refits: dict[bytes, Fit] = {}

    def finish(self, fit: Fit) -> Fit:
        problem, support = self.problem, self.problem.support(fit)
        level = fit.lam * problem.likelihood.lambda_unit
        cutoffs = self.threshold * level * problem.penalty_weights[support] / problem.likelihood.typical_curvature
        columns = problem.with_parents(problem.with_unpenalized(support[problem.magnitudes(fit) > cutoffs]))
        if (key := columns.tobytes()) not in self.refits:
            self.refits[key] = _widened(PathSolver(problem.on_columns(columns)).solve(0.0), columns)
        return _after(fit, self.refits[key])


class _WithoutMargins(PathStrategy):
    """Solves with each interaction's columns orthogonal to its margins, where no reference level matters."""

    def __init__(self, problem: Problem, margins: Indices) -> None:
        sample, first = problem.sample.plain, int(problem.sample.intercept)
        X, root_weights = sample.gather(np.arange(first, sample.n_columns)), np.sqrt(sample.weights)[:, None]
        self.regressions = []
        children, starts = np.unique(margins[0], return_index=True)
        by_margin: dict[bytes, list[int]] = {}
        for child, lower in zip(children, np.split(margins[1], starts[1:]), strict=True):
            by_margin.setdefault(lower.tobytes(), []).append(child)
        for key, listed in by_margin.items():
            lower, term = np.frombuffer(key, dtype=np.intp), np.array(listed)
            basis = sample.gather(lower)
            centred = (basis - sample.is_centred * sample.weights @ basis / len(basis)) * root_weights
            sizes = np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
            slopes = np.linalg.lstsq(centred / sizes, sample.gather(term) * root_weights, 1e-9)[0] / sizes[:, None]
            X[:, term - first] -= basis @ slopes
            self.regressions.append((term, lower, slopes))
        super().__init__(problem, replace(problem.on_matrix(X), margins=None))

    def finish(self, fit: Fit) -> Fit:
        solved = fit.dense(self.problem.sample.n_columns).reshape(-1, self.problem.sample.width)
        dense = solved.copy()
        for term, lower, slopes in self.regressions:
            if solved[term].any():
                dense[lower] -= slopes @ solved[term]
        columns = np.union1d(fit.columns, np.flatnonzero(dense))
        return replace(fit, columns=columns, coefficients=dense.ravel()[columns])


class _Rotated(PathStrategy):
    def __init__(self, problem: Problem, rotation: Rotation) -> None:
        super().__init__(problem, rotation.reduced)
        self.rotation = rotation

    def finish(self, fit: Fit) -> Fit:
        return self.rotation.restore(fit)
