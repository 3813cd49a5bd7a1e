"""A model on its data, at one set of estimates: it predicts, and describes its random effects or its failure."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from hdstats._checks import refuse_extras
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.covariance.conditional import ConditionalErrors
from hdstats.covariance.posterior import Posterior
from hdstats.design import Design, NewEffects, NewRows
from hdstats.design.stacked import columns_of
from hdstats.engine import Fit, Sample
from hdstats.engine.stacked import StackedSample
from hdstats.families import Family
from hdstats.likelihoods.glmm.log_binomial import HIGH_RISK, LogBinomialMixed
from hdstats.likelihoods.mixed import WithSubjects
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Table, listing, random_effects_table
from hdstats.results.predictor import ONES, UNKNOWN, FactorEffects, Predictions, Predictor
from hdstats.results.residual import residual_covariances, residual_tables


@dataclass(frozen=True)
class FittedModel:
    bound: BoundModel
    fit: Fit
    effect_scale: float  # the unit of any random effects' relative covariances

    @property
    def design(self) -> Design:
        return self.bound.design

    @property
    def sample(self) -> Sample:
        return self.bound.likelihood.sample

    @property
    def family(self) -> Family:
        return self.bound.specification.family

    @cached_property
    @computation()
    def eta(self) -> Floats:
        return self.sample.eta(self.fit)

    @property
    def mixed(self) -> WithSubjects:
        if not isinstance(self.bound.likelihood, WithSubjects):
            raise AttributeError("Only a mixed model has random effects.")
        return self.bound.likelihood

    def posterior(self) -> Posterior | ConditionalErrors:
        return self.mixed.posterior(self.eta, self.fit.nuisance)

    @cached_property
    @computation()
    def predictor(self) -> Predictor:
        likelihood, used = self.bound.likelihood, self.fit.coefficients != 0
        quantiles = (likelihood.levels, likelihood.values) if isinstance(likelihood, Ranks) else None
        effects = self._effects() if self.design.random else ()
        columns, coefficients = self.fit.columns[used], self.fit.coefficients[used]
        if isinstance(self.sample, StackedSample):
            columns, coefficients = self.sample.table(replace(self.fit, columns=columns, coefficients=coefficients))
        outcome = self.bound.specification.outcome(likelihood, self.fit)
        return Predictor(self.design.encoder, columns, coefficients, self.family, effects, quantiles, outcome)

    def _effects(self) -> tuple[FactorEffects, ...]:
        covariances, values = self.mixed.relative_covariances(self.fit.nuisance), self.posterior().effects()
        effects = [
            FactorEffects(random.factor, random.names, self.effect_scale * covariance, own, self._sources(random.Z))
            for random, covariance, own in zip(self.design.random, covariances, values, strict=False)
        ]
        if (residual := self.design.residual) is not None:
            visits, count = self.design.random[-1], len(self.design.random[-1].names)
            nothing, sources = np.zeros((count, count)), np.full(count, UNKNOWN)
            errors = residual.structure, residual_covariances(self.bound, self.fit, self.effect_scale)
            effects.append(FactorEffects(visits.factor, visits.names, nothing, values[-1], sources, *errors))
        return tuple(effects)

    def _sources(self, Z: Floats) -> Indices:
        free = np.flatnonzero(self.design.penalty_weights == 0)
        X = self.sample.gather(free)
        equal = [next(iter(free[(z[:, None] == X).all(axis=0)]), UNKNOWN) for z in Z.T]
        return np.where((Z == 1).all(axis=0), ONES, equal)

    def effect_columns(self, data: Any, extras: dict[str, Any]) -> list[Floats]:
        return [each.Z for each in self.design.random] if data is None else self.predictor.effect_columns(data, extras)

    def own_rows(self, population: bool) -> NewRows:
        """The training rows, without their fixed columns."""
        design = self.design
        random = () if population else tuple(NewEffects(each.Z, each.codes) for each in design.random)
        return NewRows(design.index, np.empty((len(design.y), 0)), design.offset, random)

    def predict(self, data: Any, population: bool, linear: bool, extras: dict[str, Any]) -> Predictions:
        if data is not None:
            return self.predictor.predict(data, population, linear, extras)
        refuse_extras(extras)
        return self.predictor.finish(
            self.own_rows(population), self.sample.by_row(self.eta), linear, lambda: self.effect_columns(None, {})
        )


def describe_effects(fitted: FittedModel) -> tuple[list[tuple[str, str]], list[Table], list[str]]:
    """Their facts, tables and notes."""
    design, covariances = fitted.design, fitted.predictor.cov_re
    subjects = design.random[design.subject_position].factor
    facts = {
        f"{'Subjects' if random.factor == subjects else 'Levels'} ({random.factor})": str(len(random.levels))
        for random in design.random
    }
    has_error = fitted.family.is_linear and design.residual is None
    errors = [None] * (len(covariances) - 1) + [fitted.effect_scale if has_error else None]
    tables = list(map(random_effects_table, covariances, covariances.values(), errors))
    notes = [
        f"The random-effects covariance{f' of {factor}' if len(facts) > 1 else ''} is on the boundary (singular): "
        "a variance is estimated as 0, or a correlation as -1 or 1."
        for factor in compress(covariances, fitted.mixed.on_boundary(fitted.fit.nuisance))
    ]
    return list(facts.items()), tables + residual_tables(fitted.bound, fitted.fit, fitted.effect_scale), notes


def describe_failure(bound: BoundModel, fit: Fit) -> str:
    columns = bound.likelihood.diverging(fit.unshrunk) if fit.separated else fit.columns[:0]
    diverging = [bound.design.plain.names[j] for j in columns_of(columns, bound.likelihood.sample.width)]
    if not diverging and bound.likelihood.runs_away(fit.nuisance):
        widest = max(FittedModel(bound, fit, 1.0).predictor.effects, key=lambda each: np.ptp(np.asarray(each.values)))
        return (
            f"The variance of {widest.factor!r} cannot be identified, so the fit has not converged: its random effects "
            "and these columns together separate the outcomes, and the estimates grow without limit. Use fewer terms, "
            "or penalty='lasso'."
        )
    if fit.separated:
        culprits = listing([name for name in diverging if name != "Intercept"] or diverging or ["imputed values"])
        return (
            f"The outcomes are perfectly separated by {culprits}, so the fit has not converged: "
            "the estimates grow without limit and have no tests. penalty='lasso' keeps penalized ones finite."
        )
    model = bound.likelihood
    if isinstance(model, LogBinomialMixed) and model.is_too_near_cap(model.sample.eta(fit), fit.nuisance):
        return (
            f"The fit has not converged to estimates that can be trusted: a fitted risk is above {HIGH_RISK}, where "
            "only quadrature that has converged holds under the log link. That is the default for one grouping factor, "
            "so leave quadrature= out. Or use the logit link; or, for risk ratios, family='poisson' with "
            "fit(cluster=...)."
        )
    if bound.design.residual is not None and bound.likelihood.has_collapsed(fit):
        return (
            f"The fit did not converge, so its estimates cannot be trusted: {bound.design.residual.term} tends to a "
            "singular matrix. The visits have too few subjects for it, or one is a function of others, as a change "
            "from baseline is at baseline. Use a simpler structure, or leave that visit out."
        )
    return (
        f"The fit did not converge{f' at lambda {fit.lam:.4g}' if fit.lam else ''} (KKT violation "
        f"{fit.violation:.2g}), so its estimates cannot be trusted. It may have too many columns in use."
    )
