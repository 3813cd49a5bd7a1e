"""The model of `hdstats.glmm`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hdstats._checks import check_count
from hdstats._typing import Floats
from hdstats.design import Design
from hdstats.engine import Fit, Method, Sample
from hdstats.likelihoods.glm.specification import FamilySpecification
from hdstats.likelihoods.glmm.gamma import GammaMixed
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.glmm.log_binomial import HIGH_RISK, LogBinomialMixed
from hdstats.likelihoods.glmm.objective import can_integrate
from hdstats.likelihoods.glmm.tests import Kind
from hdstats.likelihoods.mixed import MixedSpecification, factor_names, refuse_confounded, refuse_too_many_effects
from hdstats.likelihoods.specification import Description

_LINKS = {
    "binomial": ("logit", "probit", "cloglog", "log"),
    "poisson": ("log",),
    "negative_binomial": ("log",),
    "gamma": ("log",),
}
_KINDS = {("gamma", "log"): GammaMixed, ("binomial", "log"): LogBinomialMixed}
_MOST_POINTS = 100


@dataclass(frozen=True, kw_only=True)
class IntegratedSpecification(MixedSpecification[Kind]):
    points: int | None = None  # of quadrature; by default as many as a fit needs

    def checked(self, likelihood: Kind, design: Design, plain: str) -> Kind:
        """`plain` names the constructor for rows that are independent."""
        refuse_too_many_effects(likelihood.effects, design)
        refuse_confounded(likelihood, design)
        if (position := likelihood.determined()) is not None:
            raise ValueError(
                f"{design.response.name!r} is the same in all rows of each level of {design.random[position].factor!r}"
                ", so the variance between levels cannot be identified: it has no upper limit. If the outcome is "
                f"measured once for each subject, keep one row for each and use {plain}."
            )
        return _checked_points(likelihood, design)

    def method_name(self, likelihood: Kind, method: Method) -> str:
        if not likelihood.uses_quadrature:
            return "Laplace's approximation"
        return "adaptive quadrature" if likelihood.points is None else f"{likelihood.points}-point quadrature"

    def df_notes(self, likelihood: Kind, df: Floats) -> list[str]:
        if np.isinf(df).all():
            return []
        return ["Terms that few levels of a factor inform are tested by t. use_t=False gives Z-tests."]

    def with_quadrature(self, points: int, likelihood: Kind, design: Design) -> tuple[Self, Kind]:
        points = check_count("quadrature", points, 1)
        return replace(self, points=points), _checked_points(replace(likelihood, points=points), design)


@dataclass(frozen=True, kw_only=True)
class GLMMSpecification(IntegratedSpecification[GeneralizedMixed], FamilySpecification[GeneralizedMixed]):
    def __post_init__(self) -> None:
        if self.family.link not in _LINKS.get(self.family.name, ()):
            choices = "; ".join(f"{name} ({', '.join(links)})" for name, links in _LINKS.items())
            raise ValueError(
                f"A generalized mixed model takes these families and links: {choices}. "
                f"It does not take {self.family.name!r} with the {self.family.link} link."
            )
        super().__post_init__()

    def likelihood(self, sample: Sample, design: Design) -> GeneralizedMixed:
        kind = _KINDS.get((self.family.name, self.family.link), GeneralizedMixed)
        likelihood = kind(sample, self.family, self.overdispersion, self.family.alpha or 0.0, points=self.points)
        if likelihood.overdispersed_model is not None:
            refuse_too_many_effects(likelihood.overdispersed_model.effects, design)
        if self.family.is_bounded and not likelihood.plain.has_valid_start():
            raise ValueError(
                f"Under the log link, the model without predictors gives {design.response.name!r} a risk of 1 or "
                "more. Keep the intercept, or use the logit link."
            )
        return self.checked(likelihood, design, "hd.glm")

    def describe(self, likelihood: GeneralizedMixed, fit: Fit, scale: float) -> Description:
        description = replace(super().describe(likelihood, fit, scale), title="Generalized linear mixed model")
        if not isinstance(likelihood, LogBinomialMixed):
            return description
        if not (count := likelihood.n_high_risks(likelihood.sample.eta(fit), fit.nuisance)):
            return description
        note = (
            f"In {count} of the rows the fitted risk is above {HIGH_RISK}. The model caps a risk at 1, and the risk "
            "ratios hold only below that cap."
        )
        return replace(description, notes=(*description.notes, note))


def _checked_points(likelihood: Kind, design: Design) -> Kind:
    points = likelihood.points or 1
    if points > 1 and not can_integrate(likelihood.effects):
        raise ValueError(
            f"quadrature={points} needs one grouping factor with one or two random effects, such as "
            f"(time | subject), but the model has {len(likelihood.effects.pattern)} of {factor_names(design)}. "
            "Leave it out, for Laplace's approximation."
        )
    if points > _MOST_POINTS:
        raise ValueError(f"quadrature may be at most {_MOST_POINTS}, not {points}.")
    return likelihood
