"""A fitted portfolio, and a path of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdstats._parallel import computation
from hdstats._typing import Floats
from hdstats.beyond.base import CovariancePath, CovarianceResult, check_only_rule, first_rows
from hdstats.design import Table, array_matrix, frame_or_array, table_matrix
from hdstats.diagnostics.patterns import pattern_of
from hdstats.report import Axes, Estimates, Summary, listing, number
from hdstats.report import Table as ReportTable
from hdstats.tuning import Rule

if TYPE_CHECKING:
    from hdstats.beyond.portfolios.model import Portfolio


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioResult(CovarianceResult[Floats]):
    """Weights that sum to 1."""

    _model: "Portfolio"
    _path: "PortfolioPath | None" = None

    @property
    def weights(self) -> pd.Series:
        """Each asset's weight. It is also called `params`."""
        return pd.Series(self._weights, index=list(self._names), name="weight", copy=True)

    params = weights

    @property
    def risk(self) -> float:
        """The standard deviation of the return, or of its difference from the benchmark's, in the data fitted."""
        return float(np.sqrt(max(float(self._weights @ self._model.moments.covariance @ self._weights), 0)))

    @property
    def mean_return(self) -> float:
        """NaN for a covariance matrix that came without means."""
        means = self._model.constraints.means
        return np.nan if means is None else float(means @ self._weights)

    @cached_property
    def path(self) -> "PortfolioPath":
        """The path that this portfolio was taken from, or else the default one. Its plot marks `lam`."""
        return replace(self._path or self._model.fit_path(tol=self.tol), _marked=self.lam)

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
        if isinstance(source, Table) and self._model.by_name:
            return pd.Series(table_matrix(source, self.selected) @ self._weights[held], index=index)
        array = source.frame.to_numpy() if isinstance(source, Table) else np.atleast_2d(source)
        if array.shape[1] != len(self._names):
            raise ValueError(f"returns has {array.shape[1]} columns, but the portfolio has {len(self._names)} assets.")
        return pd.Series(array_matrix(array[:, held], self.selected) @ self._weights[held], index=index)

    def summary_frame(self) -> pd.DataFrame:
        """The weights of the assets held, the largest first."""
        return self.weights[self.selected].sort_values(key=np.abs, ascending=False, kind="stable").to_frame()

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists the `max_rows` largest distinct weights."""
        held = self.summary_frame()["weight"]
        groups = pd.Series({weight: list(same.index) for weight, same in held.groupby(held, sort=False)})
        groups, notes = first_rows(groups, max_rows, "weights")
        rows = [[listing(assets, 6), str(len(assets)), number(weight)] for weight, assets in groups.items()]
        facts = [
            ("Assets held", f"{len(held)} of {len(self._names)}"),
            ("Clusters", str(held.abs().nunique())),
            ("Short positions", number(-held[held < 0].sum())),
            ("Tracking error" if self._model.tracks else "SD of return", number(self.risk)),
        ]
        if np.isfinite(self.mean_return):
            facts.append(("Mean return", number(self.mean_return)))
        notes.append("Risk and return are per row, in the data fitted. Expect more risk in new data.")
        title = "Index-tracking portfolio" if self._model.tracks else "Minimum-variance portfolio"
        table = ReportTable("Holdings", ["assets", "count", "weight of each"], rows)
        return self._summarize(title, facts, table, notes)

    @property
    def _description(self) -> str:
        return f": {len(self.selected)} of {len(self._names)} assets at lambda {self.lam:.4g}"

    @property
    def _weights(self) -> Floats:
        return self._fit.estimate


@dataclass(frozen=True, eq=False, repr=False)
class PortfolioPath(CovariancePath[PortfolioResult, Floats]):
    """Portfolios at decreasing lambdas. `criteria` has their numbers of clusters, risks and mean returns."""

    _model: "Portfolio"
    _ESTIMATE = "weight"

    @property
    def weights(self) -> pd.DataFrame:
        """A row for each lambda, and a column for each asset: the same as `params`."""
        return self.params

    @property
    def patterns(self) -> pd.DataFrame:
        """Each lambda's `PortfolioResult.pattern`: assets of equal magnitude in a row are a cluster."""
        patterns = [pattern_of(fit.estimate) for fit in self._fits]
        return pd.DataFrame(patterns, self._index, list(self._model.moments.names))

    @computation()
    def select(self, rule: str | Rule | None = None) -> PortfolioResult:
        """The portfolio that five-fold cross-validation, which is the only rule, chooses among these lambdas."""
        check_only_rule(rule, "cv", "A portfolio")
        choice, scored = self._model.cross_validate(self.lambdas)
        return PortfolioResult(self._model, self._fits[choice.position], choice, scored, self).warn_if_failed()

    def plot(self, ax: Axes | None = None, *, n_labels: int = 10) -> Axes:
        """Draw the weights against lambda, with the numbers of clusters along the top, and return the axes."""
        ax = super().plot(ax, n_labels=n_labels)
        marked, top = self.criteria["clusters"].iloc[:: 1 + len(self) // 10], ax.secondary_xaxis("top")
        top.set_xticks(marked.index, list(map(str, marked)))
        top.minorticks_off()
        top.set_xlabel("clusters")
        return ax

    def _at(self, lam: float, position: int | None) -> PortfolioResult:
        return PortfolioResult(self._model, self._solution(lam, position), _path=self).warn_if_failed()

    def _criteria(self) -> dict[str, ArrayLike]:
        results = [PortfolioResult(self._model, fit) for fit in self._fits]
        return {
            "clusters": [result.pattern.abs().max() for result in results],
            "risk": [result.risk for result in results],
            "mean_return": [result.mean_return for result in results],
        }

    @property
    def _estimates(self) -> Estimates:
        names = self._model.moments.names
        assets = np.arange(len(names))
        return Estimates([(assets, fit.estimate) for fit in self._fits], names, np.ones(len(names), dtype=bool))
