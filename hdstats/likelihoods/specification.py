"""Joins a design, which has names and labels, to the fitting code, which has only arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdstats._checks import check_count, check_flag
from hdstats.covariance.grouping import Grouping
from hdstats.covariance.random_effects import RandomEffects
from hdstats.design import Design
from hdstats.design.groups import Groups
from hdstats.design.row_labels import read_clusters
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.sample import Sample
from hdstats.families import GAUSSIAN, Family
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.identification import checked_effects
from hdstats.likelihoods.lmm.crossed import Crossed
from hdstats.likelihoods.lmm.likelihood import Mixed
from hdstats.likelihoods.mixed import WithEffects
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.likelihoods.robust.quantile import QuantileRegression
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.losses import Loss, Quantile, Rank, Smooth
from hdstats.missing.encoder import impute, wants_imputation
from hdstats.storage import Dense, Storage


@dataclass(frozen=True)
class Specification:
    """What a model assumes about its response, whatever the data and the penalty."""

    family: Family = GAUSSIAN
    overdispersion: bool = True
    covariance: str = "unstructured"
    reml: bool = True
    quadrature: int | None = None  # as many points as a fit needs
    loss: Loss | None = None  # a robust one, in place of least squares

    def bind(self, design: Design) -> "BoundModel":
        """Check that the model can be fitted to these data."""
        self.family.check_response(design.response, design.y)
        design, missing = impute(design) if wants_imputation(design) else (design, None)
        ones = np.ones(len(design.y))
        groupings = tuple(Grouping.build(each.codes, each.Z, each.blocks, self.covariance) for each in design.random)
        sample = Sample(
            X=design.X if isinstance(design.X, Storage) else Dense(design.X),
            intercept=design.intercept,
            y=design.y,
            precision=(ones if design.weights is None else design.weights)
            * (1 if design.trials is None else design.trials),
            freq_weights=ones if design.freq_weights is None else design.freq_weights,
            offset=0 * ones if design.offset is None else design.offset,
            random=RandomEffects(groupings, design.subject_position) if groupings else None,
            missing=missing,
        )
        if groupings:
            return BoundModel(self, design, checked_effects(self._mixed(sample), design))
        if self.family.is_linear:
            return BoundModel(self, design, self._linear(sample))
        likelihood = Generalized(sample, self.family, self.overdispersion, self.family.alpha or 0.0)
        if not likelihood.has_valid_start():
            raise ValueError(
                f"Under the {self.family.link} link, the model without predictors gives {design.response!r} "
                "a mean outside its range. Keep the intercept, or use the family's default link."
            )
        return BoundModel(self, design, likelihood)

    def with_reml(self, reml: bool | None) -> "Specification":
        """Only a linear model has a restricted likelihood. For the others the flag stays on, and marks final fits."""
        return self if reml is None else replace(self, reml=check_flag("reml", reml) or not self.family.is_linear)

    def _linear(self, sample: Sample) -> Likelihood:
        match self.loss:
            case Smooth():
                return MEstimation(sample, None, self.loss)
            case Quantile(q=q):
                return QuantileRegression(sample, None, q)
            case Rank():
                return Ranks.of(sample)
        return Linear(sample)

    def _mixed(self, sample: Sample) -> WithEffects:
        assert sample.random is not None
        if not self.family.is_linear:
            return GeneralizedMixed(sample, self.family, self.overdispersion, self.family.alpha or 0.0, self.quadrature)
        return Mixed(sample) if len(sample.random.groupings) == 1 else Crossed(sample)


@dataclass(frozen=True)
class BoundModel:
    """A specification on data."""

    specification: Specification
    design: Design
    likelihood: Likelihood
    groups: Groups | None = None  # under a group penalty

    def with_quadrature(self, points: int) -> "BoundModel":
        if not isinstance(self.likelihood, GeneralizedMixed):
            raise ValueError("quadrature is for hd.glmm. Other models have exact likelihoods.")
        points = check_count("quadrature", points, 1)
        likelihood = checked_effects(replace(self.likelihood, points=points), self.design)
        return replace(self, specification=replace(self.specification, quadrature=points), likelihood=likelihood)

    def clustered(self, cluster: Any) -> "BoundModel":
        return replace(self, likelihood=self.likelihood.clustered("cluster", read_clusters(self.design, cluster)))
