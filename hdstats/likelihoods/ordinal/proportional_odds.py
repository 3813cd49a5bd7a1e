"""Score tests that a column's coefficient is the same at every threshold."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import summing
from hdstats.engine import Fit
from hdstats.likelihoods.ordinal.likelihood import Cumulative


def score_tests(likelihood: Cumulative, fit: Fit, columns: Indices, sets: Sequence[Indices]) -> Floats:
    """For each set of positions among the fit's independent `columns`: chi-squared, its df and its p-value.

    With clusters, the scores' variance is that among those, and not the model's.
    """
    sample, (information, scores) = likelihood.sample, likelihood.derivatives(fit, observed=False)
    X, m = sample.gather(columns), scores.shape[1]
    X = X - sample.weights @ X / len(X)
    X = np.column_stack([np.ones(len(X)), X / np.sqrt(sample.weights @ X**2 / len(X))])
    whole, each = information.of_separate_slopes(X), np.eye(X.shape[1])
    by_row = (X[:, :, None] * scores[:, None]).reshape(len(X), -1)
    fitted = np.hstack([np.kron(each[:, :1], np.eye(m)), np.kron(each[:, 1:], np.ones((m, 1)))])
    rows = []
    for positions in sets:
        freed = np.kron(each[:, positions + 1], np.eye(m)[:, 1:])
        freed -= fitted @ np.linalg.lstsq(fitted.T @ whole @ fitted, fitted.T @ whole @ freed)[0]
        efficient = by_row @ freed
        if sample.clusters is None:
            variance = freed.T @ whole @ freed
        else:
            totals = summing(sample.clusters) @ efficient
            variance = totals.T @ totals
        score = efficient.sum(axis=0)
        solution, _, rank, _ = np.linalg.lstsq(variance, score, 1e-10)
        rows.append([score @ solution, rank, special.chdtrc(rank, score @ solution)])
    return np.array(rows)
