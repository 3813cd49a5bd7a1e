"""Penalized mixtures, and their path."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.sample import Sample
from hdstats.inference.selective import refuse_reused_rows
from hdstats.inference.splitting import split_qvalues
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.em import Ordinary, Solution
from hdstats.mixtures.ordinary import MixtureRefit, OrdinaryMixture
from hdstats.mixtures.outliers import without_outliers
from hdstats.mixtures.path_solver import MixturePathSolver
from hdstats.mixtures.result import MixtureResult, refuse_extras, refuse_imputed
from hdstats.mixtures.scoring import CRITERIA, Comparison, Refit, Scorer, supports
from hdstats.mixtures.splitting import ASSUMES, split_pvalues
from hdstats.penalties import Penalty
from hdstats.report import Summary, number, path_plots
from hdstats.results.fdr import FDRReport
from hdstats.results.penalized import check_solvable
from hdstats.tuning import CrossValidation, as_rule
from hdstats.tuning.criteria import LikelihoodCriterion
from hdstats.tuning.rule import Choice


def mixture_rule(select: Any, penalty: Penalty) -> LikelihoodCriterion | CrossValidation:
    rule = as_rule(("ebic" if penalty.selects else "cv") if select is None else select)
    if not isinstance(rule, LikelihoodCriterion | CrossValidation):
        raise ValueError(
            f"A mixture is tuned by its likelihood: select must be 'ebic', 'hbic', 'bic', 'aic', 'cv' or 'cv1se', "
            f"or such a rule's object; not {select!r}."
        )
    return rule


@dataclass(frozen=True, eq=False, repr=False)
class MixturePath:
    """Fits with one number of components, at decreasing lambdas. Each numbers its components by their size."""

    _bound: BoundModel
    _path_solver: MixturePathSolver
    _comparison: Comparison | None
    _fits: tuple[Solution, ...]
    _noise: bool  # whether outliers may be set aside, in independent data too

    @property
    def n_components(self) -> int:
        return self._path_solver.n_components

    @property
    def lambdas(self) -> Floats:
        return np.array([fit.lam for fit in self._fits])

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, one row for each lambda. ``params[k]`` has those of component k."""
        names = list(self._bound.design.names)
        dense = [fit.components.on_columns(np.arange(len(names))).ravel() for fit in self._fits]
        columns = pd.MultiIndex.from_product([range(self.n_components), names], names=["component", "term"])
        return pd.DataFrame(np.array(dense), self._index, columns)

    @property
    @serial_blas()
    def criteria(self) -> pd.DataFrame:
        """Each lambda's number of selected coefficients, criteria and certificate. One that cannot win has infinity."""
        fits = list(self._fits)
        surcharges = np.array([self._path_solver.score(fit).surcharge for fit in fits])
        columns = {
            "n_selected": list(map(self._path_solver.size, fits)),
            **{name: self._path_solver.scores(fits, criterion) - surcharges for name, criterion in CRITERIA.items()},
            "surcharge": surcharges,
            "converged": [fit.converged for fit in fits],
            "kkt_violation": [fit.violation for fit in fits],
        }
        return pd.DataFrame(columns, self._index)

    @serial_blas()
    def at(self, lam: float) -> "PenalizedMixture":
        """The fit at one lambda. One that is not on the path is solved, not interpolated."""
        lam = check_number("lam", lam, at_least=0)
        check_solvable(self._path_solver.problem, lam)
        known = (fit for fit in self._fits if fit.converged and abs(fit.lam - lam) <= 1e-12 * lam)
        return self._result(next(known, None) or self._path_solver.solve(lam), None, self._path_solver.seed)

    @serial_blas()
    def select(self, rule: Any = None, *, seed: int | None = None) -> "PenalizedMixture":
        """The fit that a rule chooses: by default "ebic", or "cv" under a penalty that never selects."""
        path_solver = self._path_solver
        seed = path_solver.seed if seed is None else check_count("seed", seed, 0)
        rule = mixture_rule(rule, path_solver.problem.penalty)
        return self._result(*path_solver.choose(list(self._fits), rule, seed, self._bound), seed)

    def plot(self, ax: Any = None, *, n_labels: int = 10) -> Any:
        """Draw every component's penalized coefficients against lambda, and return the matplotlib axes."""
        design, lines = self._bound.design, []
        for components in (fit.components for fit in self._fits):
            columns = components.columns + len(design.names) * np.arange(self.n_components)[:, None]
            lines.append((columns[components.coefficients != 0], components.coefficients[components.coefficients != 0]))
        names = [f"{name} ({k})" for k in range(self.n_components) for name in design.names]
        penalized = np.tile(design.penalty_weights > 0, self.n_components)
        return path_plots.coefficients(
            self.lambdas, lines, names, penalized, check_count("n_labels", n_labels, 0), None, ax
        )

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        response = self._bound.design.response.name
        return f"<MixturePath for {response}: n_components={self.n_components}, {len(self)} lambdas>"

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lambda")

    def _result(self, fit: Solution, choice: Choice | None, seed: int) -> "PenalizedMixture":
        return PenalizedMixture(
            self._bound, fit, self._path_solver.score(fit), self._comparison, self, choice, seed
        )._warned()


