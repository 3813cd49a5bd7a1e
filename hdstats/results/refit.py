"""The unpenalized fit of selected columns, with tests that account for their selection."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.inference.debiased import ColumnTests, Debiased
from hdstats.inference.selective import SelectiveTests
from hdstats.inference.wald import Wald
from hdstats.report import Summary, frame_table
from hdstats.results.ordinary import OrdinaryResult, interval_labels
from hdstats.tuning.candidates import Evidence


@dataclass(frozen=True, eq=False, repr=False)
class Refit(OrdinaryResult):
    """The unpenalized fit of the unpenalized and selected columns.

    `bse`, `zvalues` and `pvalues_nominal` are the textbook's, which ignore selection. `pvalues` and
    `conf_int` account for it, and are computed on first use.
    """

    _debiased: Debiased
    _counts: tuple[int, int]  # what was selected, and from how many

    @property
    def pvalues_nominal(self) -> pd.Series:
        """Textbook p-values. On the data that chose the columns they are far too small."""
        return super().pvalues

    @property
    def pvalues(self) -> pd.Series:
        """Family-wise over all candidates for selected columns, and term by term for unpenalized ones."""
        return self._series(self._adjusted.pvalues + self._untestable)

    @serial_blas()
    def test_terms(self) -> pd.DataFrame:
        """An F test of each term's columns in this fit; and a p-value for all its columns that accounts for selection.

        That is family-wise over the penalized terms, and term by term for the others.
        """
        frame, design = super().test_terms().rename(columns={"p-value": "nominal p"}), self._study.design
        terms = np.array(design.terms, dtype=object)
        family, pvalues = set(terms[design.penalty_weights > 0]), []
        for term in frame.index:
            pvalue = self._tests.jointly(np.flatnonzero(terms == term))
            pvalues.append(np.minimum(pvalue * (len(family) if term in family else 1), 1))
        return frame.assign(**{"p-value": pvalues + 0 * frame["F"]})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        letter = "t" if self.use_t and np.isfinite(self._wald.df).any() else "z"
        limits = self.conf_int(alpha)
        return pd.DataFrame(
            {
                "coef": self.params,
                "std err": self.bse,
                letter: self.zvalues,
                f"P>|{letter}|": self.pvalues_nominal,
                "P adjusted": self.pvalues,
                **dict(zip(interval_labels(alpha), (limits[0], limits[1]), strict=True)),
            }
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        frame = self.summary_frame(alpha)
        free = self._study.design.penalty_weights[self._fit.columns] == 0
        tables = [frame_table("Unpenalized terms", frame[free]), frame_table("Selected terms", frame[~free])]
        notes = [
            f"{frame.columns[3]} is the textbook p-value, which ignores selection. Report P adjusted, which "
            "accounts for it: family-wise for selected terms, and term by term for unpenalized ones. "
            f"It comes from {self._debiased.description}. The intervals are adjusted in the same way.",
            *self._fit_notes(),
        ]
        facts = [("Selected", str(len(self.selected)))]
        return self._summarize(f"refit by {self._method}", facts, tables, notes, self.reml)

    @cached_property
    @serial_blas()
    def _tests(self) -> SelectiveTests:
        return SelectiveTests(self._debiased)

    @cached_property
    @serial_blas()
    def _adjusted(self) -> ColumnTests:
        return self._tests.adjusted(self._fit.columns)

    @property
    def _label(self) -> str:
        return "refit"

    @property
    def _interval_note(self) -> str:
        return ", adjusted for selection"

    @cached_property
    def _predictor(self) -> OrdinaryResult:
        if not self._debiased.controls.fixed:
            raise ValueError(
                "These data also chose the columns, so the refit understates the error and its intervals would be "
                "too narrow. Use refit(data=independent_sample).predict_interval(...)."
            )
        return replace(self, use_t=True)  # as in `conf_int`

    @property
    def _evidence(self) -> Evidence:
        return Evidence.of(self._estimate, *self._counts)

    @property
    def _untestable(self) -> Floats:
        """NaN for a coefficient without a finite estimate, else 0."""
        return 0 * self._wald.standard_errors

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        """Each is about its own test's estimate, and is widened to hold the refit's where that agrees with the test."""
        rejected, own = self._adjusted.pvalues < alpha, self._fit.coefficients
        lower, upper = self._adjusted.intervals(alpha / self._tests.multiplicities(self._fit.columns), rejected)
        own = np.where(rejected & (own * self._adjusted.wald.estimates <= 0), self._adjusted.wald.estimates, own)
        return np.minimum(lower, own) + self._untestable, np.maximum(upper, own) + self._untestable

    def _contrast_tests(self, wald: Wald, weights: Floats, alpha: float) -> dict[str, Floats]:
        rows = []
        for row in weights:
            test, multiplicity = self._tests.contrast(self._fit.columns, row)
            rows.append(
                np.concatenate([np.minimum(test.pvalues * multiplicity, 1), *test.intervals(alpha / multiplicity)])
            )
        adjusted = np.transpose(rows) + 0 * wald.standard_errors
        return {"nominal p": wald.pvalues, **dict(zip(("p-value", *interval_labels(alpha)), adjusted, strict=True))}
