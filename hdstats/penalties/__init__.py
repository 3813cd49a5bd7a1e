"""Penalties. Pass one as ``penalty=``, or its snake-case name for its defaults."""

from hdstats.penalties.base import Penalty
from hdstats.penalties.grouped import Grouped, GroupLasso, GroupMCP, GroupSCAD
from hdstats.penalties.separable import (
    L0,
    MCP,
    SCAD,
    SICA,
    Bridge,
    Concave,
    ElasticNet,
    Lasso,
    Ridge,
    Separable,
    Subset,
)
from hdstats.penalties.slope import SLOPE, GroupSLOPE, Sorted
from hdstats.penalties.staged import AdaptiveLasso, RelaxedLasso, ThresholdedLasso

BY_NAME: dict[str, type[Penalty]] = {
    "subset": Subset,
    "lasso": Lasso,
    "ridge": Ridge,
    "elastic_net": ElasticNet,
    "scad": SCAD,
    "mcp": MCP,
    "bridge": Bridge,
    "l0": L0,
    "sica": SICA,
    "adaptive_lasso": AdaptiveLasso,
    "relaxed_lasso": RelaxedLasso,
    "thresholded_lasso": ThresholdedLasso,
    "group_lasso": GroupLasso,
    "group_scad": GroupSCAD,
    "group_mcp": GroupMCP,
    "slope": SLOPE,
    "group_slope": GroupSLOPE,
}


def as_penalty(penalty: object) -> Penalty | None:
    """Read the ``penalty=`` argument."""
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty.lower() in BY_NAME:
        return BY_NAME[penalty.lower()]()
    raise (ValueError if isinstance(penalty, str) else TypeError)(
        f"penalty must be one of {', '.join(map(repr, BY_NAME))}, an object such as "
        f"hd.penalties.SCAD(a=3.7), or None; not {penalty!r}."
    )


__all__ = [
    "L0",
    "MCP",
    "SCAD",
    "SICA",
    "SLOPE",
    "AdaptiveLasso",
    "Bridge",
    "Concave",
    "ElasticNet",
    "GroupLasso",
    "GroupMCP",
    "GroupSCAD",
    "GroupSLOPE",
    "Grouped",
    "Lasso",
    "Penalty",
    "RelaxedLasso",
    "Ridge",
    "Separable",
    "Sorted",
    "Subset",
    "ThresholdedLasso",
    "as_penalty",
]
