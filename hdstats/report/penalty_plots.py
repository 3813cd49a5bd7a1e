"""Plots of penalties' shapes."""

from collections.abc import Sequence

from hdstats._typing import Floats
from hdstats.report.axes import FAINT, Axes, key, literals, prepare

_DASHES = ("-", "--", "-.", ":")  # the curves often coincide


def shapes(grid: Floats, curves: Sequence[Floats], names: Sequence[str], thresholding: bool, ax: Axes | None) -> Axes:
    ax = prepare(ax)
    if thresholding:
        ax.plot(grid[[0, -1]], grid[[0, -1]], color=FAINT, linewidth=0.8)
        ax.set(xlabel="unpenalized estimate", ylabel="penalized estimate")
    else:
        ax.set(xlabel="standardized coefficient", ylabel="penalty")
    handles = [
        ax.plot(grid, curve, color=f"C{position % 10}", linestyle=_DASHES[position % len(_DASHES)])[0]
        for position, curve in enumerate(curves)
    ]
    key(ax, handles, literals(names))
    return ax
