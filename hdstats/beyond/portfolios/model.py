"""Portfolios of least variance or tracking error, with a sorted-L1 penalty."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_flag, check_number
from hdstats._parallel import computation
from hdstats._progress import counted
from hdstats._typing import Floats
from hdstats.beyond import inputs
from hdstats.beyond.base import CovarianceModel, Solution
from hdstats.beyond.norms import BH_SLOPE
from hdstats.beyond.portfolios.results import PortfolioPath, PortfolioResult
from hdstats.beyond.portfolios.solver import Allocation, Constraints, PortfolioProblem
from hdstats.design import as_array, as_numbers, is_frame, quote, read_vector, suggest
from hdstats.design.rows import refuse_infinity
from hdstats.exceptions import warn_not_converged
from hdstats.models.base import decreasing_lambdas
from hdstats.storage import Dense, row_order
from hdstats.tuning import Choice, mean_loss

MOST_ASSETS = 2000
_GRID = np.geomspace(1, 1e-4, 33)
_FOLDS, _FOLD_TOL = 5, 1e-6
_PATIENCE = 8  # cross-validation ends after so many lambdas, a factor of 10, that are worse than the best


class Portfolio(CovarianceModel[Floats]):
    """Checked returns and constraints, which `hdstats.portfolio` makes. Fitting never changes it."""

    def __init__(
        self, moments: inputs.Moments, constraints: Constraints, penalty: Any, tracks: bool, by_name: bool
    ) -> None:
        constraints.check_feasible(moments.names)
        if not moments.covariance.any():
            raise ValueError("No asset has any variance, so there is no risk to minimize.")
        super().__init__(moments, penalty, len(moments.names), "assets")
        self.constraints, self.tracks, self.by_name = constraints, tracks, by_name

    @computation()
    def fit(self, lam: float | None = None, *, tol: float = 1e-10) -> PortfolioResult:
        """Find the weights, choosing lambda unless it is given.

        Parameters
        ----------
        lam : float, optional
            In units of variance. By default it minimizes the variance of held-out rows, in five folds.
        tol : float
            The KKT violation allowed: the error in the constraints, and that in the gradient over the larger of
            lambda and the assets' mean variance.
        """
        tol = inputs.check_tol(tol)
        if lam is not None:
            fit = next(self.solutions([check_number("lam", lam, at_least=0)], tol))
            return PortfolioResult(self, fit).warn_if_failed()
        choice, scored = self.cross_validate(self._default_lambdas())
        fit = next(self.solutions([scored[choice.position]], tol))
        return PortfolioResult(self, fit, choice, scored).warn_if_failed()

    @computation()
    def fit_path(self, lambdas: Any = None, *, tol: float = 1e-10) -> PortfolioPath:
        """Find the weights at many lambdas, from the largest to the smallest.

        Parameters
        ----------
        lambdas : array_like, optional
            The default is 33 on a log scale, down from the one that gives equal weights to 1e-4 of it.
        tol : float
            As in `fit`.
        """
        grid = self._default_lambdas() if lambdas is None else decreasing_lambdas(lambdas)
        return PortfolioPath(self, tuple(self.solutions(grid.tolist(), inputs.check_tol(tol)))).warn_if_failed()

    def __repr__(self) -> str:
        return f"<Portfolio: {len(self.moments.names)} assets, penalty={self.penalty}>"

    def _default_lambdas(self) -> Floats:
        covariance, sequence = self.moments.covariance, self.sequence
        top = np.diag(covariance).max() / sequence[0]  # beyond it the lasso sells nothing short
        # Equal weights are optimal once the centred sequence, times lambda, majorizes the centred negative gradient.
        descent = np.sort(-2 * covariance.mean(axis=1))[::-1]
        if sequence[0] > sequence[-1] and np.ptp(descent) > inputs.ROUNDING * np.diag(covariance).max():
            top = (np.cumsum(descent - descent.mean())[:-1] / np.cumsum(sequence - sequence.mean())[:-1]).max()
        return (1 + 1e-6) * top * _GRID

    def cross_validate(self, lambdas: Floats) -> tuple[Choice, tuple[float, ...]]:
        """The choice by the variance of held-out rows, and the lambdas that were scored before it was clear."""
        rows = self.moments.rows
        if rows is None:
            raise ValueError("Choosing lambda needs the returns themselves. With covariance=, give lam.")
        if len(rows) < 2 * _FOLDS:
            raise ValueError(f"Choosing lambda needs {2 * _FOLDS} rows, but there are {len(rows)}. Give lam.")
        # Dealing the rows out by size balances calm and wild periods, and makes their order irrelevant.
        sizes = np.einsum("ij,ij->i", rows, rows)
        order = row_order([np.round(sizes / sizes.max(), 12)], Dense(np.ascontiguousarray(rows)))
        rows, paths, tests = rows[order], [], []
        for fold in range(_FOLDS):
            held_out = np.arange(len(rows)) % _FOLDS == fold
            problem = PortfolioProblem(inputs.covariance_of(rows[~held_out]), self.sequence, self.constraints)
            paths.append(_solve_path(problem, lambdas, _FOLD_TOL))
            tests.append(rows[held_out] - rows[~held_out].mean(axis=0))
        squares, worst = [], 0.0
        for fits in zip(*paths, strict=True):
            squares.append([np.sum((test @ fit.weights) ** 2) for test, fit in zip(tests, fits, strict=True)])
            losses, worst = np.sum(squares, axis=1), max(worst, *(fit.violation for fit in fits))
            if losses[-_PATIENCE:].min() > 1.01 * losses.min():
                break
        if worst > _FOLD_TOL:
            warn_not_converged(f"A fit in cross-validation did not converge: its KKT violation is {worst:.1e}.")
        position = int(np.argmax(losses <= (1 + 1e-4) * losses.min()))  # near ties go to the largest
        counts = np.array([len(test) for test in tests], dtype=float)
        choice = Choice(position, f"{_FOLDS}-fold cross-validation", *mean_loss((np.array(squares) / counts).T, counts))
        return choice, tuple(lambdas[: len(losses)].tolist())

    def solutions(self, lambdas: Iterable[float], tol: float) -> Iterator[Solution[Floats]]:
        lambdas, problem = list(lambdas), PortfolioProblem(self.moments.covariance, self.sequence, self.constraints)
        if lambdas[-1] == 0 and problem.is_singular:
            raise ValueError(
                "The covariance matrix is singular, so at lam=0 the variance does not determine the weights. "
                "Use a positive lambda."
            )
        return (Solution(fit.lam, fit.weights, fit.violation, tol) for fit in _solve_path(problem, lambdas, tol))


def _solve_path(problem: PortfolioProblem, lambdas: Iterable[float], tol: float) -> Iterator[Allocation]:
    fit = None
    for lam in counted(lambdas, "lambda"):
        fit = problem.solve(lam, fit, tol)
        yield fit


@computation()
def portfolio(
    returns: Any = None,
    *,
    covariance: Any = None,
    nobs: int | None = None,
    benchmark: Any = None,
    penalty: Any = BH_SLOPE,
    long_only: bool = False,
    bounds: Any = (None, None),
    target_return: float | None = None,
    means: Any = None,
    missing: str = "raise",
) -> Portfolio:
    """A SLOPE portfolio (Kremer et al. 2020, 2022), which gives similar assets equal weights.

    The weights x sum to 1 and minimize ``x'Cx + lam sum_k w_k |x|_(k)``, from the largest magnitude down.

    Parameters
    ----------
    returns : array_like or DataFrame, optional
        A row for each period and a column for each asset. C is their covariance, with divisor n.
    covariance : array_like or DataFrame, optional
        C itself, in place of `returns`.
    nobs : int, optional
        The number of rows behind `covariance`. Only the "gaussian" sequence needs it.
    benchmark : str or array_like, optional
        An index to track: its returns, or the column of `returns` that holds them and then is no asset.
        C is then the covariance of the returns less the index's.
    penalty : {"slope", "lasso"} or hdstats.penalties.SLOPE
        The sequence w. The lasso charges only for short positions.
    long_only : bool
        Allow no negative weight.
    bounds : (lower, upper)
        Each is None, a number, one number for each asset, or a dict or Series for some assets by name.
    target_return : float, optional
        The least mean return for a period.
    means : array_like, dict or Series, optional
        The assets' expected returns. The default is their means in `returns`.
    missing : {"raise", "drop"}
        For rows with a gap.

    Examples
    --------
    >>> import hdstats as hd
    >>> industries = hd.datasets.load("french").loc[:, "NoDur":"Other"]
    >>> hd.portfolio(industries, long_only=True).fit().weights.idxmax()
    'Utils'
    """
    inputs.check_one_source("returns", returns, covariance, nobs)
    if returns is None:
        if benchmark is not None:
            raise ValueError("benchmark needs returns. Or give the covariance of the returns less the benchmark's.")
        moments, observed_means = inputs.from_covariance(covariance, nobs, MOST_ASSETS), None
    else:
        moments, observed_means = _read_returns(returns, benchmark, missing)
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise TypeError(f"bounds must be a pair (lower, upper), such as (0, 0.2), not {bounds!r:.60}.")
    lower = _by_asset("The lower bound", bounds[0], moments.names, -np.inf)
    upper = _by_asset("The upper bound", bounds[1], moments.names, np.inf)
    if check_flag("long_only", long_only):
        lower = np.maximum(lower, 0)
    means = observed_means if means is None else _by_asset("means", means, moments.names, np.nan)
    if means is not None and np.isinf(means).any():
        raise ValueError(f"means must be finite, but is infinite for {moments.names[np.isinf(means).argmax()]!r}.")
    if target_return is not None:
        target_return = check_number("target_return", target_return)
        if means is None:
            raise ValueError("target_return needs the assets' expected returns. Give means= with covariance=.")
    constraints, by_name = Constraints(lower, upper, means, target_return), is_frame(returns) or is_frame(covariance)
    return Portfolio(moments, constraints, penalty, benchmark is not None, by_name)


def _read_returns(returns: Any, benchmark: Any, missing: str) -> tuple[inputs.Moments, Floats]:
    """The moments of the returns less any benchmark's, and the means of the returns themselves."""
    matrix, names, index = inputs.read_matrix("returns", returns, MOST_ASSETS + isinstance(benchmark, str))
    if isinstance(benchmark, str):
        if benchmark not in names:
            raise ValueError(f"benchmark={benchmark!r} is not a column of returns. {suggest(benchmark, names)}")
        if len(names) < 3:
            raise ValueError("returns must have at least two columns beside the benchmark.")
        order = np.argsort(np.array(names) == benchmark, kind="stable")
        matrix, names = matrix[:, order], tuple(names[column] for column in order)
    elif benchmark is not None:
        if not isinstance(returns, pd.DataFrame) and isinstance(benchmark, pd.Series):
            benchmark = benchmark.to_numpy()  # there is no index to align it with
        column = as_numbers("benchmark", read_vector("benchmark", benchmark, index))[:, None]
        refuse_infinity(["benchmark"], column, index)
        matrix, names = np.hstack([matrix, column]), (*names, "benchmark")
    moments = inputs.from_rows(matrix, names, missing)
    assert moments.rows is not None
    means = moments.rows.mean(axis=0)
    if benchmark is None:
        return moments, means
    active = moments.rows[:, :-1] - moments.rows[:, -1:]
    return replace(moments, names=names[:-1], covariance=inputs.covariance_of(active), rows=active), means[:-1]


def _by_asset(argument: str, values: Any, names: tuple[str, ...], default: float) -> Floats:
    if isinstance(values, Mapping | pd.Series):
        given = {str(name): value for name, value in values.items()}
        if unknown := sorted(given.keys() - set(names)):
            raise ValueError(f"{argument} names {unknown[0]!r}, which is not an asset. {suggest(unknown[0], names)}")
        if len(given) < len(values):
            raise ValueError(f"{argument} names an asset more than once. Give each one value.")
        values = [given.get(name, default) for name in names]
    elif values is None or isinstance(values, Real):
        values = np.full(len(names), default if values is None else values, dtype=float)
    cells = as_array(values)
    if cells.shape != (len(names),):
        raise ValueError(f"{argument} must be a number, or one for each of {len(names)} assets, not {values!r:.60}.")
    numbers = np.array(as_numbers(argument, cells))
    if np.isnan(numbers).any():
        raise ValueError(f"{argument} has no value for {quote(np.array(names)[np.isnan(numbers)])}.")
    return numbers
