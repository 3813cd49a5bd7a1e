"""What the results share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdstats._checks import check_count, check_number
from hdstats.exceptions import warn_not_converged
from hdstats.penalties import Penalty
from hdstats.report import Summary, Table, number


@dataclass(frozen=True, eq=False, repr=False)
class Certified(ABC):
    """A fit with its certificate.

    Attributes
    ----------
    penalty : hdstats.penalties.Penalty
    lam : float
    chosen_by : str
        How lambda was chosen.
    nobs : int or None
        None for a covariance matrix that came without it.
    kkt_violation, tol : float
        How far the fit is from the conditions for optimality, and how far it may be.
    """

    penalty: Penalty
    lam: float
    chosen_by: str
    nobs: int | None
    kkt_violation: float
    tol: float

    @property
    def converged(self) -> bool:
        return bool(self.kkt_violation <= self.tol)

    @abstractmethod
    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` entries."""

    @property
    @abstractmethod
    def _size(self) -> str: ...

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self._size} at lambda {self.lam:.4g}{', NOT converged' * (not self.converged)}>"
        )

    def _repr_html_(self) -> str:
        return self.summary(max_rows=20).as_html()

    def _summarize(
        self, title: str, dropped: int, facts: list[tuple[str, str]], tables: list[Table], notes: list[str]
    ) -> Summary:
        shared = [("Rows used", "unknown" if self.nobs is None else str(self.nobs))]
        shared += [("Rows dropped", str(dropped))] * (dropped > 0)
        shared += [("Penalty", repr(self.penalty).removesuffix("()")), ("Lambda", number(self.lam))]
        certificate = [("Converged", "yes" if self.converged else "NO"), ("KKT violation", f"{self.kkt_violation:.1e}")]
        return Summary(title, [*shared, ("Chosen by", self.chosen_by), *facts, *certificate], tables, notes)


def first_rows(frame: Any, max_rows: int, attribute: str) -> tuple[Any, list[str]]:
    """The top of a table, and a note if there is more."""
    cut = len(frame) > check_count("max_rows", max_rows, 0)
    return frame.iloc[:max_rows], [f"Only the first {max_rows} are listed; {attribute} has them all."] * cut


def warn_of_failures(results: Sequence[Certified]) -> None:
    if failed := [result for result in results if not result.converged]:
        where = f"{len(failed)} of {len(results)} lambdas, the largest being" if len(results) > 1 else "lambda"
        warn_not_converged(
            f"The fit did not converge at {where} {failed[0].lam:.4g}: its KKT violation is "
            f"{failed[0].kkt_violation:.1e}, and tol is {failed[0].tol:.1e}. A larger lambda is easier to solve."
        )


def position_on(results: Sequence[Certified], lam: float) -> int:
    lam = check_number("lam", lam, at_least=0)
    distances = np.abs([result.lam - lam for result in results])
    if distances.min() > 1e-9 * lam:
        raise ValueError(f"lam={lam:g} is not one of the path's lambdas. Use the model's fit({lam:g}).")
    return int(distances.argmin())
