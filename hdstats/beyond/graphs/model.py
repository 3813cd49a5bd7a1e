"""Graphical SLOPE and the graphical lasso."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._checks import check_flag, check_number
from hdstats._parallel import serial_blas
from hdstats._typing import Floats
from hdstats.beyond import inputs
from hdstats.beyond.certified import warn_of_failures
from hdstats.beyond.graphs.results import GraphPath, GraphResult
from hdstats.beyond.graphs.solver import GraphProblem
from hdstats.beyond.norms import BH_SLOPE, sequence_of, sorted_penalty
from hdstats.design.messages import quote
from hdstats.diagnostics.patterns import dual_norm
from hdstats.models.base import decreasing_lambdas
from hdstats.penalties import SLOPE

MOST_VARIABLES, MOST_LASSO_VARIABLES = 2000, 5000
_GRID = np.geomspace(1, 0.01, 50)
_PATIENCE = 3  # the search for lambda ends after so many graphs that are much denser than the best


class Graphical:
    """A Gaussian graphical model, which `hdstats.graphical` makes. Fitting never changes it."""

    def __init__(self, moments: inputs.Moments, penalty: Any, standardize: bool) -> None:
        self._moments, self._names, self._nobs = moments, moments.names, moments.nobs
        variances, p = np.diag(moments.covariance), len(moments.names)
        if (variances <= 0).any():
            constant = quote(np.array(self._names)[variances <= 0])
            raise ValueError(f"A constant has no precision, but these have no variance: {constant}. Leave them out.")
        self._penalty = sorted_penalty(penalty)
        self._sequence = sequence_of(self._penalty, p * (p - 1) // 2, "pairs of variables", self._nobs)
        self._unit = 1.0 if check_flag("standardize", standardize) else float(np.exp(np.log(variances).mean()))
        self._scales = np.sqrt(variances if standardize else np.full(p, self._unit))
        self._problem = GraphProblem(moments.covariance / np.outer(self._scales, self._scales))

    @serial_blas()
    def fit(self, lam: float | None = None, *, tol: float = 1e-8) -> GraphResult:
        """Fit the graph, choosing lambda unless it is given.

        Parameters
        ----------
        lam : float, optional
            By default the EBIC of each graph's maximum-likelihood refit chooses it.
        tol : float
            The KKT violation allowed, in units of correlation.
        """
        tol = inputs.check_tol(tol)
        if lam is not None:
            result = next(self._walk([check_number("lam", lam, at_least=0)], tol))
        elif self._nobs is None:
            raise ValueError("Choosing lambda needs the number of rows. Give nobs= with covariance=, or give lam.")
        else:  # the search needs only each graph's edges, which a rough fit gives
            self._refuse_twins()
            rough = self._path(None, max(tol, 1e-5), _PATIENCE).select()
            result = next(self._walk([rough.lam], tol, rough._scaled.toarray(), rough.chosen_by))
        warn_of_failures([result])
        return result

    @serial_blas()
    def fit_path(self, lambdas: Any = None, *, tol: float = 1e-8) -> GraphPath:
        """Fit at many lambdas, from the largest to the smallest.

        Parameters
        ----------
        lambdas : array_like, optional
            All of these are solved. The default is 50 on a log scale, down from the one that gives no edge to
            1e-2 of it, with more where the edges multiply. It stops once the variables have n / log n edges each,
            on average.
        tol : float
            As in `fit`.
        """
        path = self._path(None if lambdas is None else decreasing_lambdas(lambdas), inputs.check_tol(tol), None)
        warn_of_failures(path._results)
        return path

    def __repr__(self) -> str:
        return f"<Graphical: {len(self._names)} variables, penalty={self._penalty}>"

    def _refuse_twins(self) -> None:
        twins = np.argwhere((np.abs(self._problem.correlations) > 1 - inputs.ROUNDING) & self._problem.upper)
        if len(twins):
            raise ValueError(
                f"{self._names[twins[0, 0]]!r} and {self._names[twins[0, 1]]!r} are perfectly correlated, so no graph "
                "that links them has a refit to choose lambda by. Leave one out, or give lam."
            )

    def _path(self, lambdas: Floats | None, tol: float, patience: int | None) -> GraphPath:
        n, p, most_edges = self._nobs, len(self._names), np.inf
        if lambdas is not None:
            walk = self._walk(lambdas, tol)
        else:
            top = dual_norm(self._problem.S[self._problem.upper], self._sequence)
            walk = self._filled(self._walk(self._unit * (1 + 1e-9) * (top or 1.0) * _GRID, tol))
            most_edges = np.inf if n is None else p * n / np.log(n) / 2
        results, scores, by_graph = [], [], {}
        for result in walk:
            graph = result._scaled.indptr.tobytes() + result._scaled.indices.tobytes()
            if graph not in by_graph:
                by_graph[graph] = self._ebic(result)
            results.append(result)
            scores.append(by_graph[graph])
            best = int(np.argmin(scores))
            denser = sum(later.n_edges > 1.5 * results[best].n_edges + 5 for later in results[best:])
            if result.n_edges > most_edges or denser == patience:
                break
        return GraphPath(tuple(results), tuple(scores))

    def _filled(self, walk: Iterator[GraphResult]) -> Iterator[GraphResult]:
        """Halve the steps in which many edges enter, as SLOPE's do where many correlations are alike."""
        last = next(walk)
        yield last
        for result in walk:
            ahead = [result]
            while ahead:
                if ahead[-1].n_edges > 1.5 * last.n_edges + len(self._names) / 4 and last.lam > 1.005 * ahead[-1].lam:
                    ahead += self._walk([np.sqrt(last.lam * ahead[-1].lam)], last.tol, last._scaled.toarray())
                else:
                    last = ahead.pop()
                    yield last

    def _ebic(self, result: GraphResult) -> float:
        if self._nobs is None:
            return np.nan
        price = np.log(self._nobs) + 2 * np.log(len(self._sequence))
        return float(self._nobs * self._problem.refit_deviance(result._scaled.toarray() != 0) + price * result.n_edges)

    def _walk(
        self, lambdas: Iterable[float], tol: float, start: Floats | None = None, chosen_by: str = "the user"
    ) -> Iterator[GraphResult]:
        lambdas, precision = list(map(float, lambdas)), self._problem.empty_graph if start is None else start
        if lambdas[-1] == 0 and not inputs.exceeds(self._problem.correlations, inputs.ROUNDING):
            raise ValueError(
                "The covariance matrix is singular, so at lam=0 there is no precision matrix. Use a positive lambda."
            )
        for lam in lambdas:
            precision, violation = self._problem.solve(lam / self._unit * self._sequence, precision, tol)
            certificate = (self._penalty, lam, chosen_by, self._nobs, violation, tol)
            yield GraphResult(*certificate, self._moments, sparse.csr_array(precision), self._scales)


