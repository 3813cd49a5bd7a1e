"""How far each row is from each component's line, fitted without that row."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hdstats._typing import Floats, Mask
from hdstats.engine import Sample
from hdstats.mixtures.scoring import Refit

_BLIND = 1e4  # a prediction's variance, over the error's


@dataclass(frozen=True)
class Deletions:
    """The axes are component and row."""

    errors: Floats  # absolute
    t: Floats  # these over their standard errors: a row is no outlier for lying where a line is extrapolated
    chances: Floats  # Bonferroni p-values, over the rows
    blind: Mask  # no other row of the component informs a coefficient that this row needs, as for a rare level


def deletions(refit: Refit, sample: Sample, shares: Floats, excluded: Mask) -> Deletions:
    """For all rows of a sample, those `excluded` from the refit too. By their `shares`, equal rows count as one."""
    memberships = refit.solution.components.expect(sample)[0] * ~excluded
    errors, t, df, spread = np.swapaxes(
        [_from_line(sample, sample.gather(own), shares, memberships[k]) for k, own in enumerate(refit.model.columns)],
        0,
        1,
    )
    return Deletions(errors, t, 2 * special.stdtr(df, -t) * shares.sum(), spread > _BLIND)


def _from_line(sample: Sample, X: Floats, shares: Floats, membership: Floats) -> list[Floats]:
    """By weighted least squares. With leverage h, deletion divides a row's error and its fit's variance by 1 - h."""
    precision, y = sample.precision, sample.y - sample.offset
    weights = membership * shares * precision
    if sample.intercept:
        y, X[:, 1:] = y - weights @ y / weights.sum(), X[:, 1:] - weights @ X[:, 1:] / weights.sum()
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    # The ridge gives a huge variance to a prediction that the component's rows cannot make.
    solved = np.linalg.solve((X.T * weights) @ X + 1e-12 * weights.mean() * np.eye(X.shape[1]), X.T)
    errors, spread = y - X @ (solved @ (weights * y)), precision * np.sum(X.T * solved, axis=0)
    free, total = np.maximum(1 - membership * spread, 1e-12), weights @ errors**2
    df = np.maximum(membership @ shares - membership - X.shape[1], 0.1)
    variances = np.maximum(total - membership * precision * errors**2 / free, 1e-14 * total + 1e-300) / df
    errors, spread = np.abs(errors) / free, spread / free
    return [errors, errors * np.sqrt(precision / (1 + spread)) / np.sqrt(variances), df, spread]
