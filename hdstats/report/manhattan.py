"""The Manhattan plot."""

import numpy as np
import pandas as pd

from hdstats.report.axes import Axes, prepare

_LABELLED = 12


def plot_manhattan(markers: pd.DataFrame, clumps: dict[str, list[str]], ax: Axes | None = None) -> Axes:
    """Each marker's -log10 p along the chromosomes, which lie end to end in the order of the file."""
    ax = prepare(ax, 10, 3.6)
    codes, chromosomes = pd.factorize(markers["chromosome"])
    # A file without positions is drawn in its own order.
    places = markers["position"] if markers["position"].nunique() > 1 else markers.groupby(codes).cumcount()
    places = places - places.groupby(codes).transform("min")
    lengths = places.groupby(codes).max().to_numpy(dtype=float) + 1
    starts = np.append(0, np.cumsum(lengths + lengths.sum() / 300)[:-1])
    x, y = places + starts[codes], -np.log10(markers["p-value"].clip(lower=1e-300))
    for parity, colour in enumerate(("0.45", "0.7")):
        ax.plot(x[codes % 2 == parity], y[codes % 2 == parity], ".", color=colour, markersize=2, rasterized=True)
    members, leaders = [name for clump in clumps.values() for name in clump], list(clumps)
    ax.plot(x[members], y[members], ".", color="C0", markersize=4, label="in a discovered clump")
    ax.plot(x[leaders], y[leaders], "D", color="C3", markersize=4, label="its leading marker")
    for name in y[leaders].nlargest(_LABELLED).index:
        ax.annotate(name, (x[name], y[name]), (4, 2), textcoords="offset points", fontsize="x-small", parse_math=False)
    ax.set_xticks(starts + lengths / 2, list(chromosomes), fontsize="small", parse_math=False)
    ax.set(xlabel="chromosome", ylabel="−log10 p", ylim=(0, 1.12 * max(y.max(), 1)), xmargin=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    if leaders:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    return ax
