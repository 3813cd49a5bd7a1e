"""A fitted graph, and a path of them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdstats._checks import check_count
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.beyond.certified import Certified, first_rows, position_on
from hdstats.beyond.graphs import drawing
from hdstats.beyond.graphs.report import EdgeReport, edge_report
from hdstats.beyond.inputs import Moments
from hdstats.report import Summary, Table, number, path_plots


@dataclass(frozen=True, eq=False, repr=False)
class GraphResult(Certified):
    """A sparse precision matrix. It also has `lam`, `chosen_by`, `nobs`, `converged` and `kkt_violation`."""

    _moments: Moments
    _scaled: sparse.csr_array  # the precision matrix of the variables divided by `_scales`
    _scales: Floats

    @property
    def precision(self) -> pd.DataFrame:
        """In the data's own units, with exact zeros where there is no edge."""
        return self._labelled(self._scaled.toarray() / np.outer(self._scales, self._scales))

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse of `precision`."""
        return self._labelled(np.linalg.inv(self._scaled.toarray()) * np.outer(self._scales, self._scales))

    @property
    def partial_correlations(self) -> pd.DataFrame:
        """Those of each pair given all other variables, with 1 on the diagonal."""
        roots = np.sqrt(self._scaled.diagonal())
        matrix = 0.0 - self._scaled.toarray() / np.outer(roots, roots)
        np.fill_diagonal(matrix, 1)
        return self._labelled(matrix)

    @property
    def n_edges(self) -> int:
        return (self._scaled.nnz - len(self._names)) // 2

    @property
    def edges(self) -> pd.DataFrame:
        """Each edge's ``source``, ``target``, ``partial_correlation`` and ``precision``, the strongest first."""
        upper, roots = sparse.triu(self._scaled, 1, "coo"), np.sqrt(self._scaled.diagonal())
        names, i, j = np.array(self._names, dtype=object), upper.row, upper.col
        columns = {
            "source": names[i],
            "target": names[j],
            "partial_correlation": -upper.data / (roots[i] * roots[j]),
            "precision": upper.data / (self._scales[i] * self._scales[j]),
        }
        return pd.DataFrame(columns).sort_values(
            "partial_correlation", key=np.abs, ascending=False, kind="stable", ignore_index=True
        )

    @serial_blas()
    def fdr(self, q: float = 0.1) -> EdgeReport:
        """Edges at a false discovery rate, by tests of all pairs, which do not rest on this fit or its penalty.

        Parameters
        ----------
        q : float
            The expected share of the discoveries that may be false.
        """
        return edge_report(self._moments, q)

    def plot(self, ax: Any = None, *, n_labels: int = 40) -> Any:
        """Draw the network, name the `n_labels` variables with most edges, and return the axes."""
        return drawing.network(self.edges, len(self._names), check_count("n_labels", n_labels, 0), ax)

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists the `max_rows` strongest edges."""
        edges, notes = first_rows(self.edges, max_rows, "edges")
        rows = [[source, target, number(partial), number(entry)] for source, target, partial, entry in edges.to_numpy()]
        table = Table("Edges", ["source", "target", "partial correlation", "precision"], rows, text_columns=(1,))
        notes.append("Estimates are shrunk towards 0. For edges at a false discovery rate, use fdr().")
        facts = [("Variables", str(len(self._names))), ("Edges", str(self.n_edges))]
        return self._summarize("Gaussian graphical model", self._moments.dropped, facts, [table], notes)

    @property
    def _size(self) -> str:
        return f"{self.n_edges} edges among {len(self._names)} variables"

    @property
    def _names(self) -> tuple[str, ...]:
        return self._moments.names

    def _labelled(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, index=list(self._names), columns=list(self._names))


@dataclass(frozen=True, eq=False, repr=False)
class GraphPath:
    """Graphs from the largest lambda to the smallest."""

    _results: tuple[GraphResult, ...]
    _scores: tuple[float, ...]

    @property
    def lambdas(self) -> Floats:
        return np.array([result.lam for result in self._results])

    @property
    def criteria(self) -> pd.DataFrame:
        """Each lambda's number of edges, the EBIC of their refit (NaN without ``nobs``), and certificate."""
        rows = [
            (result.n_edges, score, result.converged, result.kkt_violation)
            for result, score in zip(self._results, self._scores, strict=True)
        ]
        return pd.DataFrame(rows, pd.Index(self.lambdas, name="lam"), ["edges", "ebic", "converged", "kkt_violation"])

    def at(self, lam: float) -> GraphResult:
        """The graph at one of `lambdas`."""
        return self._results[position_on(self._results, lam)]

    def select(self) -> GraphResult:
        """The graph with the least EBIC, at the smallest lambda that gives it."""
        if self._results[0].nobs is None:
            raise ValueError("The EBIC needs the number of rows. Give nobs= with covariance=.")
        if not np.isfinite(self._scores).any():
            raise ValueError("No graph on this path is sparse enough to be refitted. Use larger lambdas.")
        return replace(self._results[-1 - int(np.argmin(self._scores[::-1]))], chosen_by="EBIC of the refit")

    def plot(self, ax: Any = None, *, n_labels: int = 10) -> Any:
        """Draw the partial correlations against lambda, name `n_labels` edges, and return the axes."""
        tables = [result.edges for result in self._results]
        every = pd.concat(tables)
        codes, pairs = pd.MultiIndex.from_frame(every[["source", "target"]]).factorize()
        positions = np.split(codes, np.cumsum([len(table) for table in tables])[:-1])
        fits = [(at, table["partial_correlation"].to_numpy()) for at, table in zip(positions, tables, strict=True)]
        names, n_labels = [f"{source} – {target}" for source, target in pairs], check_count("n_labels", n_labels, 0)
        ax = path_plots.coefficients(self.lambdas, fits, names, np.ones(len(names), dtype=bool), n_labels, None, ax)
        ax.set_ylabel("partial correlation")
        return ax

    def __repr__(self) -> str:
        return f"<GraphPath: {len(self._results)} lambdas, up to {self._results[-1]._size}>"
