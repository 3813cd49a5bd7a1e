"""Plots that need no fit. The others are methods of results and paths."""

from collections.abc import Sequence

import numpy as np

from hdstats._checks import check_number
from hdstats.penalties import Penalty, Separable, as_penalty
from hdstats.report.axes import FAINT, Axes, key, literals, prepare

__all__ = ["penalty_shapes"]

_DASHES = ("-", "--", "-.", ":")  # the curves often coincide


def penalty_shapes(
    penalties: str | Penalty | Sequence[str | Penalty] = ("lasso", "scad", "mcp"),
    *,
    kind: str = "value",
    lam: float = 1.0,
    limit: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw penalties of one coefficient, and return the matplotlib axes.

    Parameters
    ----------
    penalties : name, penalty, or a list of them
        Each must act on one coefficient at a time, which group, sorted and staged penalties do not.
    kind : {"value", "threshold"}
        The penalty P(|b|), or its thresholding rule: the b that minimizes (z - b)^2 / 2 + P(|b|), against z.
    lam : float
    limit : float, optional
        The horizontal axis runs from -limit to limit. By default 5 lam.
    ax : matplotlib axes, optional
    """
    if kind not in ("value", "threshold"):
        raise ValueError(f"kind must be 'value' or 'threshold', not {kind!r}.")
    lam = check_number("lam", lam, above=0)
    limit = 5 * lam if limit is None else check_number("limit", limit, above=0)
    grid, curves, names = np.arange(-500, 501) * limit / 500, [], []
    for given in penalties if isinstance(penalties, list | tuple) else [penalties]:
        penalty = as_penalty(given)
        if not isinstance(penalty, Separable):
            raise ValueError(f"{given!r} is not a function of one coefficient, so it has no shape to draw.")
        shape = penalty.shape()
        if kind == "value":
            curves.append(np.array([shape.evaluate(abs(t), lam)[0] if t else 0.0 for t in grid]))
        else:
            curves.append(np.sign(grid) * [shape.proximal_step(abs(z), 1.0, lam) for z in grid])
        names.append(type(penalty).__name__ if repr(penalty).startswith("<") else repr(penalty).removesuffix("()"))
    ax = prepare(ax)
    if kind == "threshold":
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
