"""The Dantzig selector and its ordered form."""

from typing import Any

import numpy as np

from hdstats._checks import check_count, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.beyond.dantzig import solver
from hdstats.beyond.dantzig.results import DantzigResult
from hdstats.beyond.inputs import ROUNDING, check_missing, check_tol
from hdstats.beyond.norms import sequence_of, sorted_penalty
from hdstats.design import Design, design_from_arrays
from hdstats.design.matching import On
from hdstats.engine import Fit, Nuisance
from hdstats.formula import design_from_formula
from hdstats.models import LM, BaseModel, callers_variables, options
from hdstats.penalties import SLOPE
from hdstats.tuning import Choice, RefitCache

MOST_CELLS = 100_000_000


class Dantzig(BaseModel):
    """The Dantzig selector from arrays. The keywords are those of `hdstats.dantzig`.

    Parameters
    ----------
    y : array_like
    X : array_like or DataFrame
        Without a column for the intercept. Unnamed columns are ``x0, x1, ...``.
    intercept : bool
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        *,
        penalty: Any = "lasso",
        intercept: bool = True,
        standardize: bool = True,
        unpenalized: Any = None,
        missing: str = "raise",
    ) -> None:
        design = design_from_arrays(y, X, intercept=intercept, unpenalized=unpenalized, missing=check_missing(missing))
        self._set_up(design, penalty, standardize)

    @computation()
    def _set_up(self, design: Design, penalty: Any, standardize: bool) -> None:
        self._norm = sorted_penalty(penalty)
        n, p = design.X.shape
        if n * p > MOST_CELLS:
            raise ValueError(f"The design has {n:,} x {p:,} cells, and the limit is {MOST_CELLS:,}. Use hd.lm.")
        # The lasso's problem serves the result's refits and tests.
        super().__init__(design, options.linear("squared"), "lasso", standardize, False)
        self._penalty = self._norm
        self._penalized = design.penalty_weights[design.intercept :] > 0
        self._sequence = sequence_of(self._norm, int(self._penalized.sum()), "penalized columns", n)
        y = design.y - (0 if design.offset is None else design.offset)
        # The response is the last column.
        columns, self._means = np.column_stack([self.exog, y]), np.zeros(p + 1)
        if design.intercept:
            self._means = columns[0] + (columns - columns[0]).mean(axis=0)  # exact for a constant
            columns -= self._means
        scales = np.sqrt(np.einsum("ij,ij->j", columns, columns) / n)
        varying = scales[:-1][self._penalized & (scales[:-1] > 0)]
        self._column_unit = 1.0
        if not standardize and len(varying):
            scales[:-1][self._penalized] = self._column_unit = float(np.sqrt(np.mean(varying**2)))
        self._scales = np.where(scales > 0, scales, 1)
        columns /= self._scales
        # The residual is orthogonal to the unpenalized columns, so they can be projected out.
        free, rest = columns[:, :-1][:, ~self._penalized], columns[:, np.append(self._penalized, True)]
        self._explained, _, rank, _ = np.linalg.lstsq(free, rest)
        self._spare_rows = int(n - design.intercept - rank)
        if self._spare_rows < 1:
            raise ValueError(f"The unpenalized terms alone fit the {n} rows exactly. Leave fewer terms unpenalized.")
        sizes = np.linalg.norm(rest, axis=0)
        rest -= free @ self._explained
        rest[:, np.linalg.norm(rest, axis=0) <= 1e-12 * sizes] = 0
        self._unit = float(np.sqrt(np.mean(rest[:, -1] ** 2))) or 1.0
        self._X, self._y = rest[:, :-1], rest[:, -1] / self._unit

    @computation()
    def fit(
        self, lam: float | None = None, *, sigma: float | None = None, tol: float = 1e-7, seed: int = 0
    ) -> DantzigResult:
        """Fit the selector, choosing lambda unless it is given.

        Parameters
        ----------
        lam : float, optional
            On the lasso's scale. The default is ``sigma * sqrt(2 log(2p) / n)``, or ``sigma / sqrt(n)`` for the
            ordered form.
        sigma : float, optional
            The error's standard deviation. By default it comes from the refit of `hdstats.lm`'s selection.
        tol : float
            The relative duality gap allowed, and the constraint's violation over the lambda that selects nothing.
        seed : int
            For the result's splits, resamples and knockoffs.
        """
        tol, (n, p), response_unit = check_tol(tol), self._X.shape, self._unit * self._scales[-1]
        if lam is None:
            source = "estimated" if sigma is None else "given"
            sigma = response_unit * self._noise() if sigma is None else check_number("sigma", sigma, above=0)
            quantile = 1 if isinstance(self._norm, SLOPE) else np.sqrt(2 * np.log(2 * max(p, 1)))
            lam = float(sigma * self._column_unit * quantile / np.sqrt(n))
            choice = Choice(0, f"sigma {sigma:.4g} ({source})")
        elif sigma is not None:
            raise ValueError("Give lam or sigma, not both: sigma sets lam.")
        else:
            lam, choice = check_number("lam", lam, at_least=0), None
            if lam == 0 and (p > self._spare_rows or np.linalg.matrix_rank(self._X) < p):
                raise ValueError("X'X is singular, so lam=0 has no least-squares fit. Use a positive lambda.")
        found = solver.solve(self._X, self._y, self._sequence, lam / (response_unit * self._column_unit))
        params, violation = self._params(found.coefficients), max(found.gap, found.infeasibility)
        columns, free = np.union1d(np.flatnonzero(params), self.problem.unpenalized), self.problem.unpenalized
        rss = float(np.sum((response_unit * (self._y - self._X @ found.coefficients)) ** 2))
        fit = Fit(lam, columns, params[columns], Nuisance(), rss, bool(violation <= tol), violation, free)
        refits, seed = RefitCache(self.problem, (fit,)), check_count("seed", seed, 0)
        result = DantzigResult(self._bound, fit, refits, 0, seed, choice, None, tol, self._norm, found.gap)
        return result.warn_if_failed()

    def _noise(self) -> float:
        """The error's standard deviation, in the units of `_y`."""
        design = self._bound.design
        pilot = LM.from_design(design, options.linear("squared"), "scad", True, False).fit()
        chosen = self._X[:, pilot.params.to_numpy()[design.penalty_weights > 0] != 0]
        coefficients, _, rank, _ = np.linalg.lstsq(chosen, self._y)
        residual = self._y - chosen @ coefficients
        return float(np.sqrt(max(float(residual @ residual) / max(self._spare_rows - int(rank), 1), ROUNDING)))

    def _params(self, coefficients: Floats) -> Floats:
        slopes = np.empty(len(self._penalized))
        slopes[self._penalized] = self._unit * coefficients
        slopes[~self._penalized] = self._explained @ np.append(-slopes[self._penalized], 1)
        slopes *= self._scales[-1] / self._scales[:-1]
        intercept = self._means[-1] - self._means[:-1] @ slopes
        return np.append(intercept, slopes) if self._bound.design.intercept else slopes


