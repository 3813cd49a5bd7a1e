"""What `hdstats.load` returns for a fit: its estimates and its predictions, without the training data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

import numpy as np
import pandas as pd

from hdstats._checks import check_flag, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.design.subjects import Subjects
from hdstats.families import Family
from hdstats.inference.selective import AdjustedTests
from hdstats.inference.wald import Wald
from hdstats.io.encoders import NO_RESPONSE, plain_encoder, subjects_of
from hdstats.io.saved import NeedsDataError, Saved, needs_data_error, withheld_error
from hdstats.likelihoods.gaussian.specification import LinearSpecification
from hdstats.mixtures.components import posterior
from hdstats.mixtures.profile import Profile
from hdstats.results.coefficient_table import Tabulated
from hdstats.results.coefficient_tests import CoefficientTests, interval_labels
from hdstats.results.labels import Labels
from hdstats.results.ordinary import ModelNames
from hdstats.results.predictor import Predictions, Predictor
from hdstats.results.survival import SurvivalCurves, SurvivalRows, survival_rows


@dataclass(frozen=True, eq=False, repr=False)
class _SavedFit(Saved):
    lam: float
    nobs: int
    converged: bool
    _response: str
    _selected: tuple[str, ...]
    _figures: Mapping[str, float]
    _predictor: Predictor

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero."""
        return list(self._selected)

    @property
    def family(self) -> Family:
        return self._predictor.family

    @property
    def kkt_violation(self) -> float:
        return self._figure("kkt_violation")

    @property
    def llf(self) -> float:
        return self._figure("llf")

    @property
    def df_model(self) -> float:
        return self._figure("df_model")

    @property
    def aic(self) -> float:
        return self._figure("aic")

    @property
    def bic(self) -> float:
        return self._figure("bic")

    @property
    def ebic(self) -> float:
        return self._figure("ebic")

    @property
    def hbic(self) -> float:
        return self._figure("hbic")

    def __repr__(self) -> str:
        size = f"{self.nobs} rows, {len(self._predictor.columns)} coefficients in use"
        return f"<{type(self).__name__} for {self._response}: {size}{'' if self.converged else ', NOT converged'}>"

    def _figure(self, name: str) -> float:
        if name not in self._figures:
            raise AttributeError(f"This kind of fit has no {name}.")
        return self._figures[name]

    @property
    def _contents(self) -> dict[str, Any]:
        return super()._contents | {"response": self._response, "predictor": self._predictor}


@dataclass(frozen=True, eq=False, repr=False)
class SavedResult(_SavedFit, Tabulated, SurvivalCurves):
    """A saved regression. It also has `lam`, `nobs`, `converged`, `selected`, `family`, `llf` and the criteria."""

    _params: pd.Series
    _frame: pd.DataFrame
    _thresholds: pd.DataFrame | None = field(default=None, kw_only=True)

    @property
    def params(self) -> pd.Series:
        """The coefficients in use: those of the unpenalized and the selected columns."""
        return self._params.copy()

    @property
    def scale(self) -> float:
        """The error variance, a GLM's dispersion, or the square of a robust loss's scale."""
        return self._figure("scale")

    @property
    def alpha(self) -> float:
        """A negative binomial's dispersion."""
        return self._figure("alpha")

    @property
    def thresholds(self) -> pd.DataFrame:
        """An ordinal model's."""
        if self._thresholds is None:
            raise AttributeError("Only an ordinal model has thresholds.")
        return self._thresholds.copy()

    @property
    def cov_re(self) -> dict[str, pd.DataFrame]:
        """The covariance matrix of the random effects, by grouping factor."""
        return self._predictor.cov_re

    @property
    def cov_residual(self) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """The errors' covariance matrix over the visits; by arm, if each has its own."""
        return self._predictor.cov_residual

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """Each level's random effects, by grouping factor, if the file includes subjects."""
        factors = self.cov_re
        subjects: tuple[Subjects, ...] = subjects_of(plain_encoder(self._predictor.encoder))
        if self._predictor.effects[0].values is None:
            raise withheld_error("Random effects describe single subjects")
        return {
            factor: pd.DataFrame(effects.values, each.labels(), list(effects.names), copy=True)
            for factor, each, effects in zip(factors, subjects, self._predictor.effects, strict=False)
        }

    @computation()
    def predict(
        self, data: Any = None, *, population: bool = False, linear: bool = False, **extras: Any
    ) -> Predictions:
        """Predict new rows, as `hdstats.results.Result.predict` does. Without subjects, each is a new subject's."""
        if data is None:
            raise needs_data_error("predict() without new rows")
        if "response quantiles" in self.withheld and not linear:
            raise withheld_error(
                "Except with linear=True, a fit on ranks predicts through the value of every training response"
            )
        return self._predictor.predict(data, population, linear, extras)

    def _survival_rows(self, data: Any, population: bool, extras: dict[str, Any]) -> SurvivalRows:
        if "baseline hazard" in self.withheld:
            raise withheld_error("Survival curves step at the time of every training patient's event")
        if data is None:
            raise needs_data_error("predict_survival() without new rows")
        return survival_rows(self._predictor, data, population, extras)

    def summary_frame(self) -> pd.DataFrame:
        """The summary's table of estimates, unrounded."""
        return self._frame.copy()

    @property
    def _response_label(self) -> str:
        return dict(self._summary.facts).get("Response", self._response)

    def _table_notes(self, labels: Labels) -> list[str]:
        return [f"{self._summary.title}. {self.nobs:,} observations."]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in ("bse", "conf_int", "pvalues", "tvalues", "zvalues"):
                raise NeedsDataError("This fit has no tests, because its data chose its columns. Save its refit().")
            return super().__getattr__(name)


