"""What every fitted regression offers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.engine import Fit, Problem
from hdstats.inference.linear_functions import LinearFunctions, Tested
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Axes, Summary, Table, frame_table, number
from hdstats.results import figures
from hdstats.results.comparison import Scores
from hdstats.results.fitted import FittedModel, describe_effects, describe_failure
from hdstats.results.labels import Labels
from hdstats.results.ordinal import threshold_estimates
from hdstats.results.outliers import OutlierReport, outlier_report
from hdstats.results.predictor import Predictions, Predictor
from hdstats.results.protocol import LikelihoodResult
from hdstats.results.survival import SurvivalCurves, SurvivalRows, martingale_residuals, survival_rows
from hdstats.tuning import CriterionInputs, LikelihoodCriterion

if TYPE_CHECKING:
    from hdstats.results.means import MarginalMeans


@dataclass(frozen=True, eq=False, repr=False)
class Result(LikelihoodResult, SurvivalCurves):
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
    def params(self) -> pd.Series:
        """The coefficients."""
        return self._by_coefficient(self._fit.dense(len(self._bound.design.names)))

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero."""
        fit, weights = self._fit, self._bound.design.penalty_weights
        return self._column_names(fit.columns[(weights[fit.columns] > 0) & (fit.coefficients != 0)])

    @property
    def alpha(self) -> float:
        """A negative binomial's dispersion: the variance is mu + alpha mu^2."""
        if self.family.name != "negative_binomial":
            raise AttributeError("Only a negative binomial model has alpha.")
        return float(self._fit.nuisance.alpha)

    @property
    def predictor(self) -> Predictor:
        """All that predictions need, without the data. It is what `save` writes, and what `validate` applies."""
        return self._fitted.predictor

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted values; in a Cox model, the events less their expected numbers."""
        if self.family.name == "cox":
            return martingale_residuals(self._fitted)
        if not self.family.has_mean:
            raise AttributeError("Classes have no residuals. predict() gives their probabilities.")
        return super().resid

    @property
    def thresholds(self) -> pd.DataFrame:
        """An ordinal model's, in the column "estimate". A fit with tests also has their "std err"."""
        return threshold_estimates(self._fitted)

    @property
    def cov_re(self) -> dict[str, pd.DataFrame]:
        """The covariance matrix of the random effects, by grouping factor."""
        return self._fitted.predictor.cov_re

    @property
    def cov_residual(self) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """The errors' covariance matrix over the visits; by arm, if each has its own.

        Under sp_exp it is that of two times one unit apart.
        """
        return self._fitted.predictor.cov_residual

    @property
    @computation()
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """Each level's predicted random effects, their conditional modes, by grouping factor."""
        pairs = zip(self._bound.design.random, self._fitted.posterior().effects(), strict=True)
        return {
            random.factor: pd.DataFrame(values, random.levels, list(random.names))
            for random, values in pairs
            if random.residual is None
        }

    @computation()
    def predict(
        self, data: Any = None, *, population: bool = False, linear: bool = False, **extras: Any
    ) -> Predictions:
        """Predict the mean response; or a Cox model's relative hazard, or a table of the classes' probabilities.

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
        return self._fitted.predict(data, population, linear, extras)

    @computation()
    def marginal_means(
        self,
        variables: str | Sequence[str] = (),
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, object] | None = None,
        slope: str | None = None,
        scale: str = "link",
        alpha: float = 0.05,
    ) -> "MarginalMeans":
        """Estimate the mean at each level of some variables: the least-squares means of an ordinary fit or a refit.

        As in R's emmeans, other numbers are held at their means over the rows used, before any transformation. The
        levels of other factors get equal weights, and so do the values of a number that has just two.

        Parameters
        ----------
        variables : str or list of str
            The columns of the data whose levels `contrasts` compares, such as "arm". By default the overall mean.
        by : str or list of str, optional
            Columns within whose levels they are compared, such as "visit".
        at : dict, optional
            A value or several for any variable, in place of its mean or levels: ``{"week": [4, 12]}``.
        slope : str, optional
            A numeric column. Estimate the linear predictor's slope in it, and not the mean.
        scale : {"link", "response"}
            "response" undoes the link, or the log of a response such as ``log(y)``. Under a log or a logit, contrasts
            are then ratios. Tests and intervals are made on the link scale in either case.
        alpha : float
            Intervals have level 1 - alpha.
        """
        from hdstats.results.means import ResultTests, marginal_means  # which builds on ordinary results

        if not self.family.has_mean:
            raise ValueError(
                f"hd.{self.family.name} models no mean response. Compare groups by contrast() or ratios()."
            )
        if not hasattr(self, "cov_params"):
            raise TypeError(
                "Marginal means need standard errors, which a penalized fit does not have. Use "
                "fit().refit().marginal_means(...), whose tests account for selection, or a model with penalty=None."
            )
        tests = ResultTests(self._function_tests, self.cov_params, self._table_notes, bool(self._interval_note))
        return marginal_means(self._fitted, tests, variables, by, at, slope, scale, alpha)

    if TYPE_CHECKING:  # a result with `cov_params` has these
        _interval_note: ClassVar[str]

        def _contrast_tests(self, weights: Floats, alpha: float) -> Tested: ...

    def _function_tests(self, functions: LinearFunctions, alpha: float) -> Tested:
        return self._contrast_tests(functions.weights, alpha)

    @computation()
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
        return outlier_report(self._fitted, self.params.index, *self._tuned_on, q, sigma)

    def plot_residuals(self, ax: Axes | None = None, *, kind: str = "fitted") -> Axes:
        """Draw standardized residuals, and return the matplotlib axes.

        `kind` is "fitted", for a plot against the fitted values with binned means, or "qq", against normal quantiles.
        A Cox model's martingale residuals are drawn against its linear predictor.
        """
        return figures.residuals(self._fitted, self.scale, kind, ax)

    def plot_random_effects(
        self, effect: str | None = None, *, factor: str | None = None, alpha: float = 0.05, ax: Axes | None = None
    ) -> Axes:
        """Draw one random effect, by default the first, for each subject in order, and return the matplotlib axes.

        The intervals, at level 1 - alpha, take the coefficients and the variances as known. `factor` names a
        grouping factor other than the subjects.
        """
        return figures.random_effects(self._fitted, effect, factor, alpha, ax)

    def plot_trajectories(self, x: Any, subjects: Any = 6, *, ax: Axes | None = None) -> Axes:
        """Draw subjects' observed and fitted responses, and return the matplotlib axes.

        Parameters
        ----------
        x : str or array_like
            The name of a coefficient or a random effect, such as "time"; or a value for each row.
        subjects : int or list
            The labels of the subjects to highlight; or how many, spread from the lowest responses to the highest.
        ax : matplotlib axes, optional
        """
        return figures.trajectories(self._fitted, x, subjects, ax)

    def scores(self, *, by_laplace: bool = False) -> Scores:
        """What `hdstats.compare` needs. With `by_laplace`, a fit by quadrature is scored as paths score theirs."""
        figures = {"n_selected": len(self.selected), "lam": self.lam, "llf": self.llf}
        figures |= self._criteria | {"converged": self.converged}
        y, basis, n_units = self._bound.design.y, self._bound.likelihood.criterion_basis, self._criterion_inputs.n_units
        return Scores(self._label, figures, self.params, y, self.nobs, self.family.has_scale, basis, n_units)

    def _survival_rows(self, data: Any, population: bool, extras: dict[str, Any]) -> SurvivalRows:
        return survival_rows(self._fitted.predictor, data, population, extras, self._fitted)

    def _criterion(self, criterion: LikelihoodCriterion) -> float:
        return criterion.value(self._criterion_inputs, self.nobs)

    @property
    def _failure(self) -> str:
        return describe_failure(self._bound, self._fit)

    @property
    def _size(self) -> str:
        return f"{len(self._fit.columns)} coefficients"

    @property
    @abstractmethod
    def _label(self) -> str:
        """A few words that tell it from other fits."""

    @property
    def _contents(self) -> dict[str, Any]:
        return super()._contents | {"predictor": self._fitted.predictor}

    @cached_property
    def _fitted(self) -> FittedModel:
        has_error_variance = bool(self._bound.design.random) and self.family.is_linear
        return FittedModel(self._bound, self._fit, self.scale if has_error_variance else 1.0)

    @property
    def _tuned_on(self) -> tuple[Problem | None, int]:
        """The penalized problem, if any, and the seed."""
        return None, 0

    def _table_notes(self, labels: Labels) -> list[str]:
        model = self._bound.specification.describe(self._bound.likelihood, self._fit, self.scale)
        facts = "".join(f"; {name.lower()}: {value.replace('_', ' ')}" for name, value in model.facts)
        units = [model.units] if self.family.is_linear and model.units != type(model).units else []  # as for ranks
        return [" ".join([f"{model.title}{facts}.", *units, *super()._table_notes(labels), *model.notes])]

    def _summarize(
        self, method: str, facts: list[tuple[str, str]], tables: list[Table], notes: list[str], reml: bool = False
    ) -> Summary:
        """Put a kind of result's own facts, tables and notes among those that all share."""
        fitted, design = self._fitted, self._bound.design
        model = self._bound.specification.describe(self._bound.likelihood, self._fit, self.scale)
        levels, effects, singular = describe_effects(fitted) if design.random else ([], [], [])
        facts = [*self._data_facts, *levels, *model.facts, *facts, *self._convergence_facts]
        facts += [(name, number(value)) for name, value in model.variances]
        facts += self._criterion_facts("REML log-likelihood" if reml else model.llf_name, self.llf)
        failure = [] if self.converged else [self._failure]
        notes = [*failure, model.units, *notes, *singular, *model.notes, *design.notes]
        if self.family.name == "ordinal":
            tables = [*tables, frame_table("Thresholds", self.thresholds)]
        return Summary(f"{model.title}: {method}", facts, tables + effects, notes)
