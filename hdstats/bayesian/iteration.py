"""SLOBE and stochastic-approximation EM. Both alternate between the prior's weights and a weighted SLOPE fit."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats._progress import counted
from hdstats._typing import Floats, Indices
from hdstats.bayesian import prior
from hdstats.bayesian.prior import Beliefs
from hdstats.bayesian.regression import Regression, reweighted
from hdstats.engine import Fit, PathSolver, Problem
from hdstats.penalties import SLOPE

_BURN_IN, _AVERAGED = 20, 80
_UNDAMPED = 15


@dataclass(frozen=True)
class State:
    """`fit` numbers the columns as the whole model does. Magnitudes and beliefs are those of the columns in play."""

    fit: Fit
    sigma: float
    magnitudes: Floats
    beliefs: Beliefs
    row_weights: Floats


class Iteration:
    """On the unpenalized columns and some sorted `candidates`, which take the first weights of the sequence."""

    def __init__(self, regression: Regression, candidates: Indices, sequence: Floats, sigma: float | None) -> None:
        self.regression, self.candidates, self.known_sigma = regression, candidates, sigma
        self.sequence, self.n_candidates = sequence[: len(candidates)], len(sequence)
        problem, self.columns = regression.problem, regression.problem.with_unpenalized(candidates)
        if len(candidates) < self.n_candidates:
            problem = problem.on_columns(self.columns)
        self.problem = replace(problem, penalty=SLOPE(sequence=self.sequence)) if len(candidates) else problem
        self.penalized = self.problem.penalty_weights > 0

    def start(self, fit: Fit, sigma: float) -> State:
        """Take the columns of an unshrunk fit for signals."""
        sigma = self.known_sigma or max(sigma, self.regression.least_sigma)
        row_weights = self.regression.row_weights(fit, sigma)
        magnitudes = self._sizes(fit, reweighted(self.problem, row_weights)) / sigma
        return State(fit, sigma, magnitudes, Beliefs(np.sign(magnitudes), 0.5, 0.0), row_weights)

    def slobe(self, state: State, tolerance: float, most_steps: int) -> tuple[State, bool]:
        """Also return whether the magnitudes and sigma have settled, to a relative tolerance."""
        for step in counted(range(most_steps), "step"):
            new = self._maximize(state, self._believe(state, None))
            moves = np.abs(new.magnitudes - state.magnitudes) / (1 + state.magnitudes)
            if step and max(moves.max(initial=0), abs(new.sigma / state.sigma - 1)) <= tolerance:
                return new, True
            state = new if step < _UNDAMPED else self._between(state, new, 0.5)  # which ends cycles
        return new, False

    def saem(self, state: State, rng: np.random.Generator) -> State:
        """The last fit is at the mean of the draws that follow the burn-in."""
        draws = []
        for step in counted(range(_BURN_IN + _AVERAGED), "step", _BURN_IN + _AVERAGED):
            draws.append(self._believe(state, rng))
            state = self._between(state, self._maximize(state, draws[-1]), 1 / max(step + 1 - _BURN_IN, 1))
        inclusion, share, ratio = zip(*((d.inclusion, d.share, d.ratio) for d in draws[_BURN_IN:]), strict=True)
        return self._maximize(state, Beliefs(np.mean(inclusion, axis=0), float(np.mean(share)), float(np.mean(ratio))))

    def _believe(self, state: State, rng: np.random.Generator | None) -> Beliefs:
        return prior.updated(state.beliefs, state.magnitudes, self.sequence, self.n_candidates, rng)

    def _maximize(self, state: State, beliefs: Beliefs) -> State:
        """Minimize RSS / 2 + sigma J(w * sizes) in beta, then maximize the posterior in sigma."""
        row_weights = self.regression.row_weights(state.fit, state.sigma)
        problem, weights = reweighted(self.problem, row_weights), np.zeros(len(self.columns))
        # The solver scales by standard deviations. Without an intercept, the noise follows root mean squares.
        matrix = problem.sample.matrix()
        shares = (matrix.sds * matrix.units)[self.penalized]
        weights[self.penalized] = beliefs.weights / np.where(shares > 0, shares, 1)
        lam = float(state.sigma / row_weights.sum() ** 0.5)
        if len(self.columns):
            fit = PathSolver(replace(problem, penalty_weights=weights)).solve(lam)
        else:  # not even an intercept is left
            fit = replace(state.fit, lam=lam)
        fit = replace(fit, columns=self.columns[fit.columns], unshrunk=self.columns[fit.unshrunk], sorting=None)
        sizes, df = self._sizes(fit, problem), problem.sample.nobs - len(problem.unpenalized)
        penalty = float(np.sort(sizes * beliefs.weights)[::-1] @ self.sequence)
        estimate = (penalty + (penalty**2 + 4 * df * fit.deviance) ** 0.5) / (2 * df)
        sigma = self.known_sigma or max(estimate, self.regression.least_sigma)
        return State(fit, sigma, sizes / sigma, beliefs, row_weights)

    def _sizes(self, fit: Fit, problem: Problem) -> Floats:
        """Each candidate's |coefficient| times its weighted norm."""
        units = problem.sample.matrix().units[self.penalized]
        norms = problem.sample.precision.sum() ** 0.5 / np.where(units > 0, units, np.inf)
        return np.abs(fit.dense(self.regression.sample.n_columns)[self.candidates]) * norms

    def _between(self, old: State, new: State, step: float) -> State:
        width = self.regression.sample.n_columns
        coefficients = (1 - step) * old.fit.dense(width) + step * new.fit.dense(width)
        fit = replace(new.fit, columns=np.flatnonzero(coefficients), coefficients=coefficients[coefficients != 0])
        magnitudes = (1 - step) * old.magnitudes + step * new.magnitudes
        return replace(new, fit=fit, sigma=(1 - step) * old.sigma + step * new.sigma, magnitudes=magnitudes)
