"""What every path offers: a regression's, a mixture's, a graph's and a portfolio's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdstats._checks import check_count, check_number
from hdstats._parallel import computation
from hdstats._typing import Floats, Indices
from hdstats.exceptions import warn_not_converged
from hdstats.report import Axes, Estimates, Summary, Table, listing, number, path_plots
from hdstats.results.protocol import Solved, TunedResult
from hdstats.tuning import Rule

Tuned = TypeVar("Tuned", bound=TunedResult)


class BasePath(ABC, Generic[Tuned]):
    """Fits at decreasing lambdas. `stop_reason` says why it ends before its grid does, or is None."""

    stop_reason: str | None = None
    _marked: float | None = None  # the lambda of the result that handed it out
    _ESTIMATE = "coefficient"

    if TYPE_CHECKING:  # a subclass has it as a field or as a property

        @property
        def _fits(self) -> Sequence[Solved]: ...

    @property
    def lambdas(self) -> Floats:
        return np.array([fit.lam for fit in self._fits])

    @property
    def params(self) -> pd.DataFrame:
        """The estimates that `plot` draws, one row for each lambda."""
        estimates = self._estimates
        dense = np.zeros((len(self), len(estimates.names)))
        for row, (columns, values) in zip(dense, estimates.fits, strict=True):
            row[columns] = values
        return pd.DataFrame(dense, index=self._index, columns=list(estimates.names), copy=False)

    @property
    @computation()
    def criteria(self) -> pd.DataFrame:
        """Each lambda's number selected, criteria and convergence. One that is too large to win scores infinity."""
        columns = {"n_selected": list(map(len, self._supports)), **self._criteria()}
        columns["converged"] = [fit.converged for fit in self._fits]
        columns["kkt_violation"] = [fit.violation for fit in self._fits]
        return pd.DataFrame(columns, index=self._index)

    @computation()
    def at(self, lam: float) -> Tuned:
        """The fit at one lambda. One that is not on the path is solved, not interpolated."""
        lam = check_number("lam", lam, at_least=0)
        matches = np.flatnonzero(np.abs(self.lambdas - lam) <= 1e-12 * lam)
        return self._at(lam, int(matches[0]) if matches.size else None)

    @abstractmethod
    def select(self, rule: str | Rule | None = None) -> Tuned:
        """The fit that a rule chooses."""

    def plot(self, ax: Axes | None = None, *, n_labels: int = 10) -> Axes:
        """Draw the penalized estimates against lambda, and return the matplotlib axes.

        The first `n_labels` to leave zero are named. A result's `path` also marks that result's lambda.
        """
        n_labels = check_count("n_labels", n_labels, 0)
        return path_plots.coefficients(self.lambdas, self._estimates, self._ESTIMATE, n_labels, self._marked, ax)

    def summary(self, *, max_rows: int = 20) -> Summary:
        """The first `max_rows` lambdas at which the selection changes, and what enters and leaves."""
        names, lambdas = self._support_names, self.lambdas
        rows: list[list[str]] = []
        notes = [f"The path stopped because {self.stop_reason}."] if self.stop_reason else []
        before, max_rows = np.empty(0, dtype=np.intp), check_count("max_rows", max_rows, 0)
        for lam, support in zip(lambdas, self._supports, strict=True):
            if np.array_equal(support, before):
                continue
            if len(rows) == max_rows:
                notes.append(f"Only the first {max_rows} changes are listed; params has the whole path.")
                break
            changes = [f"-{names[column]}" for column in np.setdiff1d(before, support)]
            changes = [f"+{names[column]}" for column in np.setdiff1d(support, before)] + changes
            rows.append([number(lam), str(len(support)), listing(changes, 4)])
            before = support
        facts = [
            *self._facts,
            ("Lambdas", str(len(self))),
            ("Range", f"{lambdas[0]:.4g} to {lambdas[-1]:.4g}"),
            ("Converged", f"{sum(fit.converged for fit in self._fits)} of {len(self)}"),
        ]
        table = Table("Changes in the selection", ["lambda", "selected", "enter (+) or leave (-)"], rows, (2,))
        return Summary("Regularization path", facts, [table], notes)

    def warn_if_failed(self) -> Self:
        """Every path that a model fits passes through here, so that none fails quietly."""
        if failed := self._failed_lambdas:
            warn_not_converged(
                f"The fit did not converge, or has no finite solution, at {len(failed)} of {len(self)} "
                f"lambdas, the largest being {failed[0]:.4g}. See the path's criteria['converged']."
            )
        return self

    def _repr_html_(self) -> str:
        return self.summary(max_rows=10).as_html()

    def __len__(self) -> int:
        return len(self._fits)

    def __repr__(self) -> str:
        lambdas, end = self.lambdas, f"; stopped because {self.stop_reason}" if self.stop_reason else ""
        return f"<{type(self).__name__} of {len(self)} lambdas from {lambdas[0]:.4g} to {lambdas[-1]:.4g}{end}>"

    @abstractmethod
    def _at(self, lam: float, position: int | None) -> Tuned:
        """`position` is None for a lambda that is not on the path."""

    @abstractmethod
    def _criteria(self) -> dict[str, ArrayLike]: ...

    @property
    @abstractmethod
    def _estimates(self) -> Estimates: ...

    @property
    @abstractmethod
    def _facts(self) -> list[tuple[str, str]]: ...

    @property
    def _supports(self) -> list[Indices]:
        fits, _, penalized = self._estimates
        return [np.sort(columns[(values != 0) & penalized[columns]]) for columns, values in fits]

    @property
    def _support_names(self) -> Sequence[str]:
        return self._estimates.names

    @property
    def _failed_lambdas(self) -> list[float]:
        return [fit.lam for fit in self._fits if not fit.converged]

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lambdas, name="lam")
