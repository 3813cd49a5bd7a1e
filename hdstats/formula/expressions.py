"""Binding an expression's names to columns, functions and the caller's variables, and evaluating it."""

import ast
import builtins
import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdstats._typing import Indices
from hdstats.design import Table, quote, read_vector, refuse_variant_spellings, suggest
from hdstats.design.cells import as_numbers, distinct_values, is_categorical, is_numeric, observed
from hdstats.design.sheets import why_absent
from hdstats.design.text import refuse_missing_markers, refuse_numbers_as_text
from hdstats.formula.code import Code, parse_python
from hdstats.formula.functions import FACTOR_MAKERS, FACTOR_READERS, FUNCTIONS, SUMMARIES
from hdstats.formula.summaries import hoist_summaries

_ALWAYS_OURS = {"C", "I", "cbind", "factor", "hashed", "is_element"}
_OPTIONS = {"bins", "contrasts", "knots", "levels", "labels", "breaks"}  # never columns, even if as long as the data


class Input(NamedTuple):
    column: str
    as_written: bool  # left in its own dtype and spelling, as inside C(); otherwise numbers are float64


@dataclass(frozen=True)
class _Named:
    """A module or one of our functions, kept by name so that it pickles."""

    name: str
    is_module: bool = False

    def load(self) -> Any:
        return import_module(self.name) if self.is_module else FUNCTIONS[self.name]


@dataclass(eq=False)
class Expression:
    """Code that is ready to run. It learns its state, such as a mean or knots, the first time it does."""

    label: str
    python: str = ""
    inputs: dict[str, Input] = field(default_factory=dict)  # by the name that each has in `python`
    objects: dict[str, Any] = field(default_factory=dict)
    states: dict[str, dict] = field(default_factory=dict)  # of the stateful functions among `objects`
    was_numeric: dict[str, bool] = field(default_factory=dict)
    factor_of: str | None = None  # the column, if this is just C(column, ...)
    may_mix_rows: bool = False  # it calls a method or an unknown function, and is yet to be tried on parts of the data
    only_for: bytes | None = None  # if a row's value does depend on the other rows, the digest of the training inputs
    written: dict[str, str] = field(default_factory=dict)  # what the formula calls each of the caller's `objects`

    def __str__(self) -> str:
        return self.label

    @property
    def variables(self) -> list[str]:
        return [column for column, _ in self.inputs.values()]

    def untrained(self) -> "Expression":
        """A copy that can be tried on any rows without teaching this one."""
        return replace(self, states={name: {} for name in self.states}, was_numeric={})

    def unchecked(self) -> "Expression":
        """A copy that takes text as written: what looks like a slip in a few rows is none if all were accepted."""
        texts = {name: Input(c, True) for name, (c, _) in self.inputs.items() if not self.was_numeric.get(c)}
        return replace(self, inputs=self.inputs | texts)

    def evaluate(self, table: Table, rows: Indices) -> Any:
        """The value on ``rows``, where none of the variables is missing."""
        scope = self._scope(table, rows)
        try:
            with np.errstate(all="ignore"):  # values that are not finite get an error of their own
                return eval(self.python, scope)
        except Exception as error:
            raise ValueError(f"Cannot compute {self.label!r}: {error} ({type(error).__name__}).") from error

    def keep_summaries(self, table: Table, rows: Indices) -> None:
        """Fix parts such as ``x.mean()`` at their values on these rows."""
        self.python, summaries = hoist_summaries(self.python, self._scope(table, rows), set(self.inputs), len(rows))
        self.objects = self.objects | summaries

    def loaded_objects(self) -> dict[str, Any]:
        return {name: value.load() if isinstance(value, _Named) else value for name, value in self.objects.items()}

    def _scope(self, table: Table, rows: Indices) -> dict[str, Any]:
        scope = {name: self._read(source, table, rows) for name, source in self.inputs.items()}
        for name, value in self.loaded_objects().items():
            scope[name] = partial(value, _state=self.states[name]) if name in self.states else value
        return scope

    def _read(self, source: Input, table: Table, rows: Indices) -> pd.Series:
        name = source.column
        values = observed(table[name], rows)
        if source.as_written:
            is_small_integer = values.dtype.kind in "iu" and values.dtype.itemsize < 8
            return pd.Series(values.astype(np.int64) if is_small_integer else values, name=name)
        if self.was_numeric.setdefault(name, is_numeric(values)):
            return pd.Series(as_numbers(name, values, "It was numeric in the fit."), name=name)
        if is_numeric(values):
            raise ValueError(
                f"{name!r} holds numbers ({quote(np.unique(values))}), but did not in the fit. "
                "Give it the type that it had then."
            )
        if values.dtype.kind == "O" and not is_categorical(values):
            distinct = distinct_values(name, values)
            refuse_numbers_as_text(name, distinct)
            refuse_missing_markers(name, distinct)
            refuse_variant_spellings(name, distinct)
        return pd.Series(values, name=name)


