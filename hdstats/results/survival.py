"""What the result of a Cox model offers: survival curves, residuals and the test of proportional hazards."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from hdstats._checks import check_flag, refuse_extras
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.design import MISSING, UNSEEN, NewRows, as_table, missing_cells, observed, read_vector
from hdstats.design.subjects import Labels
from hdstats.engine import Estimate
from hdstats.formula.encoder import locate
from hdstats.inference.wald import WaldTests
from hdstats.likelihoods.cox.baseline import Baseline, survival
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.cox.proportional import TRANSFORMS, trend_scores
from hdstats.report import Axes, survival_plots
from hdstats.results.fitted import FittedModel
from hdstats.results.predictor import Predictor

_MOST_CELLS = 2**28
_MOST_CURVES = 12


class SurvivalRows(NamedTuple):
    """The rows whose curves are asked for."""

    baseline: Baseline
    index: pd.Index
    eta: Floats
    variances: Floats  # of the frailties that are not known
    strata: Indices

    def times(self, asked: Any) -> Floats:
        if asked is None:
            own = [self.baseline.curves[each].times for each in np.unique(self.strata[self.strata >= 0])]
            times = np.unique(np.concatenate([np.empty(0), *own]))
        else:
            times = np.atleast_1d(np.asarray(asked))
            if times.ndim > 1 or times.dtype.kind not in "iuf" or np.isnan(times).any():
                raise ValueError(f"times must be one number or a list of numbers, not {asked!r}.")
        if len(times) * len(self.eta) > _MOST_CELLS:
            raise ValueError(
                f"Curves of {len(self.eta):,} rows at {len(times):,} times are past the limit of {_MOST_CELLS:,} "
                "values. Ask for fewer times."
            )
        return times

    def log_hazards(self, times: Floats) -> Floats:
        return self.baseline.log_hazards(self.eta, self.strata, times)


class SurvivalCurves(ABC):
    """Those of a fit, or of its saved copy."""

    @computation()
    def predict_survival(
        self, data: Any = None, times: Any = None, *, population: bool = False, **extras: Any
    ) -> pd.DataFrame:
        """A Cox model's chance of no event by each time, with a line for each row and a column for each time.

        A row's covariates are taken to hold from the start. The chance is NaN after the last follow-up in its stratum.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            New rows; by default the training rows.
        times : float or list of float, optional
            By default those of the training rows' events, where the curves step.
        population : bool
            Average over the frailties, as is always done for a level that the fit has not seen.
        **extras
            Those of `predict`, and for a model from arrays ``strata``.
        """
        rows = self._survival_rows(data, check_flag("population", population), extras)
        times = rows.times(times)
        return pd.DataFrame(survival(rows.log_hazards(times), rows.variances), rows.index, pd.Index(times, name="time"))

    def plot_survival(self, data: Any, *, population: bool = False, ax: Axes | None = None, **extras: Any) -> Axes:
        """Draw `predict_survival` for a few rows, named by their index, and return the matplotlib axes."""
        curves = self.predict_survival(data, population=population, **extras)
        if len(curves) > _MOST_CURVES:
            raise ValueError(f"plot_survival draws at most {_MOST_CURVES} rows, not {len(curves):,}. Choose a few.")
        steps = [
            (label, curves.columns.to_numpy(), values)
            for label, values in zip(curves.index, curves.to_numpy(), strict=True)
        ]
        return survival_plots.curves(steps, "predicted survival", ax)

    @abstractmethod
    def _survival_rows(self, data: Any, population: bool, extras: dict[str, Any]) -> SurvivalRows: ...


def survival_rows(
    predictor: Predictor, data: Any, population: bool, extras: dict[str, Any], fitted: FittedModel | None = None
) -> SurvivalRows:
    """Without data, those of the `fitted` model."""
    baseline = predictor.outcome
    if not isinstance(baseline, Baseline):
        raise ValueError("Only a model of hd.cox has survival curves.")
    if data is None:
        assert fitted is not None
        refuse_extras(extras)
        rows, strata = fitted.own_rows(population), _cox(fitted).response.codes
        eta, variances = predictor.whole(rows, fitted.eta, lambda: fitted.effect_columns(None, {}))
    else:
        rows, strata, others = _new_rows(predictor, baseline, data, population, extras)
        eta, variances = predictor.whole(
            rows, rows.X @ predictor.coefficients, lambda: predictor.effect_columns(data, others)
        )
    return SurvivalRows(baseline, rows.index, eta, variances, strata)


def _new_rows(
    predictor: Predictor, baseline: Baseline, data: Any, population: bool, extras: dict[str, Any]
) -> tuple[NewRows, Indices, dict[str, Any]]:
    """The rows, their strata, and the extras that are not about strata."""
    others, levels = dict(extras), baseline.strata
    labels = others.pop("strata", None) if levels is not None and not baseline.sources else None
    rows = predictor.new_rows(data, population, others)
    if levels is None:
        return rows, np.zeros(len(rows.index), dtype=np.intp), others
    if baseline.sources:
        strata = locate(baseline.sources, levels, as_table(data.to_frame().T if isinstance(data, pd.Series) else data))
    else:
        if labels is None and not (isinstance(data, pd.DataFrame) and levels.factor in data):
            raise ValueError("The model has strata, so pass those of the new rows as strata=.")
        cells = read_vector("strata", data[levels.factor] if labels is None else labels, rows.index)
        strata, given = np.full(len(rows.index), MISSING), np.flatnonzero(~missing_cells(cells))
        strata[given] = levels.locate([Labels("strata", observed(cells, given))])
    if (unseen := strata == UNSEEN).any():
        raise ValueError(
            f"Row {rows.index[unseen.argmax()]!r} is in a stratum of {levels.factor!r} that the fit has not seen, so "
            "it has no baseline hazard. predict() still gives its relative hazard."
        )
    return rows, strata, others


def _cox(fitted: FittedModel) -> Cox:
    if not isinstance(fitted.bound.likelihood, Cox):
        raise ValueError("This is for a model of hd.cox.")
    return fitted.bound.likelihood


def martingale_residuals(fitted: FittedModel) -> pd.Series:
    sample = fitted.sample
    residuals = _cox(fitted).tests.martingale_residuals(fitted.fit) / (sample.precision * sample.freq_weights)
    return pd.Series(residuals, fitted.design.index)


def proportional_hazards_table(fitted: FittedModel, estimate: Estimate, transform: str) -> pd.DataFrame:
    likelihood, columns = _cox(fitted), estimate.fit.columns[~estimate.aliased]
    if transform not in TRANSFORMS:
        raise ValueError(f"transform must be one of {', '.join(map(repr, TRANSFORMS))}, not {transform!r}.")
    if not (columns.size and estimate.fit.converged):
        raise ValueError("A test of proportional hazards needs a fit that has coefficients, and has converged.")
    score, variance = trend_scores(likelihood, estimate.fit, likelihood.pool(columns).normalized, transform)
    terms, rows = np.array([fitted.design.terms[j] for j in columns], dtype=object), {}
    tested = {term: terms == term for term in dict.fromkeys(terms)} | {"GLOBAL": np.ones(len(terms), dtype=bool)}
    for term, own in tested.items():
        solved, _, df, _ = np.linalg.lstsq(variance[np.ix_(own, own)], score[own], 1e-10)
        statistic = float(score[own] @ solved) / likelihood.design_effect
        rows[term] = statistic, df, special.chdtrc(df, statistic) if df else np.nan
    return pd.DataFrame.from_dict(rows, orient="index", columns=["chi2", "df", "p-value"])


def survival_intervals(
    fitted: FittedModel, tests: WaldTests, data: Any, times: Any, alpha: float, extras: dict[str, Any]
) -> pd.DataFrame:
    """The cumulative hazard H has the relative variance sum(dH0^2 / events) / H0^2 + d'Vd, where d is the row's x
    less the risk sets' means, averaged by dH0 (Tsiatis 1981).
    """
    likelihood, fit, predictor = _cox(fitted), fitted.fit, fitted.predictor
    if fitted.design.random:
        raise ValueError("Survival curves have intervals only without frailties. Use strata() or cluster() for them.")
    rows = survival_rows(predictor, data, False, extras, fitted)
    times, used = rows.times(times), fit.coefficients != 0
    own = fitted.sample.gather(fit.columns[used])
    X = own if data is None else _new_rows(predictor, rows.baseline, data, False, extras)[0].X
    sets, sums = likelihood.risk_sets, likelihood.sums(fitted.eta, fit.nuisance)
    covariance, means = tests.covariance(np.eye(len(used))[used]), sums.means(own)
    steps = sets.masses * np.exp(rows.baseline.centre - np.asarray(sums.log_totals))
    variances = np.full((len(X), len(times)), np.nan)
    for stratum in np.unique(rows.strata[rows.strata >= 0]):
        terms, inside = np.flatnonzero(sets.strata[sets.slots] == stratum), rows.strata == stratum
        counts = np.searchsorted(sets.times[sets.slots[terms]], times, "right")
        parts = steps[terms, None] * np.column_stack([np.ones(len(terms)), (steps / sets.masses)[terms], means[terms]])
        totals = np.vstack([np.zeros(parts.shape[1]), np.cumsum(parts, axis=0)])[counts]
        hazards = np.where(counts > 0, totals[:, 0], np.inf)
        differences = X[inside, None] - totals[:, 2:] / hazards[:, None]
        of_coefficients = np.sum(differences @ covariance * differences, axis=2)
        variances[inside] = likelihood.design_effect * totals[:, 1] / hazards**2 + of_coefficients * (counts > 0)
    logs, margins = rows.log_hazards(times), -special.ndtri(alpha / 2) * np.sqrt(variances)
    middle, lower, upper = (survival(logs + each, rows.variances) for each in (0, margins, -margins))
    errors = -special.xlogy(middle, middle) * np.sqrt(variances)
    columns = {"survival": middle, "std err": errors, "lower": lower, "upper": upper}
    index = pd.MultiIndex.from_product([rows.index.to_flat_index(), times], names=[rows.index.name, "time"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
