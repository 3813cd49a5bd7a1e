"""The plot of marginal means."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.report.axes import Axes, key, literal, literals, prepare, style

_MOST_TICKS = 12
_MARKERS = "osD^v"


class Axis(NamedTuple):
    name: str
    levels: Sequence[str]
    numbers: Sequence[float] | None  # where the levels lie, if they are numbers
    order: Sequence[int]  # or else their positions, from left to right


def means(
    values: Floats, axis: Axis, levels: Indices, groups: Sequence[str], legend: str, label: str, ax: Axes | None
) -> Axes:
    """`values` has the estimates and their two limits as rows. Each lies at one of the `levels`, in one of `groups`."""
    ax, names = prepare(ax), list(dict.fromkeys(groups))
    places = np.argsort(axis.order).astype(float) if axis.numbers is None else np.array(axis.numbers, dtype=float)
    gap = min(np.diff(np.sort(places)), default=1.0)
    step = min(0.5 * gap / len(names), 0.025 * max(np.ptp(places), gap))  # so that intervals do not hide each other
    is_curve = axis.numbers is not None and len(places) > _MOST_TICKS
    handles = []
    for position, name in enumerate(names):
        rows = np.flatnonzero(np.array(groups) == name)
        rows = rows[np.argsort(places[levels[rows]])]
        x, look = places[levels[rows]], style(position)
        estimates, lower, upper = np.where(np.isfinite(values[:, rows]), values[:, rows], np.nan)
        if is_curve:
            ax.fill_between(x, lower, upper, color=look["color"], alpha=0.2, linewidth=0)
        else:
            x = x + step * (position - (len(names) - 1) / 2)
            ax.vlines(x, lower, upper, color=look["color"], linewidth=1.3)
            look |= {"marker": _MARKERS[position % len(_MARKERS)], "markersize": 5}
            if axis.numbers is None and len(names) == 1:
                look["linestyle"] = "none"
        handles += ax.plot(x, estimates, linewidth=1.3, **look)
    if not is_curve:
        ticks = literals(axis.levels)
        is_crowded = sum(map(len, ticks)) + 2 * len(ticks) > 60
        order = np.argsort(places)
        ax.set_xticks(
            places[order],
            [ticks[k] for k in order],
            rotation=40 if is_crowded else 0,
            ha="right" if is_crowded else "center",
        )
        ax.set_xlim(places.min() - 0.4 * gap, places.max() + 0.4 * gap)
    ax.set(xlabel=literal(axis.name), ylabel=label.replace("$", r"\$"))
    if legend:
        key(ax, handles, literals(names), title=literal(legend))
    return ax
