"""The regression with its gaps integrated out.

Given its observed cells, a row's response is normal about the conditional means' prediction, with the variance
sigma^2 / weight + beta' C beta, where C is the covariance of its gaps. That is weighted least squares.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from hdstats._typing import Floats
from hdstats.bayesian.gaussian import MissingBlock
from hdstats.engine import Fit, Problem, Sample
from hdstats.likelihoods.gaussian.likelihood import Linear

_ROWS_PER_COEFFICIENT = 5


@dataclass(frozen=True)
class Regression:
    """`problem` has conditional means in its gaps. `blocks` are in units of `scales`."""

    problem: Problem
    blocks: list[MissingBlock]
    scales: Floats

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @property
    def least_sigma(self) -> float:
        """Below this, an error is rounding."""
        return 1e-8 * self.problem.likelihood.response_scale * self.sample.weight_unit**0.5

    def missing_variances(self, fit: Fit) -> Floats:
        """Each row's beta' C beta."""
        slopes, variances = self._slopes(fit), np.zeros(self.sample.n_rows)
        for block in self.blocks:
            variances[block.rows] = block.variances_of(slopes[block.columns])
        return variances

    def row_weights(self, fit: Fit, sigma: float) -> Floats:
        """The inverse variances of the rows, in units of sigma^2.

        The coefficients' own error, which the best-observed rows decide, is added to sigma^2. Without it, a few
        rows that lack no signal could be fitted exactly, and take all the weight.
        """
        sample = self.sample
        from_missing = sample.precision * self.missing_variances(fit)
        best = np.sort(from_missing)[: _ROWS_PER_COEFFICIENT * len(fit.columns) + 1]
        noise = sigma**2 + best.mean() * len(fit.columns) / sample.n_rows
        return sample.precision / (1 + from_missing / noise)

    def residuals(self, fit: Fit) -> Floats:
        return self.problem.likelihood.tests.working_residuals(fit)

    def error_variance(self, fit: Fit, df: float) -> float:
        """The sigma^2 at which the squared residuals, each over its variance, sum to df."""
        precision, least = self.sample.precision, self.least_sigma**2
        squares, from_missing = precision * self.residuals(fit) ** 2, precision * self.missing_variances(fit)

        def excess(log_variance: float) -> float:
            return float(np.sum(squares / (np.exp(log_variance) + from_missing))) - df

        if excess(np.log(least)) <= 0:
            return least
        return float(np.exp(optimize.brentq(excess, np.log(least), np.log(2 * squares.sum() / df))))

    def log_likelihood(self, fit: Fit, variance: float) -> float:
        variances = variance / self.sample.precision + self.missing_variances(fit)
        return -float(np.sum(np.log(2 * np.pi * variances) + self.residuals(fit) ** 2 / variances)) / 2

    def imputed(self, fit: Fit, variance: float) -> Floats:
        """X, with the gaps' means given the response too: C beta shares out a part of each row's residual."""
        X = self.sample.gather(np.arange(self.sample.intercept, self.sample.n_columns))
        slopes = self._slopes(fit)
        surprises = self.residuals(fit) / (variance / self.sample.precision + self.missing_variances(fit))
        for block in self.blocks:
            covariances = self.scales[block.columns] * block.times(slopes[block.columns])
            X[block.cells] += covariances * surprises[block.rows, None]
        return X

    def _slopes(self, fit: Fit) -> Floats:
        return fit.dense(self.sample.n_columns)[int(self.sample.intercept) :] * self.scales


def reweighted(problem: Problem, row_weights: Floats) -> Problem:
    return replace(problem, likelihood=Linear(replace(problem.sample, precision=row_weights)))
