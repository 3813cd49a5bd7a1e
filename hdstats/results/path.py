"""The fits of one model at decreasing lambdas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Indices
from hdstats.design.stacked import columns_of
from hdstats.engine import Fit, Problem, SolutionPath
from hdstats.engine.path import DECIDED
from hdstats.likelihoods.mixed import WithEffects
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Axes, Estimates, path_plots
from hdstats.results.path_protocol import BasePath
from hdstats.results.penalized import PenalizedResult, check_solvable, chosen_result, penalized_result, result_at
from hdstats.tuning import CRITERIA, Cp, LeaveOneOut, RefitCache, Rule, as_rule


@dataclass(frozen=True, eq=False, repr=False)
class Path(BasePath[PenalizedResult]):
    """Fits at decreasing lambdas. `stop_reason` says why it ends before its grid does, or is None."""

    _bound: BoundModel
    _refits: RefitCache
    stop_reason: str | None = None
    _marked: float | None = None
    _solved_for: Rule | None = None

    @classmethod
    def of(cls, bound: BoundModel, problem: Problem, path: SolutionPath, rule: Rule | None = None) -> "Path":
        refits = RefitCache(problem, path.fits, path.on_default_grid)
        return cls(bound.on(problem), refits, path.stop_reason, _solved_for=rule).warn_if_failed()

    @computation()
    def select(self, rule: str | Rule | None = None, *, seed: int = 0) -> PenalizedResult:
        """The fit that a rule chooses: a name or an object of `hd.tuning`, by default the penalty's own."""
        problem = self._refits.problem
        rule = as_rule(problem.default_rule if rule is None else rule)
        if self.stop_reason == DECIDED and rule != self._solved_for:  # it may prefer a fit that was not solved
            return Path.of(self._bound, problem, rule.path(problem), rule).select(rule, seed=seed)
        return chosen_result(self._bound, self._refits, rule, check_count("seed", seed, 0), self)

    @property
    def variances(self) -> pd.DataFrame:
        """A mixed model's variance of each random effect, and of any error, with one row for each lambda."""
        factors, likelihood = self._bound.design.random, self._bound.likelihood
        if not isinstance(likelihood, WithEffects):
            raise AttributeError("Only a mixed model without a residual covariance has a path of variances.")
        fits, covariances = self._refits.fits, likelihood.relative_covariances
        rows = [np.concatenate([np.diag(each) for each in covariances(fit.nuisance)]) for fit in fits]
        names = [f"{name} | {each.factor}" if len(factors) > 1 else name for each in factors for name in each.names]
        if self._bound.specification.family.is_linear:
            nobs = likelihood.sample.nobs
            rows = [np.append(row, 1) * fit.deviance / nobs for row, fit in zip(rows, fits, strict=True)]
            names.append("Residual")
        return pd.DataFrame(rows, index=self._index, columns=names)

    def plot_variances(self, ax: Axes | None = None) -> Axes:
        """Draw a mixed model's `variances` against lambda, and return the matplotlib axes."""
        return path_plots.variances(self.variances, self._marked, ax)

    def _at(self, lam: float, position: int | None) -> PenalizedResult:
        if position is not None:
            return penalized_result(self._bound, self._refits, position, 0, self)
        check_solvable(self._refits.problem, lam)
        return result_at(self._bound, self._refits.problem, lam, 0, self)

    def _criteria(self) -> dict[str, ArrayLike]:
        scores = {name: rule.scores(self._refits) for name, rule in (CRITERIA | {"cp": Cp()}).items()}
        if self._refits.df.spectrum:
            scores["loo"] = LeaveOneOut().scores(self._refits)[0]
        return {"df": list(map(self._refits.df.of, self._fits)), **scores}

    @property
    def _fits(self) -> Sequence[Fit]:
        return self._refits.fits

    @property
    def _estimates(self) -> Estimates:
        design = self._bound.design
        fits = [(fit.columns, fit.coefficients) for fit in self._fits]
        return Estimates(fits, design.names, design.penalty_weights > 0)

    @property
    def _supports(self) -> list[Indices]:
        return [columns_of(support, self._bound.likelihood.sample.width) for support in self._refits.supports]

    @property
    def _support_names(self) -> Sequence[str]:
        return self._bound.design.plain.names

    @property
    def _facts(self) -> list[tuple[str, str]]:
        return path_facts(self._bound, self._refits.problem)

    @property
    def _failed_lambdas(self) -> list[float]:
        """Separation is a natural end of a default path, and is reported as its stop_reason."""
        return [fit.lam for fit in self._fits if not (fit.converged or (fit.separated and self.stop_reason))]


def path_facts(bound: BoundModel, problem: Problem) -> list[tuple[str, str]]:
    name, penalty = bound.design.response.name, repr(problem.penalty).removesuffix("()")
    return [("Response", name), ("Penalty", penalty), ("Penalized columns", str(problem.by_column.n_penalized))]
