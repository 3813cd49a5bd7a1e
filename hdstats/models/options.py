"""The keywords that models share, and those that set each kind apart."""

from dataclasses import replace
from typing import Any, TypedDict

from hdstats._checks import check_count, check_flag
from hdstats.covariance.grouping import COVARIANCES
from hdstats.families import as_family
from hdstats.likelihoods.glmm.likelihood import LINKS
from hdstats.likelihoods.specification import Specification
from hdstats.losses import as_loss


class DataOptions(TypedDict, total=False):
    unpenalized: Any
    penalty_weights: Any
    weights: Any
    freq_weights: Any
    offset: Any
    exposure: Any
    missing: str
    randomized: Any
    baseline: Any
    independent_rows: bool


def checked(options: DataOptions) -> DataOptions:
    if unknown := sorted(options.keys() - DataOptions.__annotations__.keys()):
        raise TypeError(
            f"This model has no keyword {unknown[0]!r}. Beside those in its signature it takes "
            f"{', '.join(DataOptions.__annotations__)}; lam and select go to fit()."
        )
    return options


def linear(loss: Any) -> Specification:
    return Specification(loss=as_loss(loss))


def generalized(family: Any, link: str | None, overdispersion: bool) -> Specification:
    family = as_family(family)
    if link is not None:
        family = replace(family, link=link)
    return Specification(family, check_flag("overdispersion", overdispersion))


def mixed(covariance: str, reml: bool) -> Specification:
    if covariance not in COVARIANCES:
        raise ValueError(f"covariance must be one of {', '.join(map(repr, COVARIANCES))}, not {covariance!r}.")
    return Specification(covariance=covariance, reml=check_flag("reml", reml))


def generalized_mixed(
    family: Any, link: str | None, overdispersion: bool, covariance: str, reml: bool, quadrature: int | None
) -> Specification:
    distribution = generalized(family, link, overdispersion)
    family, points = distribution.family, None if quadrature is None else check_count("quadrature", quadrature, 1)
    if not family.is_linear and family.link not in LINKS.get(family.name, ()):
        choices = "; ".join(f"{name} ({', '.join(links)})" for name, links in LINKS.items())
        raise ValueError(
            f"A generalized mixed model takes these families and links: {choices}. "
            f"It does not take {family.name!r} with the {family.link} link."
        )
    linear = mixed(covariance, reml)
    return replace(distribution, covariance=linear.covariance, quadrature=points).with_reml(linear.reml)
