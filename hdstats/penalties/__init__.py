"""Penalties. Pass one as ``penalty=``, or its snake-case name for its defaults."""

from hdstats.penalties.base import Columns, Penalty
from hdstats.penalties.separable import MCP, SCAD, ElasticNet, Lasso, Ridge, Separable

_BY_NAME: dict[str, type[Penalty]] = {
    "lasso": Lasso,
    "ridge": Ridge,
    "elastic_net": ElasticNet,
    "scad": SCAD,
    "mcp": MCP,
}


def as_penalty(penalty: object) -> Penalty | None:
    """Read the ``penalty=`` argument."""
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    if isinstance(penalty, str) and penalty.lower() in _BY_NAME:
        return _BY_NAME[penalty.lower()]()
    raise (ValueError if isinstance(penalty, str) else TypeError)(
        f"penalty must be one of {', '.join(map(repr, _BY_NAME))}, an object such as "
        f"hd.penalties.SCAD(a=3.7), or None; not {penalty!r}."
    )


__all__ = ["MCP", "SCAD", "Columns", "ElasticNet", "Lasso", "Penalty", "Ridge", "Separable", "as_penalty"]
