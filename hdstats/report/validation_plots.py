"""Plots of out-of-fold predictions."""

from collections.abc import Mapping

import numpy as np

from hdstats._typing import Floats
from hdstats.report.axes import FAINT, GREY, MANY_POINTS, Axes, key, literal, prepare, style

_MOST_BINS, _ROWS_PER_BIN = 10, 10


def side_by_side() -> tuple[Axes, Axes]:
    left = prepare(None, width=8.8, height=4.2)
    grid = left.figure.add_gridspec(1, 2)
    left.set_subplotspec(grid[0])
    right = left.figure.add_subplot(grid[1])
    right.spines[["top", "right"]].set_visible(False)
    return left, right


def roc(rates: Floats, curves: Mapping[str, Floats], ax: Axes | None) -> Axes:
    ax = prepare(ax, width=4.4, height=4.2)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    lines = [
        ax.plot(np.append(0, rates), np.append(0, curve), **style(k))[0] for k, curve in enumerate(curves.values())
    ]
    ax.set(xlabel="1 - specificity", ylabel="sensitivity")
    key(ax, lines, list(curves), outside=False, loc="lower right")
    return ax


def calibration(predicted: Floats, observed: Floats, weights: Floats, response: str, ax: Axes | None) -> Axes:
    """The rows, and their means in bins of about equal size. Tied predictions share a bin."""
    ax = prepare(ax, width=4.4, height=4.2)
    ax.scatter(predicted, observed, s=10, color=FAINT, linewidths=0, rasterized=len(observed) > MANY_POINTS)
    n_bins = int(np.clip(len(observed) // _ROWS_PER_BIN, 2, _MOST_BINS))
    edges = np.quantile(predicted, np.linspace(0, 1, n_bins + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    x, y = (np.bincount(bins, weights * each) / np.bincount(bins, weights) for each in (predicted, observed))
    ideal = ax.axline((x[0], x[0]), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel="predicted out of fold", ylabel=f"observed {literal(response)}")
    lines = [*ax.plot(x, y, marker="o", markersize=4, **style(0)), ideal]
    key(ax, lines, ["binned mean", "perfect calibration"], outside=False, loc="best")
    return ax
