"""Unpenalized fits, with tests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.engine import Estimate
from hdstats.inference.kenward_roger import KenwardRoger
from hdstats.inference.wald import Wald, WaldTests
from hdstats.likelihoods.mixed import refuse_spanned_effects
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Axes, Summary, estimate_plots, frame_table, listing
from hdstats.results import figures
from hdstats.results.base import Result
from hdstats.results.coefficient_tests import CoefficientTests, interval_columns, interval_labels
from hdstats.results.comparison import Scores
from hdstats.results.contrasts import read_contrasts
from hdstats.results.intervals import predict_interval
from hdstats.results.labels import Labels
from hdstats.results.likelihood_ratio import Maximized
from hdstats.results.ordinal import proportional_odds_table, threshold_table
from hdstats.results.survival import proportional_hazards_table, survival_intervals
from hdstats.results.terms import TermHypotheses
from hdstats.results.variances import variance_limits, variance_shares
from hdstats.tuning import CriterionInputs

FIRTH_NOTE = "The columns in use separate the outcomes, so the coefficients are Firth's, which stay finite."


def ordinary_estimate(
    bound: BoundModel, columns: Indices, remedy: str, sigma: float | None = None, *, finite: bool = False
) -> Estimate:
    """With `finite`, Firth's estimate stands in for an infinite one."""
    likelihood = bound.likelihood
    if sigma is not None and (not likelihood.is_least_squares or likelihood.sample.clusters is not None):
        raise ValueError(
            "A known sigma gives tests only in a linear model by least squares, without random effects or clusters."
        )
    nobs, random = likelihood.sample.nobs, bound.design.random
    too_many = len(columns) > nobs * likelihood.sample.width - bool(random)
    maximize = likelihood.tests.finite_estimate if finite else partial(likelihood.estimate, tests=True)
    estimate = None if too_many else maximize(columns, bound.method)
    if estimate is None and not too_many:
        refuse_spanned_effects(likelihood, bound.design, columns, remedy)
    if estimate is None:
        raise ValueError(
            f"An unpenalized fit needs more rows than coefficients, but there are {nobs} rows "
            f"and {len(columns)} coefficients. {remedy}"
        )
    return estimate if sigma is None else estimate.at_scale(check_number("sigma", sigma, above=0) ** 2)