def dantzig(
    formula: str,
    data: Any,
    *,
    penalty: Any = "lasso",
    standardize: bool = True,
    unpenalized: Any = None,
    missing: str = "raise",
    features: Any = None,
    on: On | None = None,
    layer: str | None = None,
) -> Dantzig:
    """The Dantzig selector (Candès and Tao 2007), or its ordered form (Lee, Brzyski and Bogdan 2016).

    It minimizes a norm of the penalized coefficients, keeping the dual norm of ``X'r / n`` at most lambda and the
    residual r orthogonal to the unpenalized columns.

    Parameters
    ----------
    formula : str
        As in `hdstats.lm`.
    data : DataFrame or AnnData
    penalty : {"lasso", "slope"} or hdstats.penalties.SLOPE
        The norm: L1, or sorted L1 for the ordered form.
    standardize : bool
        Measure both norms on columns scaled to variance 1. Results are in original units either way.
    unpenalized : str or list of str, optional
        Terms that are always in the model.
    missing : {"raise", "drop"}
        For rows that lack a predictor.
    features, on, layer : optional
        As in `hdstats.lm`.

    Examples
    --------
    >>> import hdstats as hd
    >>> study = hd.simulate.regression(100, 500, n_signals=3)
    >>> set(hd.dantzig("y ~ .", study.data).fit().selected) >= set(study.signals)
    True
    """
    missing, context = check_missing(missing), callers_variables()
    design = design_from_formula(
        formula, data, context=context, unpenalized=unpenalized, missing=missing, features=features, on=on, layer=layer
    )
    return Dantzig.from_design(design, penalty, standardize)
