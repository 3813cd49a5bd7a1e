"""The keywords that models share, and those that set each kind apart."""

from dataclasses import replace
from typing import Any, TypeVar

from hdstats._checks import check_count, check_flag
from hdstats.design import DataOptions, FormulaOptions
from hdstats.families import Family, as_family
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.likelihoods.glm.specification import GLMSpecification
from hdstats.likelihoods.glmm.specification import GLMMSpecification
from hdstats.likelihoods.lmm.specification import LMMSpecification
from hdstats.likelihoods.robust.specification import RobustSpecification
from hdstats.likelihoods.specification import Specification
from hdstats.losses import as_loss

Options = TypeVar("Options", bound=DataOptions)


def checked(options: Options, known: type = DataOptions) -> Options:
    if unknown := sorted(options.keys() - known.__annotations__.keys()):
        if unknown[0] in FormulaOptions.__annotations__:
            raise TypeError(f"{unknown[0]}= is for a model with a formula, such as hd.lm. Arrays are given as X.")
        raise TypeError(
            f"This model has no keyword {unknown[0]!r}. Beside those in its signature it takes "
            f"{', '.join(known.__annotations__)}; lam and select go to fit()."
        )
    return options


def linear(loss: Any) -> Specification[Any]:
    robust = as_loss(loss)
    return LinearSpecification() if robust is None else RobustSpecification(loss=robust)


def generalized(family: Any, link: str | None, overdispersion: bool) -> Specification[Any]:
    family, overdispersion = _family(family, link), check_flag("overdispersion", overdispersion)
    return LinearSpecification() if family.is_linear else GLMSpecification(family=family, overdispersion=overdispersion)


def mixed(covariance: str, reml: bool) -> Specification[Any]:
    return LMMSpecification(structure=covariance).with_reml(reml)


def generalized_mixed(
    family: Any, link: str | None, overdispersion: bool, covariance: str, reml: bool, quadrature: int | None
) -> Specification[Any]:
    family, overdispersion = _family(family, link), check_flag("overdispersion", overdispersion)
    points = None if quadrature is None else check_count("quadrature", quadrature, 1)
    if family.is_linear:
        return mixed(covariance, reml)
    model = GLMMSpecification(family=family, overdispersion=overdispersion, structure=covariance, points=points)
    return model.with_reml(reml)


def _family(family: Any, link: str | None) -> Family:
    if not (found := as_family(family)).has_mean:
        raise ValueError(f"{found.name!r} is no family of a generalized linear model. Use hd.{found.name}.")
    return found if link is None else replace(found, link=link)
