"""Fitting, for every kind of model."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Generic, Literal, Self, overload

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from hdstats._checks import check_count, check_flag, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.design import Design, find_groups, interactions
from hdstats.design.row_labels import read_clusters, row_codes
from hdstats.engine import Problem, solve_all, solve_path
from hdstats.likelihoods.mixed import refuse_spanned_effects
from hdstats.likelihoods.specification import BoundModel, Specification
from hdstats.models.ddf import DDF, check_ddf, with_kenward_roger
from hdstats.models.goals import Goal, is_default_penalty, rule_for
from hdstats.models.outer_folds import cross_validated
from hdstats.models.units import with_shared_rows
from hdstats.penalties import Grouped, Penalty, Sorted, as_penalty
from hdstats.results import AveragedResult, OrdinaryResult, Path, PenalizedResult, Result, Validation
from hdstats.results.averaged import averaged_result
from hdstats.results.ordinary import ordinary_estimate
from hdstats.results.penalized import check_solvable, chosen_result, result_at
from hdstats.storage import Storage
from hdstats.tuning import CrossValidation, FDRCalibration, RefitCache, Rule, as_rule

# The type of ``penalty=``, which tells a type checker what `fit` returns.
Penalized = TypeVar("Penalized", bound=str | Penalty | None, default=str)


class BaseModel(Generic[Penalized]):
    """What regressions, mixtures and Dantzig selectors share. Each kind has its own `fit`."""

    @computation()
    def __init__(
        self, design: Design, specification: Specification[Any], penalty: Any, standardize: bool, hierarchy: bool
    ) -> None:
        self._penalty, self._bound = as_penalty(penalty), specification.bind(design)
        standardize, hierarchy = check_flag("standardize", standardize), check_flag("hierarchy", hierarchy)
        if self._penalty is None:
            return
        self._bound = with_shared_rows(self._bound)
        problem = Problem(self._bound.likelihood, self._penalty, design.penalty_weights, standardize)
        if hierarchy:
            problem = replace(problem, parents=interactions.parents(design))
        if isinstance(self._penalty, Grouped):
            groups, margins = find_groups(design, self._penalty.groups), interactions.margins(design)
            self._bound = replace(self._bound, groups=groups)
            problem = replace(problem, groups=groups.codes, margins=margins if standardize and margins.size else None)
        if isinstance(self._penalty, Sorted):
            self._penalty.check_length(problem.n_candidates)
        problem = problem.stacked()
        if len(problem.unpenalized) >= self.nobs and problem.likelihood.estimate(problem.unpenalized) is None:
            raise ValueError(
                f"The {len(problem.unpenalized)} unpenalized coefficients alone fit the {self.nobs} rows exactly. "
                "Leave fewer terms unpenalized."
            )
        refuse_spanned_effects(problem.likelihood, design, problem.unpenalized, "Leave fewer terms unpenalized.")
        self.problem = problem

    @classmethod
    def from_design(cls, *arguments: Any) -> Self:
        """How a formula makes a model: `__init__` reads arrays."""
        model = cls.__new__(cls)
        cls._set_up(model, *arguments)
        return model

    def _set_up(self, *arguments: Any, **keywords: Any) -> None:
        BaseModel.__init__(self, *arguments, **keywords)

    @property
    def penalty(self) -> Penalty | None:
        return self._penalty

    @property
    def exog_names(self) -> list[str]:
        """The coefficients' names."""
        return list(self._bound.design.names)

    @property
    def endog(self) -> Floats:
        """The response in the rows used, read-only."""
        return np.lib.stride_tricks.as_strided(self._bound.design.y, writeable=False)

    @property
    def exog(self) -> Floats:
        """The design without the intercept's column, as a read-only array: a dense copy, if it is stored otherwise."""
        X = self._bound.design.X
        X = X.take(None, np.arange(X.shape[1])) if isinstance(X, Storage) else X
        return np.lib.stride_tricks.as_strided(X, writeable=False)

    @property
    def nobs(self) -> int:
        return self._bound.likelihood.sample.nobs

    def __repr__(self) -> str:
        design = self._bound.design
        return (
            f"<{type(self).__name__} for {design.response.name}: {self.nobs} rows, {len(design.names)} coefficients, "
            f"penalty={self._penalty}>"
        )

    def _check_lam(self, lam: float | None, select: str | Rule | None) -> float | None:
        if self._penalty is None:
            if select is not None or pd.api.types.is_list_like(lam) or lam not in (None, 0):
                raise ValueError("lam and select tune a penalty, but this model has penalty=None.")
        elif lam is not None:
            if select is not None:
                raise ValueError("Give lam or select, not both: select chooses lam.")
            if pd.api.types.is_list_like(lam):
                raise TypeError("lam must be one number. For several, use fit_path(lambdas).")
            return check_number("lam", lam, at_least=0)
        return None

    def _check_lambdas(self, lambdas: Any) -> Floats | None:
        if self._penalty is None:
            raise ValueError("A path needs a penalty, but this model has penalty=None. Use fit().")
        return None if lambdas is None else decreasing_lambdas(lambdas)

    @cached_property
    def _piloted_problem(self) -> Problem:
        return self._bound.specification.with_pilot(self.problem)

    def _problem(self, tol: float | None, smallest_lambda: float = np.inf) -> Problem:
        check_solvable(self.problem, smallest_lambda)
        problem = self._piloted_problem if smallest_lambda else self._bound.specification.with_pilot(self.problem, True)
        return problem if tol is None else replace(problem, tol=check_number("tol", tol, above=0, below=1))


