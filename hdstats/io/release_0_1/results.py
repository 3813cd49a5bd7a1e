"""Results, paths and reports."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hdstats.bayesian import estimator
from hdstats.bayesian.gaussian import MissingBlock
from hdstats.bayesian.regression import Regression
from hdstats.bayesian.result import ABSLOPEResult, Settings
from hdstats.beyond.dantzig.results import DantzigResult
from hdstats.beyond.graphs.model import Graphical
from hdstats.beyond.graphs.report import EdgeReport
from hdstats.beyond.graphs.results import GraphPath, GraphResult
from hdstats.beyond.inputs import Moments
from hdstats.design.response import NUMERIC
from hdstats.diagnostics.records import Condition, PatternCondition
from hdstats.engine.problem import Problem
from hdstats.engine.records import Fit, Nuisance
from hdstats.formula.codings import SUBJECT_NAME
from hdstats.genetics.scan import Scan
from hdstats.io.release_0_1 import portfolios
from hdstats.io.release_0_1.designs import design
from hdstats.io.release_0_1.regressions import Study
from hdstats.io.release_0_1.stored import Builder, Builders, Stored, from_later_version, unchanged, within
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.mixtures import em
from hdstats.mixtures.components import Components
from hdstats.mixtures.ordinary import MixtureRefit, OrdinaryMixture
from hdstats.mixtures.path import MixturePath
from hdstats.mixtures.path_solver import MixturePathSolver
from hdstats.mixtures.penalized_result import PenalizedMixture
from hdstats.mixtures.scoring import Comparison, Score, Scorer
from hdstats.penalties import Lasso
from hdstats.planning import Plan
from hdstats.results import Diagnosis, FDRReport, OrdinaryResult, OutlierReport, Path, PenalizedResult, Refit
from hdstats.tuning.refits import RefitCache


def _study(build: Builder, old: Stored) -> Study:
    return build(old.state["_study"])


def _path(build: Builder, old: Stored) -> Path:
    study = _study(build, old)
    return Path(study.bound, study.refits(old.state["_candidates"]), *build.get(old, "stop_reason", "_marked"))


def _penalized(build: Builder, old: Stored) -> PenalizedResult:
    study, (position, seed, path) = _study(build, old), build.get(old, "_position", "_seed", "_path")
    fit, refits = study.fit(old.state["_fit"]), study.refits(old.state["_candidates"])
    return PenalizedResult(study.bound, fit, refits, position, seed, study.choice(old.state["_choice"]), path)


def _ordinary(build: Builder, old: Stored) -> OrdinaryResult:
    study = _study(build, old)
    fields = (
        study.bound,
        study.fit(old.state["_fit"]),
        study.estimate(old.state["_estimate"]),
        build(old.state["use_t"]),
    )
    if "_debiased" not in old.state:
        return OrdinaryResult(*fields)
    return Refit(*fields, study.debiased(old.state["_debiased"]), build(old.state["_counts"]))


def _abslope(build: Builder, old: Stored) -> ABSLOPEResult:
    study, solution, regression = _study(build, old), old.state["_solution"], old.state["_regression"]
    return ABSLOPEResult(
        study.bound,
        study.fit(old.state["_fit"]),
        build.like(estimator.Solution, solution, fit=study.fit(solution.state["fit"])),
        build.like(Regression, regression, problem=study.problem(regression.state["problem"])),
        design(build, old.state["_incomplete"], NUMERIC),
        build(old.state["_settings"]),
    )


def _dantzig(build: Builder, old: Stored) -> DantzigResult:
    """The lasso's problem serves only its tests, which standardize since the file does not say whether it did."""
    lam, params, fitted, violation, tol = build.get(old, "lam", "_params", "_fitted", "kkt_violation", "tol")
    bound = LinearSpecification().bind(design(build, old.state["_design"], NUMERIC))
    problem = Problem(bound.likelihood, Lasso(), bound.design.penalty_weights, True)
    columns, rss = (
        np.union1d(np.flatnonzero(params), problem.unpenalized),
        float(np.sum((bound.design.y - fitted) ** 2)),
    )
    fit = Fit(lam, columns, params[columns], Nuisance(), rss, bool(violation <= tol), violation, problem.unpenalized)
    selection = RefitCache(problem, (fit,)), 0, 0, portfolios.choice(build, old), None
    return DantzigResult(bound, fit, *selection, tol, *build.get(old, "penalty", "duality_gap"))


@dataclass(frozen=True)
class _FoundStarts:
    """Stands in for a mixture's search, with what that found."""

    seed: int
    n_starts: int
    starts: list[Components]
    scorer: Scorer

    def __call__(self, count: int) -> list[Components]:
        return self.starts


def _path_solver(study: Study, old: Stored) -> MixturePathSolver:
    build, scorer = study.build, old.state["scorer"].state
    scorer = Scorer(study.problem(scorer["problem"]), study.sample(scorer["sample"]))
    starts: Any = _FoundStarts(*build.get(old, "seed", "n_starts", "starts"), scorer)  # type: ignore[call-arg]
    return MixturePathSolver(study.problem(old.state["problem"]), starts, build(old.state["n_components"]))


