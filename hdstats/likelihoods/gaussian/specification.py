"""The model of `hdstats.lm`."""

from hdstats.design import Design
from hdstats.engine import Fit, Sample
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.specification import Description, Specification


class LinearSpecification(Specification[Linear]):
    def likelihood(self, sample: Sample, design: Design) -> Linear:
        return Linear(sample)

    def describe(self, likelihood: Linear, fit: Fit, scale: float) -> Description:
        return Description("Linear model", variances=(("Error SD", scale**0.5),))
