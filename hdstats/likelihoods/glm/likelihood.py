"""Generalized linear models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from hdstats._core import BoundedLoss, GLMLoss, Loss, Solver
from hdstats._typing import Floats, Indices
from hdstats.engine import Fit, Likelihood, Likelihoods, Maximum, Method, Nuisance, Subspace, Uncertainty
from hdstats.engine.subspace import coordinates_of, unpenalized_solver
from hdstats.families import Family
from hdstats.likelihoods.glm import dispersion
from hdstats.likelihoods.glm.boundary import Boundary
from hdstats.likelihoods.glm.tests import GLMTests


@dataclass(frozen=True)
class Generalized(Likelihood):
    """A path holds alpha fixed; an ordinary fit estimates it unless the family fixes it.

    With `overdispersion`, criteria and tests let counts vary more than the family says.
    """

    family: Family
    overdispersion: bool = True
    alpha: float = 0.0

    @property
    def tests(self) -> GLMTests[Any]:
        return GLMTests(self)

    @cached_property
    def _typical_mean(self) -> float:
        """The mean response, kept inside the family's range for a subset that holds one value."""
        mean, margin = self.sample.mean(self.sample.y), 0.5 / (self.sample.n_rows * self.sample.weight_unit + 1)
        if self.family.has_scale or 0 < mean < 1:
            return mean
        return 1 - margin if mean and self.family.is_binomial else mean or margin

    @cached_property
    def _boundary(self) -> Boundary | None:
        return Boundary(self.sample, self.family, self._typical_mean) if self.family.is_bounded else None

    def n_on_boundary(self, eta: Floats) -> int:
        """How many rows have a mean on the edge of its range."""
        if self._boundary is None:
            return 0
        return round(self.sample.freq_weights[self._boundary.touching(eta + self.sample.offset)].sum())

    def moments(self, eta: Floats, alpha: float) -> tuple[Floats, Floats, Floats]:
        """The family's, with a variance for the rows on the boundary too."""
        predictor = eta + self.sample.offset
        if self._boundary is None:
            return self.family.moments(predictor, alpha)
        return self.family.mean(predictor), *self.family.moments(self._boundary.inside(predictor), alpha)[1:]

    @cached_property
    def shift(self) -> float:
        """A start for the intercept at which every mean is in range."""
        if not self.sample.intercept:
            return 0.0
        offset, start = self.sample.offset, self.family.predictor(self._typical_mean)
        if self.family.link == "log":
            binomial, weights = self.family.is_binomial, self.sample.weights
            return start - float(offset.max() if binomial else special.logsumexp(offset, b=weights / len(offset)))
        return start - (self.sample.mean(offset) if self.family.is_binomial else float(offset.min()))

    @cached_property
    def typical_curvature(self) -> float:
        return self.mean_curvature(np.full(self.sample.n_rows, self.shift), Nuisance(alpha=self.alpha))

    def mean_curvature(self, eta: Floats, nuisance: Nuisance) -> float:
        return float(self.hessian_product(np.ones((len(eta), 1)), eta, nuisance).mean())

    def imputation_response(self, fit: Fit) -> Floats:
        """Under a log link, two logarithms each of the response and of what the offset alone expects.

        Their differences are log ratios, shrunk for small counts. They are orthogonalized, lest a ridge merge them.
        """
        y, offset = self.sample.y, self.sample.offset
        if self.family.is_binomial or self.family.link != "log" or not np.ptp(y):
            return y
        counts = [np.abs(y), np.exp(offset + self.shift)]
        logs = [np.log(each + share * self._typical_mean) for share in (0.5, 4) for each in counts]
        basis, triangle = np.linalg.qr(np.column_stack([np.ones(len(y)), *(each for each in logs if np.ptp(each))]))
        sizes = np.diag(triangle)[1:]
        return (basis[:, 1:] * sizes)[:, np.abs(sizes) > 1e-8]

    def conjugate_gap(self, fit: Fit, factor: float) -> float:
        """Under a canonical link it is a deviance. Under another the loss need not be convex, and this is NaN."""
        sample, family = self.sample, self.family
        if (family.name, family.link) not in (("binomial", "logit"), ("poisson", "log"), ("gamma", "inverse")):
            return np.nan
        eta = sample.eta(fit) + sample.offset
        return sample.mean(family.deviances(sample.y - factor * (sample.y - family.mean(eta)), eta, 0)) / 2

    @cached_property
    def may_overdisperse(self) -> bool:
        """Responses of 0 and 1 cannot. Those of a Poisson model, such as deaths by interval, vary less than it says."""
        if not self.overdispersion or self.family.has_scale:
            return False
        weighted = self.family.is_count and self.sample.precision.max() > 1  # it then claims a smaller variance
        return bool(weighted or np.any((self.sample.y != 0) & (self.sample.y != 1)))

    def has_valid_start(self) -> bool:
        return bool(np.isfinite(self.shift)) and self._is_in_range(np.full(1, self.shift))

    def _is_in_range(self, eta: Floats) -> bool:
        return bool(np.isfinite(self.deviance(eta, Nuisance())))

    def is_saturated(self, subspace: Subspace) -> bool:
        """A table of binomial counts may have a coefficient for each cell."""
        is_table = self.family.is_binomial and self.sample.precision.min() > 1
        return not (is_table and len(subspace.columns) <= self.sample.nobs) and super().is_saturated(subspace)

    def can_separate(self) -> bool:
        y = self.sample.y
        return not self.family.has_scale and bool(np.any((y == 0) | (y == 1) & self.family.is_binomial))

    def diverging(self, columns: Indices) -> Indices:
        """An intercept alone is finite unless every row has the same extreme outcome."""
        if columns.max(initial=-1) < self.sample.intercept and np.ptp(self.sample.y) > 0:
            return columns[:0]
        return super().diverging(columns)

    def _loss(self, alpha: float) -> Loss:
        sample, family = self.sample, self.family
        if self._boundary is not None:
            return self._boundary.loss(self.shift, alpha)
        return GLMLoss(sample.y, sample.weights, sample.offset + self.shift, family.name, family.link, alpha)

    def loss(self) -> Loss:
        return self._loss(self.alpha)

    def solve(self, solver: Solver, loss: Loss, lam: float, tolerance: float) -> tuple[bool, float]:
        if self._boundary is None:
            return super().solve(solver, loss, lam, tolerance)
        assert isinstance(loss, BoundedLoss)
        return self._boundary.solve(solver, loss, lam, tolerance)

    def nuisance(self, loss: Loss) -> Nuisance:
        return Nuisance(alpha=self.alpha)

    def deviance(self, eta: Floats, nuisance: Nuisance) -> float:
        sample = self.sample
        deviances = self.family.deviances(sample.y, eta + sample.offset, nuisance.alpha)
        return float(sample.weights @ deviances) * sample.weight_unit

    def held_out_loss(self, eta: Floats, fit: Fit, training_nobs: int) -> float:
        if self.family.is_binomial:  # one confident miss must not decide alone
            low, high = (self.family.predictor(mean) for mean in (1e-5, 1 - 1e-5))
            eta = np.clip(eta + self.sample.offset, low, high) - self.sample.offset
        elif self.family.is_bounded:
            eta = np.maximum(eta, self.family.predictor(1e-5 * self._typical_mean) - self.sample.offset)
        return self.deviance(eta, fit.nuisance) / (self.sample.n_rows * self.sample.weight_unit)

    def _count_likelihood(self, mu: Floats, rest: Floats, alpha: float) -> float:
        sample = self.sample
        if self.family.is_binomial:
            return float(sample.freq_weights @ dispersion.beta_binomial(sample.y, mu, rest, sample.precision, alpha))
        return float(sample.freq_weights * sample.precision @ dispersion.negative_binomial(sample.y, mu, alpha))

    def best_alpha(self, eta: Floats) -> float:
        """The negative binomial's or beta-binomial's, with the means held fixed."""
        mu, rest, _ = self.family.inverse(eta + self.sample.offset)
        smallest = 1e-4 / (self.sample.precision if self.family.is_binomial else self.sample.y + 1).max()
        return dispersion.best_alpha(lambda alpha: self._count_likelihood(mu, rest, alpha), smallest)

    def _excess(self, mu: Floats, alpha: float, free_alpha: float) -> Floats:
        """Each row's variance by the negative binomial or beta-binomial law at `free_alpha`, over that at alpha."""
        if self.family.is_binomial:
            return (1 + free_alpha * self.sample.precision) / (1 + free_alpha)
        return (1 + free_alpha * mu) / (1 + alpha * mu)

    def _likelihoods(self, eta: Floats, alpha: float) -> Likelihoods:
        sample, family = self.sample, self.family
        mu, rest, _ = family.inverse(eta + sample.offset)
        if family.has_scale:
            scale = max(self.deviance(eta, Nuisance()) / sample.nobs, 1e-24 * sample.weight_unit)
            if family.name == "gaussian":
                llf = -float(sample.freq_weights @ (1 + np.log(2 * np.pi * scale / sample.precision))) / 2
            else:  # at the dispersion deviance / n, as in R
                llf = float(sample.freq_weights @ dispersion.gamma(sample.y, mu, sample.precision / scale))
            return Likelihoods(llf, llf, 1)
        llf = self._count_likelihood(mu, rest, alpha)
        if self.may_overdisperse and not family.estimates_alpha and (free_alpha := self.best_alpha(eta)) > alpha:
            return Likelihoods(llf, self._count_likelihood(mu, rest, free_alpha), 1)
        return Likelihoods(llf, llf, int(family.estimates_alpha))

    def _scale(self, eta: Floats, alpha: float, df: float) -> float:
        """Pearson's estimate, which for counts is never below 1."""
        if not (self.family.has_scale or self.may_overdisperse) or self.family.estimates_alpha:
            return 1.0
        sample = self.sample
        mu, _, variance = self.moments(eta, alpha)
        squares = sample.precision * (sample.y - mu) ** 2 / variance
        if self.family.has_scale:
            return float(sample.freq_weights @ squares) / max(sample.nobs - df, 1)
        of_counts = variance * sample.precision if self.family.is_binomial else variance
        return max(dispersion.pearson(squares, of_counts, sample.freq_weights, df), 1.0)

    def evaluate(self, eta: Floats, nuisance: Nuisance, df: float) -> tuple[Likelihoods, float]:
        return self._likelihoods(eta, nuisance.alpha), self._scale(eta, nuisance.alpha, df)

    def hessian_product(self, columns: Floats, eta: Floats, nuisance: Nuisance) -> Floats:
        _, slope, variance = self.moments(eta, nuisance.alpha)
        return columns * (self.sample.weights * slope**2 / variance)[:, None]

    def _solve(self, basis: Floats, start: Floats, alpha: float) -> tuple[Floats, bool, float]:
        k = len(start)
        if k == 0:
            return start, True, 0.0
        loss = self._loss(alpha)
        solver = unpenalized_solver(basis, self.sample.weights, loss, start)
        converged, violation = self.solve(solver, loss, 0.0, 1e-12 * min(solver.residual_size, self._typical_size))
        return coordinates_of(solver, k), converged, violation

    @property
    def _typical_size(self) -> float:
        """The curvature that counts of this mean have, at most 1."""
        if self.family.has_scale:
            return np.inf
        mean = self._typical_mean
        return mean * (1 - mean) if self.family.is_binomial else min(mean, 1)

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        sample, basis = self.sample, subspace.basis
        coordinates, alpha = np.zeros(subspace.rank), self.family.alpha or 0.0
        if start is not None and start.converged:
            coordinates = subspace.coordinates(sample.eta(start) - self.shift, sample.weights)
            if not self._is_in_range(basis @ coordinates + self.shift):  # as a fit on other columns may leave it
                coordinates = np.zeros(subspace.rank)
        for _ in range(100):
            coordinates, converged, violation = self._solve(basis, coordinates, alpha)
            eta = basis @ coordinates + self.shift
            if not self.family.estimates_alpha:
                break
            previous, alpha = alpha, self.best_alpha(eta)
            if abs(alpha - previous) <= 1e-5 * alpha:
                break
        else:
            converged = False
        nuisance = Nuisance(alpha=alpha)
        likelihoods, scale = self.evaluate(eta, nuisance, subspace.rank)
        uncertainty = self._uncertainty(basis, eta, alpha, scale) if tests else None
        deviance = self.deviance(eta, nuisance)
        return Maximum(coordinates, nuisance, deviance, likelihoods, scale, converged, violation, uncertainty)

    def _uncertainty(self, basis: Floats, eta: Floats, alpha: float, scale: float) -> Uncertainty:
        sample = self.sample
        total_weight, df = sample.n_rows * sample.weight_unit, sample.nobs - basis.shape[1]
        curved = self.hessian_product(basis, eta, Nuisance(alpha=alpha))
        if self._boundary is not None and self.n_on_boundary(eta):
            # Fisher's information trusts the rows that chance put near the edge. The observed one does not.
            free = ~self._boundary.touching(eta + sample.offset)
            curved[free] = (basis * self._boundary.loss(0.0, alpha).curvatures(eta)[:, None])[free]
        curvatures, directions = np.linalg.eigh(basis.T @ curved / sample.n_rows)
        # The solver follows a separating direction until its gradient, and with it its curvature, is gone.
        flat = curvatures < (1e-8 * self._typical_size if self.can_separate() else 0)
        inverse = (directions[:, ~flat] / curvatures[~flat]) @ directions[:, ~flat].T
        covariance = scale * inverse / total_weight
        runaway = directions[:, flat] if flat.any() else None
        if self.family.estimates_alpha or not self.may_overdisperse:
            return Uncertainty(covariance, df if self.family.has_scale else np.inf, runaway=runaway)
        # One scale is too small where the excess variance grows with the mean. Where the sandwich under
        # that law says more, in whichever direction, it is used.
        free_alpha = self.best_alpha(eta) * sample.nobs / max(df, 1)
        if free_alpha > alpha and not flat.all():
            excess = self._excess(self.family.mean(eta + sample.offset), alpha, free_alpha)
            root = directions[:, ~flat] / np.sqrt(curvatures[~flat])
            scales, axes = np.linalg.eigh(root.T @ (basis.T * excess) @ curved @ root / sample.n_rows)
            root = root @ axes
            covariance = (root * np.maximum(scales, scale)) @ root.T / total_weight
        return Uncertainty(covariance, df if scale > 1 or free_alpha > alpha else np.inf, runaway=runaway)
