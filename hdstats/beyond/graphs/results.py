"""A fitted graph, and a path of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from hdstats._checks import check_count
from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.beyond.base import CovariancePath, CovarianceResult, Solution, check_only_rule, first_rows
from hdstats.beyond.graphs import drawing
from hdstats.beyond.graphs.report import EdgeReport, edge_report
from hdstats.report import Axes, Estimates, Summary, Table, number
from hdstats.tuning import Choice, Rule, last_minimum

if TYPE_CHECKING:
    from hdstats.beyond.graphs.model import Graphical

Graph = Solution[sparse.csr_array]  # the precision matrix of the variables divided by the model's `scales`


@dataclass(frozen=True, eq=False, repr=False)
class GraphResult(CovarianceResult[sparse.csr_array]):
    """A sparse precision matrix."""

    _model: "Graphical"
    _path: "GraphPath | None" = None

    @property
    def precision(self) -> pd.DataFrame:
        """In the data's own units, with exact zeros where there is no edge."""
        return self._labelled(self._scaled.toarray() / np.outer(self._model.scales, self._model.scales))

    @property
    def covariance(self) -> pd.DataFrame:
        """The inverse of `precision`."""
        return self._labelled(np.linalg.inv(self._scaled.toarray()) * np.outer(self._model.scales, self._model.scales))

    @property
    def partial_correlations(self) -> pd.DataFrame:
        """Those of each pair given all other variables, with 1 on the diagonal."""
        roots = np.sqrt(self._scaled.diagonal())
        matrix = 0.0 - self._scaled.toarray() / np.outer(roots, roots)
        np.fill_diagonal(matrix, 1)
        return self._labelled(matrix)

    @property
    def n_edges(self) -> int:
        return count_edges(self._fit)

    @property
    def edges(self) -> pd.DataFrame:
        """Each edge's ``source``, ``target``, ``partial_correlation`` and ``precision``, the strongest first."""
        upper, roots = sparse.triu(self._scaled, 1, "coo"), np.sqrt(self._scaled.diagonal())
        names, i, j = np.array(self._names, dtype=object), upper.row, upper.col
        partials = -upper.data / (roots[i] * roots[j])
        entries = upper.data / (self._model.scales[i] * self._model.scales[j])
        columns = {"source": names[i], "target": names[j], "partial_correlation": partials, "precision": entries}
        return pd.DataFrame(columns).iloc[np.argsort(-np.abs(partials), kind="stable")].reset_index(drop=True)

    @property
    def selected(self) -> list[tuple[str, str]]:
        """The pairs of variables that have an edge, the strongest first."""
        return list(self.edges[["source", "target"]].itertuples(index=False, name=None))

    @property
    def params(self) -> pd.Series:
        """The edges' partial correlations, labelled as in the path's `params`."""
        return self.edges["partial_correlation"].set_axis([f"{one} – {other}" for one, other in self.selected])

    @property
    @computation()
    def ebic(self) -> float:
        """That of the maximum-likelihood refit of these edges; NaN without `nobs`."""
        return self._model.ebic(self._fit)

    @cached_property
    def path(self) -> "GraphPath":
        """The path that this graph was taken from, or else the default one. Its plot marks `lam`."""
        return replace(self._path or self._model.fit_path(tol=self.tol), _marked=self.lam)

    @computation()
    def fdr(self, q: float = 0.1) -> EdgeReport:
        """Edges at a false discovery rate, by tests of all pairs, which do not rest on this fit or its penalty.

        Parameters
        ----------
        q : float
            The expected share of the discoveries that may be false.
        """
        return edge_report(self._model.moments, q)

    def plot(self, ax: Axes | None = None, *, n_labels: int = 40) -> Axes:
        """Draw the network, name the `n_labels` variables with most edges, and return the axes."""
        return drawing.network(self.edges, len(self._names), check_count("n_labels", n_labels, 0), ax)

    def summary_frame(self) -> pd.DataFrame:
        return self.edges

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists the `max_rows` strongest edges."""
        edges, notes = first_rows(self.edges, max_rows, "edges")
        rows = [[source, target, number(partial), number(entry)] for source, target, partial, entry in edges.to_numpy()]
        table = Table("Edges", ["source", "target", "partial correlation", "precision"], rows, text_columns=(1,))
        notes.append("Estimates are shrunk towards 0. For edges at a false discovery rate, use fdr().")
        facts = [("Variables", str(len(self._names))), ("Edges", str(self.n_edges))]
        return self._summarize("Gaussian graphical model", facts, table, notes)

    @property
    def _description(self) -> str:
        return f": {self.n_edges} edges among {len(self._names)} variables at lambda {self.lam:.4g}"

    @property
    def _scaled(self) -> sparse.csr_array:
        return self._fit.estimate

    def _labelled(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, index=list(self._names), columns=list(self._names))


@dataclass(frozen=True, eq=False, repr=False)
class GraphPath(CovariancePath[GraphResult, sparse.csr_array]):
    """Graphs at decreasing lambdas. `params` has the partial correlations of the pairs that ever have an edge."""

    _scores: Floats = field(kw_only=True)
    _model: "Graphical"
    _ESTIMATE = "partial correlation"

    def select(self, rule: str | Rule | None = None) -> GraphResult:
        """The graph with the least EBIC, which is the only rule, at the smallest lambda that gives it."""
        check_only_rule(rule, "ebic", "A graph")
        if self._model.nobs is None:
            raise ValueError("The EBIC needs the number of rows. Give nobs= with covariance=.")
        choice = choose(self._scores)
        return GraphResult(self._model, self._fits[choice.position], choice, tuple(self.lambdas), self).warn_if_failed()

    def _at(self, lam: float, position: int | None) -> GraphResult:
        return GraphResult(self._model, self._solution(lam, position), _path=self).warn_if_failed()

    def _criteria(self) -> dict[str, ArrayLike]:
        return {"ebic": self._scores}

    @cached_property
    def _estimates(self) -> Estimates:
        edges = [GraphResult(self._model, fit).params for fit in self._fits]
        names = pd.concat(edges).index.unique()
        fits = [(names.get_indexer(each.index), each.to_numpy()) for each in edges]
        return Estimates(fits, list(names), np.ones(len(names), dtype=bool))


def count_edges(fit: Graph) -> int:
    return (fit.estimate.nnz - fit.estimate.shape[0]) // 2


def choose(scores: Floats) -> Choice:
    if not np.isfinite(scores).any():
        raise ValueError("No graph on this path is sparse enough to be refitted. Use larger lambdas.")
    return Choice(last_minimum(scores), "EBIC of the refit", scores)
