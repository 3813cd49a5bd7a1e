"""Cox models, from a formula or from arrays."""

from typing import Any, Unpack

from hdstats.design import FormulaOptions, design_from_arrays
from hdstats.design.array_encoder import Outcomes
from hdstats.formula import design_from_formula
from hdstats.likelihoods.cox.response import SurvivalCoding
from hdstats.likelihoods.cox.risk_sets import Ties
from hdstats.likelihoods.cox.specification import cox_specification
from hdstats.models.base import Model, Penalized
from hdstats.models.formulas import callers_variables
from hdstats.models.options import DataOptions, checked


class Cox(Model[Penalized]):
    """A Cox model from arrays. See `LMM` for the arrays and `hdstats.cox` for the keywords.

    Parameters
    ----------
    time, event : array_like or str
        When each row's follow-up ended, and whether by an event. Like the next three, they may name columns of `X`.
    start : array_like or str, optional
        The row is at risk only after this time.
    strata : array_like or str, optional
        Each row's stratum, which has a baseline hazard of its own.
    groups : array_like or str, optional
        Each row's centre or subject, which has a frailty.
    """

    def __init__(
        self,
        time: Any,
        event: Any,
        X: Any,
        *,
        start: Any = None,
        strata: Any = None,
        groups: Any = None,
        exog_re: Any = None,
        ties: Ties = "efron",
        covariance: str = "unstructured",
        penalty: Penalized = "subset",  # type: ignore[assignment]
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        y = Outcomes("Surv", ({} if start is None else {"start": start}) | {"time": time, "event": event})
        structure = {"groups": groups, "exog_re": exog_re, "strata": strata}
        design = design_from_arrays(y, X, coding=SurvivalCoding(), **structure, **checked(data_options))
        super().__init__(design, cox_specification(design, ties, covariance), penalty, standardize, hierarchy)


def cox(
    formula: str,
    data: Any,
    *,
    ties: Ties = "efron",
    covariance: str = "unstructured",
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[FormulaOptions],
) -> Cox[Penalized]:
    """Cox's proportional hazards model. It also takes the keywords of `lm`.

    Parameters
    ----------
    formula : str
        With the response ``Surv(time, event)`` or ``Surv(start, stop, event)``. Events are coded 0/1, 1/2 or as
        booleans, such as ``status == 2``. ``strata(site)`` gives each site its own baseline hazard, ``cluster(id)``
        makes errors robust to dependence within subjects, and bars such as ``(1 | centre)`` are normal frailties.
    ties : {"efron", "breslow"}
        How events at one time are counted. R's survival uses Efron's rule, and glmnet Breslow's.
    covariance : {"unstructured", "diagonal", "identity"}
        That of the frailties, as in `lmm`.

    Examples
    --------
    >>> import hdstats as hd
    >>> patients = hd.datasets.load("pbcseq").query("day == 0")
    >>> fit = hd.cox("Surv(futime, status == 2) ~ age + log(bili)", patients, penalty=None).fit()
    >>> fit.ratios()["hazard ratio"].round(2).tolist()
    [1.05, 2.98]
    """
    coding, context = SurvivalCoding(), callers_variables()
    design = design_from_formula(
        formula, data, coding=coding, mixed=None, context=context, **checked(data_options, FormulaOptions)
    )
    return Cox.from_design(design, cox_specification(design, ties, covariance), penalty, standardize, hierarchy)