class Model(BaseModel[Penalized]):
    """A regression: checked data, a response distribution and a penalty. Fitting never changes it."""

    @overload
    def fit(  # type: ignore[overload-overlap]
        self: "Model[None]",
        *,
        goal: Goal = ...,
        sigma: float | None = ...,
        reml: bool | None = ...,
        use_t: bool = ...,
        cluster: Any = ...,
        ddf: DDF | None = ...,
    ) -> OrdinaryResult: ...

    @overload
    def fit(
        self,
        lam: float | None = ...,
        *,
        goal: Literal["select"] = ...,
        select: str | Rule | None = ...,
        tol: float | None = ...,
        seed: int = ...,
        sigma: float | None = ...,
        reml: bool | None = ...,
    ) -> PenalizedResult: ...

    @overload
    def fit(
        self,
        lam: float | None = ...,
        *,
        goal: Goal,
        select: str | Rule | None = ...,
        tol: float | None = ...,
        seed: int = ...,
        sigma: float | None = ...,
        reml: bool | None = ...,
    ) -> AveragedResult | PenalizedResult: ...

    @computation()
    def fit(
        self,
        lam: float | None = None,
        *,
        goal: Goal = "select",
        select: str | Rule | None = None,
        tol: float | None = None,
        seed: int = 0,
        sigma: float | None = None,
        reml: bool | None = None,
        use_t: bool = True,
        cluster: Any = None,
        ddf: DDF | None = None,
    ) -> OrdinaryResult | PenalizedResult | AveragedResult:
        """Fit the model, choosing lambda unless it is given.

        Parameters
        ----------
        lam : float, optional
            The penalty's level, on glmnet's scale: it is added to the mean loss.
        goal : {"select", "predict"}
            "predict" tunes for held-out loss. With the default penalty it averages the cross-validated lasso,
            elastic net, ridge and, for least squares, MCP into one linear model; a named penalty is cross-validated.
        select : str or hdstats.tuning.Rule, optional
            "ebicr", "ebic", "hbic", "bic", "aic", "cp", "cv", "cv1se", "loo" or "fdr". The default is "ebic"; but
            "ebicr" for "subset" among more columns than rows, "cv" for a penalty that never selects, and "fdr" for
            SLOPE.
        tol : float, optional
            The KKT violation allowed, as a fraction of the lasso's largest lambda. The default is 1e-5,
            and never more than 1e-3 of lambda itself is allowed.
        seed : int
            For cross-validation's folds and the result's sampler, splits, resamples and knockoffs.
        sigma : float, optional
            The error's known standard deviation, for SLOPE's FDR calibration or for ``penalty=None``.
        reml : bool, optional
            Overrides a mixed model's own ``reml``.
        use_t : bool
            With ``penalty=None``, False gives Z-tests throughout.
        cluster : array_like or str, optional
            With ``penalty=None``, each row's cluster, for robust standard errors.
        ddf : {"satterthwaite", "kenward-roger"}, optional
            The degrees of freedom of a linear mixed model with ``penalty=None``; by default Satterthwaite's. Kenward
            and Roger's method needs REML, and also corrects the standard errors and F statistics.

        Returns
        -------
        PenalizedResult, or OrdinaryResult with ``penalty=None``, or AveragedResult
        """
        bound, seed = self._bound.with_reml(reml), check_count("seed", seed, 0)
        select = rule_for(goal, self._penalty, lam, select)
        lam = self._check_lam(lam, select)
        if self._penalty is None:
            bound, use_t = bound.clustered(cluster), check_flag("use_t", use_t)
            method = check_ddf(ddf, bound, use_t)
            estimate = ordinary_estimate(bound, np.arange(len(bound.design.names)), "Use a penalty.", sigma)
            if method == "kenward-roger":
                estimate = with_kenward_roger(bound, estimate)
            return OrdinaryResult(bound, estimate.fit, estimate, use_t).warn_if_failed()
        if ddf is not None:
            raise ValueError(
                "ddf is for a model with penalty=None. A penalized fit has no tests, and its refit() has tests of its "
                "own, which account for selection."
            )
        if cluster is not None:
            raise ValueError(
                "A penalized fit has no standard errors. Pass cluster to its refit() or fdr(), and keep subjects "
                "whole in tuning with a mixed model, or with select=hd.tuning.CrossValidation(groups=...)."
            )
        if sigma is not None:
            if lam is not None or select not in (None, "fdr") or not isinstance(self._penalty, Sorted):
                raise ValueError(
                    "sigma sets lambda by SLOPE's FDR calibration: it needs that penalty, and no lam or other select. "
                    "For Cp with a known sigma, use select=hd.tuning.Cp(sigma=...)."
                )
            select = FDRCalibration(sigma)
        if lam is None:
            rule = as_rule(self.problem.default_rule if select is None else select)
            problem = self._problem(tol)
            if goal == "predict" and is_default_penalty(self._penalty):
                assert isinstance(rule, CrossValidation)
                return averaged_result(bound.on(problem), problem, rule, seed)
            if not rule.needs_path:
                return chosen_result(bound.on(problem), RefitCache(problem, ()), rule, seed, None)
            return Path.of(bound, problem, rule.path(problem), rule).select(rule, seed=seed)
        problem = self._problem(tol, lam)
        return result_at(bound.on(problem), problem, lam, seed, None)

    @computation()
    def validate(
        self,
        lam: float | None = None,
        *,
        goal: Goal = "select",
        select: str | Rule | None = None,
        folds: Any = 10,
        groups: Any = None,
        alpha: float = 0.05,
        tol: float | None = None,
        seed: int = 0,
        sigma: float | None = None,
        reml: bool | None = None,
    ) -> Validation:
        """Repeat `fit` without each fold of whole subjects, and score its predictions of them.

        Each fold has its own standardizing, imputation, pilot fits, tuning and selection. Keywords that are not
        listed here are those of `fit`.

        Parameters
        ----------
        folds : int or array_like
            The number of outer folds (fewer if there are fewer subjects), or each row's fold.
        groups : array_like or str, optional
            Each row's subject or centre, or the name of a grouping factor, to keep whole in the outer folds. By
            default those of a `CrossValidation` rule, or else the model's own subjects.
        alpha : float
            Intervals have the level 1 - alpha.
        seed : int
            For the outer folds, and for each fit.
        """
        seed, alpha = check_count("seed", seed, 0), check_number("alpha", alpha, above=0, below=1)
        self._check_lam(lam, rule_for(goal, self._penalty, lam, select))
        bound = (with_shared_rows(self._bound) if self._penalty is None else self._bound).with_reml(reml)
        if groups is None and isinstance(select, CrossValidation):
            groups = select.groups
        if isinstance(groups, str):
            groups = read_clusters(bound.design, groups, "groups")
        outer = CrossValidation(
            folds, groups=None if groups is None else row_codes("groups", groups, bound.design.index)
        )

        def analysis(part: BoundModel, rule: str | Rule | None) -> Result:
            problem = None if self._penalty is None else replace(self.problem, likelihood=part.likelihood)
            return _PartModel(part, problem).fit(lam, goal=goal, select=rule, tol=tol, seed=seed, sigma=sigma)

        return cross_validated(bound, analysis, select, outer, seed, alpha)

    @computation()
    def fit_path(self, lambdas: Any = None, *, tol: float | None = None) -> Path:
        """Fit at many lambdas, from the largest to the smallest.

        Parameters
        ----------
        lambdas : array_like, optional
            All of these are solved. The default is 100 on a log scale, down from the one that selects
            nothing to 1e-2 of it (1e-4 with more rows than columns); it stops at a saturated fit,
            and goes on to 300 while strong signals hide weaker ones.
        tol : float, optional
            As in `fit`.
        """
        grid = self._check_lambdas(lambdas)
        problem = self._problem(tol, np.inf if grid is None else grid[-1])
        return Path.of(self._bound, problem, solve_path(problem) if grid is None else solve_all(problem, grid))


class _PartModel(Model[Any]):
    """A model on some of its rows. It is made anew, so nothing that the whole model has cached can reach it."""

    def __init__(self, bound: BoundModel, problem: Problem | None) -> None:
        self._bound, self._penalty = bound, None if problem is None else problem.penalty
        if problem is not None:
            self.problem = problem


def decreasing_lambdas(lambdas: Any) -> Floats:
    if np.ndim(lambdas) != 1 or len(lambdas) == 0:
        raise ValueError(f"lambdas must be a sequence of at least one number, not {lambdas!r}.")
    values = np.asarray(lambdas)
    for lam in lambdas if values.dtype != float else (values.min(), values.max()):
        check_number("Each of lambdas", lam, at_least=0)
    return np.unique(values.astype(float))[::-1]
