"""Models from a formula and a table."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, Unpack

from hdstats.formula import design_from_formula
from hdstats.likelihoods.mmrm.specification import for_design
from hdstats.models import options
from hdstats.models.arrays import GLM, GLMM, LM, LMM
from hdstats.models.base import Penalized
from hdstats.models.options import DataOptions, checked


def callers_variables() -> Mapping[str, Any]:
    """As in R, a formula may use the names that are in scope where the model is made."""
    frame = sys._getframe(2)  # noqa: SLF001
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def lm(
    formula: str,
    data: Any,
    *,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    loss: Any = "squared",
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[DataOptions],
) -> LM[Penalized]:
    """A linear model.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ age + cols('gene_*')"``.
    data : DataFrame
    penalty : str, hdstats.penalties.Penalty or None
        None gives an ordinary fit.
    loss : str or hdstats.losses.Loss
        "squared"; or, against outliers in the response, "huber", "tukey", "dpd", "quantile" (the median) or "rank".
    standardize : bool
        Penalize coefficients of columns scaled to variance 1. Results are in original units either way.
    hierarchy : bool
        A selected interaction always comes with its main effects.
    unpenalized : str or list of str, optional
        Terms that are always in the model, such as ``"treatment * time"``.
    penalty_weights : dict, optional
        Multipliers of lambda, by the name of a column or term.
    weights, freq_weights : str or array_like, optional
        Precision weights, and the number of times that each row occurs.
    offset, exposure : str or array_like, optional
        The offset and the log of the exposure join the linear predictor.
    randomized : str or list of str, optional
        The variable that was assigned at random, such as ``"arm"``. Its terms are not penalized, but for its
        interactions with candidates, and their tests adjust for no candidate outside `baseline`.
    baseline : str or list of str, optional
        The candidates that were measured before randomization, such as ``"cols('gene_*')"``.
    independent_rows : bool
        True counts every row as independent, even where rows share their values of many candidates.
    missing : {"raise", "drop", "impute"}
        For rows that lack a predictor. Rows without a response are always dropped, and counted.

    Examples
    --------
    >>> import hdstats as hd
    >>> study = hd.simulate.regression(100, 500, n_signals=3)
    >>> hd.lm("y ~ .", study.data).fit().selected == study.signals
    True
    """
    design = design_from_formula(formula, data, context=callers_variables(), **checked(data_options))
    return LM.from_design(design, options.linear(loss), penalty, standardize, hierarchy)


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    overdispersion: bool = True,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[DataOptions],
) -> GLM[Penalized]:
    """A generalized linear model. It also takes the keywords of `lm`.

    Parameters
    ----------
    family : str, hdstats.Family or statsmodels family
        "gaussian", "binomial", "poisson", "gamma" or "negative_binomial". A binomial response is 0/1,
        boolean, two labels, or ``cbind(successes, failures)``.
    link : str, optional
        By default the logit for "binomial", the identity for "gaussian" and the log for the others.
    overdispersion : bool
        Let criteria and tests allow for counts that vary more than the family says. False gives the
        textbook ones.
    """
    specification = options.generalized(family, link, overdispersion)
    coding, context = specification.response_coding, callers_variables()
    design = design_from_formula(formula, data, coding=coding, context=context, **checked(data_options))
    return GLM.from_design(design, specification, penalty, standardize, hierarchy)


def lmm(
    formula: str,
    data: Any,
    *,
    covariance: str = "unstructured",
    reml: bool = True,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[DataOptions],
) -> LMM[Penalized]:
    """A linear mixed model. It also takes the keywords of `lm`.

    Parameters
    ----------
    formula : str
        With lme4's bars, such as ``"y ~ time + cols('gene_*') + (time | subject)"``. Grouping factors may be
        nested, as in ``(1 | centre/patient)``, or crossed. A fixed term that also has a random slope is not penalized.
        A residual covariance is written as in R's mmrm: ``us(visit | subject)``, or ``cs``, ``ar1``, ``toep``, ``ad``,
        these with ``h``, or ``sp_exp``; and ``us(visit | arm / subject)`` for one in each arm.
    covariance : {"unstructured", "diagonal", "identity"}
        That of the random effects: as the bars say, independent, or independent with one variance.
    reml : bool
        For ``penalty=None`` and for refits. Penalized fits and criteria use maximum likelihood.

    Examples
    --------
    >>> import hdstats as hd
    >>> trial = hd.simulate.trial(effects=(2, -2))
    >>> hd.lmm(trial.formula, trial.data, unpenalized="treatment * time").fit().selected == trial.signals
    True
    """
    design = design_from_formula(formula, data, mixed=True, context=callers_variables(), **checked(data_options))
    return LMM.from_design(design, for_design(options.mixed(covariance, reml), design), penalty, standardize, hierarchy)


def glmm(
    formula: str,
    data: Any,
    family: Any = "binomial",
    *,
    link: str | None = None,
    overdispersion: bool = True,
    covariance: str = "unstructured",
    quadrature: int | None = None,
    reml: bool = True,
    penalty: Penalized = "subset",  # type: ignore[assignment]
    standardize: bool = True,
    hierarchy: bool = False,
    **data_options: Unpack[DataOptions],
) -> GLMM[Penalized]:
    """A generalized linear mixed model. It also takes the keywords of `glm` and `lmm`.

    Parameters
    ----------
    family : str, hdstats.Family or statsmodels family
        "binomial", with the logit, probit, cloglog or log link; or "poisson", "negative_binomial" or "gamma", with the log.
        "gaussian" gives `lmm`'s model, and is the only one that `reml` affects.
    quadrature : int, optional
        Points of adaptive Gauss-Hermite quadrature for each random effect, in fits with ``penalty=None`` and refits.
        By default as many as it takes to converge; 1 gives Laplace's approximation, as in lme4. Penalized fits
        always use that, and so do models with several grouping factors or more than two random effects.

    Examples
    --------
    >>> import hdstats as hd
    >>> toenail = hd.datasets.load("toenail")
    >>> fit = hd.glmm("outcome ~ treatment * time + (1 | patientID)", toenail, "binomial", penalty=None).fit()
    >>> round(fit.llf, 2)
    -625.4
    """
    specification = options.generalized_mixed(family, link, overdispersion, covariance, reml, quadrature)
    coding, context = specification.response_coding, callers_variables()
    design = design_from_formula(formula, data, coding=coding, mixed=True, context=context, **checked(data_options))
    return GLMM.from_design(design, for_design(specification, design), penalty, standardize, hierarchy)
