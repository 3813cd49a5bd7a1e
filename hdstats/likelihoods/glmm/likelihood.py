"""Generalized linear mixed models."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdstats._core import Loss
from hdstats._core.laplace import Laplace
from hdstats._core.rows import FamilyRows, Rows
from hdstats._typing import Floats
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.grouping import Grouping
from hdstats.engine import Likelihoods, Maximum, Nuisance, Subspace
from hdstats.families import Family
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glmm.integrated import Integrated
from hdstats.likelihoods.glmm.objective import LaplaceObjective
from hdstats.likelihoods.glmm.tests import GLMMTests


@dataclass(frozen=True)
class GeneralizedMixed(Integrated, Generalized):
    """Binomial rows or counts. An alpha to estimate is packed as its root."""

    @property
    def tests(self) -> GLMMTests:
        return GLMMTests(self)

    @cached_property
    def plain(self) -> Generalized:
        return Generalized(replace(self.sample, covariance=INDEPENDENT), self.family, False, self.alpha)

    @property
    def has_own_variance(self) -> bool:
        return self.family.estimates_alpha or (self.family.is_binomial and self.sample.precision.max() <= 1)

    def determined(self) -> int | None:
        for position, grouping in enumerate(self.effects.groupings if self.family.is_binomial else ()):
            if not np.any(grouping.totals(self.sample.y) * grouping.totals(1 - self.sample.y)):
                return position
        return None

    def rows(self, nuisance: Nuisance, offset: Floats) -> Rows:
        return FamilyRows(self.sample.y, self.row_weights, offset, self.family.name, self.family.link, nuisance.alpha)

    def move(self, rows: Rows, nuisance: Nuisance) -> None:
        assert isinstance(rows, FamilyRows)
        if self.family.estimates_alpha:
            rows.set_alpha(nuisance.alpha)

    def _holding(self, alpha: float) -> "GeneralizedMixed":
        return replace(self, family=replace(self.family, alpha=alpha)) if self.family.estimates_alpha else self

    def loss(self) -> Loss:
        return Integrated.loss(self._holding(self.alpha))

    @property
    def first_nuisance(self) -> Nuisance:
        return Nuisance(self.effects.start, self.alpha)

    def first_fit(self, subspace: Subspace) -> Maximum:
        first = self._holding(0.0).plain.maximize(subspace, None, "ml", True)
        return replace(first, nuisance=Nuisance(self.effects.start, self.family.alpha or 0.0))

    def pack(self, nuisance: Nuisance) -> Floats:
        return np.append(nuisance.theta, nuisance.alpha**0.5) if self.family.estimates_alpha else nuisance.theta

    def unpack(self, parameters: Floats) -> Nuisance:
        d = self.effects.n_parameters
        return Nuisance(parameters[:d].copy(), parameters[d] ** 2 if len(parameters) > d else self.alpha)

    def saturated_llf(self, nuisance: Nuisance) -> float:
        return self._count_likelihood(self.sample.y, 1 - self.sample.y, nuisance.alpha)

    @cached_property
    def _held_saturated_llf(self) -> float:
        return self.saturated_llf(Nuisance(alpha=self.alpha))

    def negative_llf(self, laplace: Laplace, eta: Floats, parameters: Floats) -> tuple[float, Floats]:
        if not self.family.estimates_alpha:
            value, by_theta = laplace.at(eta, parameters)
            return value - self._held_saturated_llf, by_theta

        def at(root: float) -> tuple[float, Floats]:
            nuisance = Nuisance(parameters[:-1], root**2)
            self.move(laplace.rows, nuisance)
            value, by_theta = laplace.at(eta, nuisance.theta)
            return value - self.saturated_llf(nuisance), by_theta

        root = parameters[-1]
        step = 1e-4 * (0.1 + abs(root))
        by_root = (at(root + step)[0] - at(root - step)[0]) / (2 * step)
        value, by_theta = at(root)
        return value, np.append(by_theta, by_root)

    @cached_property
    def overdispersed_model(self) -> "GeneralizedMixed | None":
        """The model that lets counts vary more: the negative binomial, or for trials a random effect for each row."""
        n, groupings = self.sample.n_rows, self.effects.groupings
        if self.family.estimates_alpha or not self.may_overdisperse or any(each.n_levels == n for each in groupings):
            return None
        if self.family.is_count:
            return replace(self, family=Family("negative_binomial"))
        rows = Grouping.build(np.arange(n), np.ones((n, 1)), [[0]], "diagonal")
        sample = replace(self.sample, covariance=replace(self.effects, groupings=(*groupings, rows)))
        return replace(self, sample=sample, overdispersion=False, points=1)

    def judge(self, objective: LaplaceObjective, x: Floats) -> tuple[Likelihoods, float, Floats]:
        """The `overdispersed_model` is fitted in the same basis, if a little excess variance raises the likelihood.

        The scale is then how far that raises a typical row's variance.
        """
        model, plain, nuisance = self.overdispersed_model, super().judge(objective, x), objective.nuisance(x)
        llf, count = plain[0].llf, plain[0].n_nuisance
        if model is None or not np.isfinite(llf):
            return plain
        information = np.array(objective.laplace.rows.information)
        mu = self.family.mean(np.array(objective.laplace.rows.predictor))
        nuisance = nuisance if self.family.is_count else nuisance._replace(theta=np.append(nuisance.theta, 0))
        points = objective.points if self.family.is_count else 1
        other = LaplaceObjective(model, objective.basis, objective.offset, nuisance, points)
        start, least = other.point(x[: objective.k], nuisance), nuisance.alpha**0.5
        narrow, wide = (other(np.append(start[:-1], least + step))[0] for step in (0, 0.1 / information.max() ** 0.5))
        if wide >= narrow:
            return plain
        found = other.minimize(np.append(start[:-1], least + 0.3), 1e-4)[0]
        variance, overdispersed_llf = found[-1] ** 2, max(-other(found)[0], llf)
        if self.family.is_count:
            excess = np.maximum(self._excess(mu, nuisance.alpha, variance), 1)
        else:
            excess = np.maximum(1 + variance * information / self.sample.freq_weights, 1)
        return Likelihoods(llf, overdispersed_llf, count + 1), float(np.average(excess, weights=information)), excess