@dataclass(frozen=True, eq=False, repr=False)
class PenalizedMixture(MixtureResult):
    """A penalized mixture. It has no p-values, because its data chose its columns: see `refit` and `fdr`.

    `aic`, `bic`, `ebic` and `hbic` score the maximum-likelihood refit of its supports, as the tuning rules do.
    The rules add a surcharge for small or narrow components, which `component_criteria` shows.
    """

    _path: MixturePath  # its fits may be rough, or absent
    _choice: Choice | None
    _seed: int

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with one column for each component."""
        names = list(self._bound.design.names)
        return pd.DataFrame(self._components.on_columns(np.arange(len(names))).T, names, self._labels)

    @property
    def penalty(self) -> Penalty:
        return self._path._path_solver.problem.penalty

    @cached_property
    @serial_blas()
    def path(self) -> MixturePath:
        """The path that this fit was chosen from; for a given lambda, the default one."""
        path_solver = self._path._path_solver
        return replace(self._path, _fits=path_solver.finished(self._path._fits or path_solver.scouted))

    @property
    def tuning(self) -> pd.DataFrame | None:
        """Each lambda's score: a criterion plus the surcharge, or the held-out loss with its standard error."""
        if self._choice is None:
            return None
        errors = {} if self._choice.standard_errors is None else {"std err": self._choice.standard_errors}
        return pd.DataFrame({"score": self._choice.scores, **errors}, self._path._index, copy=True)

    @serial_blas()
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
        path_solver, start = self._path._path_solver, self._components
        if data is None:
            refuse_extras(extras)
            own = path_solver.scorer.refit(start)
            return MixtureRefit(
                self._bound, own.solution, own.score, None, own.model, False, (), self._splitting
            )._warned()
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

        return (without_outliers(bound, fit) if self._path._noise else fit(bound.likelihood)[0])._warned()

    @serial_blas()
    def fdr(self, q: float = 0.1, method: str | None = None) -> FDRReport:
        """The penalized columns that matter in some component, at a false discovery rate of at most q.

        Parameters
        ----------
        q : float
        method : {"split"}, optional
            Multiple sample splitting, with the seed of `fit`.
        """
        q = check_number("q", q, above=0, below=1)
        if not (method is None or (isinstance(method, str) and method == "split")):
            raise ValueError(f"A mixture's only FDR method is 'split', not {method!r}.")
        columns = np.flatnonzero(self._bound.design.penalty_weights)
        if columns.size == 0:
            raise ValueError("An FDR report needs penalized columns to choose from, but this model has none.")
        pvalues = self._splitting()
        columns = columns[np.argsort(pvalues[columns], kind="stable")]
        qvalues = split_qvalues(pvalues[columns])
        slopes = self.params.to_numpy()[columns]
        estimates = slopes[np.arange(len(columns)), np.abs(slopes).argmax(axis=1)]
        table = {"estimate": estimates, "p-value": pvalues[columns].clip(max=1), "q-value": qvalues}
        return FDRReport(
            "split",
            q,
            float(qvalues[qvalues <= q].max(initial=0) * np.sum(qvalues <= q)),
            "the expected share of discoveries that matter in no component",
            ASSUMES,
            pd.DataFrame(table, self._names(columns)),
            self._bound.design.response.name,
            "the component of the penalized fit in which each is largest",
        )

    def summary_frame(self) -> pd.DataFrame:
        problem, design = self._path._path_solver.problem, self._bound.design
        frame = self._stacked(
            {"coef": self.params}, [np.union1d(own, problem.unpenalized) for own in self._components.nonzero()]
        )
        penalized = pd.Series(design.penalty_weights > 0, list(design.names))
        return frame.assign(penalized=penalized[frame.index.get_level_values("term")].to_numpy())

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` selected terms for each component."""
        frame = self.summary_frame()
        shown = ~frame["penalized"] | (
            frame["penalized"].groupby(level=0).cumsum() <= check_count("max_rows", max_rows, 0)
        )
        facts = [
            ("Penalty", repr(self.penalty).removesuffix("()")),
            ("Lambda", number(self.lam)),
            ("Chosen by", self._choice.rule if self._choice else "the user"),
            ("Selected", f"{len(self.selected)} of {self._path._path_solver.problem.n_penalized}"),
        ]
        notes = [
            "Zeros are hidden. Criteria score the refit of these terms; refit() also tests them."
        ] * self.penalty.selects
        if not shown.all():
            notes.append(
                f"Only a component's first {max_rows} selected terms are listed; summary_frame() has them all."
            )
        return self._summarize("penalized fit", facts, frame.loc[shown, ["coef"]], notes)

    @property
    def _sample(self) -> Sample:
        return self._path._path_solver.problem.sample

    def _splitting(self) -> Floats:
        return self._split_pvalues

    @cached_property
    @serial_blas()
    def _split_pvalues(self) -> Floats:
        refuse_imputed(self._bound)
        path_solver = self._path._path_solver
        return split_pvalues(path_solver.problem, path_solver.n_components, path_solver.n_starts, self._seed)
