"""The parts of an expression that sum up the data, such as the ``x.mean()`` of ``x - x.mean()``."""

import ast
from typing import Any

import numpy as np
import pandas as pd


def hoist_summaries(python: str, scope: dict[str, Any], columns: set[str], n_rows: int) -> tuple[str, dict[str, Any]]:
    """The code with a name in place of each summary of the ``columns``, and the values of those names."""
    hoister = _Hoister(scope, columns, n_rows)
    whole = ast.parse(python, mode="eval").body
    return ast.unparse(hoister.generic_visit(whole)), hoister.summaries


class _Hoister(ast.NodeTransformer):
    """Tries the parts from the outside in, so that of ``x[x > 0].mean()`` only the mean is kept."""

    def __init__(self, scope: dict[str, Any], columns: set[str], n_rows: int) -> None:
        self.scope, self.columns, self.n_rows = scope, columns, n_rows
        self.summaries: dict[str, Any] = {}

    def visit(self, node: ast.AST) -> ast.AST:
        if _counts_rows(node) or not any(getattr(part, "id", None) in self.columns for part in ast.walk(node)):
            return node
        if not isinstance(node, ast.Call | ast.BinOp | ast.Subscript | ast.Attribute):
            return self.generic_visit(node)
        try:
            with np.errstate(all="ignore"):
                value = eval(ast.unparse(node), self.scope)
        except Exception:  # it needs a lambda's argument, say; an error in the whole is reported when that is run
            return self.generic_visit(node)
        if not self._is_summary(value):
            return self.generic_visit(node)
        name = f"_summary_{len(self.summaries)}"
        self.summaries[name] = value
        return ast.Name(name)

    def _is_summary(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            return len(value) != self.n_rows and all(map(self._is_summary, value))
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame | pd.Index):
            return self.n_rows not in value.shape
        return pd.api.types.is_scalar(value)


def _counts_rows(node: ast.AST) -> bool:
    """Whether this is ``len(x)``, ``x.size`` or ``x.shape[0]``, which must follow new data to size a vector."""
    if isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Call):
        return getattr(node.func, "id", None) == "len"
    return isinstance(node, ast.Attribute) and node.attr in ("shape", "size")
