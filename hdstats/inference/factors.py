"""Hidden factors among the candidates, such as a batch: they confound by many columns, each too weak to be selected."""

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.covariance.grouping import is_constant_within
from hdstats.engine import Problem
from hdstats.inference.directions import spread_of_candidates

_MOST_FACTORS, _MOST_CELLS, _MOST_OPERATIONS = 10, 2**23, 2**32
_ROTATIONS = 50


def hidden_factors(problem: Problem, candidates: Indices, *, rotated_too: bool = False) -> Floats:
    """Principal component scores: of the candidates that are constant within subjects, and of the others.

    A factor of many columns shows in any large share of them, so a very large design is sampled. Components of
    like size are mixtures of the factors; `rotated_too` adds the varimax rotation, which parts them again.
    """
    sample, n = problem.sample, problem.sample.n_rows
    most = min(_MOST_CELLS // n, max(_MOST_OPERATIONS // n**2, int((_MOST_OPERATIONS / n) ** 0.5)))
    X = sample.gather(spread_of_candidates(problem, candidates, max(most, 32)))
    if sample.subjects is None:
        return _principal_components(X, sample.freq_weights, rotated_too)
    by_subject = X[np.unique(sample.subjects, return_index=True)[1]]
    constant = is_constant_within(sample.subjects, X)
    between = _principal_components(by_subject[:, constant], np.ones(len(by_subject)), rotated_too)
    return np.hstack(
        [between[sample.subjects], _principal_components(X[:, ~constant], sample.freq_weights, rotated_too)]
    )


def _principal_components(X: Floats, freq_weights: Floats, rotated_too: bool) -> Floats:
    """The scores of those above the Marchenko-Pastur edge, which bounds the spectrum of independent columns."""
    n, roots = freq_weights.sum(), np.sqrt(freq_weights)[:, None]
    X = (X - freq_weights @ X / n)[:, np.ptp(X, axis=0) > 0] * roots
    if X.size == 0:
        return X
    X /= np.linalg.norm(X, axis=0)
    is_tall = X.shape[1] < len(X)
    values, vectors = np.linalg.eigh(X.T @ X if is_tall else X @ X.T)
    rank = np.count_nonzero(values > 1e-9 * values[-1])
    if rank <= len(values) / 2:  # the rows are not independent: genes times time have one value for each subject
        n = rank + 1
    # Noise passes the edge by two of its Tracy-Widom scales about once in a hundred times.
    rows, columns = np.sqrt(n - 1), np.sqrt(X.shape[1])
    edge = (rows + columns) * (rows + columns + 2 * np.cbrt(1 / rows + 1 / columns)) / rows**2
    leading = vectors[:, values > edge][:, ::-1][:, : min(_MOST_FACTORS, int(n) // 5)]
    scores = X @ leading if is_tall else leading
    if rotated_too and scores.shape[1] > 1:
        unit = scores / np.linalg.norm(scores, axis=0)
        scores = np.hstack([scores, unit @ _varimax(X.T @ unit)])
    return scores / roots


def _varimax(loadings: Floats) -> Floats:
    """The rotation under which each factor's squared loadings vary most (Kaiser 1958)."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(_ROTATIONS):
        rotated = loadings @ rotation
        U, _, Vt = np.linalg.svd(loadings.T @ (rotated * (rotated * rotated - np.mean(rotated * rotated, axis=0))))
        rotation = U @ Vt
    return rotation
