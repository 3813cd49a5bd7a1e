"""The model of `hdstats.glmm`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hdstats._checks import check_count
from hdstats._typing import Floats
from hdstats.design import Design
from hdstats.engine import Fit, Method, Sample
from hdstats.likelihoods.glm.specification import FamilySpecification
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.glmm.objective import can_integrate
from hdstats.likelihoods.mixed import MixedSpecification, factor_names, refuse_confounded, refuse_too_many_effects
from hdstats.likelihoods.specification import Description

_LINKS = {"binomial": ("logit", "probit", "cloglog"), "poisson": ("log",), "negative_binomial": ("log",)}
_MOST_POINTS = 100


@dataclass(frozen=True, kw_only=True)
class GLMMSpecification(MixedSpecification[GeneralizedMixed], FamilySpecification[GeneralizedMixed]):
    points: int | None = None  # of quadrature; by default as many as a fit needs

    def __post_init__(self) -> None:
        if self.family.link not in _LINKS.get(self.family.name, ()):
            choices = "; ".join(f"{name} ({', '.join(links)})" for name, links in _LINKS.items())
            raise ValueError(
                f"A generalized mixed model takes these families and links: {choices}. "
                f"It does not take {self.family.name!r} with the {self.family.link} link."
            )
        super().__post_init__()

    def likelihood(self, sample: Sample, design: Design) -> GeneralizedMixed:
        likelihood = GeneralizedMixed(sample, self.family, self.overdispersion, self.family.alpha or 0.0, self.points)
        refuse_too_many_effects((likelihood.overdispersed_model or likelihood).effects, design)
        refuse_confounded(likelihood, design)
        if (position := likelihood.determined()) is not None:
            raise ValueError(
                f"{design.response.name!r} is the same in all rows of each level of {design.random[position].factor!r}"
                ", so the variance between levels cannot be identified: it has no upper limit. If the outcome is "
                "measured once for each subject, keep one row for each and use hd.glm."
            )
        return _checked_points(likelihood, design)

    def describe(self, likelihood: GeneralizedMixed, fit: Fit, scale: float) -> Description:
        return replace(super().describe(likelihood, fit, scale), title="Generalized linear mixed model")

    def method_name(self, likelihood: GeneralizedMixed, method: Method) -> str:
        if not likelihood.uses_quadrature:
            return "Laplace's approximation"
        return "adaptive quadrature" if likelihood.points is None else f"{likelihood.points}-point quadrature"

    def df_notes(self, likelihood: GeneralizedMixed, df: Floats) -> list[str]:
        if np.isinf(df).all():
            return []
        return ["Terms that few levels of a factor inform are tested by t. use_t=False gives Z-tests."]

    def with_quadrature(
        self, points: int, likelihood: GeneralizedMixed, design: Design
    ) -> tuple[Self, GeneralizedMixed]:
        points = check_count("quadrature", points, 1)
        return replace(self, points=points), _checked_points(replace(likelihood, points=points), design)


def _checked_points(likelihood: GeneralizedMixed, design: Design) -> GeneralizedMixed:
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
