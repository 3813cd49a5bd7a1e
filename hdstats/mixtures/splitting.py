"""Tests that a column matters in some component, by multiple sample splitting (Meinshausen, Meier and Bühlmann 2009).

One half of the rows finds a mixture. On the other, each of its columns is correlated with the score that the mixture
gives that column. Nothing is refitted there, so the test stays valid if the mixture is wrong or has too many
components, where Wald's would not.
"""

from functools import partial

import numpy as np
from scipy import special

from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.engine import Problem, Sample
from hdstats.inference.splitting import aggregated
from hdstats.mixtures.components import Components, posterior
from hdstats.mixtures.search import Search
from hdstats.tuning.folds import Units

N_SPLITS = 20
_LOWEST_QUANTILE = 0.1
_NEIGHBOURS = 3  # a tested column is adjusted for these too, in case the first half took it for one of them
ASSUMES = (
    "rows are independent; and that the columns which a random half of them selects, with a tested column's "
    f"{_NEIGHBOURS} closest neighbours, account linearly for that column's relation to those that matter"
)


def split_pvalues(problem: Problem, n_components: int, n_starts: int, seed: int) -> Floats:
    """Family-wise for penalized columns, and each on its own for the others. They are not capped at 1."""
    units, rng = Units(problem.sample), np.random.default_rng(seed)
    halves = (units.deal(2, rng)(0) for _ in range(N_SPLITS))
    splits = map_fits(
        partial(_test_split, problem, n_components, -(-n_starts // 2), seed), halves, N_SPLITS, 0, "split"
    )
    return aggregated(splits, N_SPLITS, _LOWEST_QUANTILE, problem.sample.n_columns)


def _test_split(
    problem: Problem, n_components: int, n_starts: int, seed: int, selecting: Floats
) -> tuple[Indices, Floats]:
    first, second = problem.on_part(selecting), problem.sample.part(problem.sample.freq_weights - selecting)
    components = Search(first, seed).starts(n_components, n_starts, 1)[0]
    tested, matrix = components.columns[components.columns >= second.intercept], first.sample.matrix()
    pvalues = np.ones(len(tested))
    for position, column in enumerate(tested):
        closeness = np.abs(matrix.products(matrix.take(tested[[position]])[:, 0] * first.sample.weights))
        closeness[components.columns] = 0
        nodewise = np.argsort(-closeness.round(9), kind="stable")[:_NEIGHBOURS]
        controls = np.setdiff1d(np.union1d(components.columns, nodewise), [column])
        pvalues[position] = score_test(second, components, column, controls)
    penalized = problem.penalty_weights[tested] > 0
    return tested, pvalues * np.where(penalized, np.count_nonzero(penalized), 1)


def score_test(sample: Sample, components: Components, column: int, controls: Indices) -> float:
    """One-sided: the mixture, found on other rows, has already chosen the signs.

    The score sees the column only through what the controls predict of it. So if the column has no effect, the
    rest of it is uncorrelated with the score. Of the model's variance and the sandwich, the larger is used.
    """
    root = np.sqrt(sample.freq_weights)
    X, x = sample.gather(controls), sample.gather(np.array([column]))[:, 0]
    X, x = (each - sample.freq_weights @ each / sample.nobs for each in (X, x))
    X = np.column_stack([root, X * root[:, None]])
    basis, sizes, _ = np.linalg.svd(X / np.maximum(np.linalg.norm(X, axis=0), 1e-300), full_matrices=False)
    basis = basis[:, sizes > 1e-7]
    rest, df = x * root - basis @ (x * root @ basis), sample.nobs - basis.shape[1] - 1
    square = rest @ rest
    if df < 2 or square <= 1e-14 * (sample.freq_weights @ x**2):
        return 1.0
    slopes = components.on_columns(np.array([column]))
    errors = components.errors(sample) + slopes * rest / root
    added = slopes[:, 0] ** 2 * square / df * (sample.freq_weights @ sample.precision) / sample.nobs
    variances = components.variances + added
    memberships = posterior(errors, variances, components.proportions, sample.precision)[0]
    scores = np.sum(memberships * errors * slopes / variances[:, None], axis=0) * sample.precision * root
    effect = scores @ rest / square
    residuals = scores - basis @ (scores @ basis) - effect * rest
    leverages = (np.sum(basis**2, axis=1) + rest**2 / square) / sample.freq_weights
    sandwich = np.sum((rest * residuals) ** 2 / sample.freq_weights / np.maximum(1 - leverages, 1e-8)) / square**2
    variance = max(residuals @ residuals / df / square, sandwich)
    return float(special.stdtr(df, -effect / np.sqrt(variance))) if variance > 0 else 1.0
