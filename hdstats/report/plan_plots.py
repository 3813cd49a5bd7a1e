"""The curves of a study plan."""

import pandas as pd

from hdstats.report.axes import GREY, Axes, key, literal, prepare


def curves(table: pd.DataFrame, q: float, ax: Axes | None) -> Axes:
    ax, sizes, handles = prepare(ax), table.index.to_numpy(), []
    for name, colour in (("power", "C0"), ("FDR", "C3")):
        means, margins = table[name].to_numpy(), 2 * table[f"{name} SE"].to_numpy()
        handles += ax.plot(sizes, means, "o-", color=colour, markersize=4)
        ax.fill_between(sizes, (means - margins).clip(0), (means + margins).clip(None, 1), color=colour, alpha=0.15)
    handles.append(ax.axhline(q, color=GREY, linestyle=":"))
    ax.set(xlabel=literal(table.index.name), ylabel="share", ylim=(-0.02, 1.02))
    key(ax, handles, ["power", "FDR", f"q = {q:g}"], outside=False)
    return ax
