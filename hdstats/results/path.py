"""The fits of one model at decreasing lambdas."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.engine.path import solve_all
from hdstats.likelihoods.mixed import WithEffects
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Summary, Table, listing, number, path_plots
from hdstats.results.penalized import PenalizedResult, check_solvable, chosen_result, penalized_result
from hdstats.tuning import AIC, BIC, EBIC, HBIC, Cp, LeaveOneOut, as_rule
from hdstats.tuning.refits import RefitCache


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """Fits at decreasing lambdas. `stop_reason` says why it ends before its grid does, or is None."""

    _bound: BoundModel
    _refits: RefitCache
    stop_reason: str | None = None
    _marked: float | None = None  # the lambda of the result that handed it out

    @property
    def lambdas(self) -> Floats:
        return np.array([fit.lam for fit in self._refits.fits])

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, one row for each lambda."""
        names = self._bound.design.names
        dense = np.zeros((len(self), len(names)))
        for row, fit in zip(dense, self._refits.fits, strict=True):
            row[fit.columns] = fit.coefficients
        return pd.DataFrame(dense, index=self._index, columns=list(names), copy=False)

    @property
    @serial_blas()
    def criteria(self) -> pd.DataFrame:
        """Each lambda's support size, criteria and certificate. A support too large to win scores infinity."""
        fits = self._refits.fits
        rules = {"aic": AIC(), "bic": BIC(), "ebic": EBIC(), "hbic": HBIC(), "cp": Cp()}
        columns = {
            "n_selected": [len(support) for support in self._refits.supports],
            "df": list(map(self._refits.df.of, fits)),
            **{name: rule.scores(self._refits) for name, rule in rules.items()},
            **({"loo": LeaveOneOut().scores(self._refits)[0]} if self._refits.df.spectrum else {}),
            "converged": [fit.converged for fit in fits],
            "kkt_violation": [fit.violation for fit in fits],
        }
        return pd.DataFrame(columns, index=self._index)

    @serial_blas()
    def at(self, lam: float) -> PenalizedResult:
        """The fit at one lambda. One that is not on the path is solved, not interpolated."""
        matches = np.flatnonzero(np.abs(self.lambdas - check_number("lam", lam, at_least=0)) <= 1e-12 * lam)
        if matches.size:
            return penalized_result(self._bound, self._refits, int(matches[0]), 0, self)
        problem = self._refits.problem
        check_solvable(problem, lam)
        return penalized_result(self._bound, RefitCache(problem, solve_all(problem, np.array([lam])).fits), 0, 0, self)

    @serial_blas()
    def select(self, rule: Any = None, *, seed: int = 0) -> PenalizedResult:
        """The fit that a rule chooses: a name or an object of `hd.tuning`, by default the penalty's own."""
        rule = as_rule(self._refits.problem.penalty.default_rule if rule is None else rule)
        return chosen_result(self._bound, self._refits, rule, check_count("seed", seed, 0), self)

    @property
    def variances(self) -> pd.DataFrame:
        """A mixed model's variance of each random effect, and of any error, with one row for each lambda."""
        factors, likelihood = self._bound.design.random, self._bound.likelihood
        if not isinstance(likelihood, WithEffects):
            raise AttributeError("Only a mixed model has variance components.")
        fits = self._refits.fits
        rows = [
            np.concatenate([np.diag(each) for each in likelihood.relative_covariances(fit.nuisance)]) for fit in fits
        ]
        names = [f"{name} | {each.factor}" if len(factors) > 1 else name for each in factors for name in each.names]
        if self._bound.specification.family.is_linear:
            rows = [
                np.append(row, 1) * fit.deviance / likelihood.sample.nobs for row, fit in zip(rows, fits, strict=True)
            ]
            names.append("Residual")
        return pd.DataFrame(rows, index=self._index, columns=names)

    def plot(self, ax: Any = None, *, n_labels: int = 10) -> Any:
        """Draw the penalized coefficients against lambda, and return the matplotlib axes.

        The first `n_labels` to leave zero are named. A result's `path` also marks that result's lambda.
        """
        design, fits = self._bound.design, self._refits.fits
        return path_plots.coefficients(
            self.lambdas,
            [(fit.columns, fit.coefficients) for fit in fits],
            design.names,
            design.penalty_weights > 0,
            check_count("n_labels", n_labels, 0),
            self._marked,
            ax,
        )

    def plot_variances(self, ax: Any = None) -> Any:
        """Draw a mixed model's `variances` against lambda, and return the matplotlib axes."""
        return path_plots.variances(self.variances, self._marked, ax)

    def summary(self, *, max_rows: int = 20) -> Summary:
        """The first `max_rows` lambdas at which the selected columns change, and which enter and leave."""
        design, problem, lambdas = self._bound.design, self._refits.problem, self.lambdas
        rows: list[list[str]] = []
        notes = [f"The path stopped because {self.stop_reason}."] if self.stop_reason else []
        before, max_rows = np.empty(0, dtype=np.intp), check_count("max_rows", max_rows, 0)
        for lam, support in zip(lambdas, self._refits.supports, strict=True):
            if np.array_equal(support, before):
                continue
            if len(rows) == max_rows:
                notes.append(f"Only the first {max_rows} changes are listed; params has the whole path.")
                break
            changes = [f"-{design.names[column]}" for column in np.setdiff1d(before, support)]
            changes = [f"+{design.names[column]}" for column in np.setdiff1d(support, before)] + changes
            rows.append([number(lam), str(len(support)), listing(changes, 4)])
            before = support
        facts = [
            ("Response", design.response.name),
            ("Penalty", repr(problem.penalty).removesuffix("()")),
            ("Penalized columns", str(problem.n_penalized)),
            ("Lambdas", str(len(self))),
            ("Range", f"{lambdas[0]:.4g} to {lambdas[-1]:.4g}"),
            ("Converged", f"{sum(fit.converged for fit in self._refits.fits)} of {len(self)}"),
        ]
        table = Table("Changes in the selection", ["lambda", "selected", "enter (+) or leave (-)"], rows, (2,))
        return Summary("Regularization path", facts, [table], notes)

    def _repr_html_(self) -> str:
        return self.summary(max_rows=10).as_html()

    def __len__(self) -> int:
        return len(self._refits.fits)

    def __repr__(self) -> str:
        lambdas, end = self.lambdas, f"; stopped because {self.stop_reason}" if self.stop_reason else ""
        return f"<Path of {len(self)} lambdas from {lambdas[0]:.4g} to {lambdas[-1]:.4g}{end}>"

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lam")
