"""A penalized mixture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number, refuse_extras
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.engine import Likelihood, Sample
from hdstats.inference.selective import refuse_reused_rows
from hdstats.inference.splitting import split_qvalues
from hdstats.mixtures.em import Ordinary, Solution
from hdstats.mixtures.ordinary import MixtureRefit, OrdinaryMixture
from hdstats.mixtures.outliers import without_outliers
from hdstats.mixtures.path_solver import MixturePathSolver
from hdstats.mixtures.result import MixtureResult, refuse_imputed
from hdstats.mixtures.scoring import Refit, Scorer, supports
from hdstats.mixtures.splitting import ASSUMES, split_pvalues
from hdstats.penalties import Penalty
from hdstats.report import Summary
from hdstats.results.fdr import FDRReport
from hdstats.results.protocol import TunedResult
from hdstats.tuning import Choice

if TYPE_CHECKING:
    from hdstats.mixtures.path import MixturePath


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedMixture(MixtureResult, TunedResult):
    """A penalized mixture. It has no p-values, because its data chose its columns: see `refit` and `fdr`.

    `aic`, `bic`, `ebic` and `hbic` score the maximum-likelihood refit of its supports, as the tuning rules do.
    `tuning` adds the surcharge for small or narrow components.
    """

    _path_solver: MixturePathSolver
    _path_fits: Sequence[Solution]  # they may be rough, or absent
    _noise: bool
    _choice: Choice | None
    _seed: int

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with one column for each component."""
        names = list(self._bound.design.names)
        return pd.DataFrame(self._components.on_columns(np.arange(len(names))).T, names, self._labels)

    @property
    def penalty(self) -> Penalty:
        return self._path_solver.problem.penalty

    @property
    def penalty_weights(self) -> pd.Series:
        """The multipliers of lambda."""
        return self._by_coefficient(self._path_solver.problem.penalty_weights)

    @cached_property
    @computation()
    def path(self) -> "MixturePath":
        """The path that this fit was chosen from; for a given lambda, the default one. Its plot marks `lam`."""
        from hdstats.mixtures.path import MixturePath  # a path makes results in turn

        fits = self._path_solver.finished(self._path_fits or self._path_solver.rough_fits)
        return MixturePath(self._bound, self._path_solver, self._comparison, self._noise, fits, self.lam)

    @computation()
    def refit(self, data: Any = None, **extras: Any) -> OrdinaryMixture:
        """Fit each component's unpenalized and selected columns by maximum likelihood. Components keep their numbers.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            An independent sample, on which every coefficient can be tested. On the training data, `pvalues`
            tests whether a column matters in some component.
        **extras
            For `data`: its weights and offsets and, for a model from arrays, ``y``.
        """
        path_solver, start = self._path_solver, self._components
        if data is None:
            refuse_extras(extras)
            own = path_solver.scorer.refit(start)
            refit = MixtureRefit(self._bound, own.solution, own.score, None, own.model, False, (), self._splitting)
            return refit.warn_if_failed()
        problem = path_solver.problem
        chosen = list(map(problem.with_unpenalized, supports(problem, start)))
        columns = np.unique(np.concatenate(chosen))
        bound = self._bound.specification.bind(self._bound.design.encoder.new_design(data, columns, **extras))
        refuse_reused_rows(self._bound.likelihood.sample, columns, bound.likelihood.sample)
        renumbered = replace(start, columns=np.arange(len(columns)), coefficients=start.on_columns(columns))

        def fit(likelihood: Likelihood) -> tuple[OrdinaryMixture, Refit]:
            model = Ordinary(likelihood, [np.searchsorted(columns, own) for own in chosen])
            solution = model.fit(renumbered)
            scored = Scorer(problem, likelihood.sample)(start, solution, model.ranks)
            return OrdinaryMixture(bound, solution, scored, None, model, True, ()), Refit(model, solution, scored)

        return (without_outliers(bound, fit) if self._noise else fit(bound.likelihood)[0]).warn_if_failed()

    @computation()
    def fdr(self, q: float = 0.1, method: str | None = None, *, seed: int | None = None) -> FDRReport:
        """The penalized columns that matter in some component, at a false discovery rate of at most q.

        Parameters
        ----------
        q : float
        method : {"split"}, optional
            Multiple sample splitting.
        seed : int, optional
            For the splits. By default that of `fit`.
        """
        q = check_number("q", q, above=0, below=1)
        if not (method is None or (isinstance(method, str) and method == "split")):
            raise ValueError(f"A mixture's only FDR method is 'split', not {method!r}.")
        columns = np.flatnonzero(self._bound.design.penalty_weights)
        if columns.size == 0:
            raise ValueError("An FDR report needs penalized columns to choose from, but this model has none.")
        pvalues = self._splitting() if seed is None else self._split(check_count("seed", seed, 0))
        columns = columns[np.argsort(pvalues[columns], kind="stable")]
        qvalues = split_qvalues(pvalues[columns])
        slopes = self.params.to_numpy()[columns]
        estimates = slopes[np.arange(len(columns)), np.abs(slopes).argmax(axis=1)]
        table = {"estimate": estimates, "p-value": pvalues[columns].clip(max=1), "q-value": qvalues}
        expected_false = float(qvalues[qvalues <= q].max(initial=0) * np.sum(qvalues <= q))
        controls = "the expected share of discoveries that matter in no component"
        source = "the component of the penalized fit in which each is largest"
        design, frame = self._bound.design, pd.DataFrame(table, self._names(columns))
        name = design.response.name
        return FDRReport("split", q, expected_false, controls, ASSUMES, frame, name, source, design.identifiers)

    def summary_frame(self) -> pd.DataFrame:
        problem, design = self._path_solver.problem, self._bound.design
        columns = [np.union1d(own, problem.unpenalized) for own in self._components.nonzero()]
        frame = self._stacked({"coef": self.params}, columns)
        penalized = pd.Series(design.penalty_weights > 0, list(design.names))
        return frame.assign(penalized=penalized[frame.index.get_level_values("term")].to_numpy())

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` selected terms for each component."""
        frame = self.summary_frame()
        places = frame["penalized"].groupby(level=0).cumsum()
        shown = ~frame["penalized"] | (places <= check_count("max_rows", max_rows, 0))
        facts, notes = [*self._penalty_facts, ("Selected", f"{len(self.selected)} of {self._n_penalized}")], []
        if self.penalty.selects:
            notes.append("Zeros are hidden. Criteria score the refit of these terms; refit() also tests them.")
        if not shown.all():
            notes.append(
                f"Only a component's first {max_rows} selected terms are listed; summary_frame() has them all."
            )
        return self._summarize("penalized fit", facts, frame.loc[shown, ["coef"]], notes)

    @property
    def _sample(self) -> Sample:
        return self._path_solver.problem.sample

    _COUNTED = "coefficients"

    @property
    def _scored(self) -> tuple[Floats, list[int]]:
        return np.array([fit.lam for fit in self._path_fits]), list(map(self._path_solver.size, self._path_fits))

    def _splitting(self) -> Floats:
        return self._split_pvalues

    @cached_property
    def _split_pvalues(self) -> Floats:
        return self._split(self._seed)

    @computation()
    def _split(self, seed: int) -> Floats:
        refuse_imputed(self._bound)
        return split_pvalues(self._path_solver.problem, self.n_components, self._path_solver.n_starts, seed)
