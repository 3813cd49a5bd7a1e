"""What every fitted model offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from hdstats._parallel import serial_blas
from hdstats._typing import Floats, Indices
from hdstats.design.labels import MISSING, UNSEEN
from hdstats.design.records import NewEffects
from hdstats.engine.records import Fit
from hdstats.exceptions import warn_not_converged
from hdstats.families import Family
from hdstats.likelihoods.glm.likelihood import Generalized
from hdstats.likelihoods.mixed import Posterior, WithEffects
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Summary, Table, listing, number, random_effects_table
from hdstats.results import figures
from hdstats.results.outliers import OutlierReport, outlier_report
from hdstats.results.population import effect_columns, marginal_means
from hdstats.tuning import AIC, BIC, EBIC, HBIC
from hdstats.tuning.criteria import LikelihoodCriterion
from hdstats.tuning.refits import CriterionInputs


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """A fitted model. Coefficients are in the data's own units, on the link scale in a GLM."""

    _bound: BoundModel
    _fit: Fit

    @property
    @abstractmethod
    def llf(self) -> float:
        """The log-likelihood at these estimates; the restricted one after REML."""

    @property
    @abstractmethod
    def scale(self) -> float:
        """The error variance, a GLM's dispersion, or the square of a robust loss's scale."""

    @property
    @abstractmethod
    def _criterion_inputs(self) -> CriterionInputs: ...

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The coefficients."""

    @abstractmethod
    def summary(self) -> Summary:
        """A table to print, with `as_html()`, `as_latex()` and `as_markdown()`."""

    @abstractmethod
    def summary_frame(self) -> pd.DataFrame:
        """The summary's coefficient table, unrounded."""

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero."""
        fit, weights = self._fit, self._bound.design.penalty_weights
        return self._names(fit.columns[(weights[fit.columns] > 0) & (fit.coefficients != 0)])

    @property
    def lam(self) -> float:
        """The penalty's level; 0 for an unpenalized fit."""
        return self._fit.lam

    @property
    def nobs(self) -> int:
        """The number of rows used, counting `freq_weights`."""
        return self._bound.likelihood.sample.nobs

    @property
    def converged(self) -> bool:
        """Whether the fit met its tolerance, with finite estimates."""
        return self._fit.converged

    @property
    def kkt_violation(self) -> float:
        """The worst breach of the optimality conditions over all columns, on the scale of lambda."""
        return self._fit.violation

    @property
    def family(self) -> Family:
        return self._bound.specification.family

    @property
    def alpha(self) -> float:
        """A negative binomial's dispersion: the variance is mu + alpha mu^2."""
        if self.family.name != "negative_binomial":
            raise AttributeError("Only a negative binomial model has alpha.")
        return float(self._fit.nuisance[0])

    @property
    def aic(self) -> float:
        return self._criterion(AIC())

    @property
    def bic(self) -> float:
        return self._criterion(BIC())

    @property
    def ebic(self) -> float:
        return self._criterion(EBIC())

    @property
    def hbic(self) -> float:
        return self._criterion(HBIC())

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, random effects included."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values."""
        return self._bound.design.y - self.fittedvalues

    @property
    def cov_re(self) -> dict[str, pd.DataFrame]:
        """The covariance matrix of the random effects, by grouping factor."""
        covariances = self._mixed.relative_covariances(self._fit.nuisance)
        return {
            random.factor: pd.DataFrame(self._effect_scale * covariance, list(random.names), list(random.names))
            for random, covariance in zip(self._bound.design.random, covariances, strict=True)
        }

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """Each level's predicted random effects, their conditional modes, by grouping factor."""
        return {
            random.factor: pd.DataFrame(effects, random.levels, list(random.names), copy=True)
            for effects, random in zip(self._effects, self._bound.design.random, strict=True)
        }

    @serial_blas()
    def predict(self, data: Any = None, *, population: bool = False, linear: bool = False, **extras: Any) -> pd.Series:
        """Predict the mean response.

        Parameters
        ----------
        data : DataFrame or array_like, optional
            New rows; by default the training rows. Only the columns in use are read, and a missing
            value among them gives NaN.
        population : bool
            Average the mean over the random effects, as is always done for a level that the fit has not seen.
        linear : bool
            Return the linear predictor instead of the mean. Those random effects are then 0.
        **extras
            ``offset`` or ``exposure`` where the model had them as values, and for a model from arrays
            ``groups`` and ``exog_re``.
        """
        design, used = self._bound.design, self._fit.coefficients != 0
        with_effects = bool(design.random) and not population
        if data is None:
            if extras:
                raise TypeError(f"{', '.join(extras)} can only be given with new data.")
            index, eta, offset = design.index, self._eta, design.offset
            random = tuple(NewEffects(each.Z, each.codes) for each in design.random)
        else:
            rows = design.encoder.new_rows(data, self._fit.columns[used], random=with_effects, **extras)
            index, eta, offset, random = rows.index, rows.X @ self._fit.coefficients[used], rows.offset, rows.random
        eta = (eta if linear else self._bound.likelihood.to_response(eta)) + (0 if offset is None else offset)
        for (Z, codes), effects in zip(random, self._effects, strict=True) if with_effects else ():
            known = codes >= 0
            eta[known] += np.sum(Z[known] * effects[codes[known]], axis=1)
            eta[codes == MISSING] = np.nan
        if linear:
            return pd.Series(eta, index=index)
        means = self.family.mean(eta)
        if design.random and not self.family.is_linear:
            unseen = np.array([each.codes == UNSEEN for each in random] if with_effects else True)
            unseen = np.broadcast_to(unseen, (len(design.random), len(eta)))
            if (averaged := unseen.any(axis=0)).any():
                variances = np.sum(self._effect_variances(data, extras), axis=0, where=unseen)
                means[averaged] = marginal_means(self.family, eta[averaged], variances[averaged])
        return pd.Series(means, index=index)

    def _effect_variances(self, data: Any, extras: dict[str, Any]) -> Floats:
        """What each factor's random effects add to the variance of each row's linear predictor."""
        pairs = zip(effect_columns(self._bound, data, extras), self.cov_re.values(), strict=True)
        return np.maximum([np.sum(Z @ covariance.to_numpy() * Z, axis=1) for Z, covariance in pairs], 0)

    @serial_blas()
    def outliers(self, q: float = 0.1, *, sigma: float | None = None) -> OutlierReport:
        """Flag the rows of a linear model whose responses are outliers, aiming at a false discovery rate of q.

        Every row gets a shift, under a SLOPE penalty beside the model's own. The report rests on the model, its
        penalty and its data, and not on this fit's loss or lambda, which outliers may have spoiled.

        Parameters
        ----------
        q : float
        sigma : float, optional
            The standard deviation of the other rows' errors, if it is known.
        """
        return self._outliers(q, sigma)

    def _outliers(self, q: float, sigma: float | None) -> OutlierReport:
        return outlier_report(self, None, q, sigma, 0)

    def plot_residuals(self, ax: Any = None, *, kind: str = "fitted") -> Any:
        """Draw standardized residuals, and return the matplotlib axes.

        `kind` is "fitted", for a plot against the fitted values with binned means, or "qq", against normal quantiles.
        """
        return figures.residuals(self, kind, ax)

    def plot_random_effects(
        self, effect: str | None = None, *, factor: str | None = None, alpha: float = 0.05, ax: Any = None
    ) -> Any:
        """Draw one random effect, by default the first, for each subject in order, and return the matplotlib axes.

        The intervals, at level 1 - alpha, take the coefficients and the variances as known. `factor` names a
        grouping factor other than the subjects.
        """
        return figures.random_effects(self, effect, factor, alpha, ax)

    def plot_trajectories(self, x: Any, subjects: Any = 6, *, ax: Any = None) -> Any:
        """Draw subjects' observed and fitted responses, and return the matplotlib axes.

        Parameters
        ----------
        x : str or array_like
            The name of a coefficient or a random effect, such as "time"; or a value for each row.
        subjects : int or list
            The labels of the subjects to highlight; or how many, spread from the lowest responses to the highest.
        ax : matplotlib axes, optional
        """
        return figures.trajectories(self, x, subjects, ax)

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def __repr__(self) -> str:
        status = "" if self.converged else ", NOT converged"
        return f"<{type(self).__name__} for {self._bound.design.response}: {self.nobs} rows, {self._size}{status}>"

    @property
    def _size(self) -> str:
        return f"{len(self._fit.columns)} coefficients"

    @property
    @abstractmethod
    def _label(self) -> str:
        """A few words that tell it from other fits."""

    @property
    def _ml_llf(self) -> float:
        return self.llf

    def _names(self, columns: Indices) -> list[str]:
        names = self._bound.design.names
        return [names[column] for column in columns]

    @property
    def _n_penalized(self) -> int:
        return int(np.count_nonzero(self._bound.design.penalty_weights))

    def _criterion(self, criterion: LikelihoodCriterion) -> float:
        return criterion.value(self._criterion_inputs, self.nobs)

    @cached_property
    @serial_blas()
    def _eta(self) -> Floats:
        return self._bound.likelihood.sample.combine(self._fit.columns, self._fit.coefficients)

    @property
    def _mixed(self) -> WithEffects:
        if not isinstance(self._bound.likelihood, WithEffects):
            raise AttributeError("Only a mixed model has random effects.")
        return self._bound.likelihood

    @property
    def _effect_scale(self) -> float:
        """The unit of the random effects' relative covariances."""
        return self.scale if self.family.is_linear else 1.0

    def _posterior(self) -> Posterior:
        return self._mixed.posterior(self._eta, self._fit.nuisance)

    @cached_property
    @serial_blas()
    def _effects(self) -> list[Floats]:
        return self._posterior().effects()

    def _describe_effects(self) -> tuple[list[tuple[str, str]], list[Table], list[str]]:
        """The facts, tables and notes on random effects."""
        design, covariances = self._bound.design, self.cov_re
        facts = [
            (f"{'Subjects' if f == design.subject_position else 'Levels'} ({random.factor})", str(len(random.levels)))
            for f, random in enumerate(design.random)
        ]
        errors = [None] * (len(facts) - 1) + [self.scale if self.family.is_linear else None]
        tables = list(map(random_effects_table, covariances, covariances.values(), errors))
        notes = [
            f"The random-effects covariance{f' of {factor}' * (len(facts) > 1)} is on the boundary (singular): "
            "a variance is estimated as 0, or a correlation as -1 or 1."
            for factor in compress(covariances, self._mixed.cleaned(self._fit.nuisance)[1])
        ]
        return facts, tables, notes

    def _summarize(
        self,
        method: str,
        facts: list[tuple[str, str]],
        tables: list[Table],
        notes: list[str],
        reml: bool = False,
    ) -> Summary:
        """Put a kind of result's own facts, tables and notes among those that all share."""
        design, family, loss = self._bound.design, self.family, self._bound.specification.loss
        kind = "Linear model" if family.is_linear else "Generalized linear model"
        response = design.response + (f" = {design.classes[1]}" if design.classes else "")
        data = [("Response", response), ("Rows used", str(self.nobs))]
        data += [(f"Rows dropped ({reason})", str(count)) for reason, count in design.dropped.items()]
        variance = []
        if design.random:
            kind, (levels, effects, boundary) = kind.replace("model", "mixed model"), self._describe_effects()
            data, tables, notes = data + levels, tables + effects, notes + boundary
        elif loss is not None:
            data.append(("Loss", loss.label))
            variance.append((loss.scale_name, number(self.scale**0.5)))
        elif family.is_linear:
            variance.append(("Error SD", number(self.scale**0.5)))
        if not family.is_linear:
            data.append(("Family", f"{family.name}, {family.link} link"))
            variance.append(("Dispersion", number(self.scale)))
            if family.name == "negative_binomial":
                variance.append(("Alpha", number(self.alpha)))
            if self.scale > 1 and not family.has_scale:
                notes = [*notes, "The counts are overdispersed. Criteria and tests allow for it."]
            likelihood = self._bound.likelihood
            if isinstance(likelihood, Generalized) and (count := likelihood.n_on_boundary(self._eta)):
                notes = [
                    *notes,
                    f"The fit is on the boundary: in {count} of the rows the mean is at the limit of its range. "
                    "Standard errors do not take those means as known.",
                ]
        criteria = [("AIC", self.aic), ("BIC", self.bic), ("EBIC", self.ebic), ("HBIC", self.hbic)]
        label = "REML log-likelihood" if reml else "Log-likelihood" if loss is None else "Log quasi-likelihood"
        scores = [(label, self.llf), *criteria]
        units = "Coefficients are in the data's own units" + (
            "." if family.is_linear else f", on the {family.link} scale."
        )
        units = units if loss is None else loss.units
        problem = self._convergence_problem()
        return Summary(
            f"{kind}: {method}",
            [
                *data,
                *facts,
                ("Converged", "yes" if self.converged else "NO"),
                ("KKT violation", f"{self.kkt_violation:.1e}"),
                *variance,
                *((name, f"{value:.2f}") for name, value in scores),
            ],
            tables,
            [*([problem] if problem else []), units, *notes, *design.notes],
        )

    def _convergence_problem(self) -> str | None:
        fit = self._fit
        diverging = self._names(self._bound.likelihood.diverging(fit.unshrunk)) if fit.separated else []
        if not (fit.converged or diverging) and self._bound.likelihood.runs_away(fit.nuisance):
            effects = self.random_effects
            return (
                f"The variance of {max(effects, key=lambda name: np.ptp(effects[name].to_numpy()))!r} cannot be "
                "identified, so the fit has not converged: its random effects and these columns together separate "
                "the outcomes, and the estimates grow without limit. Use fewer terms, or penalty='lasso'."
            )
        if fit.separated:
            culprits = listing([name for name in diverging if name != "Intercept"] or diverging or ["imputed values"])
            return (
                f"The outcomes are perfectly separated by {culprits}, so the fit has not converged: "
                "the estimates grow without limit and have no tests. penalty='lasso' keeps penalized ones finite."
            )
        if not fit.converged:
            return (
                f"The fit did not converge{f' at lambda {fit.lam:.4g}' if fit.lam else ''} (KKT violation "
                f"{fit.violation:.2g}), so its estimates cannot be trusted. It may have too many columns in use."
            )
        return None


AnyResult = TypeVar("AnyResult", bound=Result)


def warned(result: AnyResult) -> AnyResult:
    """Every result passes through here, so that none fails quietly."""
    if problem := result._convergence_problem():
        warn_not_converged(problem)
    return result
