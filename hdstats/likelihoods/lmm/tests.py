"""Tests in a linear mixed model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg

from hdstats.engine import Estimate, VarianceDerivatives
from hdstats.likelihoods.gaussian.likelihood import GaussianTests
from hdstats.likelihoods.lmm.traces import effects_design, patterns, traces

if TYPE_CHECKING:
    from hdstats.likelihoods.lmm.likelihood import Mixed


@dataclass(frozen=True)
class MixedTests(GaussianTests):
    likelihood: "Mixed"

    def variance_derivatives(self, estimate: Estimate) -> VarianceDerivatives:
        """W is the inverse of REML's expected information, as in pbkrtest.

        V is linear in the effects' variances and covariances, with derivatives V_i = Z E_i Z'. The last parameter
        multiplies all of V, so that its derivative is V itself. For B'B = V^-1 and H_i = B V_i V^-1 X, then,
        P_i = -(B X)' H_i and Q_ij = H_i' H_j.
        """
        likelihood, fit = self.likelihood, estimate.fit
        sample, effects, metric = likelihood.sample, likelihood.effects, likelihood.metric(fit.nuisance)
        subspace, Z = likelihood.span(fit.columns), effects_design(effects)
        # In this basis X'V^-1 X = I, for the V of the core's weights and a scale of 1.
        to_basis = np.linalg.inv(np.linalg.qr(metric.whiten(subspace.basis), mode="r"))
        X = subspace.basis @ to_basis
        scores = Z.T @ metric.solve(X)
        H = np.array([*(metric.whiten(Z @ (E @ scores)) for E in patterns(effects)), metric.whiten(X)])
        slopes, flat = -H[-1].T @ H, H.reshape(len(H), -1)

        first, second = traces(effects, fit.nuisance.theta * likelihood.theta_unit, sample.weights)
        by_ml = np.block([[second, first[:, None]], [first, sample.nobs]])
        information = (by_ml - 2 * flat @ flat.T + np.tensordot(slopes, slopes, ((1, 2), (1, 2)))) / 2
        sizes = np.sqrt(np.outer(np.diag(by_ml), np.diag(by_ml)))
        W = scipy.linalg.pinvh(information / sizes, rtol=1e-12) / sizes
        curvature = np.sum(H.swapaxes(1, 2) @ np.tensordot(W, H, 1), axis=0)

        root = subspace.to_coefficients @ to_basis * np.sqrt(estimate.scale / sample.weight_unit)
        inverse = np.zeros_like(root)
        inverse[subspace.kept] = np.linalg.inv(root[subspace.kept]).T
        return VarianceDerivatives(root @ root.T, inverse @ slopes @ inverse.T, inverse @ curvature @ inverse.T, W)