def _mixture_path(build: Builder, old: Stored) -> MixturePath:
    study = _study(build, old)
    return MixturePath(
        study.bound, _path_solver(study, old.state["_course"]), *build.get(old, "_comparison", "_noise", "_fits")
    )


def _penalized_mixture(build: Builder, old: Stored) -> PenalizedMixture:
    study, path = _study(build, old), old.state["_path"]
    fit, score, comparison, seed = build.get(old, "_solution", "_score", "_comparison", "_seed")
    fits, noise = build.get(path, "_fits", "_noise")
    solver, choice = _path_solver(study, path.state["_course"]), study.choice(old.state["_choice"])
    return PenalizedMixture(study.bound, fit, score, comparison, solver, fits, noise, choice, seed)


def _ordinary_mixture(build: Builder, old: Stored) -> OrdinaryMixture:
    study, model = _study(build, old), old.state["_model"].state
    fields: list[Any] = [
        study.bound,
        *build.get(old, "_solution", "_score", "_comparison"),
        em.Ordinary(study.likelihood(model["likelihood"]), build(model["columns"])),
        *build.get(old, "_family_wise", "_rivals"),
    ]
    if "_split_pvalues" not in old.state:
        return OrdinaryMixture(*fields)
    selected = build(old.state["_split_pvalues"].args[0])  # the owner of a pickled method
    return MixtureRefit(*fields, selected._splitting)  # type: ignore[call-arg]  # noqa: SLF001


def _graphical(build: Builder, old: Stored) -> Graphical:
    moments, penalty, scales = build.get(old, "_moments", "penalty", "_scales")
    return Graphical(moments, penalty, np.array_equal(scales, np.sqrt(np.diag(moments.covariance))))


def _graph(build: Builder, old: Stored) -> GraphResult:
    return GraphResult(
        _graphical(build, old), portfolios.solution(build, old, "_scaled"), portfolios.choice(build, old)
    )


def _graph_path(build: Builder, old: Stored) -> GraphPath:
    olds, scores = old.state["_results"], np.array(build(old.state["_scores"]))
    fits = [portfolios.solution(build, each, "_scaled") for each in olds]
    return GraphPath(_graphical(build, olds[0]), fits, _scores=scores)


def _report(cls: type, table: str, build: Builder, old: Stored) -> Any:
    if "_identifiers" in old.state:
        raise from_later_version(old.name)
    return build.like(cls, old, _identifiers=_identifiers(build(old.state[table]).index))


def _identifiers(names: Iterable[object]) -> tuple[str, ...]:
    """A report has only the coefficients' names to tell which factors may be of subjects."""
    levels = {found.groups() for name in names for found in re.finditer(r"([^:\[]+)\[(.*?)\]", str(name))}
    counts = Counter(factor for factor, _ in levels)
    named = {factor for factor in counts if any(map(SUBJECT_NAME.fullmatch, re.findall(r"[\w.]+", factor)))}
    return tuple(sorted(factor for factor, count in counts.items() if count >= 20 or factor in named))


BUILDERS: Builders = {
    **unchanged(
        {
            "bayesian.gaussian.GapBlock": MissingBlock,
            "bayesian.result.Settings": Settings,
            "beyond.graph_report.EdgeReport": EdgeReport,
            "beyond.inputs.Moments": Moments,
            "diagnostics.records.Condition": Condition,
            "diagnostics.records.PatternCondition": PatternCondition,
            "genetics.scan.Scan": Scan,
            "mixtures.components.Components": Components,
            "mixtures.em.Solution": em.Solution,
            "mixtures.scoring.Comparison": Comparison,
            "mixtures.scoring.Score": Score,
            "planning.Plan": Plan,
        }
    ),
    "bayesian.result.ABSLOPEResult": _abslope,
    "beyond.graph_results.GraphPath": _graph_path,
    "beyond.graph_results.GraphResult": _graph,
    "beyond.portfolio_results.PortfolioPath": portfolios.path,
    "beyond.portfolio_results.PortfolioResult": portfolios.result,
    "beyond.selector_results.DantzigResult": _dantzig,
    "mixtures.ordinary.MixtureRefit": _ordinary_mixture,
    "mixtures.ordinary.OrdinaryMixture": _ordinary_mixture,
    "mixtures.path.MixturePath": _mixture_path,
    "mixtures.path.PenalizedMixture": _penalized_mixture,
    "results.diagnosis.Diagnosis": partial(_report, Diagnosis, "_columns"),
    "results.fdr.FDRReport": partial(_report, FDRReport, "_candidates"),
    "results.ordinary.OrdinaryResult": _ordinary,
    "results.outliers.OutlierReport": partial(_report, OutlierReport, "_params"),
    "results.path.Path": _path,
    "results.penalized.PenalizedResult": _penalized,
    "results.refit.Refit": _ordinary,
}

PARTS = {
    *within("bayesian", "estimator.Solution regression.Regression"),
    *within("mixtures", "course.Course em.Ordinary information.Errors profile.Profile scoring.Scorer"),
}
