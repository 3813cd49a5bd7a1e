"""Covariances of estimates that trust only the independence of subjects, not the model's variances."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import summing
from hdstats.engine import Estimate, Likelihood, Sandwiches

_POWERS = {"CR0": 0.0, "CR2": 0.5, "CR3": 1.0}  # of (I - H)^-1
_EXACT = 1e-9  # of 1 - leverage
_SLIGHT = 0.01  # of a typical subject's squared influence
_MOST_UNSEEN = 0.05  # of a contrast's variance


@dataclass(frozen=True)
class Sandwich:
    """Each estimate's error is `influence`' e, for whitened errors e whose design has the orthonormal `basis`."""

    basis: Floats
    influence: Floats  # rows x coefficients, enlarged by what each subject's leverage hides of its errors
    residuals: Floats
    subjects: Indices | None
    plain: Floats  # the influence before it is enlarged
    unseen: Floats  # coefficients x directions that a subject fits exactly, so that no residual tells their variance
    exact: Floats | None = None  # rows x coefficients: `plain` times the errors, where the model knows better

    @classmethod
    def of(
        cls, likelihood: Likelihood, estimate: Estimate, cov_type: Sandwiches, *, by_row: bool = False
    ) -> "Sandwich":
        sample, fit = likelihood.sample, estimate.fit
        subspace = likelihood.span(fit.columns)
        subjects = None if by_row else sample.subjects
        if sample.width > 1:  # a row's linear predictors go together
            subjects = np.tile(np.arange(sample.n_rows) if subjects is None else subjects, sample.width)
        rows = likelihood.tests.linearize(subspace.basis, fit)
        sandwich = cls.of_rows(*rows, subspace.to_coefficients, subjects, sample.freq_weights, cov_type)
        if (exact := likelihood.tests.influences(subspace.basis, fit)) is None:
            return sandwich
        exact = exact @ subspace.to_coefficients.T
        return replace(sandwich, exact=exact / np.sqrt(sample.freq_weights)[:, None] if subjects is None else exact)

    @classmethod
    def of_rows(
        cls,
        design: Floats,
        residuals: Floats,
        to_coefficients: Floats,
        subjects: Indices | None,
        freq_weights: Floats,
        cov_type: Sandwiches,
    ) -> "Sandwich":
        """From a whitened design of full rank, and the matrix that turns its coordinates into coefficients."""
        (basis, R), power = np.linalg.qr(design), _POWERS[cov_type]
        if subjects is None:  # each repeat of a row is a subject
            hidden = 1 - np.sum(basis**2, axis=1) / freq_weights
            enlarged, residuals = basis * _enlargement(hidden, power)[:, None], residuals / np.sqrt(freq_weights)
            unseen = [basis[hidden <= _EXACT]]
        else:
            enlarged, order = np.empty_like(basis), np.argsort(subjects, kind="stable")
            sizes, unseen = np.bincount(subjects)[subjects[order]], []
            for size in np.unique(sizes):
                rows = order[sizes == size].reshape(-1, size)
                U, d, Vt = np.linalg.svd(basis[rows], full_matrices=False)
                enlarged[rows] = U * (d * _enlargement(1 - d**2, power))[:, None] @ Vt
                unseen.append(Vt[1 - d**2 <= _EXACT])
        transform = (to_coefficients @ np.linalg.pinv(R)).T
        return cls(
            basis, enlarged @ transform, residuals, subjects, basis @ transform, (np.vstack(unseen) @ transform).T
        )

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

    def hotelling_df(self, contrasts: Floats) -> float:
        """Those of the Wishart law whose cells vary as much in all as the contrasts' standardized covariance does,
        were the model right (Tipton and Pustejovsky 2015). For one contrast they are `degrees_of_freedom`.
        """
        standardized = np.linalg.solve(np.linalg.qr(self.plain @ contrasts.T)[1].T, contrasts) @ self.influence.T
        # Cell (s, t) is e' G_s G_t' e, where G_s'G_t = diag(own_st) - shared_s shared_t'.
        shared = np.stack([self._add @ (self.basis * each[:, None]) for each in standardized], axis=1)
        diagonal = self._add @ np.sum(standardized**2, axis=0)
        total = diagonal @ diagonal - 2 * diagonal @ np.sum(shared**2, axis=(1, 2))
        for s, influence in enumerate(standardized):
            own, products = self._add @ (standardized * influence).T, np.tensordot(shared, shared[:, s], (0, 0))
            total += np.sum(own * (own - 2 * np.einsum("itk,ik->it", shared, shared[:, s])))
            total += np.sum(products * (products + products.swapaxes(1, 2)))
        return max(len(contrasts) * (len(contrasts) + 1) / float(total), 1) if total > 1e-9 else 1

    @property
    def blind_spots(self) -> Floats:
        """Columns v such that the sandwich misses too much of a contrast c if |c v|^2 exceeds the model's variance."""
        return self.unseen / _MOST_UNSEEN**0.5

    def misses(self, contrasts: Floats) -> Mask:
        """Those that rest on what one subject fits exactly, as a comparison with an arm of one subject does."""
        return np.sum((contrasts @ self.blind_spots) ** 2, axis=1) > np.sum((self.plain @ contrasts.T) ** 2, axis=0)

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
    return np.where(hidden > _EXACT, np.maximum(hidden, _EXACT) ** -power, 0)
