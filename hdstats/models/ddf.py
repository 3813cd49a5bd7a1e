"""The choice of degrees of freedom in an ordinary linear mixed model."""

from dataclasses import replace
from typing import Literal, get_args

from hdstats.engine import Estimate
from hdstats.inference.kenward_roger import KenwardRoger
from hdstats.likelihoods.specification import BoundModel

DDF = Literal["satterthwaite", "kenward-roger"]


def check_ddf(ddf: str | None, bound: BoundModel, use_t: bool) -> str | None:
    """The method's name in lower case, if the fit can have it."""
    if ddf is None:
        return None
    if not isinstance(ddf, str) or ddf.lower() not in get_args(DDF):
        raise ValueError(f"ddf must be 'satterthwaite' or 'kenward-roger', not {ddf!r}.")
    if bound.likelihood.best_method != "reml":
        raise ValueError("ddf is for linear mixed models, from hd.lmm. Leave it out for this model.")
    if not use_t:
        raise ValueError("Give ddf or use_t=False, not both: Z-tests have no degrees of freedom.")
    if bound.likelihood.sample.clusters is not None:
        raise ValueError("Give ddf or cluster, not both: robust standard errors have their own degrees of freedom.")
    if ddf.lower() == "kenward-roger" and bound.method != "reml":
        raise ValueError("Kenward-Roger tests need a fit by REML. Leave out reml=False, or use ddf='satterthwaite'.")
    return ddf.lower()


def with_kenward_roger(bound: BoundModel, estimate: Estimate) -> Estimate:
    if estimate.pooled:
        raise ValueError(
            "Kenward-Roger tests cannot be pooled over imputed predictors. Leave out ddf, or use missing='drop'."
        )
    if not (estimate.fit.converged and estimate.scale > 0 and estimate.rank):
        return estimate  # it has no tests to adjust
    derivatives = bound.likelihood.tests.variance_derivatives(estimate)
    if derivatives is None:
        raise ValueError("This model has no Kenward-Roger tests. Use ddf='satterthwaite'.")
    assert estimate.uncertainty is not None
    return replace(estimate, uncertainty=KenwardRoger.of(derivatives, estimate.uncertainty.df))
