"""Models of classes without an order."""

from typing import Any, Unpack

from hdstats.design import Design, design_from_arrays
from hdstats.formula import design_from_formula
from hdstats.likelihoods.multinomial.specification import MultinomialSpecification
from hdstats.models.base import Model, Penalized
from hdstats.models.formulas import callers_variables
from hdstats.models.options import DataOptions, checked
from hdstats.penalties import MCP, SCAD, ElasticNet, Lasso, Ridge, as_penalty
from hdstats.penalties.grouped import GroupSum
from hdstats.penalties.staged import Staged

_ON_NORMS = (
    Lasso | ElasticNet | Ridge | SCAD | MCP | Staged | GroupSum
)  # those whose slope at 0 is a multiple of lambda


class Multinomial(Model[Penalized]):
    """A multinomial logit model from arrays. See `LM` for the arrays and `hdstats.multinomial` for the keywords."""

    def __init__(
        self,
        y: Any,
        X: Any,
        *,
        reference: Any = None,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        intercept: bool = True,
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        specification = MultinomialSpecification(reference=reference)
        coding = specification.response_coding
        design = design_from_arrays(y, X, coding=coding, intercept=intercept, **checked(data_options))
        self._set_up(design, specification, penalty, standardize, hierarchy)

    def _set_up(self, design: Design, specification: MultinomialSpecification, penalty: Any, *flags: bool) -> None:
        if not isinstance(as_penalty(penalty), _ON_NORMS | None):
            raise ValueError(
                f"A multinomial model penalizes the norm of each column's coefficients, which penalty={penalty!r} "
                "cannot. Use 'subset', 'lasso', 'elastic_net', 'ridge', 'scad' or 'mcp'; an adaptive, relaxed or "
                "thresholded lasso; or 'group_lasso', 'group_scad' or 'group_mcp'."
            )
        super()._set_up(design, specification, penalty, *flags)


def multinomial(
    formula: str,
    data: Any,
    *,
    reference: Any = None,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[DataOptions],
) -> Multinomial[Penalized]:
    """A multinomial logit model, which selects each column for all classes together.

    A column has a coefficient for each class but the reference, named as in ``age[B]``. ``by_class()`` lays them out
    as a table. It also takes the keywords of `lm`, but for offsets.

    Parameters
    ----------
    formula : str
        Its response holds each row's class: text, categories or whole numbers.
    data : DataFrame
    reference : optional
        The class against which coefficients are log odds; by default the first. No prediction or selection depends
        on it.
    penalty : str, hdstats.penalties.Penalty or None
        It acts on the norm of a column's standardized coefficients for all classes, about their mean. So "lasso" is
        glmnet's ``type.multinomial="grouped"``, with the same lambda. None gives an ordinary fit.

    Examples
    --------
    >>> import hdstats as hd, numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame(rng.normal(size=(150, 200))).add_prefix("x")
    >>> data["subtype"] = np.argmax(np.outer(data["x7"], [-2, 0, 2]) + rng.gumbel(size=(150, 3)), axis=1)
    >>> hd.multinomial("subtype ~ .", data).fit().selected
    ['x7']
    """
    specification, context = MultinomialSpecification(reference=reference), callers_variables()
    coding, options = specification.response_coding, checked(data_options)
    design = design_from_formula(formula, data, coding=coding, mixed=None, context=context, **options)
    return Multinomial.from_design(design, specification, penalty, standardize, hierarchy)