class ModelNames(NamedTuple):
    endog_names: str
    exog_names: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class OrdinaryResult(Result, CoefficientTests):
    """A fit with ``penalty=None``."""

    _estimate: Estimate
    use_t: bool
    _is_selected: bool = field(default=False, kw_only=True)  # whether these data chose the columns

    @property
    def params(self) -> pd.Series:
        return self._series(self._fit.coefficients)

    @property
    def llf(self) -> float:
        return self._estimate.likelihoods.llf

    @property
    def scale(self) -> float:
        return self._estimate.scale

    @property
    def reml(self) -> bool:
        return self._estimate.method == "reml"

    @property
    def path(self) -> None:
        return None

    @property
    def model(self) -> ModelNames:
        """The names of the response and the coefficients, where statsmodels' ``summary_col`` looks for them."""
        return ModelNames(self._bound.design.response.name, self._names(self._fit.columns))

    @property
    def icc(self) -> float:
        """A mixed model's intraclass correlation: the random effects' share of what the fixed effects leave.

        It counts all grouping factors, and averages random slopes over the rows. A GLMM's is on the link's scale.
        """
        if self._bound.design.residual is not None and not self.cov_re:
            raise AttributeError("This model has no random effects. Its errors' correlations are in cov_residual.")
        return variance_shares(self._fitted).icc

    @property
    def r2(self) -> pd.Series:
        """A mixed model's R-squared: "marginal" for the fixed effects, and "conditional" with the random ones too."""
        return variance_shares(self._fitted).r2

    @computation()
    def variance_intervals(self, alpha: float = 0.05) -> pd.DataFrame:
        """A mixed model's standard deviations and correlations, with profile-likelihood intervals at level 1 - alpha.

        The likelihood is the fit's own: the restricted one after REML. A limit that cannot be found is NaN.
        With a residual covariance they are Wald's, for the logs of the SDs and Fisher's z of the correlations.
        """
        alpha = check_number("alpha", alpha, above=0, below=1)
        rows = variance_limits(self._fitted, self._estimate, alpha)
        return pd.DataFrame.from_dict(rows, orient="index", columns=["estimate", *interval_labels(alpha)])

    @computation()
    def test_proportional_hazards(self, transform: str = "km") -> pd.DataFrame:
        """A Cox model's score test that each term's hazard ratio stays the same over time, and a global one.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"}
            The alternative is a log hazard ratio that is linear in this function of time. "km" is the Kaplan-Meier
            estimate of the share with an event. All are as in R's ``cox.zph``.
        """
        return proportional_hazards_table(self._fitted, self._estimate, transform)

    @computation()
    def survival_intervals(self, data: Any, times: Any, alpha: float = 0.05, **extras: Any) -> pd.DataFrame:
        """`predict_survival` with pointwise intervals at level 1 - alpha, made on the scale of log(-log survival).

        There is a line for each row and time, with the columns "survival", "std err", "lower" and "upper".
        """
        alpha = check_number("alpha", alpha, above=0, below=1)
        return survival_intervals(self._fitted, self._prediction_tests, data, times, alpha, extras)

    @property
    @computation()
    def thresholds(self) -> pd.DataFrame:
        """An ordinal model's, with standard errors from their joint covariance with the coefficients.

        A refit's are those of its `nominal` model.
        """
        return threshold_table(self._fitted, self._estimate)

    @computation()
    def test_proportional_odds(self) -> pd.DataFrame:
        """An ordinal model's score test that each term has the same coefficients at every threshold, and a global one.

        With clusters it is robust to dependence within them.
        """
        return proportional_odds_table(self._fitted, self._estimate)

    def maximized(self) -> Maximized:
        """What `hdstats.lrt` needs."""
        if self._is_selected:
            raise ValueError(
                "This fit's columns were selected on these data, so a likelihood-ratio test would be far too hopeful. "
                "Use the refit's test_terms(), or refit(data=independent_sample)."
            )
        return Maximized(self._bound, self._estimate)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        names = self._names(self._fit.columns)
        return pd.DataFrame(self._tested.covariance(np.eye(len(names))), index=names, columns=names)

    @computation()
    def contrast(self, contrasts: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate and test linear combinations of the coefficients.

        Parameters
        ----------
        contrasts : str, dict, array_like, or a list or DataFrame of them
            Such as ``"arm[T.C] - arm[T.B]"``, weights by name, or a weight for each coefficient.
        alpha : float
        """
        weights = read_contrasts(contrasts, self._names(self._fit.columns))
        alpha = check_number("alpha", alpha, above=0, below=1)
        wald, pvalues, limits = self._contrast_tests(weights.to_numpy(), alpha)
        columns = {"estimate": wald.estimates, "std err": wald.standard_errors, "df": wald.df, "t": wald.statistics}
        return pd.DataFrame({**columns, "p-value": pvalues, **interval_columns(alpha, limits)}, index=weights.index)

    @computation()
    def test_terms(self) -> pd.DataFrame:
        """A type III F test of each term, such as a factor or a spline, as a whole.

        A term's effect is averaged over the levels of the factors that it interacts with, whatever their coding.
        Numeric variables that it interacts with are held at 0.
        """
        terms = dict.fromkeys(self._bound.design.terms[j] for j in self._fit.columns)
        tests = {term: self._term_test(term) for term in terms if term != "Intercept"}
        return pd.DataFrame.from_dict(tests, orient="index", columns=["F", "df", "df denominator", "p-value"])

    @computation()
    def predict_interval(
        self, data: Any = None, alpha: float = 0.05, kind: str = "prediction", population: bool = False, **extras: Any
    ) -> pd.DataFrame:
        """Predictions with intervals at level 1 - alpha, in the columns "mean", "lower" and "upper".

        Parameters
        ----------
        data : DataFrame or array_like, optional
            New rows; by default the training rows.
        alpha : float
        kind : {"prediction", "mean"}
            Whether to cover a new observation, or its expected value.
        population : bool
            In a mixed model, ignore the subjects: cover the population's mean, or an observation of a new subject.
        **extras
            Those of `predict`, and ``weights``: the new rows' precision weights, or a binomial's numbers of trials.
        """
        if kind not in ("prediction", "mean"):
            raise ValueError(f"kind must be 'prediction' or 'mean', not {kind!r}.")
        alpha, population = check_number("alpha", alpha, above=0, below=1), check_flag("population", population)
        observation = kind == "prediction"
        self._bound.specification.check_intervals(observation)
        return predict_interval(self._fitted, self._prediction_tests, data, alpha, observation, population, extras)

    def plot_forest(
        self,
        columns: Any = None,
        *,
        labels: Mapping[Any, str] | None = None,
        alpha: float = 0.05,
        ratios: bool | None = None,
        max_rows: int = 40,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the estimates with `conf_int(alpha)`, and return the matplotlib axes.

        Parameters
        ----------
        columns : str or list of str, optional
            Names of coefficients or terms. By default all but the intercept.
        labels : dict, optional
            As in `table`.
        alpha : float
        ratios : bool, optional
            Show `ratios` on a log axis. By default under a logit or log link.
        max_rows : int
            Of more coefficients than this, those with the smallest p-values are drawn.
        ax : matplotlib axes, optional
        """
        ratios = self.family.link in ("logit", "log") if ratios is None else check_flag("ratios", ratios)
        quantity = self.ratios(alpha).columns[0] if ratios else "coefficient"
        frame = pd.concat([self.params, self.conf_int(alpha)], axis=1).iloc[figures.forest_rows(self._fitted, columns)]
        if frame.empty:
            raise ValueError("This fit has no coefficients to draw.")
        label = f"{quantity} ({100 * (1 - alpha):g}% interval{self._interval_note})"
        if len(frame) > check_count("max_rows", max_rows, 1):
            label += f"\nthe {max_rows} of {len(frame)} with the smallest p-values"
            strongest = np.lexsort((-self.zvalues[frame.index].abs(), self.pvalues[frame.index]))
            frame = frame.iloc[np.sort(strongest[:max_rows])]
        return estimate_plots.forest(frame, label, ratios, ax, figures.forest_lines(self._fitted, frame.index, labels))

    _interval_note = ""

    @property
    def _prediction_tests(self) -> WaldTests:
        """The textbook covariance, which gives prediction intervals."""
        return self._tested

    def _contrast_tests(self, weights: Floats, alpha: float) -> tuple[Wald, Floats, tuple[Floats, Floats]]:
        wald = self._tested.each(weights)
        return wald, wald.pvalues, wald.intervals(alpha)

    def _term_test(self, term: str) -> tuple[float, int, float, float]:
        return self._tested.jointly(self._hypotheses.of(term))

    @cached_property
    def _hypotheses(self) -> TermHypotheses:
        return TermHypotheses.of_fit(self._bound.design, self._tested)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        limits = self._intervals(check_number("alpha", alpha, above=0, below=1))
        statistic = "t" if np.isfinite(self._wald.df).any() else "z"
        tests = {"df": self.df, "t": self.tvalues} if statistic == "t" else {"z": self.zvalues}
        table = {"coef": self.params, "std err": self.bse, **tests, f"P>|{statistic}|": self.pvalues}
        return pd.DataFrame(table | interval_columns(alpha, limits))

    def summary(self, alpha: float = 0.05) -> Summary:
        notes = self._fit_notes() + self._df_notes()
        table = frame_table("Coefficients", self.summary_frame(alpha))
        return self._summarize(f"ordinary fit by {self._method}", [], [table], notes + self._doubts(), self.reml)

    def scores(self, *, by_laplace: bool = False) -> Scores:
        by_quadrature = self._estimate.method == "quadrature"
        if not (by_quadrature and by_laplace):
            scores, llf = super().scores(), self._estimate.likelihoods.criterion_llf if self.reml else self.llf
            return replace(scores, figures={**scores.figures, "llf": llf}, by_quadrature=by_quadrature)
        estimate = self._bound.likelihood.estimate(self._fit.columns)
        assert estimate is not None
        return replace(self, _estimate=estimate).scores()

    @computation()
    def _doubts(self) -> list[str]:
        """A note if the residuals contradict the covariance that the standard errors rest on."""
        likelihood, design = self._bound.likelihood, self._bound.design
        trusts_model = not likelihood.tests.uses_sandwich_alone and self._tested.cov_type is None
        if not (trusts_model and self.converged and self._estimate.rank and likelihood.tests.cov_type("CR2")):
            return []
        if not (names := self._names(self._fit.columns[self._tested.contradicted(0.01)])):
            return []
        advice = "The errors' variance is probably unequal; cluster= with a label for each row gives robust errors."
        if not (self.family.has_scale or design.weights is None):
            advice = "Unless the weights count patients, cluster= with a label for each row gives the right errors."
        if design.random:
            cause = "A random slope may be missing, or the errors serially correlated or of unequal variance"
            if design.residual is not None:
                cause = f"{design.residual.term} may be too simple, or the covariance may differ between groups"
            advice = f"{cause}; cluster={design.random[design.subject_position].factor!r} gives robust errors."
        doubt = f"The data contradict the model's covariance: standard errors are too small for {listing(names)}."
        return [f"{doubt} {advice}"]

    @property
    def _method(self) -> str:
        return self._bound.specification.method_name(self._bound.likelihood, self._estimate.method)

    @property
    def _criterion_inputs(self) -> CriterionInputs:
        return CriterionInputs.of(self._estimate, len(self.selected), self._n_penalized)

    @cached_property
    def _tested(self) -> WaldTests:
        likelihood = self._bound.likelihood
        return WaldTests(likelihood, self._estimate, "CR2" if likelihood.tests.needs_sandwich else None, self.use_t)

    @cached_property
    @computation()
    def _wald(self) -> Wald:
        return self._tested.each()

    _label = "ordinary"

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._names(self._fit.columns), copy=True)

    def _table_notes(self, labels: Labels) -> list[str]:
        notes = [f"Fitted by {self._method}."]
        if self.family.is_linear and not self._interval_note:  # a refit's tests have other df
            notes += self._df_notes()
        return [*super()._table_notes(labels), " ".join(notes), *self._fit_notes()]

    def _df_notes(self) -> list[str]:
        if isinstance(self._estimate.uncertainty, KenwardRoger):
            return ["Standard errors and degrees of freedom are Kenward and Roger's."]
        return self._bound.specification.df_notes(self._bound.likelihood, self._wald.df) if self.use_t else []

    def _fit_notes(self) -> list[str]:
        notes, clusters = [], self._bound.likelihood.sample.clusters
        if clusters is not None:
            kind = self._bound.likelihood.tests.cluster_sandwich
            notes.append(f"Standard errors are robust to dependence within {clusters.max() + 1} clusters ({kind}).")
            if untested := self._names(self._fit.columns[self._tested.rests_on_one_cluster()]):
                notes.append(f"One cluster alone informs {listing(untested)}, so the sandwich gives no standard error.")
        if self._fit.firth:
            notes.append(FIRTH_NOTE)
        if aliased := self._names(self._fit.columns[self._estimate.aliased]):
            notes.append(f"Constant, or a combination of earlier columns, and so set to 0: {listing(aliased)}.")
        return notes
