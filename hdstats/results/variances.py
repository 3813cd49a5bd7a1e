"""What a mixed model's variances say: their shares of the total, and their intervals."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats
from hdstats.covariance.random_effects import RandomEffects
from hdstats.covariance.repeated import RepeatedMeasures
from hdstats.engine import Estimate
from hdstats.engine.quasi_newton import Objective
from hdstats.inference.profile import LikelihoodRegion
from hdstats.likelihoods.glmm.integrated import Integrated
from hdstats.likelihoods.lmm.likelihood import Mixed
from hdstats.likelihoods.lmm.variances import variance_objective
from hdstats.likelihoods.mixed import WithEffects
from hdstats.likelihoods.mmrm.likelihood import Repeated
from hdstats.results.fitted import FittedModel
from hdstats.results.residual import wald_limits

# Those of the logistic, normal and Gumbel laws, whose distribution functions are the inverse links.
_LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
_NEGLIGIBLE = 1e-6  # of a variance beside its upper limit, or of a correlation's distance from -1 or 1


@runtime_checkable
class HasObjective(Protocol):
    def objective_at(self, estimate: Estimate) -> tuple[Objective, Floats]:
        """The negative log-likelihood and where it is least. theta comes last, but for an `Integrated` model's rows."""


class VarianceShares(NamedTuple):
    """The parts of a row's variance on the link's scale, averaged over rows (Nakagawa et al. 2017, Johnson 2014)."""

    fixed: float
    random: float
    residual: float

    @property
    def icc(self) -> float:
        return self.random / (self.random + self.residual) if self.random else 0.0

    @property
    def r2(self) -> pd.Series:
        explained = pd.Series({"marginal": self.fixed, "conditional": self.fixed + self.random})
        return explained / sum(self)


def variance_shares(model: FittedModel) -> VarianceShares:
    """A random effect for each row is overdispersion, and so counts as residual."""
    sample, family, covariances = model.sample, model.family, model.mixed.relative_covariances(model.fit.nuisance)
    mean = partial(np.average, weights=sample.freq_weights)
    if isinstance(errors := sample.covariance, RepeatedMeasures):
        theta = model.fit.nuisance.theta
        variances = errors.covariances(theta, errors.arms, errors.positions, errors.positions) / errors.unit(theta)
        residual = model.effect_scale * mean(variances / sample.precision)
    elif family.is_linear:
        residual = model.effect_scale * mean(1 / sample.precision)
    elif family.name == "cox":  # the log of a cumulative hazard has Gumbel's law
        residual = _LATENT_VARIANCES["cloglog"]
    elif family.link in _LATENT_VARIANCES:
        residual = _LATENT_VARIANCES[family.link]
    elif family.name == "gamma":  # that of the log of a gamma variable
        residual = mean(special.polygamma(1, sample.precision / model.fit.nuisance.alpha))
    elif family.is_binomial:  # that of the log of a lognormal variable with one trial's mean and variance
        residual = -np.log(sample.mean(sample.y))
    else:  # or with the counts'
        residual = np.log1p(1 / mean(sample.y) + model.fit.nuisance.alpha)
    random = 0.0
    for factor, covariance in zip(model.design.random, covariances, strict=False):
        variance = model.effect_scale * mean(np.sum(factor.Z @ covariance * factor.Z, axis=1))
        if len(factor.levels) == sample.nobs:
            residual += variance
        else:
            random += variance
    fixed = mean((model.eta - mean(model.eta)) ** 2) * sample.nobs / (sample.nobs - 1)
    return VarianceShares(float(fixed), float(random), float(residual))


