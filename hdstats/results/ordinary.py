"""Unpenalized fits, with tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats, Indices
from hdstats.fitting.records import Estimate
from hdstats.inference.selective import SelectiveTests
from hdstats.inference.wald import Wald
from hdstats.report import Summary, frame_table, listing
from hdstats.results.base import Result
from hdstats.specification import Study
from hdstats.tuning.candidates import Evidence


def ordinary_estimate(study: Study, columns: Indices, reml: bool, remedy: str) -> Estimate:
    likelihood = study.likelihood
    nobs, random = likelihood.sample.nobs, study.design.random
    too_many = len(columns) > nobs - (random is not None)
    estimate = None if too_many else likelihood.estimate(columns, reml=reml and random is not None, tests=True)
    if estimate is None and random is not None and not too_many:
        raise ValueError(
            f"The {len(columns)} coefficients can fit each of the {len(random.levels)} subjects of {random.factor!r} "
            f"exactly, which leaves nothing to estimate the variance between subjects from. {remedy}"
        )
    if estimate is None:
        raise ValueError(
            f"An unpenalized fit needs more rows than coefficients, but there are {nobs} rows "
            f"and {len(columns)} coefficients. {remedy}"
        )
    return estimate


@dataclass(frozen=True, eq=False, repr=False)
class OrdinaryResult(Result):
    """A fit with ``penalty=None``."""

    _estimate: Estimate
    use_t: bool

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
        return self._estimate.reml

    @property
    def path(self) -> None:
        return None

    @property
    def bse(self) -> pd.Series:
        """Standard errors. NaN for a coefficient that is aliased or infinite."""
        return self._series(self._wald.standard_errors)

    @property
    def zvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self._series(self._wald.statistics)

    tvalues = zvalues

    @property
    def df(self) -> pd.Series:
        """The degrees of freedom of each textbook test: Satterthwaite's in a mixed model, infinite for Z."""
        return self._series(self._wald.df)

    @property
    def pvalues(self) -> pd.Series:
        return self._series(self._wald.pvalues)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at level 1 - alpha that agree with `pvalues`, in columns 0 and 1."""
        limits = self._intervals(check_number("alpha", alpha, above=0, below=1))
        return pd.DataFrame(np.column_stack(limits), index=self._names(self._fit.columns))

    def cov_params(self) -> pd.DataFrame:
        """The textbook covariance matrix of the estimates."""
        assert self._estimate.uncertainty is not None
        names, usable = self._names(self._fit.columns), np.isfinite(self._wald.standard_errors)
        covariance = np.where(np.outer(usable, usable), self._estimate.uncertainty.covariance, np.nan)
        return pd.DataFrame(covariance, index=names, columns=names)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        limits = self.conf_int(alpha)
        tests = {"df": self.df, "t": self.tvalues} if np.isfinite(self._wald.df).any() else {"z": self.zvalues}
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                **tests,
                f"P>|{list(tests)[-1]}|": self.pvalues,
                f"[{alpha / 2:g}": limits[0],
                f"{1 - alpha / 2:g}]": limits[1],
            }
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        notes = self._aliasing_notes()
        if self._study.design.random is not None and self.use_t:
            notes.append("Degrees of freedom are Satterthwaite's.")
        table = frame_table("Coefficients", self.summary_frame(alpha))
        return self._summarize(f"ordinary fit by {self._method}", [], [table], notes, self.reml)

    @property
    def _method(self) -> str:
        return "REML" if self.reml else "maximum likelihood"

    @property
    def _evidence(self) -> Evidence:
        return Evidence.of(self._estimate, len(self.selected), self._n_penalized)

    @cached_property
    def _wald(self) -> Wald:
        return Wald.of(self._estimate, self.use_t)

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        return self._wald.intervals(alpha)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self._names(self._fit.columns), copy=True)

    def _aliasing_notes(self) -> list[str]:
        aliased = self._names(self._fit.columns[self._estimate.aliased])
        return (
            [f"Constant, or a combination of earlier columns, and so set to 0: {listing(aliased)}."] if aliased else []
        )


@dataclass(frozen=True, eq=False, repr=False)
class Refit(OrdinaryResult):
    """The unpenalized fit of the unpenalized and selected columns.

    `bse`, `zvalues` and `pvalues_nominal` are the textbook's, which ignore selection. `pvalues` and
    `conf_int` account for it, and are computed on first use.
    """

    _make_tests: Callable[[], SelectiveTests]
    _counts: tuple[int, int]  # what was selected, and from how many

    @property
    def pvalues_nominal(self) -> pd.Series:
        """Textbook p-values. On the data that chose the columns they are far too small."""
        return super().pvalues

    @property
    def pvalues(self) -> pd.Series:
        """Family-wise over all candidates for selected columns, and term by term for unpenalized ones."""
        return self._series(self._tests.pvalues(self._fit.columns) + self._untestable)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        letter = "t" if self.use_t and np.isfinite(self._wald.df).any() else "z"
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                letter: self.zvalues,
                f"P>|{letter}|": self.pvalues_nominal,
                "P adjusted": self.pvalues,
            }
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        frame = self.summary_frame(alpha)
        free = self._study.design.penalty_weights[self._fit.columns] == 0
        tables = [frame_table("Unpenalized terms", frame[free]), frame_table("Selected terms", frame[~free])]
        notes = [
            f"{frame.columns[3]} is the textbook p-value, which ignores selection. Report P adjusted, which "
            "accounts for it: family-wise for selected terms, and term by term for unpenalized ones. "
            f"It comes from {self._tests.description}.",
            *self._aliasing_notes(),
        ]
        facts = [("Selected", str(len(self.selected)))]
        return self._summarize(f"refit by {self._method}", facts, tables, notes, self.reml)

    @cached_property
    @serial_blas()
    def _tests(self) -> SelectiveTests:
        return self._make_tests()

    @property
    def _evidence(self) -> Evidence:
        return Evidence.of(self._estimate, *self._counts)

    @property
    def _untestable(self) -> Floats:
        """NaN for a coefficient without a finite estimate, else 0."""
        return 0 * self._wald.standard_errors

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        lower, upper = self._tests.intervals(self._fit.columns, alpha)
        return lower + self._untestable, upper + self._untestable
