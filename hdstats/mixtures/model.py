"""The public model, and its choice of the number of components."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, Unpack, overload

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag
from hdstats._parallel import computation
from hdstats.design import Design, FormulaOptions, design_from_arrays
from hdstats.engine import Likelihood, Problem
from hdstats.formula import design_from_formula
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.mixtures.components import SPARE_ROWS, CollapseError
from hdstats.mixtures.em import ML_TOLERANCE, Ordinary
from hdstats.mixtures.ordinary import OrdinaryMixture
from hdstats.mixtures.outliers import without_outliers
from hdstats.mixtures.path import MixturePath, mixture_rule
from hdstats.mixtures.path_solver import MixturePathSolver
from hdstats.mixtures.penalized_result import PenalizedMixture
from hdstats.mixtures.scoring import Comparison, Refit, Score
from hdstats.mixtures.starts import Starts, first_without_collapse
from hdstats.models import BaseModel, DataOptions, Penalized, callers_variables, checked, refuse_shared_rows
from hdstats.penalties import SCAD, Lasso, Subset
from hdstats.penalties.staged import Staged
from hdstats.tuning import EBIC, Rule

Fitted = TypeVar("Fitted")

_ALWAYS_TRIED, _MOST_TRIED = 3, 8  # numbers of components, by default


class Mixture(BaseModel[Penalized]):
    """A mixture of linear models from arrays. See `hdstats.LM` for the arrays and `mixture` for the keywords.

    Examples
    --------
    >>> import hdstats as hd, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(120, 30))
    >>> y = np.where(np.arange(120) < 80, 3 * X[:, 0], -3 * X[:, 1]) + rng.normal(size=120) / 2
    >>> hd.Mixture(y, X, n_components=2).fit().supports
    [['x0'], ['x1']]
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        n_components: Any = None,
        *,
        penalty: Penalized = "scad",  # type: ignore[assignment]
        n_starts: int = 300,
        noise: bool = True,
        intercept: bool = True,
        standardize: bool = True,
        **data_options: Unpack[DataOptions],
    ) -> None:
        design = design_from_arrays(y, X, intercept=intercept, **checked(data_options))
        self._set_up(design, n_components, penalty, n_starts, noise, standardize)

    def _set_up(
        self, design: Design, n_components: Any, penalty: Any, n_starts: int, noise: bool, standardize: bool
    ) -> None:
        self._noise = check_flag("noise", noise)
        self._counts, self._n_starts = _read_counts(n_components), check_count("n_starts", n_starts, 1)
        super().__init__(design, LinearSpecification(), penalty, standardize, False)
        if self._penalty is not None:
            refuse_shared_rows(self._bound, "a mixture")
        if design.randomization is not None:
            raise ValueError("A mixture's tests adjust for every candidate, so it cannot honour randomized=.")
        if isinstance(self._penalty, Staged):
            raise ValueError(
                f"{type(self._penalty).__name__} is fitted in stages, which an M step cannot do. Use 'scad' or 'mcp' "
                "for little shrinkage, or 'lasso' and then refit()."
            )
        if isinstance(self._penalty, Subset):
            raise ValueError("A mixture has no search of subsets. Use 'scad', its default, and then refit().")
        if np.ptp(design.y - self._bound.likelihood.sample.offset) == 0:
            raise ValueError(f"{design.response.name!r} is constant, so there are no components to find.")
        if self._penalty is None:
            self.problem = Problem(self._bound.likelihood, Lasso(), np.zeros(len(design.names)), True)
        self.problem = replace(self.problem, margins=None)
        self._check_rows(self._counts[0] if self._counts else 1)

    @overload
    def fit(self: "Mixture[None]", *, tol: float | None = ..., seed: int = ...) -> OrdinaryMixture: ...  # type: ignore[overload-overlap]

    @overload
    def fit(
        self, lam: float | None = ..., *, select: str | Rule | None = ..., tol: float | None = ..., seed: int = ...
    ) -> PenalizedMixture: ...

    @computation()
    def fit(
        self, lam: float | None = None, *, select: str | Rule | None = None, tol: float | None = None, seed: int = 0
    ) -> OrdinaryMixture | PenalizedMixture:
        """Fit the mixture, choosing the number of components and lambda unless they are given.

        Parameters
        ----------
        lam : float, optional
            The penalty's level. It acts on coefficients over their component's error SD, so it has no unit.
        select : str or hdstats.tuning.Rule, optional
            "ebic", "hbic", "bic", "aic", or "cv" and "cv1se" by the held-out likelihood. The default is "ebic";
            or "cv" for a penalty that never selects. Neither it nor `lam` changes the number of components.
        tol : float, optional
            The KKT violation allowed. The default is 1e-5, and 1e-8 with ``penalty=None``.
        seed : int
            For the starts, the folds and the result's sample splits.

        Returns
        -------
        PenalizedMixture, or OrdinaryMixture with ``penalty=None``

        Raises
        ------
        hdstats.mixtures.CollapseError
            A ValueError: from every start, some component closed in on a few rows.
        """
        seed, lam = check_count("seed", seed, 0), self._check_lam(lam, select)
        if self._penalty is None:
            return self._fit_by_likelihood(self._problem(ML_TOLERANCE if tol is None else tol), seed)
        if lam is not None:
            return MixturePath(self._bound, *self._path_solver(self._problem(tol, lam), seed), self._noise).at(lam)
        rule = mixture_rule(select, self._penalty)
        path_solver, comparison = self._path_solver(self._problem(tol), seed)
        path = MixturePath(self._bound, path_solver, comparison, self._noise, tuple(path_solver.rough_fits))
        return path.select(rule)

    @computation()
    def fit_path(self, lambdas: Any = None, *, tol: float | None = None, seed: int = 0) -> MixturePath:
        """Fit at many lambdas, with the number of components that `fit` chooses.

        Parameters
        ----------
        lambdas : array_like, optional
            All of these are solved. The default runs from a fit that selects nothing to one that selects more
            than a criterion can judge, and leaves out any that collapse.
        tol, seed
            As in `fit`.
        """
        grid, seed = self._check_lambdas(lambdas), check_count("seed", seed, 0)
        solver, comparison = self._path_solver(self._problem(tol, np.inf if grid is None else grid[-1]), seed)
        fits = solver.finished(solver.rough_fits) if grid is None else tuple(map(solver.solve, grid.tolist()))
        return MixturePath(self._bound, solver, comparison, self._noise, fits).warn_if_failed()

    def _check_rows(self, count: int) -> None:
        each = len(self.problem.unpenalized)
        if self.nobs < count * (each + SPARE_ROWS):
            raise ValueError(
                f"n_components={count} needs at least {count * (each + SPARE_ROWS)} rows, for a variance and {each} "
                f"unpenalized coefficients in each component, but there are {self.nobs}. Use fewer components, or "
                "penalize more columns."
            )

    def _search(self, problem: Problem, seed: int) -> Starts:
        """The starts on the rows that the mixture is to describe."""

        def on(likelihood: Likelihood) -> Starts:
            starts = Starts(replace(problem, likelihood=likelihood), self._n_starts, seed)
            if starts.search.fits_exactly:
                try:
                    starts(1)  # the search may have seen only a part of the rows
                except CollapseError:
                    raise CollapseError(
                        f"one linear model fits {self._bound.design.response.name!r} exactly",
                        "Remove any predictor that the response was computed from, or use hdstats.lm.",
                    ) from None
            return starts

        def piloted(likelihood: Likelihood) -> tuple[Starts, Refit]:
            starts = on(likelihood)

            def best(count: int) -> tuple[Refit, Score]:
                refit = starts.refits(count)[0]
                return refit, starts.scorer.eligible_score(refit)

            return starts, self._compare(best)[0]

        return without_outliers(self._bound, piloted) if self._noise else on(problem.likelihood)

    def _path_solver(self, problem: Problem, seed: int) -> tuple[MixturePathSolver, Comparison | None]:
        """Numbers of components are compared where EBIC tunes lambda; under a ridge term alone, where it tunes SCAD."""
        starts = self._search(problem, seed)
        problem = starts.problem
        if len(self._counts) == 1:
            return MixturePathSolver(problem, starts, self._counts[0]), None
        pilot = problem if problem.penalty.selects else replace(problem, penalty=SCAD())

        def tuned(count: int) -> tuple[MixturePathSolver, Score]:
            path_solver = MixturePathSolver(pilot, starts, count)
            best = path_solver.choose(path_solver.rough_fits, EBIC(), seed, self._bound)[0]
            return path_solver, path_solver.score(best)

        path_solver, comparison = self._compare(tuned)
        return path_solver if pilot is problem else MixturePathSolver(problem, starts, comparison.best), comparison

    def _fit_by_likelihood(self, problem: Problem, seed: int) -> OrdinaryMixture:
        starts = self._search(problem, seed)

        def maximized(count: int) -> tuple[OrdinaryMixture, Score]:
            model, rivals = Ordinary(starts.problem.likelihood, [problem.unpenalized] * count), starts(count)
            solution = first_without_collapse(partial(model.fit, tolerance=problem.tol), rivals)
            solution = replace(solution, components=solution.components.by_size())
            scored = starts.scorer(solution.components, solution, model.ranks)
            return OrdinaryMixture(self._bound, solution, scored, None, model, False, tuple(rivals)), scored

        result, comparison = self._compare(maximized)
        return replace(result, _comparison=None if len(self._counts) == 1 else comparison).warn_if_failed()

    def _compare(self, fit: Callable[[int], tuple[Fitted, Score]]) -> tuple[Fitted, Comparison]:
        """By default, more components are tried for as long as the most so far are the best."""
        fits: dict[int, Fitted] = {}
        comparison, errors = Comparison({}, {}), []
        for count in self._counts or range(1, _MOST_TRIED + 1):
            if not self._counts and count > _ALWAYS_TRIED and not (fits and comparison.best == count - 1):
                break
            if self.nobs < count * (len(self.problem.unpenalized) + SPARE_ROWS):
                comparison.failures[count] = "There are too few rows."
                continue
            try:
                fits[count], comparison.scores[count] = fit(count)
            except CollapseError as error:
                errors.append(error)
                comparison.failures[count] = error.headline
        if not fits:
            if 1 in comparison.failures:
                raise CollapseError(errors[0].args[0], "Even one component does so. Use hdstats.lm.")
            raise errors[0]
        return fits[comparison.best], comparison


