"""The model of `hdstats.lmm`."""

from dataclasses import dataclass, replace
from typing import Self

from hdstats._checks import check_flag
from hdstats._typing import Floats
from hdstats.design import Design
from hdstats.engine import Fit, Method, Sample
from hdstats.likelihoods.lmm.crossed import Crossed
from hdstats.likelihoods.lmm.likelihood import Mixed
from hdstats.likelihoods.mixed import MixedSpecification, factor_names, refuse_confounded, refuse_too_many_effects
from hdstats.likelihoods.specification import Description


@dataclass(frozen=True, kw_only=True)
class LMMSpecification(MixedSpecification[Mixed]):
    reml: bool = True

    def likelihood(self, sample: Sample, design: Design) -> Mixed:
        likelihood = Mixed(sample) if len(design.random) == 1 else Crossed(sample)
        refuse_too_many_effects(likelihood.effects, design)
        refuse_confounded(likelihood, design)
        if likelihood.leaves_no_error():
            raise ValueError(
                f"The random effects of {factor_names(design)} fit {design.response.name!r} exactly, so there is no "
                "error variance. If it is measured once for each subject, keep one row for each and use hd.lm."
            )
        return likelihood

    def describe(self, likelihood: Mixed, fit: Fit, scale: float) -> Description:
        return Description("Linear mixed model")

    def method(self, likelihood: Mixed) -> Method:
        return "reml" if self.reml else "ml"

    def df_notes(self, likelihood: Mixed, df: Floats) -> list[str]:
        return ["Degrees of freedom are Satterthwaite's."] if likelihood.sample.clusters is None else []

    def with_reml(self, reml: bool) -> Self:
        return replace(self, reml=check_flag("reml", reml))
