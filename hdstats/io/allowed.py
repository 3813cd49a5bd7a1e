"""What the code of a formula may do when it comes from a file.

It can name only its own bindings, and take only listed attributes. None of those leads to a module, a class's
internals or a file, or looks up a method by a string as pandas' ``agg`` does. Entries may be added, but never removed:
saved files rest on them.
"""

import ast
import builtins
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hdstats.formula.functions import FUNCTIONS

_NUMPY = """
    all amax amin any append arange argmax argmin around array asarray average bool_ clip column_stack concatenate
    count_nonzero datetime64 digitize dot float32 float64 full full_like hstack int32 int64 interp isclose isin linspace
    max mean median min nan_to_num nanmax nanmean nanmedian nanmin nanstd ones ones_like outer percentile piecewise
    polyval prod ptp quantile ravel round searchsorted select sinc stack std sum take timedelta64 transpose var vstack
    where zeros zeros_like
"""
_PYTHON = "abs all any bool dict float int len list max min pow range round sorted str sum tuple zip"
_CONTRASTS = "SAS custom diff helmert poly sum treatment"
_ATTRIBUTES = """
    T abs add all any array astype between clip div divide dot eq fillna floordiv ge get gt iloc isin isna isnull le loc
    lt map mask max mean median min mod mul multiply ne notna notnull pow prod quantile ravel reduce replace reshape
    round shape size std sub subtract sum to_list to_numpy tolist truediv values var where
    cat categories codes
    str capitalize casefold contains count endswith extract find fullmatch isalpha isdigit isnumeric len lower lstrip
    match removeprefix removesuffix rsplit rstrip slice split startswith strip title upper zfill
    dt date day day_name day_of_week day_of_year dayofweek dayofyear days days_in_month hour is_leap_year isocalendar
    minute month month_name normalize quarter second seconds strftime to_period total_seconds week weekday year
"""

LIBRARY: dict[str, Callable[..., Any]] = {
    **{name: function for name, function in FUNCTIONS.items() if callable(function) and name not in ("Q", "contr")},
    **{f"np.{name}": function for name, function in vars(np).items() if isinstance(function, np.ufunc)},
    **{f"np.{name}": getattr(np, name) for name in _NUMPY.split()},
    "np.linalg.norm": np.linalg.norm,
    **{f"pd.{name}": getattr(pd, name) for name in ("cut", "isna", "notna", "to_numeric")},
    **{f"contr.{name}": getattr(FUNCTIONS["contr"], name) for name in _CONTRASTS.split()},
    **{name: getattr(builtins, name) for name in _PYTHON.split()},
}
ATTRIBUTES = frozenset(_ATTRIBUTES.split())

_SYNTAX = (
    *(ast.Expression, ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.Subscript, ast.Slice),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Starred),
    *(ast.Lambda, ast.arguments, ast.arg, ast.ListComp, ast.GeneratorExp, ast.comprehension),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_KEYWORDS_REFUSED = ("engine", "inplace", "out")


class NotAllowedError(ValueError):
    """Its message names a piece of code, as in "the attribute 'to_csv'"."""


def _import_nothing(*arguments: object, **options: object) -> None:
    """NumPy's C code finds its own, loaded, modules through the `__import__` of whichever frame called it."""


def without_builtins(bindings: Mapping[str, Any]) -> dict[str, Any]:
    """A scope for `eval`."""
    return {**bindings, "__builtins__": {"__import__": _import_nothing}}


def local_names(tree: ast.AST) -> set[str]:
    """The arguments of lambdas, and the variables of comprehensions."""
    arguments = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return arguments | {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def check_code(code: str, inputs: Collection[str], bindings: Mapping[str, Any]) -> None:
    """Raise `NotAllowedError` unless the code is harmless in `without_builtins(bindings)`, with columns as `inputs`."""
    tree = ast.parse(code, mode="eval")
    bound, local = {*inputs, *bindings}, local_names(tree)
    for name in sorted(bound | local):
        if name.startswith("__") or (name in bound and name in local) or (name in inputs and name in bindings):
            raise NotAllowedError(f"the name {name!r}")
    applies = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call) and _applies(node, bindings)}
    for node in ast.walk(tree):
        if not isinstance(node, _SYNTAX):
            raise NotAllowedError(f"the syntax {type(node).__name__}")
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            raise NotAllowedError("an assignment")
        if isinstance(node, ast.Name) and node.id not in bound and node.id not in local:
            raise NotAllowedError(f"the name {node.id!r}")
        if isinstance(node, ast.Attribute) and node.attr not in ATTRIBUTES and node not in applies:
            raise NotAllowedError(f"the attribute {node.attr!r}")
        if isinstance(node, ast.keyword) and (node.arg is None or node.arg[0] == "_" or node.arg in _KEYWORDS_REFUSED):
            raise NotAllowedError(f"the keyword {node.arg or '**'!r}")


def _applies(call: ast.Call, bindings: Mapping[str, Any]) -> bool:
    """Whether this is ``x.apply(function)``. Given a string, pandas would call any method of that name."""
    if not (isinstance(call.func, ast.Attribute) and call.func.attr == "apply" and call.args):
        return False
    first = call.args[0]
    return isinstance(first, ast.Lambda) or (isinstance(first, ast.Name) and callable(bindings.get(first.id)))
