"""Plots of one model for each feature."""

from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.report.axes import FAINT, GREY, MANY_POINTS, Axes, key, literal, literals, prepare, style

_BINS, _FEW_VALUES = 20, 12
_CHARACTERS = 45  # that fit under an axis


def volcano(table: pd.DataFrame, label: str, q: float, n_named: int, ax: Axes | None) -> Axes:
    ax, found = prepare(ax, height=4.8), table["q-value"] <= q
    x, y = table["estimate"], -np.log10(table["p-value"].clip(lower=1e-300))
    options: dict[str, Any] = {"s": 8, "linewidths": 0, "rasterized": len(table) > MANY_POINTS}
    dots = [ax.scatter(x[rows], y[rows], color=colour, **options) for rows, colour in ((~found, FAINT), (found, "C3"))]
    named = y[found].nlargest(n_named).index
    spacing, lowest = 0.04 * y.max(), dict.fromkeys(("left", "right"), np.inf)
    for name, text in zip(named, literals(named), strict=True):  # each name stands a line or more below the last
        side = "right" if x[name] > 0 else "left"
        lowest[side] = min(y[name], lowest[side] - spacing)
        place = (x[name] - 0.04 * np.copysign(x.abs().max(), x[name]), lowest[side])
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0, "relpos": (side == "right", 0.5)}
        ax.annotate(text, (x[name], y[name]), place, ha=side, va="center", fontsize="x-small", arrowprops=leader)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"estimate of {literal(label)}", ylabel="-log10 p-value")
    key(ax, dots[1:], [f"q ≤ {q:g}: {found.sum():,} of {len(table):,}"], outside=False, loc="best")
    return ax


def pvalues(values: Floats, label: str, ax: Axes | None) -> Axes:
    ax = prepare(ax)
    ax.hist(values, bins=_BINS, range=(0, 1), color=FAINT, edgecolor="white")
    flat = ax.axhline(len(values) / _BINS, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel=f"p-value of {literal(label)}", ylabel="features", xlim=(0, 1))
    key(ax, [flat], ["if no feature had an effect"], outside=False, loc="upper right")
    return ax


def one_feature(rows: pd.DataFrame, x: str, label: str, by: str | None, ax: Axes | None) -> Axes:
    """`rows` has the columns "x", "y" and "by"."""
    ax, is_number = prepare(ax), pd.api.types.is_float_dtype(rows["x"])
    codes, levels = pd.factorize(rows["x"], sort=True)
    rows = rows.assign(x=rows["x"] if is_number else codes)
    groups, dots = rows.groupby("by", observed=True), []
    is_few = len(levels) <= _FEW_VALUES or not is_number
    gap = np.diff(np.unique(rows["x"])).min(initial=np.ptp(rows["x"]) or 1) * is_few  # of which jitter takes a part
    for k, (_, group) in enumerate(groups):
        shift = 0.4 * gap * ((k + 0.5) / len(groups) - 0.5)
        jitter = 0.3 * gap / len(groups) * (np.arange(len(group)) * 0.618 % 1 - 0.5)
        dots.append(
            ax.scatter(group["x"] + shift + jitter, group["y"], s=12, alpha=0.6, linewidths=0, color=style(k)["color"])
        )
        if is_few:
            means = group.groupby("x")["y"].mean()
            line: dict[str, Any] = style(k) | ({} if is_number else {"linestyle": "none"})
            ax.plot(means.index + shift, means, marker="_", markersize=18, markeredgewidth=2, **line)
    if not is_number:
        names = literals(levels)
        is_crowded = len(names) * max(map(len, names)) > _CHARACTERS
        ax.set_xticks(range(len(names)), names, rotation=30 * is_crowded, ha="right" if is_crowded else "center")
    ax.set(xlabel=literal(x), ylabel=literal(label))
    if by is not None:
        key(ax, dots, literals(name for name, _ in groups), title=literal(by))
    return ax
