"""Plots of estimates and of the evidence for them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.report import rounding
from hdstats.report.axes import GREY, MANY_POINTS, Axes, key, literal, literals, plain_log_ticks, prepare
from hdstats.report.layout import Line
from hdstats.report.paper import printable

_MOST_NAMED_SUBJECTS = 60
_LARGEST_LOG = 25.0  # a ratio beyond its exponential is as good as infinite


def forest(frame: pd.DataFrame, label: str, ratios: bool, ax: Axes | None, lines: Sequence[Line] = ()) -> Axes:
    """The columns are estimates and their two limits; `ratios` shows their exponentials.

    `lines` arrange and label the rows, which otherwise go by their names.
    """
    lines = lines or [Line(name, name) for name in frame.index]
    names, frame = _forest_labels(lines), frame.reindex([line.coefficient for line in lines])
    ax = prepare(ax, 5.6 + 0.075 * max(map(len, names)), 0.9 + 0.27 * max(len(frame), 3))
    values, rows = frame.to_numpy(), np.arange(len(frame))
    tested = ~np.isnan(values).any(axis=1)
    seen = np.append(values[tested][np.abs(values[tested]) < (_LARGEST_LOG if ratios else np.inf)], 0)
    margin = 0.06 * (np.ptp(seen) or 1)
    edges = np.array([seen.min() - margin, seen.max() + margin])
    if ratios:
        with np.errstate(over="ignore"):
            values, edges = np.exp(values), np.exp(edges)
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis, *edges)
    estimates, lower, upper = np.clip(values[tested], *edges).T
    ax.axvline(int(ratios), color=GREY, linewidth=0.8, linestyle="--")
    ax.hlines(rows[tested], lower, upper, color="C0", linewidth=1.5)
    ax.plot(estimates, rows[tested], "s", color="C0", markersize=5)
    for limits, edge, arrow in ((lower, edges[0], "<"), (upper, edges[1], ">")):
        if (cut := limits == edge).any():
            ax.plot(limits[cut], rows[tested][cut], arrow, color="C0", markersize=5, clip_on=False)
    ax.set(xlim=edges, ylim=(len(frame) - 0.4, -0.6), xlabel=label)
    ax.set_yticks(rows, names)
    if references := [k for k, line in enumerate(lines) if line.role == "reference"]:
        ax.plot([int(ratios)] * len(references), references, "s", color="C0", markersize=5, markerfacecolor="white")
    if any(line.role == "heading" for line in lines):
        _align_under_headings(ax, lines)
    figures = ax.secondary_yaxis("right")
    texts = [
        line.remark(ratios) if line.coefficient is None else rounding.with_limits(row, ratios=ratios)
        for line, row in zip(lines, values, strict=True)
    ]
    figures.set_yticks(rows, texts, fontsize="small")
    figures.spines["right"].set_visible(False)
    figures.tick_params(length=0)
    return ax


def discoveries(candidates: pd.DataFrame, q: float, n_labels: int, ax: Axes | None) -> Axes:
    """`candidates` holds estimates, evidence and q-values, the strongest first."""
    ax, name = prepare(ax, width=7.2), candidates.columns[1]
    evidence, found = candidates[name].to_numpy(), candidates["q-value"].to_numpy() <= q
    ranks = np.arange(1, len(evidence) + 1)
    if name == "p-value":
        evidence = -np.log10(np.maximum(evidence, 1e-300))
    handles = [
        ax.plot(ranks[rows], evidence[rows], "o", color=color, markersize=size, rasterized=rows.sum() > MANY_POINTS)[0]
        for rows, color, size in ((found, "C3", 5), (~found, GREY, 2.5))
    ]
    labels = [f"discovered at FDR {q:g} ({found.sum():,})", f"not discovered ({(~found).sum():,})"]
    if name == "p-value":
        handles += ax.plot(ranks, -np.log10(ranks / (len(ranks) + 1)), color="C0", linewidth=1, linestyle="--")
        labels.append("expected without any effect")
    for rank, column in zip(ranks[found][:n_labels], literals(candidates.index[found][:n_labels]), strict=True):
        handles += ax.plot([], [], linestyle="none")
        labels.append(f"{rank}. {column}")
    ax.set(xscale="log", xlabel="rank", ylabel=r"$-\log_{10}$ p-value" if name == "p-value" else name)
    plain_log_ticks(ax.xaxis, 1, max(len(ranks), 4))
    key(ax, handles, labels)
    return ax


def sets(probabilities: list[pd.Series], q: float, ax: Axes | None) -> Axes:
    """A bar for each set, in which each member's length is its probability of an effect."""
    ax = prepare(ax, 7.2, 1.2 + 0.4 * max(len(probabilities), 2))
    for row, members in enumerate(probabilities):
        starts = members.cumsum() - members
        ax.barh(row, members, left=starts, color=["C3"] + ["C0"] * (len(members) - 1), edgecolor="white", alpha=0.6)
        for name, start, width in zip(literals(members.index), starts, members, strict=True):
            if width > 0.018 * len(name) and len(members) > 1:
                ax.text(start + width / 2, row, name, ha="center", va="center", fontsize="x-small")
    leads = literals(members.index[0] for members in probabilities)
    sizes = [f" (set of {len(members)})" if len(members) > 1 else "" for members in probabilities]
    ax.set_yticks(range(len(leads)), [lead + size for lead, size in zip(leads, sizes, strict=True)])
    ax.set(xlabel="members' probabilities of an effect, end to end", ylim=(max(len(leads), 1) - 0.4, -0.6))
    ax.set_xlim(0, max([1, *(members.sum() for members in probabilities)]))
    if not probabilities:
        ax.text(0.5, 0.5, f"no set at FDR {q:g}", ha="center", va="center", transform=ax.transAxes)
    return ax


