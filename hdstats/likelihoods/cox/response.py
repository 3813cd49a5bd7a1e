"""Times to an event."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import Cells, Response, ResponseCoding, quote
from hdstats.design.subjects import Labels, Subjects

_SAME_TIME = 1e-10  # times that differ by less than this share of their size are ties, parted by rounding
_MANY_STRATA, _SMALL_STRATUM = 20, 10
_LAST_NAME = re.compile(r".*[(,=]\s*([\w.]+|`[^`]*`)\s*\)")


@dataclass(frozen=True, kw_only=True)
class Survival(Response):
    """A row is at risk after `start` and until y, when it has an `event` (1) or is censored (0)."""

    event: Floats
    start: Floats | None = None
    stratum: Indices | None = None
    strata_levels: Subjects | None = None

    absorbs_intercept = True

    @property
    def codes(self) -> Indices:
        """Each row's stratum."""
        return np.zeros(len(self.y), dtype=np.intp) if self.stratum is None else self.stratum

    @property
    def keys(self) -> list[Floats]:
        return [self.y, self.event, *([] if self.start is None else [self.start])]

    @property
    def n_absorbed(self) -> int:
        """One for each stratum, or all its rows if it has no event."""
        return int(np.where(np.bincount(self.codes, self.event) > 0, 1, np.bincount(self.codes)).sum())

    @property
    def n_continued(self) -> int:
        """Each interval that starts where another stops."""
        if self.start is None:
            return 0
        values, positions = np.unique(np.append(self.start, self.y), return_inverse=True)
        starts, stops = (np.bincount(each, minlength=len(values)) for each in np.split(positions, 2))
        return int(np.minimum(starts, stops).sum())

    @cached_property
    def matched_sets(self) -> Indices | None:
        """The strata, if they are many and small."""
        codes, sizes = np.unique(self.codes, return_inverse=True, return_counts=True)[1:]
        return codes if len(sizes) >= _MANY_STRATA and np.median(sizes) <= _SMALL_STRATUM else None

    def unit_share(self, clusters: Indices, freq_weights: Floats) -> float:
        """Only events can repeat each other: a subject's intervals without one add nothing twice."""
        return len(np.unique(clusters[self.event > 0])) / float(freq_weights @ self.event)

    def take(self, rows: Indices) -> Self:
        start = None if self.start is None else self.start[rows]
        stratum = None if self.stratum is None else self.stratum[rows]
        return replace(super().take(rows), event=self.event[rows], start=start, stratum=stratum)

    def effective_size(self, weights: Floats) -> float:
        """The events. Sampling weights, which are not whole numbers, add none."""
        return float(weights @ self.event if np.array_equal(weights, np.rint(weights)) else self.event.sum())

    def strata(self, units: Indices) -> Indices:
        """Those with an event, and the others."""
        return (np.bincount(units, self.event) > 0).astype(np.intp)

    def check_folds(self, folds: Iterable[Floats]) -> None:
        if np.count_nonzero([fold @ self.event for fold in folds]) < 2:
            raise ValueError("Cross-validation needs events in at least two folds, but all lie in one.")


@dataclass(frozen=True)
class SurvivalCoding(ResponseCoding):
    """Reads the columns (time, event) or (start, stop, event). Events are coded 0/1 or 1/2, as R's Surv reads them."""

    censored: float | None = None  # the code of an earlier fit

    n_columns = 3
    kind = Survival
    takes_strata = True

    def stratified(self, response: Response, variables: Sequence[Labels]) -> Response:
        assert isinstance(response, Survival)
        levels, codes = Subjects.find(variables)
        return replace(response, stratum=np.ascontiguousarray(codes), strata_levels=levels)

    def _code(self, name: str, values: Cells) -> tuple[Response, Self]:
        if values.ndim == 1:
            raise ValueError(f"A Cox model needs times and events. Write the response as Surv({name}, event).")
        times, status = _with_ties(values[:, :-1]), values[:, -1]
        start, stop = times[:, 0].copy() if times.shape[1] == 2 else None, times[:, -1].copy()
        censored = self._censored(name, status)
        _check_times(name, start, stop)
        return Survival(name, stop, event=status - censored, start=start), replace(self, censored=censored)

    def _censored(self, name: str, status: Floats) -> float:
        codes, found = np.unique(status), _LAST_NAME.fullmatch(name)
        column = found[1] if found and not found[1].isdecimal() else "status"
        censored = float(codes[-1] == 2) if self.censored is None else self.censored
        if not np.isin(codes - censored, (0, 1)).all():
            listed = quote([int(each) if each.is_integer() else each for each in codes.tolist()])
            advice = f"Say which is the event, as in {column} == {codes[-1]:g}; the others then count as censored."
            if len(codes) > 10:
                advice = "The time comes first, as in Surv(time, event)."
            allowed = (
                "0/1, 1/2 or False/True" if self.censored is None else f"{censored:g}/{censored + 1:g} as in the fit"
            )
            raise ValueError(f"The events of {name!r} have the codes {listed}, but must be {allowed}. {advice}")
        if codes[-1] == censored:
            raise ValueError(
                f"{name!r} has no events: every row is censored. Write the event as a condition that holds for the "
                f"rows that had it, such as {column} == 2."
            )
        return censored


def _with_ties(times: Floats) -> Floats:
    """Each run of times that differ only by rounding takes the value of its first."""
    values, positions = np.unique(times, return_inverse=True)
    is_first = np.append(True, np.diff(values) > _SAME_TIME * np.abs(values[1:]))
    return values[is_first][np.cumsum(is_first) - 1][positions].reshape(times.shape)


def _check_times(name: str, start: Floats | None, stop: Floats) -> None:
    if start is None and stop.min() < 0:
        raise ValueError(
            f"{name!r} has negative times in {np.sum(stop < 0):,} of its rows, down to {stop.min():g}. Correct them, "
            "or make them missing."
        )
    if start is not None and (wrong := stop <= start).any():
        first = wrong.argmax()
        raise ValueError(
            f"{name!r} has a stop that is not after its start in {wrong.sum():,} of its rows, first ({start[first]:g}, "
            f"{stop[first]:g}]. Write Surv(start, stop, event), and correct or leave out the rows with stop <= start."
        )