@dataclass(frozen=True, eq=False, repr=False)
class SavedOrdinary(SavedResult, CoefficientTests):
    """A saved fit with ``penalty=None``. Its members are those of `hdstats.results.OrdinaryResult`."""

    reml: bool
    _wald: Wald
    _covariance: Floats

    @property
    def model(self) -> ModelNames:
        """The names of the response and the coefficients, where statsmodels' ``summary_col`` looks for them."""
        return ModelNames(self._response, list(self._params.index))

    @property
    def icc(self) -> float:
        return self._figure("icc")

    @property
    def r2(self) -> pd.Series:
        return pd.Series({kind: self._figure(f"{kind} r2") for kind in ("marginal", "conditional")})

    def variance_intervals(self, alpha: float = 0.05) -> NoReturn:
        raise needs_data_error("variance_intervals")

    def test_proportional_odds(self) -> NoReturn:
        raise needs_data_error("test_proportional_odds")

    def cov_params(self) -> pd.DataFrame:
        return pd.DataFrame(self._covariance, self._params.index.copy(), self._params.index.copy(), copy=True)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        return _with_limits(self._frame, self.conf_int(alpha), alpha)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._params.index.copy(), copy=True)


@dataclass(frozen=True, eq=False, repr=False)
class SavedRefit(SavedOrdinary):
    """A saved refit, whose tests account for selection.

    Attributes
    ----------
    nominal : SavedOrdinary
        The selected model, with textbook tests.
    """

    nominal: SavedOrdinary
    _adjusted: AdjustedTests

    @property
    def pvalues_nominal(self) -> pd.Series:
        return self.nominal.pvalues

    @property
    def pvalues(self) -> pd.Series:
        return self._series(self._adjusted.pvalues)

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        return self._adjusted.intervals(alpha)

    @property
    def _contents(self) -> dict[str, Any]:
        return super()._contents | {"adjusted": self._adjusted}


