"""Graphical SLOPE and the graphical lasso."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hdstats._checks import check_flag, check_number
from hdstats._parallel import computation
from hdstats._progress import counted
from hdstats._typing import Floats
from hdstats.beyond import inputs
from hdstats.beyond.base import CovarianceModel, Solution
from hdstats.beyond.graphs.results import Graph, GraphPath, GraphResult, choose, count_edges
from hdstats.beyond.graphs.solver import GraphProblem
from hdstats.beyond.norms import BH_SLOPE, sorted_penalty
from hdstats.design import quote
from hdstats.diagnostics.patterns import dual_norm
from hdstats.models.base import decreasing_lambdas
from hdstats.penalties import SLOPE

MOST_VARIABLES, MOST_LASSO_VARIABLES = 2000, 5000
_GRID = np.geomspace(1, 0.01, 50)
_PATIENCE = 3  # the search for lambda ends after so many graphs that are much denser than the best


class Graphical(CovarianceModel[sparse.csr_array]):
    """A Gaussian graphical model, which `hdstats.graphical` makes. Fitting never changes it."""

    def __init__(self, moments: inputs.Moments, penalty: Any, standardize: bool) -> None:
        self._names = moments.names
        variances, p = np.diag(moments.covariance), len(moments.names)
        if (variances <= 0).any():
            constant = quote(np.array(self._names)[variances <= 0])
            raise ValueError(f"A constant has no precision, but these have no variance: {constant}. Leave them out.")
        super().__init__(moments, penalty, p * (p - 1) // 2, "pairs of variables")
        self._unit = 1.0 if check_flag("standardize", standardize) else float(np.exp(np.log(variances).mean()))
        self.scales = np.sqrt(variances if standardize else np.full(p, self._unit))
        self._problem = GraphProblem(moments.covariance / np.outer(self.scales, self.scales))

    @computation()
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
            return GraphResult(self, next(self.solutions([check_number("lam", lam, at_least=0)], tol))).warn_if_failed()
        if self.nobs is None:
            raise ValueError("Choosing lambda needs the number of rows. Give nobs= with covariance=, or give lam.")
        self._refuse_duplicates()
        rough, scores, _ = self._path(None, max(tol, 1e-5), _PATIENCE)  # the search needs only each graph's edges
        choice = choose(scores)
        best = rough[choice.position]
        fit = next(self.solutions([best.lam], tol, best.estimate.toarray()))
        return GraphResult(self, fit, choice, tuple(each.lam for each in rough)).warn_if_failed()

    @computation()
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
        grid = None if lambdas is None else decreasing_lambdas(lambdas)
        fits, scores, stop_reason = self._path(grid, inputs.check_tol(tol), None)
        return GraphPath(self, fits, stop_reason, _scores=scores).warn_if_failed()

    def __repr__(self) -> str:
        return f"<Graphical: {len(self._names)} variables, penalty={self.penalty}>"

    def _refuse_duplicates(self) -> None:
        pairs = np.argwhere((np.abs(self._problem.correlations) > 1 - inputs.ROUNDING) & self._problem.upper)
        if len(pairs):
            raise ValueError(
                f"{self._names[pairs[0, 0]]!r} and {self._names[pairs[0, 1]]!r} are perfectly correlated, so no graph "
                "that links them has a refit to choose lambda by. Leave one out, or give lam."
            )

    def _path(self, lambdas: Floats | None, tol: float, patience: int | None) -> tuple[list[Graph], Floats, str | None]:
        """The graphs, their EBICs, and why there are no more."""
        n, p, most_edges = self.nobs, len(self._names), np.inf
        if lambdas is not None:
            graphs = self.solutions(lambdas, tol)
        else:
            top = dual_norm(self._problem.S[self._problem.upper], self.sequence)
            graphs = self._refined(self.solutions(self._unit * (1 + 1e-9) * (top or 1.0) * _GRID, tol))
            most_edges = np.inf if n is None else p * n / np.log(n) / 2
        fits, scores, by_edges = [], [], {}
        for fit in graphs:
            edges = fit.estimate.indptr.tobytes() + fit.estimate.indices.tobytes()
            if edges not in by_edges:
                by_edges[edges] = self.ebic(fit)
            fits.append(fit)
            scores.append(by_edges[edges])
            best = int(np.argmin(scores))
            denser = sum(count_edges(later) > 1.5 * count_edges(fits[best]) + 5 for later in fits[best:])
            if count_edges(fit) > most_edges or denser == patience:
                return fits, np.array(scores), "the graph became too dense to judge"
        return fits, np.array(scores), None

    def _refined(self, graphs: Iterator[Graph]) -> Iterator[Graph]:
        """Halve the steps in which many edges enter, as SLOPE's do where many correlations are alike."""
        last = next(graphs)
        yield last
        for fit in graphs:
            ahead = [fit]
            while ahead:
                jumps = count_edges(ahead[-1]) > 1.5 * count_edges(last) + len(self._names) / 4
                if jumps and last.lam > 1.005 * ahead[-1].lam:
                    ahead += self.solutions([np.sqrt(last.lam * ahead[-1].lam)], last.tol, last.estimate.toarray())
                else:
                    last = ahead.pop()
                    yield last

    def ebic(self, fit: Graph) -> float:
        if self.nobs is None:
            return np.nan
        per_edge = np.log(self.nobs) + 2 * np.log(len(self.sequence))
        deviance = self.nobs * self._problem.refit_deviance(fit.estimate.toarray() != 0)
        return float(deviance + per_edge * count_edges(fit))

    def solutions(self, lambdas: Iterable[float], tol: float, start: Floats | None = None) -> Iterator[Graph]:
        lambdas, precision = list(map(float, lambdas)), self._problem.empty_graph if start is None else start
        if lambdas[-1] == 0 and not inputs.exceeds(self._problem.correlations, inputs.ROUNDING):
            raise ValueError(
                "The covariance matrix is singular, so at lam=0 there is no precision matrix. Use a positive lambda."
            )
        for lam in counted(lambdas, "lambda", len(lambdas)):
            precision, violation = self._problem.solve(lam / self._unit * self.sequence, precision, tol)
            yield Solution(lam, sparse.csr_array(precision), violation, tol)


@computation()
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
