"""Normal errors whose covariance has parameters."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Fit, Likelihoods, Maximum, Method, Nuisance, Subspace
from hdstats.likelihoods.gaussian.likelihood import Gaussian


@dataclass(frozen=True)
class Correlated(Gaussian):
    @property
    def best_method(self) -> Method:
        return "reml"

    @property
    def held_out_weights(self) -> Floats:
        return np.ones(self.sample.n_rows)

    @abstractmethod
    def _deviance_and_determinant(self, eta: Floats, nuisance: Nuisance) -> tuple[float, float]:
        """r'W^-1 r; and the log of W's determinant over that of the rows' own variances."""

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        return self._deviance_and_determinant(eta, nuisance)[0]

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        """-2 log density of new subjects, per row. Unlike squared error it weighs rows as the model does."""
        rss, log_determinant = self._deviance_and_determinant(eta, fit.nuisance)
        variance = max(fit.deviance, self.rounding_rss) / training_nobs
        total = log_determinant - self.log_precision + rss / variance
        return float(np.log(2 * np.pi * variance)) + total / self.sample.nobs

    def efficiencies(self, losses: Floats) -> Floats:
        """This loss is the logarithm of a variance, plus a constant."""
        return np.exp(losses.min() - losses)

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        rss, log_determinant = self._deviance_and_determinant(eta, nuisance)
        llf = self.log_likelihood(rss, self.sample.nobs, log_determinant)
        return Likelihoods(llf, llf, self.sample.covariance.n_parameters + 1), rss / self.sample.nobs

    def exact_fit(self, subspace: Subspace, theta: Floats, tests: bool) -> Maximum | None:
        """If the columns leave only rounding error, which says nothing about theta."""
        if subspace.mean_square * self.sample.n_rows * self.sample.weight_unit > self.rounding_rss:
            return None
        exact = self.least_squares(subspace, tests)
        likelihoods = Likelihoods(exact.likelihoods.llf, exact.likelihoods.llf, self.sample.covariance.n_parameters + 1)
        return Maximum(exact.coordinates, Nuisance(theta), 0.0, likelihoods, 0.0, uncertainty=exact.uncertainty)

    def with_residual(self, subspace: Subspace) -> Floats:
        """[X y], where the least-squares residual stands in for y, so that a good fit cancels no digits."""
        columns = np.empty((self.sample.n_rows, subspace.rank + 1), order="F")
        columns[:, :-1], columns[:, -1] = subspace.basis, self.response - subspace.basis @ subspace.least_squares
        return columns


def parameter_spread(hessian: Floats) -> Floats:
    """Columns whose outer products add up to the covariance of theta, from the Hessian of -2 llf.

    A direction without curvature is left out.
    """
    sizes = np.sqrt(np.abs(np.diag(hessian))) + 1e-100
    curvatures, directions = np.linalg.eigh(hessian / np.outer(sizes, sizes))
    curved = curvatures > 1e-8
    return directions[:, curved] / sizes[:, None] * np.sqrt(2 / curvatures[curved])
