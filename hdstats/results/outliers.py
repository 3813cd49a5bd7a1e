"""The report of outlying rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats.engine import NEVER_ENTERS, Fit, Problem, solve_all
from hdstats.exceptions import warn_not_converged
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.likelihoods.robust.outliers import shifted_fit
from hdstats.likelihoods.robust.pilot import with_pilot_scale
from hdstats.losses import Tukey
from hdstats.report import Report, Summary, frame_table, listing, number
from hdstats.results.fitted import FittedModel
from hdstats.tuning import RefitCache, as_rule


@dataclass(frozen=True, eq=False, repr=False)
class OutlierReport(Report):
    """The rows flagged at level `q`. It prints as text, and has `as_html()`, `as_latex()` and `as_markdown()`.

    Attributes
    ----------
    q : float
    sigma : float
        The errors' standard deviation, by which the shifts' penalty was set.
    lam : float
        The level of the model's own penalty in the joint fit.
    converged : bool
    """

    q: float
    sigma: float
    lam: float
    converged: bool
    _table: pd.DataFrame
    _params: pd.Series
    _response: str
    _nobs: int
    _identifiers: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """Each flagged row's shift, which the penalty shrinks, and its whole residual; the largest shift first."""
        return self._table.copy()

    @property
    def rows(self) -> list[Any]:
        """The labels of the flagged rows."""
        return list(self._table.index)

    @property
    def shifts(self) -> pd.Series:
        """Their shifts, in the response's units."""
        return self.table["shift"]

    @property
    def params(self) -> pd.Series:
        """The coefficients of the joint fit."""
        return self._params.copy()

    def summary(self) -> Summary:
        facts = [
            ("Response", self._response),
            ("FDR level", f"{self.q:g}"),
            ("Rows used", str(self._nobs)),
            ("Outliers", str(len(self._table))),
            ("Error SD", number(self.sigma)),
            ("Converged", "yes" if self.converged else "NO"),
        ]
        note = "The level assumes that the other rows have normal errors. Heavier tails are flagged as outliers."
        return Summary("Outliers by SLOPE", facts, [frame_table("Flagged rows", self._table.rename(index=str))], [note])

    @property
    def _contents(self) -> dict[str, Any]:
        return {"response": self._response, "nobs": self._nobs, "identifiers": self._identifiers}

    def __repr__(self) -> str:
        found = list(map(str, self.rows))
        return (
            f"<OutlierReport for {self._response}: {len(found)} of {self._nobs} rows flagged at "
            f"q={self.q:g}{': ' if found else ''}{listing(found, 3)}>"
        )


def outlier_report(
    fitted: FittedModel, names: pd.Index, problem: Problem | None, seed: int, q: float, sigma: float | None
) -> OutlierReport:
    """`problem` is None for a fit without a penalty. `names` are those of the coefficients to report."""
    design, sample = fitted.design, fitted.sample
    q = check_number("q", q, above=0, below=1)
    sigma = None if sigma is None else check_number("sigma", sigma, above=0)
    if design.random or not fitted.family.is_linear:
        raise ValueError(
            "outliers() needs a linear model without random effects or a residual covariance, from hd.lm or hd.LM."
        )
    if sample.nobs > sample.n_rows:
        raise ValueError("outliers() gives each observation its own shift, so write freq_weights out as rows.")
    offset = 0 * design.y if design.offset is None else design.offset
    model = MEstimation(sample.with_y(design.y, offset=offset), None, Tukey())

    def ordinary(likelihood: MEstimation) -> Fit:
        columns, measure = fitted.fit.columns, likelihood.pilot_scale
        estimate = likelihood.estimate(columns, start=None if measure is None else measure.fit)
        assert estimate is not None
        return estimate.fit

    def penalized(likelihood: MEstimation) -> Fit:
        """Outliers keep some pull in the joint fit, so columns that were free to enter would come to fit them."""
        weights = tuned.problem.penalty_weights.copy()
        weights[np.setdiff1d(np.flatnonzero(weights), tuned.problem.support(robust))] = NEVER_ENTERS
        joint = replace(tuned.problem, likelihood=likelihood, penalty_weights=weights, warm_start=None)
        return solve_all(joint, np.array([robust.lam])).fits[0]

    if problem is None:
        robust, df = ordinary(model), float(len(fitted.fit.columns))
    else:
        tuned, robust = _tuned(with_pilot_scale(replace(problem, likelihood=model)), design.index, seed)
        df = tuned.df.of(robust)
    if df > sample.nobs / 2:
        raise ValueError(
            f"outliers() cannot tell outliers from errors in a fit with {df:.0f} degrees of freedom on "
            f"{sample.nobs} rows. Use fewer columns, or a penalty that selects."
        )
    fit, shifts = shifted_fit(model, robust, df, q, sigma, ordinary if problem is None else penalized)
    if not fit.converged:
        warn_not_converged("The joint fit of coefficients and shifts did not converge, so its outliers are in doubt.")
    residuals = design.y - offset - sample.eta(fit)
    flagged = np.argsort(-np.abs(shifts), kind="stable")[: np.count_nonzero(shifts)]
    table = pd.DataFrame({"shift": shifts, "residual": residuals}, index=design.index).iloc[flagged]
    params = pd.Series(fit.coefficients, [design.names[j] for j in fit.columns]).reindex(names, fill_value=0.0)
    described = design.response.name, sample.nobs, design.identifiers
    return OutlierReport(q, fit.nuisance.scale, fit.lam, fit.converged, table, params, *described)


def _tuned(problem: Problem, index: pd.Index, seed: int) -> tuple[RefitCache, Fit]:
    """The fit that the penalty's default rule chooses."""
    rule = as_rule(problem.default_rule)
    fits = rule.path(problem).fits if rule.needs_path else ()
    refits = RefitCache(problem, fits)
    choice = rule.choose(refits, seed, index)
    return refits, (choice.refits or refits).fits[choice.position]
