"""Models from a response and a matrix."""

from typing import Any, Unpack

from hdstats.design import design_from_arrays
from hdstats.models import options
from hdstats.models.base import Model, Penalized
from hdstats.models.options import DataOptions, checked


class LM(Model[Penalized]):
    """A linear model from arrays. The keywords are those of `hdstats.lm`.

    Parameters
    ----------
    y : array_like
    X : array_like or DataFrame
        Without a column for the intercept. Unnamed columns are ``x0, x1, ...``. A contiguous float64
        array is used in place: do not change it while the model or its results are in use. So is a
        float32 or memory-mapped one. It may also be a SciPy sparse matrix, a Dask or Zarr array, or genotypes.
    intercept : bool
    unpenalized : str or list, optional
        Names or positions of columns of `X`, or names joined by ``+``.

    Examples
    --------
    >>> import hdstats as hd, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(60, 200))
    >>> hd.LM(3 * X[:, 7] + np.sin(np.arange(60)), X).fit().selected
    ['x7']
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        *,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        loss: Any = "squared",
        intercept: bool = True,
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        design = design_from_arrays(y, X, intercept=intercept, **checked(data_options))
        super().__init__(design, options.linear(loss), penalty, standardize, hierarchy)


class GLM(Model[Penalized]):
    """A generalized linear model from arrays. See `LM` for the arrays and `hdstats.glm` for the keywords.

    A binomial `y` may have two columns, of successes and failures.
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        family: Any = "gaussian",
        *,
        link: str | None = None,
        overdispersion: bool = True,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        intercept: bool = True,
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        specification = options.generalized(family, link, overdispersion)
        coding = specification.response_coding
        design = design_from_arrays(y, X, coding=coding, intercept=intercept, **checked(data_options))
        super().__init__(design, specification, penalty, standardize, hierarchy)


class LMM(Model[Penalized]):
    """A linear mixed model from arrays. See `LM` for the arrays and `hdstats.lmm` for the keywords.

    Parameters
    ----------
    groups : array_like
        Each row's subject.
    exog_re : array_like or DataFrame, optional
        The random-effects columns, used as given. By default a random intercept. A column of `X` that
        equals one of them is not penalized.
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any,
        exog_re: Any = None,
        *,
        covariance: str = "unstructured",
        reml: bool = True,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        intercept: bool = True,
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        if groups is None:
            raise ValueError("groups must give each row's subject. Without subjects, use hd.LM.")
        design = design_from_arrays(y, X, intercept=intercept, groups=groups, exog_re=exog_re, **checked(data_options))
        super().__init__(design, options.mixed(covariance, reml), penalty, standardize, hierarchy)


class GLMM(Model[Penalized]):
    """A generalized linear mixed model from arrays. See `LMM` for the arrays and `hdstats.glmm` for the keywords."""

    def __init__(
        self,
        y: Any,
        X: Any,
        groups: Any,
        exog_re: Any = None,
        family: Any = "binomial",
        *,
        link: str | None = None,
        overdispersion: bool = True,
        covariance: str = "unstructured",
        quadrature: int | None = None,
        reml: bool = True,
        penalty: Penalized = "subset",  # type: ignore[assignment]
        intercept: bool = True,
        standardize: bool = True,
        hierarchy: bool = False,
        **data_options: Unpack[DataOptions],
    ) -> None:
        if groups is None:
            raise ValueError("groups must give each row's subject. Without subjects, use hd.GLM.")
        specification = options.generalized_mixed(family, link, overdispersion, covariance, reml, quadrature)
        coding = specification.response_coding
        design = design_from_arrays(
            y, X, coding=coding, intercept=intercept, groups=groups, exog_re=exog_re, **checked(data_options)
        )
        super().__init__(design, specification, penalty, standardize, hierarchy)