Source = str | Expression  # a column's name, or what computes the values


def variables_of(source: Source) -> list[str]:
    return [source] if isinstance(source, str) else source.variables


class Scope:
    """What the names in a formula mean: first the data's columns, then the caller's variables."""

    def __init__(self, table: Table, context: Mapping[str, Any]) -> None:
        self.table, self.context = table, context
        self._expressions: dict[Code, Expression] = {}

    def bind(self, factor: str | Code) -> Source:
        if isinstance(factor, str):
            if factor not in self.table and not self.adopt(factor):
                raise self.unknown(factor)
            return factor
        if factor not in self._expressions:
            self._expressions[factor] = _Binder(self, factor).expression
        return self._expressions[factor]

    def adopt(self, name: str) -> bool:
        """Treat a variable of the caller's as a column, if it has a value for each row."""
        value = self.context.get(name)
        is_sequence = isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))
        if isinstance(value, type | ModuleType) or not is_sequence:
            return False
        if len(value) != len(self.table) and not (  # type: ignore[arg-type]
            isinstance(value, pd.Series) and self.table.index.isin(value.index).all()
        ):
            return False
        if np.ndim(value) > 1:  # type: ignore[arg-type]
            raise ValueError(
                f"{name!r} in the formula is a table of its own, so it could not be looked up in new data. "
                "Put its columns in the data, and name them or use cols()."
            )
        self.table.attach(name, read_vector(repr(name), value, self.table.index))
        return True

    def unknown(self, name: str) -> ValueError:
        names = self.table.names
        split = [column for column in names if not column.isidentifier() and name in re.findall(r"[\w.]+", column)]
        if cause := why_absent(name, self.table.frame):
            advice = cause
        elif split:
            advice = f"For the column {split[0]!r}, write `{split[0]}` with the backticks."
        else:
            advice = suggest(name, names)
        variable = f", and the variable of that name does not have {len(self.table):,} rows"
        return ValueError(f"{name!r} is not a column of the data{variable if name in self.context else ''}. {advice}")


