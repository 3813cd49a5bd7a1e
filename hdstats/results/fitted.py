"""A model on its data, at one set of estimates: what results hand to the code that plots, checks and predicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._parallel import serial_blas
from hdstats._typing import Floats, Indices
from hdstats.covariance.posterior import Posterior
from hdstats.design import Design, NewRows
from hdstats.design.records import NewEffects
from hdstats.engine import Fit, Sample
from hdstats.families import Family
from hdstats.likelihoods.mixed import WithEffects
from hdstats.likelihoods.robust.ranks import Ranks
from hdstats.likelihoods.specification import BoundModel
from hdstats.results.predictor import ONES, UNKNOWN, FactorEffects, Predictor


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

    def names(self, columns: Sequence[int] | Indices) -> list[str]:
        return [self.design.names[column] for column in columns]

    @cached_property
    @serial_blas()
    def eta(self) -> Floats:
        return self.sample.combine(self.fit.columns, self.fit.coefficients)

    @property
    def mixed(self) -> WithEffects:
        if not isinstance(self.bound.likelihood, WithEffects):
            raise AttributeError("Only a mixed model has random effects.")
        return self.bound.likelihood

    def posterior(self) -> Posterior:
        return self.mixed.posterior(self.eta, self.fit.nuisance)

    @cached_property
    @serial_blas()
    def predictor(self) -> Predictor:
        likelihood, used = self.bound.likelihood, self.fit.coefficients != 0
        quantiles = (likelihood.levels, likelihood.values) if isinstance(likelihood, Ranks) else None
        effects = self._effects() if self.design.random else ()
        columns, coefficients = self.fit.columns[used], self.fit.coefficients[used]
        return Predictor(self.design.encoder, columns, coefficients, self.family, effects, quantiles)

    def _effects(self) -> tuple[FactorEffects, ...]:
        covariances = self.mixed.relative_covariances(self.fit.nuisance)
        return tuple(
            FactorEffects(random.factor, random.names, self.effect_scale * covariance, values, self._sources(random.Z))
            for random, covariance, values in zip(
                self.design.random, covariances, self.posterior().effects(), strict=True
            )
        )

    def _sources(self, Z: Floats) -> Indices:
        free = np.flatnonzero(self.design.penalty_weights == 0)
        X = self.sample.gather(free)
        equal = [next(iter(free[(z[:, None] == X).all(axis=0)]), UNKNOWN) for z in Z.T]
        return np.where((Z == 1).all(axis=0), ONES, equal)

    def effect_columns(self, data: Any, extras: dict[str, Any]) -> list[Floats]:
        return [each.Z for each in self.design.random] if data is None else self.predictor.effect_columns(data, extras)

    def predict(self, data: Any, population: bool, linear: bool, extras: dict[str, Any]) -> pd.Series:
        if data is not None:
            return self.predictor.predict(data, population, linear, extras)
        if extras:
            raise TypeError(f"{', '.join(extras)} can only be given with new data.")
        design = self.design
        random = () if population else tuple(NewEffects(each.Z, each.codes) for each in design.random)
        rows = NewRows(design.index, np.empty((len(design.y), 0)), design.offset, random)
        return self.predictor.finish(rows, self.eta, linear, lambda: self.effect_columns(None, {}))
