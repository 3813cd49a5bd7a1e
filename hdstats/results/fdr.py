"""The report of discoveries at a false discovery rate."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats.inference.discoveries import METHODS
from hdstats.inference.double_selection import DoubleSelection
from hdstats.likelihoods.gaussian.likelihood import Linear
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Report, Summary, estimate_plots, frame_table, listing, number
from hdstats.report.axes import Axes


class DiscoveryReport(Report):
    """Candidates with q-values, of which those up to `q` are discovered."""

    q: float
    expected_false: float
    _candidates: pd.DataFrame

    @property
    def candidates(self) -> pd.DataFrame:
        """Every candidate's estimate, p-value or statistic, and q-value, the strongest first."""
        return self._candidates.copy()

    @property
    def table(self) -> pd.DataFrame:
        """The same for the discoveries alone."""
        return self._candidates[self._candidates["q-value"] <= self.q].copy()

    @abstractmethod
    def summary(self, *, max_rows: int = ...) -> Summary: ...

    def _repr_html_(self) -> str:
        return self.summary(max_rows=20).as_html()

    @property
    def _counts(self) -> list[tuple[str, str]]:
        return [
            ("FDR level", f"{self.q:g}"),
            ("Candidates", str(len(self._candidates))),
            ("Discoveries", str(len(self.table))),
            ("Expected false", number(self.expected_false)),
        ]


@dataclass(frozen=True, eq=False, repr=False)
class FDRReport(DiscoveryReport):
    """Discoveries at level `q`. It prints as text, and has `as_html()`, `as_latex()` and `as_markdown()`.

    Attributes
    ----------
    method : str
    q : float
    expected_false : float
        The method's estimate of how many discoveries are false.
    controls, assumes : str
        What the method promises, and under which conditions.
    """

    method: str
    q: float
    expected_false: float
    controls: str
    assumes: str
    _candidates: pd.DataFrame
    _response: str
    _estimated_by: str
    _identifiers: tuple[str, ...] = ()

    @property
    def discoveries(self) -> list[str]:
        """The columns that are discovered on their own."""
        return list(self._candidates.index[self._candidates["q-value"] <= self.q])

    @property
    def sets(self) -> list[list[str]]:
        """Disjoint lists of columns, each a claim that at least one of them matters. The FDR counts these."""
        return [[name] for name in self.discoveries]

    def plot(self, ax: Axes | None = None, *, n_labels: int = 10) -> Axes:
        """Draw every candidate's evidence by rank, name the first `n_labels` discoveries, and return the axes."""
        return estimate_plots.discoveries(self._candidates, self.q, check_count("n_labels", n_labels, 0), ax)

    def summary(self, *, max_rows: int | None = None) -> Summary:
        """The report, with the `max_rows` strongest discoveries; by default with all."""
        table, facts = self.table, [("Response", self._response), ("Method", self.method), *self._counts]
        notes = [
            f"It controls {self.controls}.",
            f"It assumes that {self.assumes}.",
            f"Estimates are in the data's own units, from {self._estimated_by}. Having been singled out, they tend "
            "to be too large.",
        ]
        if max_rows is not None and len(table) > check_count("max_rows", max_rows, 0):
            table = table.iloc[:max_rows]
            notes.append(f"Only the {max_rows} strongest discoveries are listed; table has them all.")
        return Summary("False discovery rate report", facts, [frame_table("Discoveries", table)], notes)

    @property
    def _contents(self) -> dict[str, Any]:
        return {"response": self._response, "estimated_by": self._estimated_by, "identifiers": self._identifiers}

    def __repr__(self) -> str:
        found = self.discoveries
        return (
            f"<FDRReport for {self._response}: {len(found)} of {len(self._candidates)} columns discovered "
            f"at q={self.q:g} ({self.method}){': ' if found else ''}{listing(found, 3)}>"
        )


def estimated_by(controls: DoubleSelection, source: str) -> str:
    if controls.problem.sample.width == 1:
        return source
    return f"{source}: each is the largest log odds ratio between two classes"


def fdr_report(bound: BoundModel, controls: DoubleSelection, q: float, method: str, seed: int) -> FDRReport:
    if controls.problem.sample.width > 1 and method != "debiased":
        raise ValueError(
            f"method={method!r} weighs one coefficient for each column, but here each class has its own. "
            "Use 'sets' or 'debiased'."
        )
    problem, found = controls.problem, METHODS[method](controls, q, seed, Linear)
    columns = np.flatnonzero(problem.by_column.penalty_weights)
    estimates, source = found.estimates, estimated_by(controls, "each column's own test")
    if estimates is None:
        estimates, source, chosen = (
            np.full(len(columns), np.nan),
            "the refit of the discoveries",
            found.qvalues <= q,
        )
        refit = problem.likelihood.estimate(
            problem.with_unpenalized(columns[chosen]), problem.likelihood.best_method, tests=True
        )
        if refit is not None and refit.fit.converged:
            estimates[chosen] = refit.fit.coefficients[problem.penalty_weights[refit.fit.columns] > 0]
    frame = pd.DataFrame(
        {"estimate": estimates, found.evidence_name: found.evidence, "q-value": found.qvalues},
        index=[bound.design.plain.names[column] for column in columns.tolist()],
    )
    order = np.lexsort((found.evidence if found.evidence_name == "p-value" else -found.evidence, found.qvalues))
    return FDRReport(
        method,
        q,
        float(found.expected_false),
        found.controls,
        found.assumes,
        frame.iloc[order],
        bound.design.response.name,
        source,
        bound.design.identifiers,
    )
