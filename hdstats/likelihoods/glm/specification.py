"""The model of `hdstats.glm`."""

from dataclasses import dataclass, replace

import numpy as np

from hdstats.design import NUMERIC, Design, ResponseCoding
from hdstats.engine import Estimate, Fit, Problem, Sample
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glm.response import BinomialCoding, CountCoding
from hdstats.likelihoods.glm.tests import Kind
from hdstats.likelihoods.specification import Description, Specification
from hdstats.penalties import Lasso
from hdstats.tuning import EBIC, CriterionInputs, RefitCache


@dataclass(frozen=True, kw_only=True)
class FamilySpecification(Specification[Kind]):
    """What a family brings to a model, with or without random effects."""

    overdispersion: bool = True

    @property
    def response_coding(self) -> ResponseCoding:
        if self.family.is_binomial:
            return BinomialCoding()
        return CountCoding() if self.family.is_count else NUMERIC

    def with_pilot(self, problem: Problem, from_all_columns: bool = False) -> Problem:
        """The problem's family may be more dispersed than the model's."""
        assert isinstance(problem.likelihood, Generalized)
        return with_estimated_alpha(problem, from_all_columns) if problem.likelihood.family.estimates_alpha else problem

    def describe(self, likelihood: Kind, fit: Fit, scale: float) -> Description:
        family, variances, notes = self.family, [("Dispersion", scale)], []
        if family.name == "negative_binomial":
            variances.append(("Alpha", fit.nuisance.alpha))
        if scale > 1 and not family.has_scale:
            notes.append("The counts are overdispersed. Criteria and tests allow for it.")
        if count := likelihood.n_on_boundary(likelihood.sample.eta(fit)):
            notes.append(
                f"The fit is on the boundary: in {count} of the rows the mean is at the limit of its range. "
                "Standard errors do not take those means as known."
            )
        facts = (("Family", f"{family.name}, {family.link} link"),)
        units = f"Coefficients are in the data's own units, on the {family.link} scale."
        return Description("Generalized linear model", facts, tuple(variances), tuple(notes), units=units)


class GLMSpecification(FamilySpecification[Generalized]):
    def likelihood(self, sample: Sample, design: Design) -> Generalized:
        likelihood = Generalized(sample, self.family, self.overdispersion, self.family.alpha or 0.0)
        if not likelihood.has_valid_start():
            raise ValueError(
                f"Under the {self.family.link} link, the model without predictors gives {design.response.name!r} "
                "a mean outside its range. Keep the intercept, or use the family's default link."
            )
        return likelihood


def with_estimated_alpha(problem: Problem, from_all_columns: bool) -> Problem:
    """alpha by maximum likelihood, in the model that EBIC chooses on a pilot lasso path.

    A path holds it fixed. Re-estimated along the way, alpha would fall as columns enter. That raises every gradient,
    and the path would leap from too few columns to far too many.
    """
    likelihood = problem.likelihood
    assert isinstance(likelihood, Generalized)

    def holding(source: Estimate | CriterionInputs | None) -> Problem:
        assert source is not None
        return replace(problem, likelihood=replace(likelihood, alpha=float(source.fit.nuisance.alpha)))

    if from_all_columns:
        return holding(likelihood.estimate(np.arange(problem.sample.n_columns)))
    null = holding(likelihood.estimate(problem.unpenalized))
    pilot = replace(null, penalty=Lasso(), tol=1e-5, groups=None, margins=None)
    refits = RefitCache(pilot, EBIC().path(pilot).fits)
    return holding(refits.at(int(np.argmin(EBIC().scores(refits)))))
