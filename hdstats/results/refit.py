"""The unpenalized fit of selected columns, with tests that account for their selection."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.inference.debiased import Debiased
from hdstats.inference.discoveries import default_method
from hdstats.inference.linear_functions import LinearFunctions, Tested, selective_function_tests
from hdstats.inference.selective import AdjustedTests, SelectiveTests
from hdstats.inference.sets import find_sets, has_stand_ins
from hdstats.inference.wald import Wald, WaldTests
from hdstats.report import Summary, frame_table, listing
from hdstats.results.coefficient_tests import interval_columns
from hdstats.results.likelihood_ratio import Maximized
from hdstats.results.ordinary import OrdinaryResult
from hdstats.results.terms import TermHypotheses
from hdstats.tuning import CriterionInputs


@dataclass(frozen=True, eq=False, repr=False)
class Refit(OrdinaryResult):
    """The unpenalized and selected columns, with tests that account for their selection.

    `params`, `bse`, `pvalues` and `conf_int` all come from each column's own test, and so do contrasts, ratios and
    plots. `nominal` is the selected model as an ordinary fit. It makes the predictions, and has the likelihood and
    the variances.
    """

    _debiased: Debiased
    _counts: tuple[int, int]  # what was selected, and from how many
    _seed: int = 0

    @cached_property
    def nominal(self) -> OrdinaryResult:
        """The selected model, with textbook tests. On the data that chose the columns they are far too hopeful."""
        is_selected = not self._debiased.controls.fixed
        return OrdinaryResult(self._bound, self._fit, self._estimate, self.use_t, _is_selected=is_selected)

    def maximized(self) -> Maximized:
        return self.nominal.maximized()

    @property
    def params(self) -> pd.Series:
        """Each column's estimate beside its controls. NaN if they determine the column."""
        return self._series(self._wald.estimates)

    @property
    def pvalues(self) -> pd.Series:
        """Family-wise over all candidates for selected columns, and term by term for unpenalized ones."""
        return self._series(self._adjusted.pvalues)

    @property
    def pvalues_nominal(self) -> pd.Series:
        """The same as ``nominal.pvalues``."""
        return self.nominal.pvalues

    @computation()
    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`, with `bse` squared on its diagonal."""
        names, errors = self._names(self._fit.columns), self._wald.standard_errors
        return pd.DataFrame(self._tests.correlations(self._fit) * np.outer(errors, errors), names, names)

    @property
    @computation()
    def controls(self) -> dict[str, list[str]]:
        """For each unpenalized column, the candidates that its test adjusts for, and any principal components."""
        controls, weights, found = self._debiased.controls, self._bound.design.penalty_weights, {}
        for column in self._planned:
            alone = np.array([column])
            columns, count = controls.model_for(alone), controls.factors_for(alone).shape[1]
            components = [f"{count} principal component{'s' if count > 1 else ''}"] if count else []
            found[self._names(alone)[0]] = components + self._column_names(columns[weights[columns] > 0])
        return found

    @computation()
    def without_candidates(self, alpha: float = 0.05) -> pd.DataFrame:
        """The tests of the unpenalized columns in the model that has no others, laid out as `summary_frame`."""
        tests, columns = self._tests.without_candidates(), self._debiased.problem.unpenalized
        table = _table(AdjustedTests.times(tests, 1), self._names(columns), alpha)
        return table.rename(columns={"P adjusted": "P>|t|"})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The adjusted tests, unrounded. ``nominal.summary_frame()`` has the textbook's."""
        return _table(self._adjusted, self._names(self._fit.columns), alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        frame, controls = self.summary_frame(alpha), self._debiased.controls
        free = self._bound.design.penalty_weights[self._fit.columns] == 0
        tables = [frame_table("Unpenalized terms", frame[free])]
        notes = [
            "Report the rows with P adjusted, which account for selection: family-wise for selected terms, and term "
            "by term for unpenalized ones."
        ]
        adjusted = self.controls
        planned = zip(adjusted, self._planned[:, None], strict=True)
        if randomized := [name for name, column in planned if controls.is_randomized(column)]:
            used = listing(adjusted[randomized[0]], 12) or "none"
            notes.append(
                f"Randomization vouches for the tests of {listing(randomized)}. With any intercept they come from one "
                f"model, whose controls are chosen among the baseline candidates alone: {used}."
            )
        notes.append(f"Each {'other row' if randomized else 'row'} comes from {self._debiased.description}.")
        others = {name: used for name, used in adjusted.items() if name not in randomized}
        if any(others.values()):
            alone = self.without_candidates(alpha).loc[list(others)]
            tables.append(frame_table("Unpenalized terms, without the candidates", alone))
            notes += _control_notes(others)
        elif others:
            notes.append(f"No candidate is a control of {listing(list(others))}: the rows are the same without them.")
        if self._bound.likelihood.sample.width > 1:
            tables.append(frame_table("Terms, for all classes together", self.test_terms()))
            notes.append("A term's test for all classes is adjusted likewise, and does not depend on the reference.")
        tables.append(frame_table("Selected terms", frame[~free]))
        if not controls.fixed:
            tables.append(frame_table("Textbook tests, which ignore selection", self.nominal.summary_frame(alpha)))
            notes += self._set_notes()
        facts = [("Selected", str(len(self.selected)))]
        return self._summarize(f"refit by {self._method}", facts, tables, notes + self._fit_notes(), self.reml)

    @computation()
    def _set_notes(self) -> list[str]:
        """A selected column's own test may fail only because others could stand in for it."""
        controls, columns = self._debiased.controls, self._fit.columns
        if controls.problem.sample.width > 1:
            return []
        doubtful = columns[(self._adjusted.pvalues > 0.05) & (controls.problem.penalty_weights[columns] > 0)]
        if doubtful.size == 0 or default_method(controls) != "sets" or not has_stand_ins(controls, doubtful):
            return []
        notes = []
        for members in (each.members for each in find_sets(controls, 0.1, self._seed).sets):
            inside, names = self._names(np.intersect1d(doubtful, members)), listing(self._names(members), 8)
            if inside and len(members) > 1:
                notes.append(f"{listing(inside)}: at an FDR of 0.1, fdr() finds that at least one of {names} matters.")
            elif inside:
                notes.append(
                    f"{names}: at an FDR of 0.1, fdr() discovers it on its own. The test here has less power, since it "
                    "always adjusts for the columns that resemble it."
                )
        return notes

    @property
    def _planned(self) -> Indices:
        return self._debiased.problem.unpenalized[self._bound.likelihood.sample.n_intercepts :]

    @cached_property
    @computation()
    def _tests(self) -> SelectiveTests:
        return SelectiveTests(self._debiased)

    @cached_property
    @computation()
    def _adjusted(self) -> AdjustedTests:
        return self._tests.adjusted(self._fit.columns)

    @cached_property
    def _wald(self) -> Wald:
        return self._adjusted.own.wald

    @property
    def _contents(self) -> dict[str, Any]:
        return super()._contents | {"adjusted": self._adjusted}

    _label = "refit"

    _interval_note = ", adjusted for selection"

    @cached_property
    def _prediction_tests(self) -> WaldTests:
        if not self._debiased.controls.fixed:
            raise ValueError(
                "These data also chose the columns, so the refit understates the error and its intervals would be "
                "too narrow. Take them from refit(data=independent_sample)."
            )
        return replace(self._tested, use_t=True)  # as in `conf_int`

    @property
    def _criterion_inputs(self) -> CriterionInputs:
        return CriterionInputs.of(self._estimate, *self._counts)

    def _intervals(self, alpha: float) -> tuple[Floats, Floats]:
        return self._adjusted.intervals(alpha)

    def _function_tests(self, functions: LinearFunctions, alpha: float) -> Tested:
        return selective_function_tests(self._tests, self._adjusted, functions, alpha)

    def _contrast_tests(self, weights: Floats, alpha: float) -> tuple[Wald, Floats, tuple[Floats, Floats]]:
        rows = []
        for row in weights:
            test = self._tests.contrast(self._fit.columns, row, self._adjusted)
            wald = test.own.wald
            rows.append([wald.estimates, wald.standard_errors, wald.df, test.pvalues, *test.intervals(alpha)])
        values = np.reshape(rows, (-1, 6)).T
        return Wald(*values[:3]), values[3], (values[4], values[5])

    def _term_test(self, term: str) -> tuple[float, int, float, float]:
        """Of all the term's columns, selected or not: family-wise over the penalized terms, else on its own."""
        design = self._bound.design
        terms = np.array(design.terms, dtype=object)
        family = set(terms[design.penalty_weights > 0])
        columns = np.flatnonzero(terms == term)
        statistic, rank, df, pvalue = self._tests.jointly(
            columns, lambda fit: TermHypotheses.of_fit(design, fit).of(term)
        )
        return statistic, rank, df, float(np.minimum(pvalue * (len(family) if term in family else 1), 1))


def _table(tests: AdjustedTests, names: list[str], alpha: float) -> pd.DataFrame:
    wald, limits = tests.own.wald, tests.intervals(check_number("alpha", alpha, above=0, below=1))
    columns = {"coef": wald.estimates, "std err": wald.standard_errors, "df": wald.df, "t": wald.statistics}
    if np.isinf(wald.df).all():
        columns = {"coef": wald.estimates, "std err": wald.standard_errors, "z": wald.statistics}
    return pd.DataFrame({**columns, "P adjusted": tests.pvalues, **interval_columns(alpha, limits)}, index=names)


def _control_notes(controls: dict[str, list[str]]) -> list[str]:
    terms: dict[tuple[str, ...], list[str]] = {}
    for name, used in controls.items():
        terms.setdefault(tuple(used), []).append(name)
    return [
        *(f"The controls of {listing(names)}: {listing(list(used), 12) or 'none'}." for used, names in terms.items()),
        "A control that a treatment itself moves distorts its effect. If it was randomized, pass randomized= and "
        "baseline= to the model.",
    ]
