"""Covariances of estimates that trust only the independence of subjects, not the model's variances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices
from hdstats.engine import Estimate, Likelihood, Sandwiches

_POWERS = {"CR0": 0.0, "CR2": 0.5, "CR3": 1.0}  # of (I - H)^-1
_SLIGHT = 0.01  # of a typical subject's squared influence


def summing(subjects: Indices, count: int | None = None) -> sparse.csc_array:
    """The matrix that adds up each subject's rows. `count` includes any last subjects that have none."""
    shape = None if count is None else (count, len(subjects))
    return sparse.csc_array((np.ones(len(subjects)), subjects, np.arange(len(subjects) + 1)), shape)


@dataclass(frozen=True)
class Sandwich:
    """Each estimate's error is `influence`' e, for whitened errors e whose design has the orthonormal `basis`."""

    basis: Floats
    influence: Floats  # rows x coefficients, enlarged by what each subject's leverage hides of its errors
    residuals: Floats
    subjects: Indices | None
    plain: Floats  # the influence before it is enlarged
    exact: Floats | None = None  # rows x coefficients: `plain` times the errors, where the model knows better

    @classmethod
    def of(
        cls, likelihood: Likelihood, estimate: Estimate, cov_type: Sandwiches, *, by_row: bool = False
    ) -> "Sandwich":
        sample, fit, power = likelihood.sample, estimate.fit, _POWERS[cov_type]
        subspace = likelihood.span(fit.columns)
        design, residuals = likelihood.tests.linearize(subspace.basis, fit)
        subjects = None if by_row else sample.subjects
        if subjects is not None:
            subjects = np.tile(subjects, sample.width)
        basis, R = np.linalg.qr(design)
        if subjects is None:  # each repeat of a row is a subject
            hidden = 1 - np.sum(basis**2, axis=1) / sample.freq_weights
            enlarged, residuals = basis * _enlargement(hidden, power)[:, None], residuals / np.sqrt(sample.freq_weights)
        else:
            enlarged, order = np.empty_like(basis), np.argsort(subjects, kind="stable")
            sizes = np.bincount(subjects)[subjects[order]]
            for size in np.unique(sizes):
                rows = order[sizes == size].reshape(-1, size)
                U, d, Vt = np.linalg.svd(basis[rows], full_matrices=False)
                enlarged[rows] = U * (d * _enlargement(1 - d**2, power))[:, None] @ Vt
        to_coefficients = (subspace.to_coefficients @ np.linalg.pinv(R)).T
        if (exact := likelihood.tests.influences(subspace.basis, fit)) is not None:
            exact = exact @ subspace.to_coefficients.T
            exact = exact / np.sqrt(sample.freq_weights)[:, None] if subjects is None else exact
        return cls(basis, enlarged @ to_coefficients, residuals, subjects, basis @ to_coefficients, exact)

    @cached_property
    def _add(self) -> sparse.csc_array:
        return summing(np.arange(len(self.basis)) if self.subjects is None else self.subjects)

    def _scores(self, contrasts: Floats) -> Floats:
        if self.exact is None:
            return self._add @ (self.influence @ contrasts.T * self.residuals[:, None])
        enlarged, plain = (self._add @ (each @ contrasts.T) ** 2 for each in (self.influence, self.plain))
        return self._add @ (self.exact @ contrasts.T) * np.sqrt((enlarged + 1e-300) / (plain + 1e-300))

    def covariance(self, contrasts: Floats) -> Floats:
        scores = self._scores(contrasts)
        return scores.T @ scores

    def degrees_of_freedom(self, contrasts: Floats) -> Floats:
        """Satterthwaite's for each contrast's variance, were the model right (Bell and McCaffrey 2002)."""
        result = []
        for influence in contrasts @ self.influence.T:
            # The variance is e' G G' e, where G'G = diag(own) - shared shared'.
            own, shared = self._add @ influence**2, self._add @ (self.basis * influence[:, None])
            overlap = np.sum(shared**2, axis=1)
            squares = own @ own - 2 * own @ overlap + np.sum((shared.T @ shared) ** 2)
            result.append(max((own.sum() - overlap.sum()) ** 2 / squares, 1) if squares > 0 else 1)
        return np.array(result)

    def squares_along(self, directions: Floats) -> Floats:
        """Each subject's squared residual along each of some directions."""
        return (self._add @ (directions * self.residuals[:, None])) ** 2

    def informing(self, contrast: Floats) -> tuple[Floats, float]:
        """How far each subject informs a contrast, from 0 to 1; and the mean share of its direction in those subjects
        that the fit leaves to the residuals.
        """
        if (key := contrast.tobytes()) not in self._informing:
            influence = self.plain @ contrast
            squares = np.maximum(self._add @ influence**2, 1e-150)
            fitted = np.sum((self._add @ (self.basis * influence[:, None])) ** 2, axis=1) / squares
            weights = np.minimum(squares / (_SLIGHT * (squares @ squares) / squares.sum()), 1)
            self._informing[key] = weights, max(float(weights @ (1 - fitted)), 1) / max(weights.sum(), 1)
        return self._informing[key]

    @cached_property
    def _informing(self) -> dict[bytes, tuple[Floats, float]]:
        return {}

    def largest_df(self, contrasts: Floats) -> Floats:
        """`degrees_of_freedom`, were the residuals the errors: far cheaper, and about as large or larger."""
        own = self._add @ (self.influence @ contrasts.T) ** 2
        return own.sum(axis=0) ** 2 / np.maximum(np.sum(own**2, axis=0), 1e-300)


def _enlargement(hidden: Floats, power: float) -> Floats:
    """A direction that is fitted exactly has no residual to enlarge."""
    return np.where(hidden > 1e-9, np.maximum(hidden, 1e-9) ** -power, 0)
