"""Discoveries of single columns at a false discovery rate. A method that cannot hold for a design refuses it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats
from hdstats.covariance.grouping import summing
from hdstats.inference import assumptions, knockoffs, wald
from hdstats.inference.debiased import Debiased
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.joint import column_tests
from hdstats.inference.least_squares import LeastSquares, LeastSquaresForm
from hdstats.inference.splitting import N_SPLITS, split_pvalues, split_qvalues
from hdstats.penalties import SLOPE, Lasso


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


def benjamini_hochberg(pvalues: Floats, q: float) -> tuple[Floats, float]:
    """The q-values, and how many of the discoveries at q are expected to be false."""
    qvalues = wald.qvalues(pvalues)
    return qvalues, float(len(pvalues) * pvalues[qvalues <= q].max(initial=0))


def debiased(controls: DoubleSelection, q: float, seed: int, least_squares: LeastSquares) -> Discoveries:
    """Benjamini and Hochberg's procedure on every column's debiased test."""
    tests = column_tests(controls).tests(np.flatnonzero(controls.problem.by_column.penalty_weights))
    qvalues, expected = benjamini_hochberg(tests.pvalues, q)
    assumes = (
        "the model with all candidates is right"
        if controls.uses_all_columns
        else "a few columns explain the response, or a few explain each candidate"
    )
    assumes += "; and subjects are independent"
    return Discoveries("p-value", tests.pvalues, qvalues, expected, _FDR, assumes, tests.wald.estimates)


def split(controls: DoubleSelection, q: float, seed: int, least_squares: LeastSquares) -> Discoveries:
    """A half that misses a signal makes its neighbour look real. So a q-value is never below the column's own
    debiased p-value, which such a neighbour passes only with probability q.
    """
    columns = np.flatnonzero(controls.problem.penalty_weights)
    pvalues = split_pvalues(controls.problem, seed)[columns]
    qvalues, own = split_qvalues(pvalues), np.ones(len(pvalues))
    own[qvalues < 1] = Debiased(controls).tests(columns[qvalues < 1]).pvalues
    qvalues = np.minimum(np.maximum(qvalues, own), 1)
    assumes = (
        f"on {N_SPLITS} random halves of the subjects the lasso keeps the columns that matter, or their close "
        "neighbours; and subjects are independent"
    )
    expected = qvalues[qvalues <= q].max(initial=0) * np.sum(qvalues <= q)
    return Discoveries("p-value", np.minimum(np.maximum(pvalues, own), 1), qvalues, expected, _FDR, assumes)


def slope(controls: DoubleSelection, q: float, seed: int, least_squares: LeastSquares) -> Discoveries:
    """SLOPE with the BH sequence, at the least lambda that is not below the noise in its own residual.

    Unlike a refit's sigma, that noise includes what shrinkage leaves of the signals. A q-value is the least of
    q, q/2, ... q/64 down to which the column is selected.
    """
    assumptions.require_uncorrelated(controls, "slope")
    form = LeastSquaresForm(controls, least_squares)
    magnitudes, qvalues, level = np.zeros(form.p), np.ones(form.p), q
    while level >= q / 64:
        fits = form.path(SLOPE(level, "bh"))
        fit = [fits[0], *(fit for fit in fits if all(fit.lam >= sd for _, sd, _ in form.noise(fit)))][-1]
        if level == q:
            magnitudes[fit.columns] = form.magnitudes(fit)
        qvalues[fit.columns[qvalues[fit.columns] == (1 if level == q else 2 * level)]] = level
        level = level / 2 if fit.columns.size else 0
    assumes = "the columns are independent of each other, and few of them matter"
    return Discoveries("magnitude", magnitudes, qvalues, q * np.count_nonzero(magnitudes), _FDR, assumes)


def marginal(controls: DoubleSelection, q: float, seed: int, least_squares: LeastSquares) -> Discoveries:
    """Along a lasso path, the number of unrelated columns expected to pass lambda (Breheny 2019)."""
    assumptions.require_uncorrelated(controls, "marginal")
    form = LeastSquaresForm(controls, least_squares)
    qvalues, magnitudes, expected = np.ones(form.p), np.zeros(form.p), 0.0
    for fit in form.path(Lasso()):
        false = sum(count * float(wald.two_sided(fit.lam / sd, df)) for count, sd, df in form.noise(fit))
        share = false / max(len(fit.columns), 1)
        qvalues[fit.columns] = np.minimum(qvalues[fit.columns], share)
        if share <= q:
            expected, magnitudes[fit.columns] = false, form.magnitudes(fit)
    what = "the marginal false discovery rate: the share of discoveries that are related to nothing that matters"
    return Discoveries("magnitude", magnitudes, qvalues, expected, what, "the columns are independent of each other")


def knockoff(controls: DoubleSelection, q: float, seed: int, least_squares: LeastSquares) -> Discoveries:
    """The lasso coefficient-difference statistic, at the knockoff+ threshold."""
    # A stream of its own: data simulated from the same seed would otherwise be their own knockoffs.
    problem, nodewise, rng = controls.problem, controls.nodewise, np.random.default_rng([seed, *b"knockoffs"])
    form = LeastSquaresForm(controls, least_squares)
    sample, Z, spare = problem.sample, form.Z, form.spare
    assumptions.require_rows_for_knockoffs(controls)
    if problem.likelihood.is_least_squares and sample.subjects is None and spare >= 2 * form.p:
        copies, live = np.zeros_like(Z), Z.any(axis=0)
        exact = knockoffs.fixed_x(Z[:, live], nodewise.whitened(problem.unpenalized), rng)
        if exact is None:
            raise assumptions.refusal(
                "knockoff", "the columns are constant or combinations of others, and have no knockoffs"
            )
        copies[:, live], assumes = exact, "a linear model with normal errors of one variance (fixed-X knockoffs)"
    else:
        assumptions.require_gaussian_columns(controls)
        copies = nodewise.beside(problem.unpenalized, _model_x_copies(controls, rng))
        assumes = (
            "the candidates are jointly normal, with a covariance that these rows can estimate (model-X knockoffs)"
        )
    # A random order keeps the solver from breaking ties in favour of the real columns.
    order, sizes = rng.permutation(2 * form.p), np.zeros(2 * form.p)
    fit = form.path(Lasso(), np.hstack([Z, copies])[:, order], min(form.p, spare // 3))[-1]
    sizes[order[fit.columns]] = form.magnitudes(fit)
    statistics = sizes[: form.p] - sizes[form.p :]
    qvalues = knockoffs.knockoff_qvalues(statistics)
    found = statistics[qvalues <= q]
    expected = 1 + int(np.sum(statistics <= -found.min())) if found.size else 0
    assumes += f". It cannot report fewer than {np.ceil(1 / q):g} discoveries"
    return Discoveries("statistic", statistics, qvalues, expected, _FDR, assumes)


def _model_x_copies(controls: DoubleSelection, rng: np.random.Generator) -> Floats:
    """Subjects' means and the deviations from them get knockoffs apart, so that each column keeps its level."""
    problem, subjects = controls.problem, controls.problem.sample.subjects
    matrix = problem.sample.matrix()
    X, fixed = matrix.take(controls.nodewise.candidates), matrix.take(problem.unpenalized)

    def copied(X: Floats, fixed: Floats) -> Floats:
        return knockoffs.model_x(X - fixed @ np.linalg.lstsq(fixed, X, rcond=1e-9)[0], rng)

    if subjects is None:
        return copied(X, fixed)
    add, sizes = summing(subjects), np.bincount(subjects)[:, None]
    means, fixed_means = add @ X / sizes, add @ fixed / sizes
    varies = ~controls.nodewise.subject_level(controls.nodewise.candidates)
    within = copied((X - means[subjects]) * varies, fixed - fixed_means[subjects])
    within = (within - (add @ within / sizes)[subjects]) * np.sqrt(len(X) / max(len(X) - len(sizes), 1))
    return copied(means, fixed_means)[subjects] + within


METHODS: dict[str, Callable[[DoubleSelection, float, int, LeastSquares], Discoveries]] = {
    "debiased": debiased,
    "split": split,
    "knockoff": knockoff,
    "slope": slope,
    "marginal": marginal,
}


def refusal_of_sets(controls: DoubleSelection) -> str | None:
    """Why the posterior of the support would be wrong for this model, if so.

    In a wide design the gaps are spread thinly over the columns, and each is filled from its neighbours.
    """
    if (missing := controls.problem.sample.missing) is not None and not missing.is_wide:
        return "its sampler would take imputed values as observed"
    if controls.problem.likelihood.tests.bounds_residuals:
        return "its sampler has no robust loss"
    return None


def default_method(controls: DoubleSelection) -> str:
    """Adjusting for close neighbours leaves a debiased test too little power to pay for all the candidates."""
    if controls.uses_all_columns:
        return "debiased"
    if refusal_of_sets(controls) is None:
        return "sets"
    if controls.problem.sample.width > 1:
        return "debiased"
    return "debiased" if controls.nodewise.is_affordable and not assumptions.has_close_neighbours(controls) else "split"
