"""The report of discoveries as sets of correlated columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats.inference.assumptions import refusal
from hdstats.inference.debiased import Debiased
from hdstats.inference.discoveries import refusal_of_sets
from hdstats.inference.double_selection import DoubleSelection
from hdstats.inference.joint import JointTests, column_tests
from hdstats.inference.sets import find_sets
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Axes, Summary, Table, estimate_plots, frame_table, listing, number
from hdstats.results.fdr import FDRReport, estimated_by

_CONTROLS = "the false discovery rate: the expected share of sets in which no column has an effect, given the others"
_ASSUMES = (
    "a few columns have large effects, beside any hidden factors and any number of small effects; and subjects are "
    "independent"
)
_MOST_TESTED = 100  # columns, where the design is too large to test them all


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SetReport(FDRReport):
    """An `FDRReport` whose `sets` may hold several columns. `discoveries` and `table` have the sets of one.

    Attributes
    ----------
    converged : bool
        Whether the sampler's chains agree. If not, the report is more cautious.
    notes : tuple of str
        What the summary says of how these sets were found.
    """

    converged: bool
    notes: tuple[str, ...]
    _set_table: pd.DataFrame
    _source: tuple[Debiased | JointTests, pd.Series] | None = None  # the tests not yet made, and each name's column

    @property
    def sets(self) -> list[list[str]]:
        members = self._candidates[self._candidates["set"] > 0]
        return [list(each.index) for _, each in members.groupby("set")]

    @property
    def set_table(self) -> pd.DataFrame:
        """A row for each set, by its lead: the lead's estimate, the set's size, the least correlation of two members,
        the probability that it holds an effect, and its q-value.
        """
        return self._set_table.copy()

    @property
    def candidates(self) -> pd.DataFrame:
        """Every candidate's own debiased estimate and p-value, its q-value on its own, its probability of an effect,
        and the number of its set, or 0. The tests are made on first use, and can take longer than the report did.
        """
        return self._tested.copy()

    @property
    def table(self) -> pd.DataFrame:
        return self._with_tests(self._candidates.loc[self.discoveries])

    def plot(self, ax: Axes | None = None, *, n_labels: int = 10) -> Axes:
        """Draw each set as a bar of its members' probabilities, for the first `n_labels` sets, and return the axes."""
        sets = self.sets[: check_count("n_labels", n_labels, 0)]
        return estimate_plots.sets([self._candidates.loc[each, "probability"] for each in sets], self.q, ax)

    def summary(self, *, max_rows: int | None = None) -> Summary:
        """The report, with the `max_rows` strongest sets; by default with all."""
        sets, count = self.sets, None if max_rows is None else check_count("max_rows", max_rows, 0)
        shown = self._set_table.iloc[:count]
        table = frame_table("Sets, by their lead column", shown.drop(columns="size"))
        rows = [[row[0], str(size), *row[1:]] for row, size in zip(table.rows, shown["size"], strict=True)]
        facts = [("Response", self._response), ("Method", self.method), ("FDR level", f"{self.q:g}")]
        facts += [("Candidates", str(len(self._candidates))), ("Sets", str(len(sets)))]
        facts += [("Single columns", str(len(self.discoveries))), ("Expected false", number(self.expected_false))]
        notes = [f"The set of {each[0]}: {', '.join(each)}." for each in sets[:count] if len(each) > 1]
        notes += [
            *self.notes,
            "Each set is a claim that at least one of its columns matters. The lead is the likeliest, but in a larger "
            "set the data cannot tell which it is.",
            f"It controls {self.controls}.",
            f"It assumes that {self.assumes}.",
            f"Estimates are the leads', in the data's own units, from {self._estimated_by}. Having been singled out, "
            "they tend to be too large.",
        ]
        if len(shown) < len(sets):
            notes.append(f"Only the {max_rows} strongest sets are listed; set_table has them all.")
        table = Table(table.title, [table.header[0], "size", *table.header[1:]], rows)
        return Summary("False discovery rate report", facts, [table], notes)

    @cached_property
    def _tested(self) -> pd.DataFrame:
        if self._source is None or self._source[0].controls.nodewise.is_affordable:
            return self._with_tests(self._candidates)
        return pd.concat([self._with_tests(self._candidates[:_MOST_TESTED]), self._candidates[_MOST_TESTED:]])

    @computation()
    def _with_tests(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self._source is None:
            return frame.copy()
        debiased, columns = self._source
        tests = debiased.tests(columns[frame.index].to_numpy())
        return frame.assign(**{"estimate": tests.wald.estimates, "p-value": tests.pvalues})

    def __getstate__(self) -> dict[str, Any]:
        """A pickled report holds its tests, and not the data that they need."""
        return vars(replace(self, _candidates=self._tested, _source=None))

    def __repr__(self) -> str:
        found = [each[0] if len(each) == 1 else f"{each[0]} (set of {len(each)})" for each in self.sets]
        return (
            f"<SetReport for {self._response}: {len(found)} sets among {len(self._candidates)} columns at "
            f"q={self.q:g}{': ' if found else ''}{listing(found, 3)}>"
        )


def set_report(bound: BoundModel, controls: DoubleSelection, q: float, seed: int) -> SetReport:
    if reason := refusal_of_sets(controls):
        raise refusal("sets", reason)
    found, design, columns = find_sets(controls, q, seed), bound.design.plain, controls.nodewise.candidates
    names = pd.Index([design.names[column] for column in columns.tolist()])
    qvalues, numbers, places = found.errors.copy(), np.zeros(len(columns), dtype=int), -found.probabilities
    for position, each in enumerate(found.sets, start=1):
        members = np.searchsorted(columns, each.members)
        numbers[members], places[members[0]] = position, -np.inf
        if len(members) == 1:
            qvalues[members] = each.qvalue
    frame = pd.DataFrame({"estimate": np.nan, "p-value": np.nan, "q-value": qvalues}, index=names)
    frame = frame.assign(probability=found.probabilities, set=numbers)
    rows = [
        [each.estimate, len(each.members), each.least_correlation, 1 - each.error, each.qvalue] for each in found.sets
    ]
    leads = [design.names[each.members[0]] for each in found.sets]
    table = pd.DataFrame(rows, leads, ["estimate", "size", "correlation", "probability", "q-value"], dtype=float)
    return SetReport(
        "sets",
        q,
        len(found.sets) * max((each.qvalue for each in found.sets), default=0.0),
        _CONTROLS,
        _ASSUMES,
        frame.iloc[np.lexsort((places, np.where(numbers > 0, numbers, np.inf)))],
        design.response.name,
        estimated_by(controls, "their tests"),
        design.identifiers,
        converged=found.converged,
        notes=tuple(found.notes),
        _set_table=table.astype({"size": int}),
        _source=(column_tests(controls), pd.Series(columns, names)),
    )
