"""The linear model under a smooth robust loss."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from hdstats._core import Loss, ScaledLoss, Solver
from hdstats._order import mad
from hdstats._typing import Floats
from hdstats.engine import Fit, Maximum, Method, Subspace, coordinates_of, unpenalized_solver
from hdstats.likelihoods.robust.likelihood import Robust
from hdstats.losses import Huber, Smooth

_RUNG = 1.25  # the ratio between the scales that a path may use
_HEADROOM, _SLACK = 2.5, 1.3
_NORMAL_SAMPLE = special.ndtri((np.arange(200) + 0.5) / 200)
_OUTLIER_SHARE, _OUTLIER_RANGE = 0.05, 20  # the range is in scales of the response
_TRIAL_SCALES = np.geomspace(0.6, 1.5, 32)


@dataclass(frozen=True)
class MEstimation(Robust):
    """At the errors' own scale, a fit that lacks the signals would take most rows for outliers.

    So a path starts above the scale of the response, and steps down with the MAD of its residuals as far as the
    pilot's scale. An ordinary fit solves for its own scale.
    """

    shape: Smooth

    depends_on_path = True

    @cached_property
    def typical_curvature(self) -> float:
        return float(self.shape.scores(_NORMAL_SAMPLE)[2].mean())

    @property
    def criterion_basis(self) -> Hashable:
        return (self.shape.label, super().criterion_basis) if self.pilot_scale else "contaminated normal"

    def scores(self, errors: Floats) -> Floats:
        return self.shape.scores(errors)

    def _rung(self, spread: float) -> float:
        """The scale for residuals of this MAD. What they have well beyond the errors' is signal.

        A loss that rejects rows gives that more room, or else the empty model would become its better minimum.
        """
        excess = max(spread / self.held_scale - _SLACK, 0) * (1 if self.shape.convex else _HEADROOM)
        return float(self.held_scale * _RUNG ** np.floor(np.log1p(excess) / np.log(_RUNG)))

    def loss(self) -> ScaledLoss:
        return self.shape.compile(self.response, self.counts, self.roots, self._rung(self.null_scale))

    def solve(self, solver: Solver, loss: Loss, lam: float, tolerance: float) -> tuple[bool, float]:
        assert isinstance(loss, ScaledLoss)
        while True:
            converged = solver.solve(lam, tolerance)
            loss.raise_any_failure()
            scale = self._rung(loss.scale * mad(np.asarray(loss.errors), self.sample.freq_weights))
            if scale >= loss.scale:
                return converged, solver.violation
            loss.scale = max(scale, self._rung(loss.scale / 4))
            solver.reevaluate()

    def maximize(self, subspace: Subspace, start: Fit | None, method: Method, tests: bool) -> Maximum:
        """Criteria refit a path's fits at the pilot's scale. Without a start, a convex loss provides one."""
        sample, coordinates, scale = self.sample, np.zeros(subspace.rank), self.null_scale
        if start is not None:
            eta = sample.eta(start)
            coordinates, scale = subspace.coordinates(eta - self.shift, sample.weights), start.nuisance.scale
        elif not self.shape.convex:
            coordinates, scale, _, _ = replace(self, shape=Huber(0.7)).with_scale(subspace, coordinates, scale, 0.05)
        if start is None or self.pilot_scale is None:
            found = self.with_scale(subspace, coordinates, scale, 1e-9 if start is None else 0.02)
        else:
            descent = _Descent(self, subspace, coordinates, scale)
            if scale > self.pilot_scale.scale:
                descent.solve(scale, 1e-3)
            found = descent.solve(self.pilot_scale.scale, 1e-6)
        return self._maximum(subspace, *found, tests)

    def with_scale(
        self, subspace: Subspace, coordinates: Floats, scale: float, precision: float
    ) -> tuple[Floats, float, bool, float]:
        """Alternate coefficients and scale. Where the scale swings, its steps are halved; where it creeps, doubled."""
        descent, last, stride = _Descent(self, subspace, coordinates, scale), 0.0, 1.0
        for _ in range(300):
            coordinates, scale, converged, violation = descent.solve(scale, precision / 100)
            wanted = scale * self.shape.rescaling(np.asarray(descent.loss.errors), self.sample.freq_weights)
            step = np.log(max(wanted, self.least_scale) / scale)
            if abs(step) <= precision:
                return coordinates, scale, converged, violation
            if last and step / last < -0.5:
                stride /= 2
            elif last and step / last > 0.7 and abs(step) * stride < 0.02:
                stride *= 2
            last, scale = step, max(scale * np.exp(stride * step), self.least_scale)
        return coordinates, scale, False, violation

    def own_llf(self, errors: Floats, scale: float) -> float:
        """That of normal errors, at their best scale near the MAD, mixed with a flat density of outliers.

        Under an unbounded loss the outliers would set the scale. Under a bounded one, a fit would gain by calling
        more rows outliers, and shrinking its scale on the rest.
        """
        spreads = max(mad(errors, self.sample.freq_weights), self.least_scale / scale) * _TRIAL_SCALES[:, None]
        normal = np.exp(-(np.clip(errors / spreads, -40, 40) ** 2) / 2) / (np.sqrt(2 * np.pi) * spreads * scale)
        densities = (1 - _OUTLIER_SHARE) * normal + _OUTLIER_SHARE / (_OUTLIER_RANGE * self.null_scale)
        return float(np.max(np.log(densities) @ self.sample.freq_weights))

    def covariance(self, basis: Floats, errors: Floats) -> Floats:
        """Huber's H1: the sandwich for errors of one law, with his correction for small samples."""
        sample, rank = self.sample, basis.shape[1]
        variance, curvature = self.moments(errors, rank)
        correction = 1 + rank / sample.nobs * self._average((self.scores(errors)[2] - curvature) ** 2) / curvature**2
        return correction**2 * variance / curvature**2 / (sample.n_rows * sample.weight_unit) * np.eye(rank)


class _Descent:
    """Unpenalized solves at one scale after another."""

    def __init__(self, model: MEstimation, subspace: Subspace, start: Floats, scale: float) -> None:
        self.model, self.start = model, start
        self.loss = model.shape.compile(model.response, model.counts, model.roots, scale)
        basis = subspace.basis if subspace.rank else np.zeros((model.sample.n_rows, 1))
        self.solver = unpenalized_solver(basis, model.sample.weights, self.loss, start if len(start) else np.zeros(1))

    def solve(self, scale: float, precision: float) -> tuple[Floats, float, bool, float]:
        self.loss.scale, solver = scale, self.solver
        solver.reevaluate()
        converged = solver.solve(0.0, precision * scale * self.model.typical_curvature / self.model.roots.mean())
        self.loss.raise_any_failure()
        return coordinates_of(solver, len(self.start)), scale, converged, solver.violation
