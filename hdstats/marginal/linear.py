"""Linear and linear mixed models of a block of features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdstats._core import EffectsFactor
from hdstats._core.feature_fits import FeatureFits
from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.grouping import summing
from hdstats.covariance.random_effects import RandomEffects
from hdstats.inference.sandwich import Sandwich
from hdstats.marginal.estimates import Estimates
from hdstats.marginal.features import Block
from hdstats.marginal.layout import EXACT, FAILED, FEW_ROWS, PER_SUBJECT, Layout, screened
from hdstats.marginal.moderation import Prior

_HUGE_THETA, _SINGULAR, _ROUNDING = 1e4, 1e-3, 1e-5
_FLAT = 1e-6  # the least curvature in theta. A variance that the rows cannot tell then leaves its tests no df.
_MOST_PRIOR_DF = 1e4  # beyond it, rounding would hide the rows' part of the deviance


class Prepared(NamedTuple):
    """A block in the coordinates of the fits, in which all columns have mean squares near 1."""

    own: Floats  # features x (own columns, response) x rows, each less its regression on the shared columns
    weights: Floats  # features x rows, or one line for all; 0 in a gap
    ridges: Floats
    df: Floats  # of the residuals; 0 for a feature with a reason
    to_coefficients: Floats  # features x coefficients x coordinates, or one matrix for all
    offsets: Floats  # the coefficients of what was taken from the response
    units: Floats  # of the response
    nobs: Floats
    means: Floats
    reasons: dict[int, str]
    null_spaces: dict[int, Floats]


@dataclass(frozen=True)
class LinearFits:
    layout: Layout

    @cached_property
    def effects(self) -> RandomEffects | None:
        covariance = self.layout.likelihood.sample.covariance
        return covariance if isinstance(covariance, RandomEffects) else None

    @cached_property
    def _basis(self) -> tuple[Floats, Floats]:
        """Of the shared columns, with weighted mean squares 1; and the matrix from its coordinates to theirs."""
        roots, X = np.sqrt(self.layout.likelihood.sample.weights)[:, None], self.layout.X[:, ~self.layout.own]
        Q, R = np.linalg.qr(X * roots)
        return np.asfortranarray(Q / roots * len(X) ** 0.5), np.linalg.inv(R) * len(X) ** 0.5

    @property
    def cells_each(self) -> int:
        n, k = self.layout.X.shape
        d = 0 if self.effects is None else self.effects.n_parameters
        return n * (1 + int(self.layout.own.sum())) + k * k * (1 + d)

    def _prepared(self, block: Block, precisions: Floats | None) -> Prepared:
        layout, sample, (basis, to_shared) = self.layout, self.layout.likelihood.sample, self._basis
        values, observed, means, reasons = screened(block)
        (count, n), k, shared = values.shape, len(layout.own), basis.shape[1]
        if layout.are_responses:
            own = (values - sample.offset)[:, None]
            reasons = dict.fromkeys(self._once_for_each_subject(own[:, 0], observed), PER_SUBJECT) | reasons
        else:
            own = np.empty((count, k - shared + 1, n))
            own[:, :-1], own[:, -1] = values[:, None] * layout.X[:, layout.own].T, sample.y - sample.offset
        flat = own.reshape(-1, n)
        regressions, before = flat @ (basis * sample.weights[:, None] / n), np.einsum("gi,gi->g", flat, flat)
        flat -= regressions @ basis.T
        after = np.einsum("gi,gi->g", flat, flat)
        sizes = np.where(after > 1e-24 * before, np.sqrt(after / n), np.inf)
        flat /= sizes[:, None]
        sizes, regressions = sizes.reshape(count, -1), regressions.reshape(*own.shape[:2], shared) @ to_shared.T
        reasons = dict.fromkeys(np.flatnonzero(np.isinf(sizes[:, -1])).tolist(), EXACT) | reasons
        sizes[np.isinf(sizes)] = 1
        T, offsets = np.zeros((1 if layout.are_responses else count, k, k)), np.zeros((count, k))
        T[:, ~layout.own, :shared], offsets[:, ~layout.own] = to_shared, regressions[:, -1]
        if not layout.are_responses:
            T[:, ~layout.own, shared:] = -regressions[:, :-1].swapaxes(1, 2) / sizes[:, None, :-1]
            T[:, layout.own, shared:] = np.eye(k - shared) / sizes[:, None, :-1]

        weights, is_complete = (sample.precision * sample.freq_weights)[None], np.asarray(observed.all(axis=1))
        if not is_complete.all():
            weights = weights * observed
        ridges, null_spaces, nobs = np.zeros((1, k + 1, k + 1)), {}, observed @ sample.freq_weights
        df = nobs - k
        for feature, null_space in _null_spaces(basis, own[:, :-1], observed, is_complete, sample.weights).items():
            ridges = ridges if len(ridges) == count else np.zeros((count, k + 1, k + 1))
            ridges[feature, :k, :k] = null_space @ null_space.T * n * sample.weight_unit
            null_spaces[feature] = T[feature % len(T)] @ null_space / np.sqrt(n * sample.weight_unit)
            df[feature] += null_space.shape[1]
        reasons = dict.fromkeys(np.flatnonzero(df < 1).tolist(), FEW_ROWS) | reasons
        df[list(reasons)] = 0
        weights = weights if precisions is None else weights * np.where(observed, precisions, 0)
        return Prepared(own, weights, ridges, df, T, offsets, sizes[:, -1], nobs, means, reasons, null_spaces)

    def _once_for_each_subject(self, values: Floats, observed: Mask) -> list[int]:
        """The features of a mixed model that leave it no error variance, such as a baseline assay's."""
        if self.effects is None:
            return []
        subjects = self.effects.subjects
        add, seen = summing(subjects), values * observed
        means = (add @ seen.T) / np.maximum(add @ observed.T, 1)
        within = seen - means[subjects].T * observed
        return np.flatnonzero(np.sum(within**2, axis=1) <= 1e-24 * np.sum(seen**2, axis=1)).tolist()

    def _solver(self, multiple: float = 1.0) -> FeatureFits:
        blocking, start = (None, np.empty(0)) if self.effects is None else (self.effects.blocking, self.effects.start)
        unit = self.layout.likelihood.sample.weight_unit**0.5
        return FeatureFits(self._basis[0], int(self.layout.own.sum()), blocking, start * multiple / unit)

    def error_variances(self, block: Block, precisions: Floats | None = None) -> tuple[Floats, Floats, Floats]:
        """What is left once the random effects are fitted as fixed ones; its df; and the features' means.

        They are so fitted under a huge theta. There det W det X'W^-1 X grows as theta to twice the number of
        dimensions that they add to X.
        """
        found = self._prepared(block, precisions)
        slight = 1e-9 * found.df  # so that the gradient is the determinants' alone
        converged, theta, _, rss, _, gradients, *_ = self._solver(_HUGE_THETA).fit(*found[:3], slight, False)
        df = np.rint(found.df - np.sum(theta * gradients, axis=1)) * converged
        return np.divide(rss * found.units**2, df, out=np.full(len(df), np.nan), where=df > 0), df, found.means

    def fitted_values(self, block: Block) -> Floats:
        """Of responses, by least squares on the fixed effects. Gaps count as the feature's mean."""
        sample, basis = self.layout.likelihood.sample, self._basis[0]
        return (screened(block)[0] - sample.offset) @ (
            basis * sample.weights[:, None] / len(basis)
        ) @ basis.T + sample.offset

    def fit(self, block: Block, precisions: Floats | None = None, prior: Prior | None = None) -> Estimates:
        """A mixed model's `prior` joins its deviance, so that theta and the tests' df allow for it."""
        found = self._prepared(block, precisions)
        ridges, df, T, units = found.ridges, found.df, found.to_coefficients, found.units
        if prior is not None:
            ridges, extra = np.repeat(ridges, len(df) // len(ridges), axis=0), min(prior.df, _MOST_PRIOR_DF)
            ridges[:, -1, -1], df = extra * prior.variance / units**2, np.where(df > 0, df + extra, 0)
        if self.effects is None and self.layout.are_responses and len(found.weights) == len(ridges) == 1:
            (count, k), weights = found.offsets.shape, found.weights[0]
            converged, theta, coordinates = df > 0, np.empty((count, 0)), np.zeros((count, k))
            rss, inverses = found.own[:, 0] ** 2 @ weights, np.eye(k)[None] / weights.sum()
            hessians, slopes = np.empty((count, 0, 0)), np.empty((count, 0, k, k))
        else:
            flags, theta, coordinates, rss, inverses, _, hessians, slopes = self._solver().fit(
                *found[:2], ridges, df, True
            )
            converged = flags > 0
        reasons = dict.fromkeys(np.flatnonzero(~converged).tolist(), FAILED)
        reasons |= dict.fromkeys(np.flatnonzero(converged & (rss < 1e-20 * found.weights.sum(axis=1))).tolist(), EXACT)
        reasons |= found.reasons
        df = df.copy()
        df[list(reasons)], coordinates[list(reasons)], theta[list(reasons)] = np.nan, np.nan, np.nan
        scales, coefficients = (
            rss * units**2 / df,
            found.offsets + (T @ coordinates[:, :, None])[:, :, 0] * units[:, None],
        )
        curvatures, axes = np.linalg.eigh(hessians)
        slopes = np.einsum("gab,gaij->gbij", axes / np.sqrt(np.maximum(curvatures, _FLAT))[:, None], slopes)
        shapes, sensitivities = T @ inverses @ T.swapaxes(1, 2), T[:, None] @ slopes @ T.swapaxes(1, 2)[:, None]
        shape_of, no_caps = np.arange(len(df)) % len(shapes), np.empty((len(df), 0))
        on_boundary = np.zeros(len(df), dtype=bool) if prior is None else self._is_singular(np.nan_to_num(theta))
        blind_spots = {feature: each / _ROUNDING for feature, each in found.null_spaces.items()}
        described = theta, scales, found.nobs, found.means, reasons, blind_spots, on_boundary
        estimates = Estimates(coefficients, scales, shapes, shape_of, sensitivities, df, no_caps, *described)
        return estimates if self.layout.clusters is None else self._robust(estimates, found, coordinates)

    def _is_singular(self, theta: Floats) -> Mask:
        assert self.effects is not None
        roots = np.column_stack([theta, np.zeros(len(theta))])[:, self.effects.pattern]
        return (
            np.abs(np.linalg.eigvalsh(roots)).min(axis=1) * self.layout.likelihood.sample.weight_unit**0.5 < _SINGULAR
        )

    def _robust(self, estimates: Estimates, found: Prepared, coordinates: Floats) -> Estimates:
        """With the CR2 sandwich for the model's covariance, and Bell and McCaffrey's df for each coefficient."""
        (count, k), basis, sample = coordinates.shape, self._basis[0], self.layout.likelihood.sample
        shapes, caps, sandwich = np.full((count, k, k), np.nan), np.full((count, k), np.nan), None
        is_shared, blind_spots = len(estimates.shapes) == 1, dict(estimates.blind_spots)
        for feature in np.flatnonzero(np.isfinite(estimates.df)).tolist():
            X, weights = np.column_stack([basis, found.own[feature].T]), found.weights[feature % len(found.weights)]
            X[:, -1] -= X[:, :-1] @ coordinates[feature]
            if self.effects is None:
                X *= np.sqrt(weights)[:, None]
            else:
                X = EffectsFactor(self.effects.blocking, estimates.theta[feature], np.maximum(weights, 1e-100)).whiten(
                    X
                )
            if sandwich is None or not is_shared:
                T, design = found.to_coefficients[feature % len(found.to_coefficients)], X[:, :-1]
                if feature in found.null_spaces:
                    independent = np.linalg.svd(design, full_matrices=False)[2][
                        : k - found.null_spaces[feature].shape[1]
                    ].T
                    T, design = T @ independent, design @ independent
                sandwich = Sandwich.of_rows(design, X[:, -1], T, sample.clusters, sample.freq_weights, "CR2")
                df = sandwich.degrees_of_freedom(np.eye(k))
            shapes[feature], caps[feature] = replace(sandwich, residuals=X[:, -1]).covariance(np.eye(k)), df
            if sandwich.unseen.size:
                blind_spots[feature] = np.hstack([blind_spots.get(feature, np.empty((k, 0))), sandwich.blind_spots])
        shapes *= (found.units**2 / estimates.scales)[:, None, None]
        caps = np.fmin(caps, np.transpose([estimates.single(each)[2] for each in np.eye(k)]))
        robust = replace(estimates, shapes=shapes, shape_of=np.arange(count), sensitivities=np.empty((count, 0, k, k)))
        return replace(robust, df_caps=caps, blind_spots=blind_spots)


def _null_spaces(basis: Floats, own: Floats, observed: Mask, is_complete: Mask, weights: Floats) -> dict[int, Floats]:
    """Orthonormal directions that a feature's rows cannot estimate, for the features that have any."""
    doubtful: Indices = np.flatnonzero(~is_complete | (own.shape[1] > 0))
    found, (n, shared) = {}, basis.shape
    for part in np.array_split(doubtful, 1 + len(doubtful) * n * (shared + own.shape[1]) // 2**21):
        X = np.concatenate([np.broadcast_to(basis.T, (len(part), shared, n)), own[part]], axis=1)
        gram = X * (observed[part] * weights / n)[:, None] @ X.swapaxes(1, 2)
        singular = np.flatnonzero(np.linalg.eigvalsh(gram).min(axis=1, initial=1) < 1e-11)
        for feature, values, vectors in zip(part[singular].tolist(), *np.linalg.eigh(gram[singular]), strict=True):
            found[feature] = vectors[:, values < 1e-11]
    return found
