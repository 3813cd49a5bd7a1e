"""SLOPE's own lambda, at which its weights are quantiles of the noise in the gradient."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats.engine import Fit, Problem, path_strategy
from hdstats.penalties import Sorted
from hdstats.tuning.refits import RefitCache
from hdstats.tuning.rule import Choice, Rule

_LEAST_REMAINING_SIGMA = 1e-8


@dataclass(frozen=True)
class FDRCalibration(Rule):
    """lambda = sigma / sqrt(n). In a GLM, sigma^2 is the dispersion times the mean working weight.

    An unknown sigma is estimated from the refit of the selected columns, starting with none, until the
    selection repeats itself.

    Parameters
    ----------
    sigma : float, optional
        The error's standard deviation, or the square root of a GLM's dispersion, if it is known.
    """

    sigma: float | None = None
    needs_path = False

    def __post_init__(self) -> None:
        if self.sigma is not None:
            check_number("sigma", self.sigma, above=0)

    def choose(self, refits: RefitCache, seed: int, index: pd.Index) -> Choice:
        problem = refits.problem
        if not isinstance(problem.penalty, Sorted):
            raise ValueError(f"sigma= and select='fdr' calibrate SLOPE, but the penalty is {problem.penalty!r}.")
        fit, sigma = self._settle(problem)
        rule = f"FDR calibration, sigma {sigma:.4g} ({'estimated' if self.sigma is None else 'given'})"
        note = _claim(problem, problem.penalty, self.sigma is not None)
        return Choice(0, rule, notes=(note,), refits=RefitCache(problem, (fit,)))

    def _settle(self, problem: Problem) -> tuple[Fit, float]:
        """The calibrated fit, and its sigma."""
        strategy = path_strategy(problem)
        likelihood, sample, columns = problem.likelihood, problem.sample, strategy.path_solver.columns
        unit = (sample.n_rows * sample.weight_unit * sample.n_units / sample.nobs) ** -0.5
        if not problem.standardize and (penalized := np.isfinite(columns.scales) & (columns.weights > 0)).any():
            unit *= np.sqrt(np.mean(columns.scales[penalized] ** -2))
        fit, supports = strategy.advance_to(strategy.path_solver.top), []
        history: list[tuple[Fit, float]] = []
        while (support := problem.support(fit)).tobytes() not in supports:
            if self.sigma is None:
                refit = likelihood.estimate(problem.with_unpenalized(support), likelihood.best_method)
                if refit is None or problem.is_too_large(support):
                    return history[-1]  # any further, and sigma would only chase the noise that it lets in
                least = _LEAST_REMAINING_SIGMA * likelihood.response_scale
                sigma = max(likelihood.tests.gradient_dispersion(refit, fit) ** 0.5, least)
            else:
                sigma = self.sigma
            supports.append(support.tobytes())
            fit = strategy.advance_to(float(sigma * unit * likelihood.tests.mean_working_weight(fit) ** 0.5))
            history.append((fit, sigma))
        return max(history[supports.index(support.tobytes()) :], key=lambda entry: entry[0].lam)


def _claim(problem: Problem, penalty: Sorted, sigma_known: bool) -> str:
    """What can be said of the false discovery rate. The theorems are Bogdan's and Brzyski's, with co-authors."""
    proven = "bh" if problem.groups is None else "max"
    unmet = {
        "a linear model": not problem.likelihood.is_least_squares,
        "a known sigma": not sigma_known,
        f"sequence={proven!r}": penalty.sequence != proven,
        "no penalty weights or hierarchy": problem.parents is not None
        or not np.isin(problem.penalty_weights, (0, 1)).all(),
    }
    missing = [condition for condition, fails in unmet.items() if fails]
    if not _orthogonal(problem):
        missing.append("orthogonal columns" if problem.groups is None else "orthogonal groups")
    if not missing:
        return f"The design is orthogonal and sigma known: with normal errors the FDR is controlled at {penalty.q:g}."
    return (
        f"The false discovery rate of this selection is not guaranteed: the proof needs {' and '.join(missing)}. "
        "For discoveries that you can report, use fdr()."
    )


def _orthogonal(problem: Problem) -> bool:
    """Whether penalized columns are orthogonal to all outside their group, and if not standardized, alike in size."""
    sample = problem.sample
    if sample.n_columns > sample.n_rows:
        return False
    matrix, penalized = sample.matrix(), problem.penalty_weights > 0
    labels = np.where(penalized, np.arange(sample.n_columns) if problem.groups is None else problem.groups, -1)
    if not problem.standardize:
        labels = np.where(penalized, np.arange(sample.n_columns), -1)
        if not np.allclose(matrix.units[penalized], matrix.units[penalized][:1], rtol=1e-6, atol=0):
            return False
    for column in np.flatnonzero(penalized):
        products = matrix.products(matrix.take(np.array([column]))[:, 0] * sample.weights)
        if np.abs(products[labels != labels[column]]).max(initial=0) > 1e-6:
            return False
    return True
