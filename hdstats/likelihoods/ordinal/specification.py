"""The models of `hdstats.ordinal`."""

from dataclasses import dataclass, replace

from hdstats.design import Design, quote
from hdstats.engine import Fit, Sample
from hdstats.likelihoods.glmm.specification import IntegratedSpecification
from hdstats.likelihoods.ordinal.likelihood import Ordinal
from hdstats.likelihoods.ordinal.mixed import MixedOrdinal
from hdstats.likelihoods.ordinal.response import OrderedCoding
from hdstats.likelihoods.ordinal.tests import Kind
from hdstats.likelihoods.ordinal.thresholds import Thresholds
from hdstats.likelihoods.specification import Description, Specification


@dataclass(frozen=True, kw_only=True)
class CumulativeSpecification(Specification[Kind]):
    response_coding = OrderedCoding()

    def outcome(self, likelihood: Kind, fit: Fit) -> Thresholds:
        return Thresholds(likelihood.response.levels, likelihood.all_thresholds(fit), self.family.link)

    def describe(self, likelihood: Kind, fit: Fit, scale: float) -> Description:
        response, link = likelihood.response, self.family.link
        facts = ("Link", link), ("Categories", str(len(response.levels)))
        notes = (f"No row has {quote(response.unused)}, so the model leaves that out.",) if response.unused else ()
        unit = "log odds ratios" if link == "logit" else "shifts of a standard normal latent variable"
        units = f"Coefficients are {unit}, in the data's own units. A positive one favours the higher categories."
        return Description("Cumulative link model", facts, notes=notes, units=units)


class OrdinalSpecification(CumulativeSpecification[Ordinal]):
    def likelihood(self, sample: Sample, design: Design) -> Ordinal:
        return Ordinal(sample, self.family.link)


@dataclass(frozen=True, kw_only=True)
class MixedOrdinalSpecification(IntegratedSpecification[MixedOrdinal], CumulativeSpecification[MixedOrdinal]):
    def likelihood(self, sample: Sample, design: Design) -> MixedOrdinal:
        return self.checked(MixedOrdinal(sample, self.family.link, points=self.points), design, "a model without bars")

    def describe(self, likelihood: MixedOrdinal, fit: Fit, scale: float) -> Description:
        return replace(super().describe(likelihood, fit, scale), title="Cumulative link mixed model")
