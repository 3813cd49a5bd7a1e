"""What a fit needs in order to predict new rows. It holds none of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.covariance.conditional import expected_errors
from hdstats.design import MISSING, UNSEEN, Encoder, NewRows
from hdstats.families import Family
from hdstats.formula.encoder import FormulaEncoder
from hdstats.likelihoods.glmm.population import marginal_means
from hdstats.likelihoods.outcome import Outcome
from hdstats.missing.encoder import plain

ONES, UNKNOWN = -1, -2

Predictions: TypeAlias = pd.Series | pd.DataFrame  # a table has a column for each class
EffectColumns = Callable[[], list[Floats]]  # gives each factor's Z, which is read only if it is needed


@dataclass(frozen=True)
class FactorEffects:
    """The random effects of one grouping factor."""

    factor: str
    names: tuple[str, ...]
    covariance: Floats
    values: Floats | None  # by level; None if the levels were left out, so that every row is a new subject's
    sources: Indices  # in a model from arrays, the fixed column that equals each effect's, or ONES, or UNKNOWN
    structure: str | None = None  # if these are the errors of a residual covariance; `covariance` is then 0
    matrices: dict[str, pd.DataFrame] = field(default_factory=dict)  # that covariance's, by arm or under ""

    def of(self, Z: Floats, codes: Indices) -> Floats:
        """What they add to these rows, whose levels are known."""
        assert self.values is not None
        if self.structure is not None:
            return expected_errors(self.structure, Z, self.values[codes])
        return np.sum(Z * self.values[codes], axis=1)


@dataclass(frozen=True)
class Predictor:
    encoder: Encoder
    columns: Indices  # those in use, among the encoder's
    coefficients: Floats
    family: Family
    effects: tuple[FactorEffects, ...] = ()
    quantiles: tuple[Floats, Floats] | None = None  # in a fit on ranks: the ranks, and the responses that have them
    outcome: Outcome | None = None

    def predict(self, data: Any, population: bool, linear: bool, extras: dict[str, Any]) -> Predictions:
        rows = self.new_rows(data, population, extras)
        return self.finish(rows, rows.X @ self.coefficients, linear, lambda: self.effect_columns(data, extras))

    def new_rows(self, data: Any, population: bool, extras: dict[str, Any]) -> NewRows:
        by_subject = not population and any(each.values is not None for each in self.effects)
        return self.encoder.new_rows(data, self.columns, random=by_subject, **extras)

    def finish(self, rows: NewRows, eta: Floats, linear: bool, effect_columns: EffectColumns) -> Predictions:
        """Predictions from the fixed part of the linear predictor. Rows without `random` get the population's."""
        if self.quantiles is not None and not linear:
            eta = np.where(np.isnan(eta), np.nan, np.interp(eta, *self.quantiles))
        eta, variances = self.whole(rows, eta, None if linear or self.family.is_linear else effect_columns)
        if self.outcome is not None:
            return (
                self.outcome.linear(eta, rows.index) if linear else self.outcome.predictions(eta, variances, rows.index)
            )
        means = eta if linear else self.family.mean(eta)
        if (averaged := variances != 0).any():
            means[averaged] = marginal_means(self.family, eta[averaged], variances[averaged])
        return pd.Series(means, index=rows.index)

    def whole(self, rows: NewRows, eta: Floats, effect_columns: EffectColumns | None) -> tuple[Floats, Floats]:
        """With the offset and the known random effects; and, given their columns, the variance of the others."""
        eta = eta + (0 if rows.offset is None else rows.offset)
        unseen = np.ones((len(self.effects), len(eta)), dtype=bool)
        for position, ((Z, codes), effects) in enumerate(zip(rows.random, self.effects, strict=False)):
            known, unseen[position] = codes >= 0, codes == UNSEEN
            eta[known] += effects.of(Z[known], codes[known])
            eta[codes == MISSING] = np.nan
        if effect_columns is None or not unseen.any():
            return eta, np.zeros(len(eta))
        return eta, np.sum(self.effect_variances(effect_columns()), axis=0, where=unseen)

    def effect_variances(self, columns: list[Floats]) -> Floats:
        """What each factor's random effects add to the variance of each row's linear predictor."""
        pairs = zip(columns, self.effects, strict=True)
        return np.maximum([np.sum(Z @ each.covariance * Z, axis=1) for Z, each in pairs], 0)

    def effect_columns(self, data: Any, extras: dict[str, Any]) -> list[Floats]:
        """Each factor's Z for new rows, which need no labels."""
        encoder = plain(self.encoder)
        if isinstance(encoder, FormulaEncoder):
            encoders = [replace(encoder, recipes=bars.recipes) for bars in encoder.random]
            return [each.new_rows(data, np.arange(len(each.recipes)), random=False, **extras).X for each in encoders]
        if extras.get("exog_re") is not None:
            return [encoder.new_rows(data, np.arange(0), random=True, **extras).random[0].Z]
        names, sources = list(self.effects[0].names), self.effects[0].sources
        if UNKNOWN in sources:
            raise ValueError(
                f"The answer for new subjects depends on the random effects' columns {names}: pass exog_re=."
            )
        X = encoder.new_rows(data, sources[sources >= 0], random=False, **extras).X
        Z = np.ones((len(X), len(sources)))
        Z[:, sources >= 0] = X
        return [Z]

    @property
    def cov_re(self) -> dict[str, pd.DataFrame]:
        if not self.effects:
            raise AttributeError("Only a mixed model has random effects.")
        return {
            each.factor: pd.DataFrame(each.covariance.copy(), list(each.names), list(each.names))
            for each in self.effects
            if each.structure is None
        }

    @property
    def cov_residual(self) -> pd.DataFrame | dict[str, pd.DataFrame]:
        if not (self.effects and self.effects[-1].matrices):
            raise AttributeError("Only a model with a term such as us(visit | subject) has a residual covariance.")
        matrices = {arm: each.copy() for arm, each in self.effects[-1].matrices.items()}
        return matrices.get("", matrices)
