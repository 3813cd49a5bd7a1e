"""Models bound to their data, and their fits."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hdstats import losses, penalties
from hdstats.covariance.base import INDEPENDENT
from hdstats.covariance.random_effects import RandomEffects
from hdstats.engine.likelihood import Likelihood
from hdstats.engine.pooling import Pooled
from hdstats.engine.problem import Problem
from hdstats.engine.records import Estimate, Fit, Likelihoods, Method, Nuisance, Sorting, Uncertainty
from hdstats.engine.sample import Sample
from hdstats.families import Family
from hdstats.inference.debiased import Debiased
from hdstats.inference.double_selection import DoubleSelection
from hdstats.io.allowed import LIBRARY
from hdstats.io.archive import RefusedFileError
from hdstats.io.release_0_1.designs import are_positions, check, design
from hdstats.io.release_0_1.formulas import library_function
from hdstats.io.release_0_1.stored import Builder, Builders, Stored, not_allowed, unchanged, within
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.lmm.crossed import Crossed
from hdstats.likelihoods.lmm.likelihood import Mixed
from hdstats.likelihoods.robust.likelihood import PilotScale, Robust
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.likelihoods.robust.quantile import QuantileRegression
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.likelihoods.specification import BoundModel, Specification
from hdstats.models import options
from hdstats.tuning.refits import RefitCache
from hdstats.tuning.rule import Choice

_LIKELIHOODS: dict[str, type[Likelihood]] = {
    "fitting.crossed.Crossed": Crossed,
    "fitting.generalized.Generalized": Generalized,
    "fitting.laplace.GeneralizedMixed": GeneralizedMixed,
    "fitting.linear.Linear": Linear,
    "fitting.m_estimation.MEstimation": MEstimation,
    "fitting.mixed.Mixed": Mixed,
    "fitting.quantile.QuantileRegression": QuantileRegression,
    "fitting.ranks.Ranks": Ranks,
}
_PENALTIES = {
    "grouped": "GroupLasso GroupMCP GroupSCAD",
    "separable": "Bridge ElasticNet L0 Lasso MCP Ridge SCAD SICA",
    "slope": "GroupSLOPE SLOPE",
    "staged": "AdaptiveLasso RelaxedLasso ThresholdedLasso",
}


class Study:
    """An old model with its data. The records that hang on one can be read only in its light.

    They are built as they were stored. `Specification.bind` would impute again, and apply today's refusals.
    """

    def __init__(self, build: Builder, old: Stored) -> None:
        self.build, self._class = build, _LIKELIHOODS[old.state["likelihood"].kind]
        specification, stored = self._specification(old.state["specification"]), old.state["design"]
        self.design = build.once(stored, lambda: design(build, stored, specification.response_coding))
        likelihood = self.likelihood(old.state["likelihood"])
        self.bound = BoundModel(specification, self.design, likelihood, build(old.state["groups"]))

    def _specification(self, old: Stored) -> Specification[Any]:
        family, overdispersion, *mixed = self.build.get(
            old, "family", "overdispersion", "covariance", "reml", "quadrature"
        )
        if issubclass(self._class, Mixed | GeneralizedMixed):
            return options.generalized_mixed(family, None, overdispersion, *mixed)
        if old.state["loss"] is None:
            return options.generalized(family, None, overdispersion)
        return options.linear(_own_or_ours(self.build, old.state["loss"], losses.Loss))

    def likelihood(self, old: Stored) -> Likelihood:
        changed: dict[str, Any] = {"sample": self.sample(old.state["sample"])}
        if "yardstick" in old.state:
            pilot = old.state["yardstick"]
            changed["pilot_scale"] = pilot and PilotScale(
                self.fit(pilot.state["pilot"]), *self.build.get(pilot, "slope_variance", "mean_bend")
            )
        if "shape" in old.state:
            changed["shape"] = _own_or_ours(self.build, old.state["shape"], losses.Loss)
        return self.build.once(old, lambda: self.build.like(_LIKELIHOODS[old.kind], old, **changed))

    def sample(self, old: Stored) -> Sample:
        return self.build.once(old, lambda: self._sample(old))

    def _sample(self, old: Stored) -> Sample:
        (y, repeats, missing), effects = self.build.get(old, "y", "repeats", "gaps"), old.state["random"]
        covariance = INDEPENDENT if effects is None else self.build(effects)
        response = replace(self.design.response, y=y)
        sample = self.build.like(
            Sample, old, response=response, freq_weights=repeats, covariance=covariance, missing=missing
        )
        rows = np.arange(len(sample.X)) if sample.rows is None else sample.rows
        vectors = [y, repeats, sample.precision, sample.offset, *(codes for codes, _ in covariance.factors)]
        check(are_positions(rows, len(sample.X)) and all(each.shape == rows.shape for each in vectors), "rows")
        check(sample.n_columns == len(self.design.names), "predictors")
        return sample

    def problem(self, old: Stored) -> Problem:
        changed = {
            "likelihood": self.likelihood(old.state["likelihood"]),
            "penalty": _own_or_ours(self.build, old.state["penalty"], penalties.Penalty),
            "warm_start": old.state["anchor"] and self.fit(old.state["anchor"]),
        }
        return self.build.once(old, lambda: self.build.like(Problem, old, **changed))

    def fit(self, old: Stored) -> Fit:
        nuisance = self._nuisance(self.build(old.state["nuisance"]))
        fit = self.build.once(old, lambda: self.build.like(Fit, old, nuisance=nuisance))
        check(are_positions(fit.columns, len(self.design.names)), "coefficients")
        check(fit.columns.shape == fit.coefficients.shape, "coefficients")
        return fit

    def _nuisance(self, values: np.ndarray) -> Nuisance:
        """They were one vector."""
        if issubclass(self._class, Generalized):
            return Nuisance(values[1:], float(values[0]))
        return Nuisance(scale=float(values[0])) if issubclass(self._class, Robust) else Nuisance(values)

    def estimate(self, old: Stored) -> Estimate:
        """`reml` asked a generalized mixed model for quadrature."""
        likelihood = self.bound.likelihood
        method: Method = "ml"
        if old.state["reml"] and isinstance(likelihood, Mixed):
            method = "reml"
        elif old.state["reml"] and isinstance(likelihood, GeneralizedMixed) and likelihood.points != 1:
            method = "quadrature"
        return self.build.like(Estimate, old, fit=self.fit(old.state["fit"]), method=method)

    def refits(self, old: Stored) -> RefitCache:
        problem, fits = self.problem(old.state["problem"]), tuple(map(self.fit, old.state["fits"]))
        return self.build.once(old, lambda: RefitCache(problem, fits, self.build(old.state["on_default_grid"])))

    def choice(self, old: Stored | None) -> Choice | None:
        if old is None:
            return None
        return self.build.like(Choice, old, refits=old.state["candidates"] and self.refits(old.state["candidates"]))

    def debiased(self, old: Stored) -> Debiased:
        controls = old.state["controls"]
        problem, path = self.problem(controls.state["problem"]), controls.state["default_path"]
        path = self.refits(path) if path and problem.sample.clusters is None else None  # as `Selection` has it today
        selection = self.build.like(DoubleSelection, controls, problem=problem, default_path=path)
        return Debiased(selection, self.build(old.state["sigma"]))


def _passed(build: Builder, *olds: Any) -> list[Callable[..., Any]]:
    """Functions or classes of the user's own, which the caller passes under their names."""
    names = [old.name.rpartition(".")[2] for old in olds]
    known = [LIBRARY.get(library_function(old) or "") for old in olds]
    found = [ours or build.functions.given.get(name) for ours, name in zip(known, names, strict=True)]
    if missing := [name for name, each in zip(names, found, strict=True) if not callable(each)]:
        entries = ", ".join(f"{name!r}: ..." for name in missing)
        raise RefusedFileError(
            f"has a penalty or a loss of your own, and no code is imported for a file. Pass its class or its functions "
            f"again: hd.load(path, functions={{{entries}}})."
        )
    return found  # type: ignore[return-value]


