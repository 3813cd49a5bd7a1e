"""A fitted portfolio, and a path of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._typing import Floats
from hdstats.beyond.certified import Certified, first_rows, position_on
from hdstats.design.matrices import array_matrix, frame_or_array, table_matrix
from hdstats.design.table import Table
from hdstats.diagnostics.patterns import pattern_of
from hdstats.report import Summary, listing, number, path_plots
from hdstats.report import Table as ReportTable


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioResult(Certified):
    """Weights that sum to 1. It also has `lam`, `chosen_by`, `nobs`, `converged` and `kkt_violation`.

    Attributes
    ----------
    risk : float
        The standard deviation of the return, or of its difference from the benchmark's, in the data fitted.
    mean_return : float
        NaN for a covariance matrix that came without means.
    """

    risk: float
    mean_return: float
    _names: tuple[str, ...]
    _weights: Floats
    _tracks: bool
    _by_name: bool
    _dropped: int

    @property
    def weights(self) -> pd.Series:
        return pd.Series(self._weights, index=list(self._names), name="weight", copy=True)

    @property
    def selected(self) -> list[str]:
        """The assets held, long or short."""
        return [self._names[asset] for asset in np.flatnonzero(self._weights)]

    @property
    def pattern(self) -> pd.Series:
        """Each weight's sign times the rank of its magnitude among the distinct non-zero ones."""
        return pd.Series(pattern_of(self._weights), index=list(self._names), name="pattern")

    @property
    def clusters(self) -> list[list[str]]:
        """The assets whose weights have equal magnitude, the largest first."""
        ranks = self.pattern.abs()
        return [list(ranks.index[ranks == rank]) for rank in range(ranks.max(), 0, -1)]

    def predict(self, returns: Any) -> pd.Series:
        """The portfolio's return in each row. A gap in an asset that is held gives NaN."""
        source, held = frame_or_array("returns", returns), np.flatnonzero(self._weights)
        index = source.index if isinstance(source, Table) else None
        if isinstance(source, Table) and self._by_name:
            return pd.Series(table_matrix(source, self.selected) @ self._weights[held], index=index)
        array = source.frame.to_numpy() if isinstance(source, Table) else np.atleast_2d(source)
        if array.shape[1] != len(self._names):
            raise ValueError(f"returns has {array.shape[1]} columns, but the portfolio has {len(self._names)} assets.")
        return pd.Series(array_matrix(array[:, held], self.selected) @ self._weights[held], index=index)

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists the `max_rows` largest distinct weights."""
        held = self.weights[self.selected].sort_values(key=np.abs, ascending=False, kind="stable")
        groups = pd.Series({weight: list(same.index) for weight, same in held.groupby(held, sort=False)})
        groups, notes = first_rows(groups, max_rows, "weights")
        rows = [[listing(assets, 6), str(len(assets)), number(weight)] for weight, assets in groups.items()]
        facts = [
            ("Assets held", f"{len(held)} of {len(self._names)}"),
            ("Clusters", str(held.abs().nunique())),
            ("Short positions", number(-held[held < 0].sum())),
            ("Tracking error" if self._tracks else "SD of return", number(self.risk)),
            *[("Mean return", number(self.mean_return))] * bool(np.isfinite(self.mean_return)),
        ]
        notes.append("Risk and return are per row, in the data fitted. Expect more risk in new data.")
        title = "Index-tracking portfolio" if self._tracks else "Minimum-variance portfolio"
        table = ReportTable("Holdings", ["assets", "count", "weight of each"], rows)
        return self._summarize(title, self._dropped, facts, [table], notes)

    @property
    def _size(self) -> str:
        return f"{len(self.selected)} of {len(self._names)} assets"


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioPath:
    """Portfolios from the largest lambda to the smallest."""

    _results: tuple[PortfolioResult, ...]

    @property
    def lambdas(self) -> Floats:
        return np.array([result.lam for result in self._results])

    @property
    def weights(self) -> pd.DataFrame:
        """A row for each lambda, and a column for each asset."""
        return self._by_lambda([result.weights for result in self._results])

    @property
    def patterns(self) -> pd.DataFrame:
        """Each lambda's `PortfolioResult.pattern`: assets of equal magnitude in a row are a cluster."""
        return self._by_lambda([result.pattern for result in self._results])

    @property
    def criteria(self) -> pd.DataFrame:
        """Each lambda's numbers of assets and clusters, risk, mean return and certificate."""
        fields = ("risk", "mean_return", "converged", "kkt_violation")
        return self._by_lambda(
            [
                {"assets": len(result.selected), "clusters": result.pattern.abs().max()}
                | {field: getattr(result, field) for field in fields}
                for result in self._results
            ]
        )

    def at(self, lam: float) -> PortfolioResult:
        """The portfolio at one of `lambdas`."""
        return self._results[position_on(self._results, lam)]

    def plot(self, ax: Any = None, *, n_labels: int = 10) -> Any:
        """Draw the weights against lambda, with the numbers of clusters along the top, and return the axes."""
        names, lambdas, n_labels = self._results[0]._names, self.lambdas, check_count("n_labels", n_labels, 0)
        fits = [(np.arange(len(names)), result._weights) for result in self._results]
        ax = path_plots.coefficients(lambdas, fits, names, np.ones(len(names), dtype=bool), n_labels, None, ax)
        ax.set_ylabel("weight")
        marked, top = self.criteria["clusters"].iloc[:: 1 + len(lambdas) // 10], ax.secondary_xaxis("top")
        top.set_xticks(marked.index, list(map(str, marked)))
        top.minorticks_off()
        top.set_xlabel("clusters")
        return ax

    def __repr__(self) -> str:
        return f"<PortfolioPath: {len(self._results)} lambdas, {len(self._results[0]._names)} assets>"

    def _by_lambda(self, rows: list[Any]) -> pd.DataFrame:
        return pd.DataFrame(rows, index=pd.Index(self.lambdas, name="lam"))