@serial_blas()
def graphical(
    data: Any = None,
    *,
    covariance: Any = None,
    nobs: int | None = None,
    penalty: Any = BH_SLOPE,
    standardize: bool = True,
    missing: str = "raise",
) -> Graphical:
    """A sparse Gaussian graph, by graphical SLOPE (Riccobello et al. 2022) or the graphical lasso.

    The precision matrix T minimizes ``-log det T + tr(S T) + 2 lam sum_k w_k |t|_(k)``, where t holds the entries
    above the diagonal, from the largest magnitude down.

    Parameters
    ----------
    data : array_like or DataFrame, optional
        A row for each observation. S is its covariance, with divisor n.
    covariance : array_like or DataFrame, optional
        S itself, in place of `data`.
    nobs : int, optional
        The number of rows behind `covariance`. Choosing lambda needs it.
    penalty : {"slope", "lasso"} or hdstats.penalties.SLOPE
        The weights w, one for each pair of variables. They are all 1 for the lasso.
    standardize : bool
        Fit the correlation matrix. Results are in original units either way.
    missing : {"raise", "drop"}
        For rows with a gap.

    Examples
    --------
    >>> import hdstats as hd, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 20))
    >>> X[:, 1] += X[:, 0]
    >>> hd.graphical(X).fit().edges[["source", "target"]].to_numpy().tolist()
    [['x0', 'x1']]
    """
    inputs.check_one_source("data", data, covariance, nobs)
    most = MOST_VARIABLES if isinstance(sorted_penalty(penalty), SLOPE) else MOST_LASSO_VARIABLES
    if data is None:
        return Graphical(inputs.from_covariance(covariance, nobs, most), penalty, standardize)
    matrix, names, _ = inputs.read_matrix("data", data, most)
    return Graphical(inputs.from_rows(matrix, names, missing), penalty, standardize)