def _own_or_ours(build: Builder, old: Stored, base: type) -> Any:
    if old.kind in build.builders:
        return build(old)
    (cls,) = _passed(build, type(old))
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise not_allowed(old.name)
    build.foreign.discard(old.name)
    own: Any = object.__new__(cls)
    vars(own).update(build(old.state or {}))
    return own


def _custom_loss(build: Builder, old: Stored) -> losses.Custom:
    parts = [old.state[name] for name in ("value", "gradient", "curvature")]
    build.excuse(parts)
    return losses.Custom(*_passed(build, *parts))


BUILDERS: Builders = {
    **unchanged(
        {
            "families.Family": Family,
            "fitting.pooling.Pooled": Pooled,
            "fitting.records.Likelihoods": Likelihoods,
            "fitting.records.Sorting": Sorting,
            "fitting.records.Uncertainty": Uncertainty,
            "fitting.structure.Structure": RandomEffects,
            **{f"losses.{name}": getattr(losses, name) for name in ("DPD", "Huber", "Quantile", "Rank", "Tukey")},
            **{
                f"penalties.{module}.{name}": getattr(penalties, name)
                for module, names in _PENALTIES.items()
                for name in names.split()
            },
        }
    ),
    "losses.Custom": _custom_loss,
    "specification.Study": Study,
}

PARTS = {
    *_LIKELIHOODS,
    "specification.Specification",
    *within("fitting", "problem.Problem records.Estimate records.Fit robust.Yardstick sample.Sample"),
    *within("inference", "controls.Controls debiased.Debiased"),
    *within("tuning", "candidates.Candidates rule.Choice"),
    # The rest are only ever caches.
    *within("fitting", "blocking.Blocking effects.Posterior freedom.Freedom ridge.Rotation ridge.Spectrum"),
    *within("fitting", "subspace.ColumnPool subspace.Subspace"),
    *within("inference", "debiased.ColumnTests neighbours.Neighbours sandwich.Sandwich selective.SelectiveTests"),
    *within("inference", "wald.Tested wald.Wald"),
    "tuning.candidates.Evidence",
}
