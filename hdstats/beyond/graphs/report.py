"""The report of edges at a false discovery rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats.beyond.base import first_rows
from hdstats.beyond.graphs import drawing
from hdstats.beyond.graphs.inference import pair_tests
from hdstats.beyond.inputs import Moments
from hdstats.inference.discoveries import benjamini_hochberg
from hdstats.report import Axes, Summary, frame_table
from hdstats.results.fdr import DiscoveryReport

_SANDWICH_BELOW = 0.25  # the costly sandwich is spared the p-values that no one would call significant


@dataclass(frozen=True, eq=False, repr=False)
class EdgeReport(DiscoveryReport):
    """Edges discovered at level `q`. It prints as text, and has `as_html()`, `as_latex()` and `as_markdown()`.

    Its candidates are all pairs, each with a ``source``, a ``target`` and a ``partial_correlation``.

    Attributes
    ----------
    q : float
    expected_false : float
        An estimate of how many discoveries are false.
    assumes : str
        The conditions under which the level holds.
    """

    q: float
    expected_false: float
    assumes: str
    _candidates: pd.DataFrame
    _n_variables: int

    @property
    def discoveries(self) -> list[tuple[str, str]]:
        table = self.table
        return list(zip(table["source"], table["target"], strict=True))

    def plot(self, ax: Axes | None = None, *, n_labels: int = 40) -> Axes:
        """Draw the network of discoveries, name the `n_labels` variables with most edges, and return the axes."""
        return drawing.network(self.table, self._n_variables, check_count("n_labels", n_labels, 0), ax)

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists the `max_rows` strongest discoveries."""
        shown, notes = first_rows(self.table, max_rows, "table")
        frame = shown.iloc[:, 2:].rename(columns={"partial_correlation": "partial correlation"})
        frame.index = [f"{source} – {target}" for source, target in shown[["source", "target"]].to_numpy()]
        facts = [("Variables", str(self._n_variables)), *self._counts]
        notes += [
            "It controls the expected share of discoveries whose partial correlation, given all other variables, is 0.",
            f"It assumes that {self.assumes}.",
            "Estimates are from each pair's own test. Having been singled out, they tend to be too large.",
        ]
        return Summary("False discovery rate report", facts, [frame_table("Edges", frame)], notes)

    @property
    def _contents(self) -> dict[str, Any]:
        return {"n_variables": self._n_variables}

    def __repr__(self) -> str:
        return f"<EdgeReport: {len(self.table)} of {len(self._candidates)} pairs discovered at q={self.q:g}>"


def edge_report(moments: Moments, q: float) -> EdgeReport:
    """Benjamini and Hochberg's procedure on every pair's test."""
    q = check_number("q", q, above=0, below=1)
    if moments.nobs is None:
        raise ValueError("Tests need the number of rows. Give nobs= with covariance=.")
    tests, names = pair_tests(moments, max(q, _SANDWICH_BELOW)), np.array(moments.names, dtype=object)
    i, j = np.triu_indices(len(names), 1)
    pvalues, partials = tests.pvalues[i, j], tests.partial_correlations[i, j]
    qvalues, expected_false = benjamini_hochberg(pvalues, q)
    pairs = {"source": names[i], "target": names[j], "partial_correlation": partials}
    frame = pd.DataFrame(pairs | {"p-value": pvalues, "q-value": qvalues})
    assumes = "the rows are independent and normal" if moments.rows is None else "the rows are independent"
    if not tests.uses_all_variables:
        assumes += "; and that a few variables explain one end of each pair"
    ordered = frame.iloc[np.lexsort((-np.abs(partials), pvalues))].reset_index(drop=True)
    return EdgeReport(q, expected_false, assumes, ordered, len(names))
