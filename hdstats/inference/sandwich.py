"""Covariances of estimates that trust only the independence of subjects, not the model's variances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices
from hdstats.fitting.likelihood import Likelihood
from hdstats.fitting.records import Estimate

UNBIASED, JACKKNIFE = 0.5, 1.0  # the powers of (I - H)^-1 in HC2 and HC3, or for clusters in CR2 and CR3


def summing(subjects: Indices) -> sparse.csr_array:
    """The matrix that adds up each subject's rows."""
    return sparse.csr_array((np.ones(len(subjects)), (subjects, np.arange(len(subjects)))))


@dataclass(frozen=True)
class Sandwich:
    """Each estimate's error is `influence`' e, for whitened errors e whose design has the orthonormal `basis`."""

    basis: Floats
    influence: Floats  # rows x coefficients, enlarged by what each subject's leverage hides of its errors
    residuals: Floats
    subjects: Indices | None
    plain: Floats  # the influence before it is enlarged

    @classmethod
    def of(cls, likelihood: Likelihood, estimate: Estimate, power: float) -> "Sandwich":
        sample, fit = likelihood.sample, estimate.fit
        subspace = likelihood.pool(fit.columns).span(fit.columns)
        design, residuals = likelihood.linearize(subspace.basis, fit)
        basis, R = np.linalg.qr(design)
        if sample.subjects is None:  # each repeat of a row is a subject
            hidden = 1 - np.sum(basis**2, axis=1) / sample.repeats
            enlarged, residuals = basis * _enlargement(hidden, power)[:, None], residuals / np.sqrt(sample.repeats)
        else:
            enlarged, order = np.empty_like(basis), np.argsort(sample.subjects, kind="stable")
            sizes = np.bincount(sample.subjects)[sample.subjects[order]]
            for size in np.unique(sizes):
                rows = order[sizes == size].reshape(-1, size)
                U, d, Vt = np.linalg.svd(basis[rows], full_matrices=False)
                enlarged[rows] = U * (d * _enlargement(1 - d**2, power))[:, None] @ Vt
        to_coefficients = (subspace.to_coefficients @ np.linalg.pinv(R)).T
        return cls(basis, enlarged @ to_coefficients, residuals, sample.subjects, basis @ to_coefficients)

    @cached_property
    def _add(self) -> sparse.csr_array:
        return summing(np.arange(len(self.basis)) if self.subjects is None else self.subjects)

    def _scores(self, contrasts: Floats) -> Floats:
        return self._add @ (self.influence @ contrasts.T * self.residuals[:, None])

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
        """The sum over subjects of the squared residual along each of some directions."""
        return np.sum((self._add @ (directions * self.residuals[:, None])) ** 2, axis=0)

    def unfitted(self, contrasts: Floats) -> Floats:
        """As two rows: the subjects that inform each contrast, and the mean share of its direction in each of them
        that the fit leaves to the residuals.
        """
        for contrast in contrasts:
            if (key := contrast.tobytes()) not in self._unfitted:
                influence = self.plain @ contrast
                squares = self._add @ influence**2
                fitted = np.sum((self._add @ (self.basis * influence[:, None])) ** 2, axis=1)
                informed = squares > 1e-12 * squares.max()
                count = max(int(informed.sum()), 1)
                self._unfitted[key] = count, max(np.sum(1 - fitted[informed] / squares[informed]), 1) / count
        return np.reshape([self._unfitted[contrast.tobytes()] for contrast in contrasts], (-1, 2)).T

    @cached_property
    def _unfitted(self) -> dict[bytes, tuple[int, float]]:
        return {}

    def most_freedom(self, contrasts: Floats) -> Floats:
        """`degrees_of_freedom`, were the residuals the errors: far cheaper, and about as large or larger."""
        own = self._add @ (self.influence @ contrasts.T) ** 2
        return own.sum(axis=0) ** 2 / np.maximum(np.sum(own**2, axis=0), 1e-300)


def _enlargement(hidden: Floats, power: float) -> Floats:
    """A direction that is fitted exactly has no residual to enlarge."""
    return np.where(hidden > 1e-9, np.maximum(hidden, 1e-9) ** -power, 0)
