"""A formula's expressions, bound again as those of a saved file are. No part of one is run here."""

import ast
import math
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from hdstats.formula.code import parse_python
from hdstats.formula.expressions import Expression, Input
from hdstats.formula.functions import FUNCTIONS
from hdstats.io.allowed import LIBRARY, local_names
from hdstats.io.expressions import rebound
from hdstats.io.record import Fields, Record
from hdstats.io.release_0_1 import data
from hdstats.io.release_0_1.stored import Builder, Builders, Stored, called

_NAMED = "formula.expressions._Named"  # a module, or one of the formula functions
_RENAMED = {"factor": "C", "numpy": "np", "pandas": "pd"}  # `factor` was another name of `C`
_CONSTANTS = {
    **{f"np.{name}": getattr(np, name) for name in ("e", "euler_gamma", "inf", "nan", "newaxis", "pi")},
    **{f"math.{name}": getattr(math, name) for name in ("e", "inf", "nan", "pi", "tau")},
    **{name: FUNCTIONS[name] for name in ("FALSE", "TRUE")},
}
_BY_PICKLED_NAME = {
    **{f"{getattr(each, '__module__', '')}.{getattr(each, '__name__', '')}": name for name, each in LIBRARY.items()},
    **{f"numpy._core._multiarray_umath.{name[3:]}": name for name in LIBRARY if name.startswith("np.")},
    "scipy.special._ufuncs.expit": "plogis",
    "scipy.special._ufuncs.logit": "qlogis",
}
_ALSO_OURS = {"scipy.special.expit": "plogis", "scipy.special.logit": "qlogis"}


def library_function(old: Any) -> str | None:
    """The entry of the allow-list that a pickled function is, if any."""
    return _BY_PICKLED_NAME.get(old.name) if isinstance(old, type) else None  # type: ignore[attr-defined]


def _expression(build: Builder, old: Stored) -> Expression:
    label, inputs, numeric, factor_of = build.get(old, "label", "inputs", "was_numeric", "factor_of")
    tree = ast.parse(old.state["python"], mode="eval")
    binder = _Binder(build, old, _written_names(label, tree.body), {*inputs, *local_names(tree)})
    expression = Expression(label, ast.unparse(binder.visit(tree)), inputs, was_numeric=numeric, factor_of=factor_of)
    return rebound(expression, Record(binder.bindings), build.functions)


def _written_names(label: str, code: ast.expr) -> dict[str, str]:
    """What the formula calls each name in the code. The label has the same syntax tree, with the user's names."""
    names = {}
    with suppress(ValueError):
        pairs: list[tuple[ast.AST, ast.AST]] = [(code, parse_python(label)[0])]
        for ours, theirs in pairs:
            if isinstance(ours, ast.Name) and isinstance(theirs, ast.Name):
                names[ours.id] = theirs.id
            elif type(ours) is type(theirs):
                pairs += zip(ast.iter_child_nodes(ours), ast.iter_child_nodes(theirs), strict=False)
    return names


class _Binder(ast.NodeTransformer):
    """Turns each old object, with any attributes that lead on to a function, into a binding of the new format."""

    def __init__(self, build: Builder, old: Stored, written: dict[str, str], varying: set[str]) -> None:
        self.build = Builder(data.BUILDERS, build.functions, build.foreign)  # code must not reach our own objects
        self.objects, self.states, self.written, self.varying = (
            old.state["objects"],
            old.state["states"],
            written,
            varying,
        )
        self.bindings: Fields = {}

    def visit(self, node: ast.AST) -> ast.AST:
        root, attributes = node, list[str]()
        while isinstance(root, ast.Attribute):
            attributes.insert(0, root.attr)
            root = root.value
        if not isinstance(root, ast.Name) or root.id in self.varying:
            return self.generic_visit(node)
        if root.id in self.objects:
            binding, attributes = self._binding(root.id, attributes)
        elif root.id in LIBRARY:  # one of Python's own
            binding = {"function": root.id, "passed": False, "state": None}
        else:
            return node  # which the check will refuse
        bound: ast.expr = ast.Name(name := f"_bound_{len(self.bindings)}")
        self.bindings[name] = binding
        for attribute in attributes:
            bound = ast.Attribute(bound, attribute)
        return bound

    def _binding(self, name: str, attributes: list[str]) -> tuple[Fields, list[str]]:
        """And the attributes that are still to be taken of it."""
        old, state = self.objects[name], self.build(self.states.get(name))
        is_instance_of_data = isinstance(old, Stored) and old.kind in data.BUILDERS
        if is_instance_of_data or not isinstance(old, Stored | type) or getattr(old, "kind", None) == "pandas.NA":
            return self._value(old, attributes)
        self.build.excuse(old)
        fallback = old.name.rpartition(".")[2]  # type: ignore[union-attr]
        if isinstance(old, Stored) and old.kind == _NAMED:
            known = fallback = _RENAMED.get(old.state["name"], old.state["name"])
        else:
            known = library_function(old) or ""
        for k in range(len(attributes) + 1):
            path = ".".join([known, *attributes[:k]])
            if path in _CONSTANTS:
                return {"value": _CONSTANTS[path]}, attributes[k:]
            if (path := _ALSO_OURS.get(path, path)) in LIBRARY:
                return {"function": path, "passed": False, "state": state}, attributes[k:]
        if attributes and isinstance(old, Stored) and isinstance(old.state, dict) and attributes[0] in old.state:
            return self._value(old.state[attributes[0]], attributes[1:])  # as in settings.limit
        return {
            "function": ".".join([self.written.get(name, fallback), *attributes]),
            "passed": True,
            "state": state,
        }, []

    def _value(self, old: Any, attributes: list[str]) -> tuple[Fields, list[str]]:
        value = self.build(old)
        is_labelled = isinstance(value, pd.DataFrame | pd.Series)
        if is_labelled and attributes and attributes[0] in value and not hasattr(type(value), attributes[0]):
            return {"value": value[attributes[0]]}, attributes[1:]  # as in train.age
        return {"value": value}, attributes


BUILDERS: Builders = {"formula.expressions.Expression": _expression, **called({"formula.expressions._Input": Input})}
PARTS = {_NAMED}