def variance_limits(model: FittedModel, estimate: Estimate, alpha: float) -> dict[str, tuple[float, float, float]]:
    """Each standard deviation and correlation, with its profile-likelihood limits."""
    likelihood = model.mixed
    if not estimate.fit.converged or estimate.fit.firth or estimate.scale == 0:
        raise ValueError("This fit's likelihood has no proper maximum, so its variances have no intervals.")
    if estimate.pooled:
        raise ValueError("Intervals for variances cannot be pooled over imputed predictors. Use missing='drop'.")
    if isinstance(likelihood, Repeated):
        return wald_limits(model.bound, estimate, alpha)
    if isinstance(likelihood, Mixed):
        objective, minimum = variance_objective(likelihood, estimate)
        first, unit = 0, estimate.scale / likelihood.sample.weight_unit
    else:
        assert isinstance(likelihood, WithEffects)
        assert isinstance(likelihood, HasObjective)
        objective, minimum = likelihood.objective_at(estimate)
        first = estimate.rank if isinstance(likelihood, Integrated) else len(minimum) - len(estimate.fit.nuisance.theta)
        unit = 1.0
    effects, is_linear = likelihood.effects, model.family.is_linear
    theta, inward = slice(first, first + effects.n_parameters), np.zeros(len(minimum))
    minimum[theta], inward[theta] = _positive(effects, minimum[theta]), effects.start
    region = LikelihoodRegion(objective, minimum, inward, alpha)

    def covariance(position: int, x: Floats) -> Floats:
        grouping, root = effects.groupings[position], effects.roots(x[theta])[position]
        return grouping.transform @ root @ root @ grouping.transform.T * (unit * np.exp(x[-1]) if is_linear else 1)

    rows = {}
    for position, (random, fitted) in enumerate(zip(model.design.random, model.predictor.effects, strict=True)):
        found = _factor_limits(region, partial(covariance, position), fitted.covariance, effects, position)
        for pair, limits in found.items():
            names = ", ".join(random.names[a] for a in pair)
            rows[f"{random.factor}: {'SD' if len(pair) == 1 else 'correlation'}({names})"] = limits
    if is_linear:
        lower, upper = (estimate.scale * np.exp(region.limit(lambda x: x[-1], sign)) for sign in (-1, 1))
        rows["Residual: SD"] = estimate.scale**0.5, lower**0.5, upper**0.5
    elif model.family.has_scale:  # the last parameter is the log of the dispersion's root
        lower, upper = (np.exp(region.limit(lambda x: x[-1], sign)) for sign in (-1, 1))
        rows["Residual: CV"] = estimate.scale**0.5, lower, upper
    return rows


def _factor_limits(
    region: LikelihoodRegion,
    covariance: Callable[[Floats], Floats],
    fitted: Floats,
    effects: RandomEffects,
    position: int,
) -> dict[tuple[int, ...], tuple[float, float, float]]:
    """By the effect, or the pair of effects."""

    def variance(a: int, x: Floats) -> float:
        return float(covariance(x)[a, a])

    def correlation(a: int, b: int, x: Floats) -> float:
        return _correlation(covariance(x), a, b)

    rows: dict[tuple[int, ...], tuple[float, float, float]] = {}
    for a in range(len(fitted)):
        lower, upper = (region.limit(partial(variance, a), sign) for sign in (-1, 1))
        rows[a,] = fitted[a, a] ** 0.5, 0.0 if lower < _NEGLIGIBLE * upper else lower**0.5, upper**0.5
    for a, b in combinations(range(len(fitted)), 2):
        if effects.groupings[position].pattern[a, b] < 0:
            continue
        limits = np.array([-1.0, 1.0])  # near a variance of 0, every correlation fits as well
        if rows[a,][1] != 0 and rows[b,][1] != 0:
            found = np.array([region.limit(partial(correlation, a, b), sign) for sign in (-1, 1)])
            limits = np.where(np.abs(found - limits) < _NEGLIGIBLE, limits, found)
        rows[a, b] = _correlation(fitted, a, b), limits[0], limits[1]
    return rows


def _correlation(covariance: Floats, a: int, b: int) -> float:
    size = np.sqrt(covariance[a, a] * covariance[b, b])
    return float(np.clip(covariance[a, b] / size, -1, 1)) if size > 0 else np.nan


def _positive(effects: RandomEffects, theta: Floats) -> Floats:
    """The theta of the same covariances whose roots have no negative eigenvalue."""
    pieces = []
    for grouping, root in zip(effects.groupings, effects.roots(theta), strict=True):
        values, vectors = np.linalg.eigh(root)
        pieces.append(grouping.parameters(vectors * np.abs(values) @ vectors.T))
    return np.concatenate(pieces)