def caterpillar(effects: pd.Series, margins: Floats, label: str, factor: str, ax: Axes | None) -> Axes:
    """Subjects' effects in increasing order, each with its margin on both sides."""
    order, named = np.argsort(effects.to_numpy(), kind="stable"), len(effects) <= _MOST_NAMED_SUBJECTS
    ax = prepare(ax, 5.2, max(3.2, 0.8 + 0.125 * len(effects)) if named else 4.4)
    values, widths, rows = effects.to_numpy()[order], margins[order], np.arange(1, len(effects) + 1)
    many = len(rows) > MANY_POINTS
    lower, upper = values - widths, values + widths
    ax.hlines(rows, lower, upper, color="C0", alpha=0.4, linewidth=1 if named else 0.5, rasterized=many)
    ax.plot(values, rows, "o", color="C0", markersize=3.5 if named else 1.5, rasterized=many)
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel=label, ylabel=literal(factor) + ("" if named else " (rank)"))
    ax.margins(y=0.02)
    if named:
        ax.set_yticks(rows, literals(effects.index[order]), fontsize="x-small")
    return ax


def _forest_labels(lines: Sequence[Line]) -> list[str]:
    """A column's own name may be shortened, but a label is shown whole."""
    raw = [line.label for line in lines if line.label == line.coefficient]
    short = dict(zip(raw, literals(map(printable, raw)), strict=True))
    labels = [short.get(line.label, printable(line.label).replace("$", r"\$")) for line in lines]
    return [f"    {label}" if line.is_indented else label for label, line in zip(labels, lines, strict=True)]


def _align_under_headings(ax: Axes, lines: Sequence[Line]) -> None:
    ticks = ax.get_yticklabels()
    for tick, line in zip(ticks, lines, strict=True):
        tick.set(horizontalalignment="left", fontweight="bold" if line.role == "heading" else "normal")
    widest = max(tick.get_window_extent().width for tick in ticks) * 72 / ax.figure.dpi
    ax.tick_params(axis="y", length=0, pad=widest + 8)
