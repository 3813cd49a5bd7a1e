"""The model of `hdstats.lm` with ``loss=``."""

from dataclasses import dataclass

from hdstats.design import Design
from hdstats.engine import Fit, Likelihood, Method, Problem, Sample
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.likelihoods.robust.pilot import with_pilot_scale
from hdstats.likelihoods.robust.quantile import QuantileRegression
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.likelihoods.specification import Description, Specification
from hdstats.losses import Loss, Quantile, Rank, Smooth


@dataclass(frozen=True, kw_only=True)
class RobustSpecification(Specification[Likelihood]):
    loss: Loss

    def likelihood(self, sample: Sample, design: Design) -> Likelihood:
        match self.loss:
            case Smooth():
                return MEstimation(sample, None, self.loss)
            case Quantile(q=q):
                return QuantileRegression(sample, None, q)
        return Ranks.of(sample)

    def describe(self, likelihood: Likelihood, fit: Fit, scale: float) -> Description:
        facts, variances = (("Loss", self.loss.label),), ((self.loss.scale_name, scale**0.5),)
        return Description("Linear model", facts, variances, llf_name="Log quasi-likelihood", units=self.loss.units)

    def method_name(self, likelihood: Likelihood, method: Method) -> str:
        return self.loss.method

    def with_pilot(self, problem: Problem, from_all_columns: bool = False) -> Problem:
        return problem if isinstance(self.loss, Rank) else with_pilot_scale(problem)

    def check_intervals(self, observation: bool) -> None:
        if isinstance(self.loss, Rank):
            raise ValueError(
                "A fit on ranks has no intervals on the response's scale. Fit hd.losses.Quantile at two levels instead."
            )
        if observation:
            raise ValueError(
                "A robust loss assumes no law for the errors, so it has no interval for a new observation. Use "
                "kind='mean' for the fitted value, or fit hd.losses.Quantile at two levels."
            )
