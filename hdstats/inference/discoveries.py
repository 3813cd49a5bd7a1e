"""Discoveries at a false discovery rate, by five methods. One that cannot hold for a design refuses it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from hdstats._typing import Floats
from hdstats.fitting.linear import Linear
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import Problem
from hdstats.fitting.records import Fit
from hdstats.fitting.sample import Sample
from hdstats.inference import assumptions, knockoffs
from hdstats.inference.controls import Controls
from hdstats.inference.debiased import Debiased
from hdstats.inference.sandwich import summing
from hdstats.inference.splitting import N_SPLITS, split_pvalues
from hdstats.penalties import SLOPE, Lasso
from hdstats.tuning import FDRCalibration


@dataclass(frozen=True)
class Discoveries:
    """Arrays have an entry for each penalized column. Those with q-values up to q are the discoveries."""

    evidence_name: str
    evidence: Floats
    qvalues: Floats
    expected_false: float
    controls: str
    assumes: str
    estimates: Floats | None = None


_FDR = "the false discovery rate: the expected share of discoveries that have no effect, given the other columns"


def debiased(controls: Controls, q: float, seed: int) -> Discoveries:
    """Benjamini and Hochberg's procedure on every column's debiased test."""
    tests = Debiased(controls).tests(np.flatnonzero(controls.problem.penalty_weights))
    qvalues = stats.false_discovery_control(tests.pvalues)
    assumes = (
        "the model with all candidates is right"
        if controls.uses_all_columns
        else "a few columns explain the response, or a few explain each candidate"
    )
    expected = len(qvalues) * tests.pvalues[qvalues <= q].max(initial=0)
    assumes += "; and subjects are independent"
    return Discoveries("p-value", tests.pvalues, qvalues, expected, _FDR, assumes, tests.wald.estimates)


def split(controls: Controls, q: float, seed: int) -> Discoveries:
    """The p-values already carry the factor that Benjamini and Hochberg's procedure would apply."""
    pvalues = split_pvalues(controls.problem, seed)[controls.problem.penalty_weights > 0]
    order, qvalues = np.argsort(pvalues), np.empty(len(pvalues))
    qvalues[order] = np.minimum.accumulate((pvalues[order] / np.arange(1, len(order) + 1))[::-1])[::-1]
    assumes = f"in most of {N_SPLITS} random halves of the subjects, the lasso keeps every column that matters"
    expected = pvalues[qvalues <= q].max(initial=0)
    return Discoveries("p-value", np.minimum(pvalues, 1), np.minimum(qvalues, 1), expected, _FDR, assumes)


def slope(controls: Controls, q: float, seed: int) -> Discoveries:
    """A q-value is the least of q, q/2, ... q/64 down to which SLOPE selects the column."""
    problem = controls.problem
    assumptions.require_plain_slope(controls)
    assumptions.require_uncorrelated(controls, "slope")
    weights = (problem.penalty_weights > 0).astype(float)
    problem = replace(problem, standardize=True, penalty_weights=weights, groups=None, margins=None, parents=None)
    magnitudes, qvalues, level = np.zeros(len(weights)), np.ones(len(weights)), q
    while level >= q / 64:
        fit = FDRCalibration().solve(replace(problem, penalty=SLOPE(level)))[0]
        support = problem.support(fit)
        if level == q:
            magnitudes[support] = problem.magnitudes(fit)
        qvalues[support[qvalues[support] == (1 if level == q else 2 * level)]] = level
        level = level / 2 if support.size else 0
    assumes = "the columns are independent, few matter, and the errors are near normal; no theorem covers this case"
    expected = q * np.count_nonzero(magnitudes)
    return Discoveries("magnitude", magnitudes[weights > 0], qvalues[weights > 0], expected, _FDR, assumes)


def marginal(controls: Controls, q: float, seed: int) -> Discoveries:
    """Along a lasso path, the number of unrelated columns expected to pass lambda (Breheny 2019)."""
    assumptions.require_uncorrelated(controls, "marginal")
    sample, (Z, y, spare) = controls.problem.sample, _least_squares_form(controls)
    between = controls.neighbours.subject_level(controls.neighbours.candidates)
    add = None if sample.subjects is None else summing(sample.subjects)
    qvalues, sizes, expected = np.ones(Z.shape[1]), np.zeros(Z.shape[1]), 0.0
    for fit in _lasso_path(Z, y, controls.problem.largest_support):
        errors, false = y - Z[:, fit.columns] @ fit.coefficients, 0.0
        for level in (between, ~between):
            if not level.any():
                continue
            # Columns of the two levels see different noise, and each selected one hides some of it.
            scores = Z[:, np.flatnonzero(level)[:_COLUMNS_FOR_NOISE]] * errors[:, None]
            scores = scores / np.sqrt(sample.repeats)[:, None] if add is None else add @ scores
            units = spare if add is None or level is not between else max(add.shape[0] - (sample.nobs - spare), 2)
            df = max(units - int(level[fit.columns].sum()), 1)
            variance = np.sum(scores**2) / max(int(scores.any(axis=0).sum()), 1) * units / df
            false += level.sum() * 2 * special.stdtr(df, -len(y) * fit.lam / np.sqrt(variance + 1e-300))
        share = false / max(len(fit.columns), 1)
        qvalues[fit.columns] = np.minimum(qvalues[fit.columns], share)
        if share <= q:
            expected, sizes[fit.columns] = false, np.abs(fit.coefficients) / np.sqrt(len(y))
    what = "the marginal false discovery rate: the share of discoveries that are related to nothing that matters"
    return Discoveries("magnitude", sizes, qvalues, expected, what, "the columns are independent of each other")


