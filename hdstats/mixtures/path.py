"""A mixture's path."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.em import Solution
from hdstats.mixtures.path_solver import MixturePathSolver
from hdstats.mixtures.penalized_result import PenalizedMixture
from hdstats.mixtures.scoring import Comparison
from hdstats.penalties import Penalty
from hdstats.report import Estimates
from hdstats.results.path import path_facts
from hdstats.results.path_protocol import BasePath
from hdstats.results.penalized import check_solvable
from hdstats.tuning import CRITERIA, Choice, CrossValidation, LikelihoodCriterion, Rule, as_rule


def mixture_rule(select: str | Rule | None, penalty: Penalty) -> LikelihoodCriterion | CrossValidation:
    rule = as_rule(("ebic" if penalty.selects else "cv") if select is None else select)
    if not isinstance(rule, LikelihoodCriterion | CrossValidation):
        raise ValueError(
            f"A mixture is tuned by its likelihood: select must be 'ebic', 'hbic', 'bic', 'aic', 'cv' or 'cv1se', "
            f"or such a rule's object; not {select!r}."
        )
    return rule


@dataclass(frozen=True, eq=False, repr=False)
class MixturePath(BasePath[PenalizedMixture]):
    """Fits with one number of components, at decreasing lambdas. Each numbers its components by their size."""

    _bound: BoundModel
    _path_solver: MixturePathSolver
    _comparison: Comparison | None
    _noise: bool  # whether outliers may be set aside, in independent data too
    _fits: Sequence[Solution] = ()
    _marked: float | None = None

    @property
    def n_components(self) -> int:
        return self._path_solver.n_components

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, one row for each lambda. ``params[k]`` has those of component k."""
        levels = [range(self.n_components), list(self._bound.design.names)]
        return super().params.set_axis(pd.MultiIndex.from_product(levels, names=["component", "term"]), axis=1)

    @computation()
    def select(self, rule: str | Rule | None = None, *, seed: int | None = None) -> PenalizedMixture:
        """The fit that a rule chooses: by default "ebic", or "cv" under a penalty that never selects."""
        path_solver = self._path_solver
        seed = path_solver.seed if seed is None else check_count("seed", seed, 0)
        rule = mixture_rule(rule, path_solver.problem.penalty)
        return self._result(*path_solver.choose(list(self._fits), rule, seed, self._bound), seed)

    def _at(self, lam: float, position: int | None) -> PenalizedMixture:
        check_solvable(self._path_solver.problem, lam)
        known = None if position is None else self._fits[position]
        fit = known if known and known.converged else self._path_solver.solve(lam)
        return self._result(fit, None, self._path_solver.seed)

    def _criteria(self) -> dict[str, ArrayLike]:
        path_solver, fits = self._path_solver, list(self._fits)
        surcharges = np.array([path_solver.score(fit).surcharge for fit in fits])
        scores = {name: path_solver.scores(fits, criterion) - surcharges for name, criterion in CRITERIA.items()}
        return {**scores, "surcharge": surcharges}

    @property
    def _estimates(self) -> Estimates:
        design, fits = self._bound.design, []
        for components in (fit.components for fit in self._fits):
            columns = components.columns + len(design.names) * np.arange(self.n_components)[:, None]
            fits.append((columns[components.coefficients != 0], components.coefficients[components.coefficients != 0]))
        names = [f"{name} ({k})" for k in range(self.n_components) for name in design.names]
        return Estimates(fits, names, np.tile(design.penalty_weights > 0, self.n_components))

    @property
    def _facts(self) -> list[tuple[str, str]]:
        return [*path_facts(self._bound, self._path_solver.problem), ("Components", str(self.n_components))]

    def _result(self, fit: Solution, choice: Choice | None, seed: int) -> PenalizedMixture:
        solver = self._path_solver
        return PenalizedMixture(
            self._bound, fit, solver.score(fit), self._comparison, solver, self._fits, self._noise, choice, seed
        ).warn_if_failed()