@dataclass(frozen=True, eq=False, repr=False)
class SavedMixture(_SavedFit):
    """A saved mixture. Only an unpenalized one, or a refit, has tests."""

    _proportions: Floats
    _variances: Floats
    _supports: tuple[tuple[str, ...], ...]
    _tables: Mapping[str, pd.DataFrame | pd.Series]
    _noise_rows: pd.Index | None
    _profile: Profile | None
    _multiplicities: Floats | None  # None where there are no intervals

    @property
    def n_components(self) -> int:
        return len(self._proportions)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients in use, with one column for each component."""
        return self._by_component(self._predictor.coefficients)

    @property
    def mixing_weights(self) -> pd.Series:
        return pd.Series(self._proportions, self._labels, copy=True)

    @property
    def scale(self) -> pd.Series:
        """Each component's error variance."""
        return pd.Series(self._variances, self._labels, copy=True)

    @property
    def supports(self) -> list[list[str]]:
        """For each component, the penalized columns whose coefficients are not zero."""
        return list(map(list, self._supports))

    @property
    def component_criteria(self) -> pd.DataFrame:
        return self._table("component_criteria")

    @property
    def noise_rows(self) -> pd.Index:
        """The labels of the gross outliers, if the file includes subjects."""
        if self._noise_rows is None:
            raise withheld_error("The noise rows are single patients")
        return self._noise_rows.copy()

    @property
    def bse(self) -> pd.DataFrame:
        return self._table("bse")

    @property
    def zvalues(self) -> pd.DataFrame:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.DataFrame | pd.Series:
        return self._table("pvalues")

    @property
    def pvalues_nominal(self) -> pd.DataFrame:
        return self._table("pvalues_nominal")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals that agree with `pvalues`: limits in columns 0 and 1, by component and term."""
        if self._multiplicities is None:
            raise ValueError("This mixture has no intervals: its data chose its columns, or some were imputed.")
        alphas = check_number("alpha", alpha, above=0, below=1) / self._multiplicities
        limits = [self.bse] * 2 if self._profile is None else map(self._by_component, self._profile.limits(alphas))
        rows = self._table("summary_frame").index
        return pd.DataFrame({k: [each.at[term, c] for c, term in rows] for k, each in enumerate(limits)}, rows)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The summary's coefficients, unrounded, by component and term."""
        frame = self._table("summary_frame")
        return frame if self._multiplicities is None else _with_limits(frame, self.conf_int(alpha), alpha)

    @overload
    def predict(self, data: Any = ..., *, by_component: Literal[False] = ..., **extras: Any) -> pd.Series: ...
    @overload
    def predict(self, data: Any = ..., *, by_component: Literal[True], **extras: Any) -> pd.DataFrame: ...
    @computation()
    def predict(self, data: Any = None, *, by_component: bool = False, **extras: Any) -> pd.Series | pd.DataFrame:
        """Predict the mean response of new rows, or with `by_component` each component's."""
        if data is None:
            raise needs_data_error("predict() without new rows")
        predictor = self._predictor
        rows = predictor.encoder.new_rows(data, predictor.columns, random=False, **extras)
        means = rows.X @ predictor.coefficients.T + (0 if rows.offset is None else rows.offset[:, None])
        if check_flag("by_component", by_component):
            return pd.DataFrame(means, rows.index, self._labels)
        return pd.Series(means @ self._proportions, rows.index)

    @computation()
    def memberships(self, data: Any = None, **extras: Any) -> pd.DataFrame:
        """The posterior probability of each component for new rows, given their predictors and their response."""
        predictor = self._predictor
        if data is None:
            raise needs_data_error("memberships() without new rows")
        if getattr(plain_encoder(predictor.encoder), "response", None) == NO_RESPONSE:
            raise ValueError("The file could not hold the response's expression. Make it a column, and fit again.")
        design = predictor.encoder.new_design(data, predictor.columns, **extras)
        sample = LinearSpecification().bind(design).likelihood.sample
        errors = sample.y - sample.offset - predictor.coefficients @ sample.gather(np.arange(sample.n_columns)).T
        found = posterior(errors, self._variances, self._proportions, sample.precision)[0]
        return pd.DataFrame(found.T, design.index, self._labels)

    @property
    def _labels(self) -> pd.Index:
        return pd.RangeIndex(self.n_components, name="component")

    def _by_component(self, values: Floats) -> pd.DataFrame:
        names = plain_encoder(self._predictor.encoder).names
        return pd.DataFrame(values.T, [names[j] for j in self._predictor.columns], self._labels, copy=True)

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            raise NeedsDataError(f"This mixture has no {name}: it is penalized, or its predictors were imputed.")
        return self._tables[name].copy()

    @property
    def _contents(self) -> dict[str, Any]:
        return super()._contents | {"profile": self._profile, "multiplicities": self._multiplicities}


def _with_limits(frame: pd.DataFrame, limits: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A summary's table, with these intervals in its last two columns."""
    return frame.iloc[:, :-2].assign(**dict(zip(interval_labels(alpha), limits.to_numpy().T, strict=True)))
