"""Plots against lambda, which falls from left to right."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.report.axes import FAINT, GREY, Axes, key, literals, plain_log_ticks, prepare, style

_MOST_LINES = 200  # the other coefficients are drawn as the band that holds them


class Estimates(NamedTuple):
    fits: Sequence[tuple[Indices, Floats]]  # for each lambda, positions in `names` and their values
    names: Sequence[str]
    penalized: Mask


def coefficients(
    lambdas: Floats, path: Estimates, label: str, n_labels: int, marked: float | None, ax: Axes | None
) -> Axes:
    """Only the lines drawn are made dense."""
    fits, names, penalized = path
    ax = prepare(ax, width=7.2)
    order = _prominence(fits, penalized, None if marked is None else int(np.argmin(np.abs(lambdas - marked))))
    drawn, rest = np.split(order, [max(_MOST_LINES, n_labels)])
    values, band = np.zeros((len(fits), len(drawn))), np.zeros((len(fits), 2))
    for position, (columns, estimates) in enumerate(fits):
        row = np.zeros(len(names))
        row[columns] = estimates
        values[position], band[position] = row[drawn], (row[rest].min(initial=0), row[rest].max(initial=0))

    marker = "o" if len(lambdas) == 1 else None
    handles: list[Any] = [
        ax.plot(lambdas, line, linewidth=1.4, zorder=3, marker=marker, **style(position))[0]
        for position, line in enumerate(values.T[:n_labels])
    ]
    labels = literals(names[column] for column in drawn[:n_labels])
    if len(drawn) > n_labels:
        handles.append(ax.plot(lambdas, values[:, n_labels:], color="0.7", linewidth=0.5, marker=marker)[0])
        labels.append(f"{len(drawn) - n_labels:,} others")
    if rest.size:
        handles.append(ax.fill_between(lambdas, *band.T, color="0.88", linewidth=0))
        labels.append(f"range of {len(rest):,} more")
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_ylabel(label)
    _finish(ax, lambdas, marked, handles, labels)
    return ax


def variances(frame: pd.DataFrame, marked: float | None, ax: Axes | None) -> Axes:
    ax, lambdas = prepare(ax), frame.index.to_numpy()
    marker = "o" if len(lambdas) == 1 else None
    handles = [ax.plot(lambdas, line, marker=marker, **style(k))[0] for k, line in enumerate(frame.to_numpy().T)]
    ax.set(ylabel="variance", ylim=(0, None))
    _finish(ax, lambdas, marked, handles, literals(frame.columns))
    return ax


def tuning(
    frame: pd.DataFrame, rule: str, chosen: int, sizes: Sequence[int] | None, counted: str, ax: Axes | None
) -> Axes:
    """Scores, with any standard errors. `sizes`, the numbers of `counted` selected, go along the top."""
    ax, lambdas, scores = prepare(ax), frame.index.to_numpy(), frame["score"].to_numpy()
    shown = np.isfinite(scores)
    shown[chosen] = True
    if "std err" in frame:
        errors = frame["std err"].to_numpy()
        ax.errorbar(lambdas[shown], scores[shown], errors[shown], fmt="none", ecolor=FAINT, elinewidth=1, zorder=1)
    ax.plot(lambdas[shown], scores[shown], "o-", color="C0", markersize=2.5, linewidth=0.8)
    ax.plot(lambdas[chosen], scores[chosen], "o", color="C3", markersize=6)
    ax.set_ylabel(f"loss ± standard error\n{rule}" if "std err" in frame else rule)
    _finish(ax, lambdas[shown], lambdas[chosen], [], [], outside=False)
    if sizes is not None and (positions := np.flatnonzero(shown & (lambdas > 0))).size:
        logs = np.log(lambdas[positions])
        nearest = np.abs(logs - np.linspace(logs[0], logs[-1], 9)[:, None]).argmin(axis=1)
        ticks, top = positions[np.unique(nearest)], ax.secondary_xaxis("top")
        top.set_xticks(lambdas[ticks], [str(sizes[position]) for position in ticks])
        top.minorticks_off()
        top.set_xlabel(f"{counted} selected")
    return ax


def _prominence(fits: Sequence[tuple[Indices, Floats]], penalized: Mask, marked: int | None) -> Indices:
    """The penalized columns ever in use: those of the marked fit, then the longest in use, then the largest."""
    counts, sizes, chosen = np.zeros((3, len(penalized)))
    for position, (columns, estimates) in enumerate(fits):
        counts[columns] += estimates != 0
        sizes[columns] += np.abs(estimates)
        chosen[columns] += (estimates != 0) & (position == marked)
    order = np.lexsort((-sizes, -counts, -chosen))
    return order[(penalized & (counts > 0))[order]]


def _finish(
    ax: Axes, lambdas: Floats, marked: float | None, handles: list[Any], labels: list[str], outside: bool = True
) -> None:
    if marked is not None:
        handles = [*handles, ax.axvline(marked, color=GREY, linestyle="--", linewidth=1)]
        labels, lambdas = [*labels, f"chosen λ = {marked:.3g}"], np.append(lambdas, marked)
    positive = lambdas[lambdas > 0]
    if len(positive) == len(lambdas):
        margin = max((positive.max() / positive.min()) ** 0.025, 1.05)
        ax.set(xscale="log", xlim=(margin * positive.max(), positive.min() / margin))
        plain_log_ticks(ax.xaxis, positive.min(), positive.max())
    else:  # linear below the smallest positive lambda, so that 0 has a place
        smallest = positive.min() if positive.size else 1.0
        ax.set_xscale("symlog", linthresh=smallest, linscale=0.3)
        ax.set_xlim(1.05 * positive.max(initial=smallest), -0.05 * smallest)
    ax.set_xlabel("λ")
    key(ax, handles, labels, outside=outside)
