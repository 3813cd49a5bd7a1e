"""The terms of a survival formula that give no columns: strata() and cluster()."""

import ast
import re
from typing import NamedTuple

from hdstats.formula.code import Code, read_code
from hdstats.formula.syntax import Sum

_CALL = re.compile(r"(strata|cluster)\((.*)\)", re.DOTALL)
_QUOTED = re.compile(r"`[^`]*`")


class Specials(NamedTuple):
    """The variables of each."""

    strata: list[Code | str]
    cluster: list[Code | str]


def take_specials(fixed: Sum) -> Specials:
    """Remove them from the terms."""
    found = Specials([], [])
    for added, node in list(fixed.items):
        if added and isinstance(node, Code) and (call := _CALL.fullmatch(node.source)):
            fixed.items.remove((added, node))
            getattr(found, call[1]).extend(_arguments(node))
    if len(found.cluster) > 1:
        raise ValueError("A formula takes one cluster(), of one variable. Name the largest units that are independent.")
    return found


def _arguments(call: Code) -> list[Code | str]:
    plain = _QUOTED.sub(lambda name: "_" * len(name[0].encode()), call.source)  # the same length, and valid Python
    tree = ast.parse(plain, mode="eval").body
    if not (isinstance(tree, ast.Call) and tree.args) or tree.keywords:
        raise ValueError(f"{call.label!r} should list columns and nothing else, as strata(site, sex) does.")
    return [read_code(call.source.encode()[each.col_offset : each.end_col_offset].decode()) for each in tree.args]
