"""Models of ordered categories."""

from typing import Any, Unpack

from hdstats._checks import check_count
from hdstats.design import Design, FormulaOptions, design_from_arrays
from hdstats.families import Family
from hdstats.formula import design_from_formula
from hdstats.likelihoods.ordinal.response import OrderedCoding
from hdstats.likelihoods.ordinal.specification import MixedOrdinalSpecification, OrdinalSpecification
from hdstats.likelihoods.specification import Specification
from hdstats.models.base import Model, Penalized
from hdstats.models.formulas import callers_variables
from hdstats.models.options import DataOptions, checked


class Ordinal(Model[Penalized]):
    """A cumulative link model from arrays. See `LMM` for the arrays and `hdstats.ordinal` for the keywords.

    `y` holds whole numbers, or is an ordered pandas categorical. Without `groups` the rows are independent.
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any = None,
        exog_re: Any = None,
        *,
        link: str = "logit",
        covariance: str = "unstructured",
        quadrature: int | None = None,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        coding = OrderedCoding()
        design = design_from_arrays(y, X, coding=coding, groups=groups, exog_re=exog_re, **checked(data_options))
        super().__init__(design, _specification(design, link, covariance, quadrature), penalty, standardize, hierarchy)


def ordinal(
    formula: str,
    data: Any,
    link: str = "logit",
    *,
    covariance: str = "unstructured",
    quadrature: int | None = None,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[FormulaOptions],
) -> Ordinal[Penalized]:
    """A cumulative link model, P(y <= j) = F(threshold j - eta). It also takes the keywords of `lm`.

    Parameters
    ----------
    formula : str
        Its response holds whole numbers, or is an ordered categorical, or is written as in
        ``ordered(pain, levels=['none', 'mild', 'severe'])``. It may have the bars of `glmm`. The thresholds take the
        intercept's place, and are never penalized.
    data : DataFrame or AnnData
    link : {"logit", "probit"}
        The logit gives the model of proportional odds.
    covariance, quadrature
        As in `glmm`. ``quadrature=1`` is Laplace's approximation, the default of R's ``clmm``.

    Examples
    --------
    >>> import hdstats as hd
    >>> first = hd.datasets.load("pbcseq").groupby("id").head(1)
    >>> fit = hd.ordinal("stage ~ log(bili) + albumin", first, penalty=None).fit()
    >>> list(fit.thresholds.index)
    ['1|2', '2|3', '3|4']
    """
    coding, context = OrderedCoding(), callers_variables()
    design = design_from_formula(
        formula, data, coding=coding, mixed=None, context=context, **checked(data_options, FormulaOptions)
    )
    specification = _specification(design, link, covariance, quadrature)
    return Ordinal.from_design(design, specification, penalty, standardize, hierarchy)


def _specification(design: Design, link: str, covariance: str, quadrature: int | None) -> Specification[Any]:
    family, points = Family("ordinal", link), None if quadrature is None else check_count("quadrature", quadrature, 1)
    mixed = MixedOrdinalSpecification(family=family, structure=covariance, points=points)
    return mixed if design.random else OrdinalSpecification(family=family)
