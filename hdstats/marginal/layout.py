"""What the models of all features share."""

from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats, Indices, Mask
from hdstats.engine import Likelihood
from hdstats.inference.sandwich import Sandwich
from hdstats.marginal.features import Block

CONSTANT, INFINITE, EMPTY = "It is constant.", "It has infinite values.", "All its values are missing."
FEW_ROWS, EXACT, FAILED = "It has too few values.", "The model fits it exactly.", "Its fit did not converge."
PER_SUBJECT = "It does not vary within subjects. Fit it on one row for each subject, without random effects."


@dataclass(frozen=True)
class Layout:
    """The model of one feature, on a dense design without its aliased columns.

    If the features are predictors, the columns that hold one are `own`: there the design has what it is multiplied by.
    """

    likelihood: Likelihood
    X: Floats  # with any intercept
    own: Mask
    is_linear: bool
    probe: Floats  # made-up values of a feature

    @property
    def are_responses(self) -> bool:
        return not self.own.any()

    @property
    def clusters(self) -> Indices | None:
        return self.likelihood.sample.clusters

    @property
    def sandwich(self) -> Sandwich | None:
        """Of the design alone, if there are clusters."""
        if self.clusters is None:
            return None
        sample, (n, k) = self.likelihood.sample, self.X.shape
        design = np.where(self.own, self.X * self.probe[:, None], self.X) * np.sqrt(sample.weights)[:, None]
        return Sandwich.of_rows(design, np.zeros(n), np.eye(k), self.clusters, sample.freq_weights, "CR2")


def screened(block: Block) -> tuple[Floats, Mask, Floats, dict[int, str]]:
    """The values with a feature's mean in its gaps, which cells were observed, the means, and any reason for no fit.

    A feature with a reason has only zeros.
    """
    values, reasons = block.values, dict(block.reasons)
    with np.errstate(invalid="ignore"):
        observed, means = np.ones(values.shape, dtype=bool), values.mean(axis=1)
    if (odd := np.flatnonzero(~np.isfinite(means))).size:
        values, observed[odd] = values.copy(), np.isfinite(values[odd])
        counts, infinite = observed[odd].sum(axis=1), np.isinf(values[odd]).any(axis=1)
        means[odd] = np.where(observed[odd], values[odd], 0).sum(axis=1) / np.where(counts > 0, counts, np.nan)
        reasons = (
            dict.fromkeys(odd[counts == 0].tolist(), EMPTY) | dict.fromkeys(odd[infinite].tolist(), INFINITE) | reasons
        )
        values[odd] = np.where(observed[odd], values[odd], means[odd, None])
    constant = np.ptp(values, axis=1) <= 1e-14 * np.abs(means)
    if reasons := dict.fromkeys(np.flatnonzero(constant).tolist(), CONSTANT) | reasons:
        values = values.copy()
        values[list(reasons)] = 0
    return values, observed, means, reasons
