"""The likelihood of a generalized mixed model, as a function of all its parameters."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg
from scipy import special

from hdstats._core.quadrature import Quadrature
from hdstats._typing import Floats, Indices
from hdstats.covariance.random_effects import RandomEffects
from hdstats.engine import Nuisance, QuasiNewton, differenced

if TYPE_CHECKING:
    from hdstats.likelihoods.glmm.integrated import Integrated

# On the link's scale, where it leaves the rows no chance of their own. Laplace's value may still have a minimum
# beyond, but as an artefact.
RUNAWAY_THETA = 20

# A rule has converged if the next moves the log-likelihood by less than this, as it does the change from moving any
# parameter by a tenth. So likelihoods on different rules can be compared. The finest rule only has to come close.
_CONVERGED, _CLOSE = 1e-3, 0.1
# Each has about half as many points again as the last, so that their difference measures the coarser one's error.
_POINTS = (5, 7, 11, 15, 21, 31, 45, 67, 101, 151, 227)
_MOST_NODES = 101**2


class LaplaceObjective:
    """The negative log-likelihood at x: coordinates in a basis, then the model's packed parameters."""

    def __init__(self, model: "Integrated", basis: Floats, offset: Floats, nuisance: Nuisance, points: int = 1) -> None:
        self.model, self.basis, self.offset = model, basis, offset
        self.laplace, self.k = model.laplace(nuisance, points=points), basis.shape[1]
        self.optimizer = QuasiNewton(widened(model.effects.pattern, len(model.pack(nuisance))), 2 * RUNAWAY_THETA, 1e-6)
        self._use(points)

    def _use(self, points: int) -> None:
        self.points = points
        if isinstance(self.laplace, Quadrature):
            self.laplace.set_rule(*rule(points))

    def point(self, coordinates: Floats, nuisance: Nuisance) -> Floats:
        return np.concatenate([coordinates, self.model.pack(nuisance)])

    def nuisance(self, x: Floats) -> Nuisance:
        return self.model.unpack(x[self.k :])

    def minimize(self, x: Floats, precision: float) -> tuple[Floats, bool]:
        self.optimizer.precision = precision
        return self.optimizer.minimize(self, x, lambda: self.basis.T @ self.laplace.factor.solve(self.basis))

    def minimize_integral(self, x: Floats, precision: float) -> tuple[Floats, bool]:
        """The same, on the coarsest rule that has converged at the minimum."""
        counts = point_counts(self.model.effects)
        self.refine(x)
        while True:
            points, (found, converged) = self.points, self.minimize(x, precision)
            if converged and not self.model.runs_away(self.nuisance(found)):
                x, error = found, self.refine(found)
                if self.points == points:
                    return x, error < _CLOSE
            elif points >= counts[-2]:
                return found, False
            else:  # a coarse rule may have no minimum where the integral has one
                self._use(counts[min(counts.index(points) + 3, len(counts) - 2)])

    def refine(self, x: Floats) -> float:
        """Take finer rules until one has converged at x. Return the last change."""
        current, counts = self.points, point_counts(self.model.effects)
        self._use(min(current, counts[-2]))
        coarse, error = self(x), np.inf
        for points in counts[counts.index(self.points) + 1 :]:
            previous = self.points
            self._use(points)
            fine = self(x)
            error = max(abs(fine[0] - coarse[0]), np.abs((fine[1] - coarse[1]) * (1 + np.abs(x))).max() / 10)
            if error < _CONVERGED:
                self._use(max(previous, current))
                break
            coarse = fine
        return error

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        value, gradient = self.model.negative_llf(self.laplace, self.basis @ x[: self.k] + self.offset, x[self.k :])
        return value, np.concatenate([-np.asarray(self.laplace.residual) @ self.basis, gradient])

    def covariance(self, x: Floats, excess: Floats) -> Floats:
        """The coefficients' block of the inverse Hessian, plus what the rows' excess variance adds to it."""
        k, hessian = self.k, differenced(self, x, range(len(x)))
        hessian = (hessian + hessian.T) / 2
        # A variance on the boundary can leave flat directions, which the coefficients do not depend on.
        of_variances = scipy.linalg.pinvh(hessian[k:, k:], rtol=1e-8)
        information = hessian[:k, :k] - hessian[:k, k:] @ of_variances @ hessian[k:, :k]
        self(x)
        curved = self.laplace.factor.solve(self.basis)
        if np.linalg.eigvalsh(information).min(initial=1) <= 0:
            information = self.basis.T @ curved
        covariance = np.linalg.inv(information)
        weights = (excess - 1) / np.maximum(self.laplace.rows.information, 1e-300)
        influence = curved @ covariance * np.sqrt(weights)[:, None]
        return covariance + influence.T @ influence

    def variance_errors(self, x: Floats) -> tuple[Floats, Floats]:
        """The regression of the parameters' errors on those of the coordinates, and the covariance of what is left."""
        columns = differenced(self, x, range(self.k, len(x)))
        inverse = scipy.linalg.pinvh((columns[self.k :] + columns[self.k :].T) / 2, rtol=1e-8)
        return -inverse @ columns[: self.k].T, inverse


def widened(pattern: Indices, size: int) -> Indices:
    """theta's pattern, with the rows' own parameters after it on the diagonal, so that `size` are laid out in all."""
    own = np.arange(pattern.max() + 1, size)
    wide = np.full((len(pattern) + len(own),) * 2, -1, dtype=np.intp)
    wide[: len(pattern), : len(pattern)] = pattern
    np.fill_diagonal(wide[len(pattern) :, len(pattern) :], own)
    return wide


def can_integrate(effects: RandomEffects) -> bool:
    """Several factors do not split into an integral for each subject, and three effects need too many nodes."""
    return len(effects.groupings) == 1 and len(effects.pattern) <= 2


def point_counts(effects: RandomEffects) -> list[int]:
    """The numbers of points for each effect to try in turn."""
    return [points for points in _POINTS if points ** len(effects.pattern) <= _MOST_NODES]


@cache
def rule(points: int) -> tuple[Floats, Floats]:
    """The nodes t for a standard normal variable, and the logs of their masses times exp(t^2 / 2)."""
    nodes, masses = special.roots_hermitenorm(points)
    return nodes, np.log(masses / np.sqrt(2 * np.pi)) + nodes**2 / 2
