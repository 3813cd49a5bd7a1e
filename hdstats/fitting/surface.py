"""The likelihood of a generalized mixed model, as a function of all its parameters."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg

from hdstats._typing import Floats
from hdstats.fitting.quadrature import integrate
from hdstats.fitting.quasi_newton import QuasiNewton, differenced

if TYPE_CHECKING:
    from hdstats.fitting.laplace import GeneralizedMixed

# On the link's scale, where it leaves the rows no chance of their own. Laplace's value may still have a minimum
# beyond, but as an artefact.
RUNAWAY_THETA = 20


class Surface:
    """The negative log-likelihood at x: coordinates in a basis, then theta, then the root of any alpha to estimate."""

    def __init__(
        self, model: "GeneralizedMixed", basis: Floats, offset: Floats, nuisance: Floats, points: int = 1
    ) -> None:
        self.model, self.basis, self.offset, self.points = model, basis, offset, points
        self.laplace, self.k, self.alpha = model.laplace(nuisance), basis.shape[1], float(nuisance[0])
        self.free_alpha, self.d = model.family.estimates_alpha, model.structure.n_parameters
        self.saturated = model.saturated_llf(self.alpha)

    def point(self, coordinates: Floats, nuisance: Floats) -> Floats:
        return np.concatenate([coordinates, nuisance[1:], [nuisance[0] ** 0.5] * self.free_alpha])

    def nuisance(self, x: Floats) -> Floats:
        return np.append(x[-1] ** 2 if self.free_alpha else self.alpha, x[self.k : self.k + self.d])

    def minimize(self, x: Floats, precision: float) -> tuple[Floats, bool]:
        pattern = self.model.structure.pattern
        if self.free_alpha:
            pattern = np.pad(pattern, (0, 1), constant_values=-1)
            pattern[-1, -1] = self.d
        optimizer = QuasiNewton(pattern, 2 * RUNAWAY_THETA, precision)
        return optimizer.minimize(self, x, lambda: self.basis.T @ self.laplace.factor.solve(self.basis))

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        eta, theta, by_root = self.basis @ x[: self.k] + self.offset, x[self.k : self.k + self.d], []
        if self.free_alpha:
            step = 1e-4 * (0.1 + abs(x[-1]))
            above, below = (self._at(eta, theta, (x[-1] + move) ** 2)[0] for move in (step, -step))
            by_root = [(above - below) / (2 * step)]
        value, residual, by_theta = self._at(eta, theta, x[-1] ** 2)
        return value, np.concatenate([-residual @ self.basis, by_theta, by_root])

    def _at(self, eta: Floats, theta: Floats, alpha: float) -> tuple[float, Floats, Floats]:
        if self.free_alpha:
            self.laplace.set_alpha(alpha)
            self.saturated = self.model.saturated_llf(alpha)
        if self.points > 1:
            value, residual, by_theta = integrate(self.laplace, self.model.structure.subjects, self.points, eta, theta)
        else:
            (value, by_theta), residual = self.laplace.at(eta, theta), np.asarray(self.laplace.residual)
        return value - self.saturated, residual, by_theta

    def covariance(self, x: Floats, excess: Floats) -> Floats:
        """The coefficients' block of the inverse Hessian, plus what the rows' excess variance adds to it."""
        k, hessian = self.k, differenced(self, x, range(len(x)))
        hessian = (hessian + hessian.T) / 2
        # A variance on the boundary can leave flat directions, which the coefficients do not depend on.
        information = (
            hessian[:k, :k] - hessian[:k, k:] @ scipy.linalg.pinvh(hessian[k:, k:], rtol=1e-8) @ hessian[k:, :k]
        )
        self(x)
        curved = self.laplace.factor.solve(self.basis)
        if np.linalg.eigvalsh(information).min(initial=1) <= 0:
            information = self.basis.T @ curved
        covariance = np.linalg.inv(information)
        influence = curved @ covariance * np.sqrt((excess - 1) / np.maximum(self.laplace.information, 1e-300))[:, None]
        return covariance + influence.T @ influence
