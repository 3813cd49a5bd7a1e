"""Plots of the rows against the fit."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.report.axes import FAINT, GREY, MANY_POINTS, Axes, key, literal, literals, prepare, style

_MOST_IN_BACKGROUND = 300


def residuals(fitted: Floats, values: Floats, label: str, ax: Axes | None) -> Axes:
    ax = prepare(ax, width=5.6)
    _points(ax, fitted, values)
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel="fitted value", ylabel=label)
    if (n_bins := min(int(np.sqrt(len(values)) / 1.5), 25)) >= 3:
        # Tied fitted values share a bin.
        edges = np.quantile(fitted, np.linspace(0, 1, n_bins + 1)[1:-1])
        bins = np.unique(np.searchsorted(edges, fitted), return_inverse=True)[1]
        means = [np.bincount(bins, column) / np.bincount(bins) for column in (fitted, values)]
        key(ax, ax.plot(*means, color="C3", linewidth=1.4), ["binned mean"], outside=False, loc="upper right")
    return ax


def normal_quantiles(values: Floats, label: str, ax: Axes | None) -> Axes:
    ax = prepare(ax, width=4.6)
    expected = special.ndtri((np.arange(len(values)) + 0.5) / len(values))
    _points(ax, expected, np.sort(values))
    # The line goes through the quartiles, as R's does.
    lower, upper = ((special.ndtri(share), np.quantile(values, share)) for share in (0.25, 0.75))
    ax.axline(lower, upper, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel="normal quantile", ylabel=label)
    return ax


def trajectories(
    x: Floats,
    observed: Floats,
    fitted: Floats,
    codes: Indices,
    highlighted: Mapping[int, object],
    names: tuple[str, str, str],
    ax: Axes | None,
) -> Axes:
    """`highlighted` maps subjects' codes to their labels; `names` are those of x, the response and the factor."""
    from matplotlib.collections import LineCollection

    ax, order = prepare(ax), np.lexsort((x, codes))
    rows = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    others = [own for code, own in enumerate(rows) if code not in highlighted]
    background = others[:: 1 + (len(others) - 1) // _MOST_IN_BACKGROUND] if others else []
    lines = [np.column_stack([x[own], observed[own]]) for own in background]
    ax.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.5, alpha=0.7, zorder=1))
    handles: list[object] = []
    for position, code in enumerate(highlighted):
        own = rows[code]
        dots = ax.plot(x[own], observed[own], "o", markersize=4, color=style(position)["color"])
        line = ax.plot(x[own], fitted[own], linewidth=1.5, marker="_" if len(own) == 1 else None, **style(position))
        handles.append((dots[0], line[0]))
    labels = [f"{literal(names[2])} {label}" for label in literals(highlighted.values())]
    handles += [*ax.plot([], [], "o", markersize=4, color="black"), *ax.plot([], [], color="black", linewidth=1.5)]
    labels += ["observed", "fitted"]
    if background:
        handles += ax.plot([], [], color=FAINT, linewidth=0.8)
        labels.append(f"{len(background)} others, observed")
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    key(ax, handles, labels)
    return ax


def _points(ax: Axes, x: Floats, y: Floats) -> None:
    many = len(x) > MANY_POINTS
    size, alpha = (2, 0.25) if many else (4, 0.6)
    ax.plot(x, y, "o", color="C0", markersize=size, alpha=alpha, markeredgewidth=0, rasterized=many)
