"""The model of `hdstats.cox`."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats._typing import Floats
from hdstats.covariance.grouping import is_nested
from hdstats.design import Design
from hdstats.engine import Fit, Method, Sample
from hdstats.families import Family
from hdstats.formula.encoder import FormulaEncoder
from hdstats.formula.expressions import Source
from hdstats.likelihoods.cox.baseline import Baseline
from hdstats.likelihoods.cox.frailty import Frailty
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.cox.response import SurvivalCoding
from hdstats.likelihoods.cox.risk_sets import Ties
from hdstats.likelihoods.cox.sparsity import MOST_DENSE
from hdstats.likelihoods.mixed import MixedSpecification, factor_names, refuse_confounded
from hdstats.likelihoods.specification import Description, Specification
from hdstats.missing.encoder import plain

_COX = Family("cox")


@dataclass(frozen=True, kw_only=True)
class CoxSpecification(Specification[Cox]):
    family: Family = _COX
    ties: Ties = "efron"
    strata: tuple[Source, ...] = ()  # their variables, in a formula

    response_coding = SurvivalCoding()

    def likelihood(self, sample: Sample, design: Design) -> Cox:
        return _with_comparisons(Cox(sample, self.ties), design)

    def outcome(self, likelihood: Cox, fit: Fit) -> Baseline:
        return Baseline.of(likelihood, fit, self.strata)

    def describe(self, likelihood: Cox, fit: Fit, scale: float) -> Description:
        facts, notes = [("Events", f"{likelihood.n_events:.0f}"), ("Ties", self.ties.capitalize())], []
        if (strata := likelihood.response.strata_levels) is not None:
            facts.append((f"Strata ({strata.factor})", str(len(strata.combinations))))
        if likelihood.tests.has_fractional_weights:
            notes.append("The weights are not whole numbers, so they count as sampling weights: errors are robust.")
        units = "Coefficients are log hazard ratios, for one of the data's own units."
        return Description("Cox model", tuple(facts), (), tuple(notes), "Partial log-likelihood", units)

    def method_name(self, likelihood: Cox, method: Method) -> str:
        return "partial likelihood"

    def check_intervals(self, observation: bool) -> None:
        raise ValueError("A Cox model predicts no mean. survival_intervals() gives intervals for its survival curves.")


@dataclass(frozen=True, kw_only=True)
class FrailtySpecification(CoxSpecification, MixedSpecification[Cox]):
    def likelihood(self, sample: Sample, design: Design) -> Frailty:
        likelihood = Frailty(sample, self.ties)
        _with_comparisons(likelihood, design)
        if likelihood.tests.has_fractional_weights:
            raise ValueError(
                "Weights that are not whole numbers are sampling weights, whose scale would decide a frailty's "
                f"variance. For {factor_names(design)} write cluster() or strata(), and not a frailty."
            )
        if (count := len(likelihood.sparsity.dense)) > MOST_DENSE:
            raise ValueError(
                f"Beside the factor with the most levels, the frailties of {factor_names(design)} have {count:,} "
                f"effects. The limit is {MOST_DENSE:,}. Drop a factor, or its random slopes."
            )
        refuse_confounded(likelihood, design)
        for random in design.random:
            within = is_nested(likelihood.response.codes, random.codes)
            if within and (random.Z == 1).all(axis=0).any():
                raise ValueError(
                    f"The strata already give each level of {random.factor!r} its own baseline hazard, so a frailty "
                    "for it adds nothing. Keep one of the two."
                )
        return likelihood

    def describe(self, likelihood: Cox, fit: Fit, scale: float) -> Description:
        description = super().describe(likelihood, fit, scale)
        return replace(description, title="Cox model with frailties", llf_name="Integrated log-likelihood")

    def method_name(self, likelihood: Cox, method: Method) -> str:
        return "Laplace's approximation"

    def df_notes(self, likelihood: Cox, df: Floats) -> list[str]:
        if np.isinf(df).all():
            return []
        return ["Terms that few levels of a factor inform are tested by t. use_t=False gives Z-tests."]


def cox_specification(design: Design, ties: Ties, covariance: str) -> CoxSpecification:
    if ties not in ("efron", "breslow"):
        raise ValueError(f"ties must be 'efron' or 'breslow', not {ties!r}.")
    encoder = plain(design.encoder)
    strata = encoder.strata if isinstance(encoder, FormulaEncoder) else ()
    if design.random:
        return FrailtySpecification(ties=ties, strata=strata, structure=covariance)
    return CoxSpecification(ties=ties, strata=strata)


def _with_comparisons(likelihood: Cox, design: Design) -> Cox:
    sets = likelihood.risk_sets
    if np.sum(sets.leaves // 2 - sets.enters) <= np.sum(likelihood.response.event):
        raise ValueError(
            f"At each event of {design.response.name!r} no other row is still at risk in the same stratum, so there is "
            "nothing to compare it with. Use coarser strata, or check the times."
        )
    return likelihood