class _Binder(ast.NodeTransformer):
    """Renames every free name, so that a column called ``C`` or ``log`` cannot hide the function."""

    def __init__(self, scope: Scope, code: Code) -> None:
        self.scope = scope
        self.expression = Expression(code.label)
        tree, self.backticked = parse_python(code.source)
        nodes = list(ast.walk(tree))
        self.local = {node.arg for node in nodes if isinstance(node, ast.arg)} | {
            node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self.as_written: set[ast.AST] = set()
        self.keyword_values = {node.value for node in nodes if isinstance(node, ast.keyword)}
        self.options = {node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in _OPTIONS}
        is_factor = _called(tree) in ("C", "factor", "as_factor", "ordered", "as_ordered", "relevel")
        tree = self.visit(tree)
        if is_factor and tree.args and getattr(tree.args[0], "id", None) in self.expression.inputs:
            self.expression.factor_of = self.expression.inputs[tree.args[0].id].column
        self.expression.python = ast.unparse(tree)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = _called(node)
        if name == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(self.scope.bind(str(node.args[0].value))), node)
        if name in FACTOR_MAKERS:
            self.as_written.update(ast.walk(node))
        elif name in FACTOR_READERS and not callable(self.scope.context.get(name)):
            self.as_written.update(node.args)
        function = self.visit(node.func) if name is None or name in self.local else self._function(name)
        return ast.Call(function, [*map(self.visit, node.args)], [*map(self.visit, node.keywords)])

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if isinstance(node.op, ast.BitAnd | ast.BitOr):
            self.as_written.update([node.left, node.right])
        elif isinstance(node.op, ast.MatMult):
            self.expression.may_mix_rows = True
        return self.generic_visit(node)

    def visit_Subscript(self, node: ast.AST) -> ast.AST:
        self.expression.may_mix_rows = True
        return self.generic_visit(node)

    visit_comprehension = visit_Subscript

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Invert):
            self.as_written.add(node.operand)
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        if dotted in self.scope.table:  # R's names, such as Sepal.Length
            return self._column(dotted, node)
        owner = getattr(node.value, "id", None)
        if not (owner == "contr" or (owner == "np" and isinstance(vars(np).get(node.attr), np.ufunc | float))):
            self.expression.may_mix_rows = True
        if owner in ("np", "contr"):
            return ast.Attribute(self._object(_Named(owner)), node.attr)
        if node.attr in ("astype", "str"):  # the user is converting it
            self.as_written.add(node.value)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.local:
            return node
        name = self.backticked.get(node.id, node.id)
        if name in self.scope.table or (node not in self.options and self.scope.adopt(name)):
            return self._column(name, node)
        if name in self.scope.context:
            return self._object(self.scope.context[name], name)
        if name in FUNCTIONS:
            return self._object(_Named(name))
        if name in ("T", "F") and node in self.keyword_values:  # raw=T; elsewhere it is a column that is missing
            return ast.Constant(name == "T")
        if name in ("bool", "float", "int", "str", "abs", "max", "min"):
            return node
        raise self.scope.unknown(name)

    def _function(self, name: str) -> ast.expr:
        is_callers = name not in _ALWAYS_OURS and callable(self.scope.context.get(name))
        if is_callers or name in SUMMARIES or name not in FUNCTIONS:
            self.expression.may_mix_rows = True
        if is_callers:
            return self._object(self.scope.context[name], name)
        if name in FUNCTIONS:
            return self._object(_Named(name))
        if name in ("cols", "offset"):
            raise ValueError(f"{name}() cannot be used inside {self.expression.label!r}. Make it a term itself.")
        if hasattr(builtins, name):
            return ast.Name(name)
        raise ValueError(
            f"{self.expression.label!r} calls {name!r}, which is not a known function. {suggest(name, FUNCTIONS)}"
        )

    def _column(self, column: str, node: ast.AST) -> ast.Name:
        name = f"_column_{len(self.expression.inputs)}"
        self.expression.inputs[name] = Input(column, node in self.as_written)
        return ast.Name(name)

    def _object(self, value: Any, written: str | None = None) -> ast.Name:
        name = f"_object_{len(self.expression.objects)}"
        if written is not None:
            self.expression.written[name] = written
        if isinstance(value, ModuleType):
            value = _Named(value.__name__, is_module=True)
        elif isinstance(value, list | dict | set | np.ndarray | pd.Series):
            value = copy.copy(value)  # later changes to the caller's variable must not move predictions
        self.expression.objects[name] = value
        if getattr(value.load() if isinstance(value, _Named) else value, "__is_stateful_transform__", False):
            self.expression.states[name] = {}
        return ast.Name(name)


def _called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