_COLUMNS_FOR_NOISE = 200


def knockoff(controls: Controls, q: float, seed: int) -> Discoveries:
    """The lasso coefficient-difference statistic, at the knockoff+ threshold."""
    problem, neighbours, rng = controls.problem, controls.neighbours, np.random.default_rng(seed)
    sample, (Z, y, spare) = problem.sample, _least_squares_form(controls)
    assumptions.require_rows_for_knockoffs(controls)
    if type(problem.likelihood) is Linear and sample.subjects is None and spare >= 2 * Z.shape[1]:
        copies, live = np.zeros_like(Z), Z.any(axis=0)
        exact = knockoffs.fixed_x(Z[:, live], neighbours.whitened(problem.unpenalized), rng)
        if exact is None:
            raise assumptions.refusal("knockoff", "some columns are combinations of others, and have no knockoffs")
        copies[:, live], assumes = exact, "a linear model with normal errors of one variance (fixed-X knockoffs)"
    else:
        assumptions.require_gaussian_columns(controls)
        copies = neighbours.beside(problem.unpenalized, _model_x_copies(controls, rng))
        assumes = (
            "the candidates are jointly normal, with a covariance that these rows can estimate (model-X knockoffs)"
        )
    # A random order keeps the solver from breaking ties in favour of the real columns.
    both, order = np.hstack([Z, copies]), rng.permutation(2 * Z.shape[1])
    largest = min(Z.shape[1], int(spare / 3))
    fit, sizes = _lasso_path(both[:, order], y, largest)[-1], np.zeros(len(order))
    sizes[order[fit.columns]] = np.abs(fit.coefficients) / np.sqrt(len(y))
    statistics = sizes[: Z.shape[1]] - sizes[Z.shape[1] :]
    qvalues = knockoffs.knockoff_qvalues(statistics)
    found = statistics[qvalues <= q]
    expected = 1 + int(np.sum(statistics <= -found.min())) if found.size else 0
    assumes += f". It cannot report fewer than {np.ceil(1 / q):g} discoveries"
    return Discoveries("statistic", statistics, qvalues, expected, _FDR, assumes)


def _model_x_copies(controls: Controls, rng: np.random.Generator) -> Floats:
    """Subjects' means and the deviations from them get knockoffs apart, so that each column keeps its level."""
    problem, subjects = controls.problem, controls.problem.sample.subjects
    matrix = problem.sample.matrix()
    X, fixed = matrix.take(controls.neighbours.candidates), matrix.take(problem.unpenalized)

    def copied(X: Floats, fixed: Floats) -> Floats:
        return knockoffs.model_x(X - fixed @ np.linalg.lstsq(fixed, X, rcond=1e-9)[0], rng)

    if subjects is None:
        return copied(X, fixed)
    add, sizes = summing(subjects), np.bincount(subjects)[:, None]
    means, fixed_means = add @ X / sizes, add @ fixed / sizes
    varies = ~controls.neighbours.subject_level(controls.neighbours.candidates)
    within = copied((X - means[subjects]) * varies, fixed - fixed_means[subjects])
    within = (within - (add @ within / sizes)[subjects]) * np.sqrt(len(X) / max(len(X) - len(sizes), 1))
    return copied(means, fixed_means)[subjects] + within


def _least_squares_form(controls: Controls) -> tuple[Floats, Floats, int]:
    """Columns of length 1 and a response, whitened and beside the unpenalized columns; and the rows to spare."""
    problem, neighbours = controls.problem, controls.neighbours
    sample = problem.sample
    y = sample.y - sample.offset
    if not isinstance(problem.likelihood, Linear):
        null = problem.likelihood.estimate(problem.unpenalized)
        assert null is not None
        y = problem.likelihood.working_residuals(null.fit)
    y = neighbours.beside(problem.unpenalized, (y - sample.intercept * sample.mean(y))[:, None])[:, 0]
    return neighbours.standardized, y * np.sqrt(len(y)), sample.nobs - len(problem.unpenalized)


def _lasso_path(Z: Floats, y: Floats, largest: int) -> list[Fit]:
    ones = np.ones(len(y))
    problem = Problem(
        Linear(Sample(np.asfortranarray(Z), False, y, ones, ones, 0 * ones, None)), Lasso(), np.ones(Z.shape[1]), False
    )
    return [fit for fit in trace_path(problem, largest=largest).fits if len(fit.columns) <= largest]


METHODS: dict[str, Callable[[Controls, float, int], Discoveries]] = {
    "debiased": debiased,
    "split": split,
    "knockoff": knockoff,
    "slope": slope,
    "marginal": marginal,
}
