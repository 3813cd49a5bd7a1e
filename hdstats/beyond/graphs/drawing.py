"""The plot of a network."""

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices
from hdstats.report.axes import GREY, MANY_POINTS, Axes, key, literals, prepare


def network(edges: pd.DataFrame, n_variables: int, n_labels: int, ax: Axes | None) -> Axes:
    """Variables without an edge are counted, not drawn."""
    ax = prepare(ax, width=7.2, height=5.6)
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    codes, names = pd.factorize(edges[["source", "target"]].to_numpy().ravel(), sort=True)
    ends, strengths = codes.reshape(-1, 2), edges["partial_correlation"].to_numpy()
    if len(edges):
        places, degrees = _spring_layout(ends, len(names)), np.bincount(codes)
        widths = 0.4 + 2.6 * np.abs(strengths) / np.abs(strengths).max()
        colours, many = np.where(strengths > 0, "C0", "C3").tolist(), len(edges) > MANY_POINTS
        ax.add_collection(LineCollection(list(places[ends]), colors=colours, linewidths=widths, rasterized=many))
        ax.scatter(places[:, 0], places[:, 1], s=np.clip(2000 / len(names), 4, 40), color=GREY, zorder=3)
        hubs = np.argsort(-degrees, kind="stable")[:n_labels]
        for node, label in zip(hubs, literals(names[hubs]), strict=True):
            ax.annotate(label, places[node], (4, 4), textcoords="offset points", fontsize="small")
        handles = [Line2D([], [], color=colour) for colour in ("C0", "C3")]
        key(ax, handles, ["positive", "negative"], title="partial correlation")
    ax.set(xticks=[], yticks=[])
    hidden = n_variables - len(names)
    ax.set_xlabel(f"{len(edges):,} edges" + (f"; {hidden:,} variables without one are not shown" if hidden else ""))
    ax.spines[:].set_visible(False)
    return ax


def _spring_layout(ends: Indices, count: int) -> Floats:
    """Nodes repel each other and edges pull (Fruchterman and Reingold 1991). Gravity keeps the components near."""
    places = np.sqrt(count) * np.random.default_rng(0).uniform(-1, 1, (count, 2)) @ [1, 1j]
    for reach in np.geomspace(np.sqrt(count), 0.02, 300 if count <= 300 else 60):
        apart = places[:, None] - places
        force = (apart / (apart.real**2 + apart.imag**2 + 1e-9)).sum(axis=1) - 0.3 * places
        along = places[ends[:, 0]] - places[ends[:, 1]]
        np.subtract.at(force, ends[:, 0], along * np.abs(along))
        np.add.at(force, ends[:, 1], along * np.abs(along))
        places = places + force * reach / np.maximum(np.abs(force), reach)
    return np.column_stack([places.real, places.imag])
