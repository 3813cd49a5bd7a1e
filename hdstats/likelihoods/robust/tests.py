"""Tests under a robust loss."""

from typing import TYPE_CHECKING

import numpy as np

from hdstats._typing import Floats
from hdstats.engine import Estimate, Fit, Sandwiches, Tests

if TYPE_CHECKING:
    from hdstats.likelihoods.robust.likelihood import Robust  # noqa: F401


class RobustTests(Tests["Robust"]):
    bounds_residuals = True

    def working_residuals(self, fit: Fit) -> Floats:
        model = self.likelihood
        return fit.nuisance.scale * model.scores(model.errors_of(fit))[1] * model.roots / model.sample.precision

    def linearize(self, columns: Floats, fit: Fit) -> tuple[Floats, Floats]:
        model, errors = self.likelihood, self.likelihood.errors_of(fit)
        factors = np.sqrt(model.counts * model.curvatures(errors))
        residuals = fit.nuisance.scale * model.scores(errors)[1] * model.counts / factors
        return columns * (factors * model.roots)[:, None], residuals

    def working_variance(self, fit: Fit, scale: float) -> float:
        variance, curvature = self.likelihood.moments(self.likelihood.errors_of(fit), len(fit.columns))
        return fit.nuisance.scale**2 * variance / curvature

    def mean_working_weight(self, fit: Fit) -> float:
        return self.likelihood.pilot.slope_variance / self.likelihood.lambda_unit**2

    def gradient_dispersion(self, estimate: Estimate, fit: Fit) -> float:
        return self.likelihood.pilot.scale**2

    def cov_type(self, sandwich: Sandwiches, searched: bool = True) -> Sandwiches | None:
        return sandwich

    @property
    def largest_full_model(self) -> float:
        """With more columns, a robust scale shrinks as the fit closes in on half of the rows."""
        return self.likelihood.sample.n_independent / 5

    def screening_size(self) -> int:
        return max(1, min(super().screening_size(), self.likelihood.sample.n_independent // 6))