def mixture(
    formula: str,
    data: Any,
    n_components: Any = None,
    *,
    penalty: Penalized = "scad",  # type: ignore[assignment]
    n_starts: int = 300,
    noise: bool = True,
    standardize: bool = True,
    **data_options: Unpack[FormulaOptions],
) -> Mixture[Penalized]:
    """A mixture of linear models: each row follows one of several regressions, and it is not known which.

    It also takes the data keywords of `hdstats.lm`.

    Parameters
    ----------
    formula : str
    data : DataFrame or AnnData
    n_components : int or sequence of int, optional
        BIC, extended for the selected columns and with a surcharge for small or narrow components, chooses among
        several. By default it tries 1, 2 and 3, and goes on up to 8 while the largest wins.
    penalty : str, hdstats.penalties.Penalty or None
        Any but the adaptive, relaxed and thresholded lassos. None gives the maximum-likelihood fit.
    n_starts : int
        About how many starts are tried for each number of components.
    noise : bool
        Allow a flat noise component for gross outliers in the response. The result's `noise_rows` names them.
        False makes the Gaussian components fit every row.
    standardize : bool
        Penalize coefficients of columns scaled to variance 1 within each component.
    """
    design = design_from_formula(formula, data, context=callers_variables(), **checked(data_options, FormulaOptions))
    return Mixture.from_design(design, n_components, penalty, n_starts, noise, standardize)


def _read_counts(n_components: Any) -> tuple[int, ...]:
    """Empty for the default."""
    if n_components is None:
        return ()
    counts = list(n_components) if pd.api.types.is_list_like(n_components) else [n_components]
    if not counts:
        raise ValueError("n_components is empty. Give a number, several to choose from, or None.")
    return tuple(sorted({check_count("n_components", count, 1) for count in counts}))
