"""A fitted Dantzig selector."""

from dataclasses import dataclass, replace
from typing import NoReturn

from hdstats.penalties import SLOPE, Penalty
from hdstats.report import Summary
from hdstats.results import PenalizedResult


@dataclass(frozen=True, eq=False, repr=False)
class DantzigResult(PenalizedResult):
    """A penalized fit of a linear model, with all of `PenalizedResult` but a path and SLOPE's pattern.

    `stability` selects with the lasso. `tol` is the `kkt_violation` that was allowed.
    """

    tol: float
    _norm: Penalty
    _gap: float

    @property
    def penalty(self) -> Penalty:
        return self._norm

    @property
    def duality_gap(self) -> float:
        """Relative to the objective. `kkt_violation` is the larger of this and the constraint's violation."""
        return self._gap

    @property
    def path(self) -> NoReturn:
        raise AttributeError("The Dantzig selector has no path. Use fit(lam) at each lambda.")

    def summary(self, *, max_rows: int = 100) -> Summary:
        summary, title = super().summary(max_rows=max_rows), f"{self._label} selector"
        return replace(summary, title=title, facts=[*summary.facts, ("Duality gap", f"{self._gap:.1e}")])

    _TUNING_ADVICE = "The Dantzig selector has no other rule."

    @property
    def _sorting(self) -> NoReturn:
        raise AttributeError("The Dantzig selector has no pattern, clusters or sequence.")

    @property
    def _label(self) -> str:
        return "Ordered Dantzig" if isinstance(self._norm, SLOPE) else "Dantzig"
