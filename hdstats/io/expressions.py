"""A formula's expressions in a file: code, in which every name is a column, a constant or a function."""

import ast
import builtins
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from hdstats._typing import Indices
from hdstats.design.table import Table
from hdstats.formula.expressions import Expression, Input, Source
from hdstats.io.allowed import LIBRARY, NotAllowedError, check_code, local_names, without_builtins
from hdstats.io.archive import RefusedFileError
from hdstats.io.record import Fields, Record
from hdstats.io.subjects import Privacy
from hdstats.io.values import Packer, UnsavableError, check_labels

_CHECK = "__check_labels"  # no name in a file may start so
_ADVICE = "Make it a column of the data, or move it into a function of your own, which hd.load takes again"


class Functions:
    """The caller's functions for one file. It notes those that the file asks for in vain."""

    def __init__(self, given: Mapping[str, Callable[..., Any]] | None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(f"functions must be a dict such as {{'name': function}}, not a {type(given).__name__}.")
        self.given, self.missing = given or {}, dict[str, None]()

    def get(self, name: str) -> Callable[..., Any]:
        if not callable(self.given.get(name)):
            self.missing[name] = None
        return _Passed(self.given.get(name))

    def check(self) -> None:
        if self.missing:
            entries = ", ".join(f"{name!r}: ..." for name in self.missing)
            raise RefusedFileError(
                f"has a formula that calls {', '.join(map(repr, self.missing))}, and a file holds no code. Pass each "
                f"such function again, itself and not its module: hd.load(path, functions={{{entries}}})."
            )


class _Passed:
    """The caller's function, which can be called and no more: none of its own attributes or items shows through."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._function(*arguments, **options)


@dataclass(eq=False)
class _RowDependent(Expression):
    """A term such as a rank, which a fit can compute only for its own data."""

    def evaluate(self, table: Table, rows: Indices) -> NoReturn:
        raise ValueError(
            f"{self.label!r} cannot be computed for other data than the fit's, because its value in a row depends on "
            "the other rows, and a saved result holds none of those. Make it a column of the data, and fit again."
        )


def write_source(source: Source, privacy: Privacy) -> str | Fields:
    if isinstance(source, str):
        return source
    inputs = {
        name: {"column": column, "as_written": as_written, "numeric": source.was_numeric.get(column)}
        for name, (column, as_written) in source.inputs.items()
    }
    fields = {"label": source.label, "inputs": inputs, "factor_of": source.factor_of}
    if source.only_for is not None or isinstance(source, _RowDependent):
        return fields | {"code": None, "bindings": {}}
    try:
        code, bindings = portable(source)
        Packer().pack(bindings)
        check_code(code, inputs, _bound(Record(bindings), Functions(None))[0])
    except NotAllowedError as error:
        raise UnsavableError(f"the term {source.label!r} uses {error}, which a file may not. {_ADVICE}") from None
    except UnsavableError as error:
        raise UnsavableError(f"{error}, as the term {source.label!r} would need. {_ADVICE}") from None
    constants = [each["value"] for each in bindings.values() if "value" in each]
    constants += [levels for each in bindings.values() if (levels := (each.get("state") or {}).get("levels"))]
    texts = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
    for constant in [*constants, *(text for text in texts if isinstance(text, str))]:
        privacy.check_lookup(source.label, source.variables, constant)
    return fields | {"code": code, "bindings": bindings}


def read_source(fields: object, path: str, functions: Functions) -> Source:
    if isinstance(fields, str):
        return fields
    record = Record(fields, f"{path}.")
    label, listed = record.get("label", str), record.record("inputs")
    columns = {name: listed.record(name) for name in listed.fields}
    inputs = {name: Input(each.get("column", str), each.get("as_written", bool)) for name, each in columns.items()}
    numeric = {each.get("column", str): each.get("numeric", bool) for each in columns.values() if each.has("numeric")}
    shared: Fields = {"inputs": inputs, "was_numeric": numeric, "factor_of": record.optional("factor_of", str)}
    if not record.has("code"):
        return _RowDependent(label, **shared)
    return rebound(Expression(label, record.get("code", str), **shared), record.record("bindings"), functions)


def rebound(expression: Expression, bindings: Record, functions: Functions) -> Expression:
    """Check an expression's code, and give it these bindings in place of any objects of its own."""
    objects, expression.states, expression.written = _bound(bindings, functions)
    try:
        check_code(expression.python, expression.inputs, objects)
    except NotAllowedError as error:
        raise RefusedFileError(
            f"is not safe: its term {expression.label!r} uses {error}, which is not allowed."
        ) from None
    expression.python = ast.unparse(_AddChecks().visit(ast.parse(expression.python, mode="eval")))
    expression.objects = without_builtins(objects | {_CHECK: check_labels})
    return expression


class _AddChecks(ast.NodeTransformer):
    """Methods such as ``str.extract`` and ``apply`` make labels, which can be checked only once they have run."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return ast.Call(ast.Name(_CHECK), [node], [])


class _RemoveChecks(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        return node.args[0] if isinstance(node.func, ast.Name) and node.func.id == _CHECK else node


def _bound(bindings: Record, functions: Functions) -> tuple[dict[str, Any], dict[str, dict], dict[str, str]]:
    """By their names in the code: the objects, the states of functions, and what the formula calls the caller's."""
    objects, states, written = {}, {}, {}
    for name in bindings.fields:
        binding = bindings.record(name)
        if "value" in binding.fields:
            objects[name] = binding.value("value")
            continue
        function = binding.get("function", str)
        if binding.get("passed", bool):
            objects[name], written[name] = functions.get(function), function
        elif function in LIBRARY:
            objects[name] = LIBRARY[function]
        else:
            raise RefusedFileError(
                f"calls the function {function!r}, which is not allowed, or is from a newer hdstats."
            )
        if binding.has("state"):
            states[name] = binding.get("state", dict)
        elif getattr(objects[name], "__is_stateful_transform__", False):
            raise binding.wrong("state", "is null, though the function needs one")
    return objects, states, written


def portable(expression: Expression) -> tuple[str, Fields]:
    """Its code and bindings, free of modules and of the caller's objects. Parts are run, so it must be trusted."""
    tree = _RemoveChecks().visit(ast.parse(expression.python, mode="eval"))
    binder = _Unbinder(expression, {*expression.inputs, *local_names(tree)})
    return ast.unparse(binder.visit(tree)), binder.bindings


class _Unbinder(ast.NodeTransformer):
    """Works from the outside in, so that of the caller's ``train["age"].mean()`` only the mean is kept."""

    def __init__(self, expression: Expression, varying: set[str]) -> None:
        self.expression, self.varying, self.bindings = expression, varying, dict[str, Any]()
        self.scope = expression.loaded_objects()

    def visit(self, node: ast.AST) -> ast.AST:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        is_dotted = all(isinstance(part, ast.Name | ast.Attribute | ast.Load) for part in ast.walk(node))
        if not isinstance(node, ast.expr) or not names or names & self.varying:
            return self.generic_visit(node)
        if not (is_dotted or names & self.expression.written.keys()):
            return self.generic_visit(node)
        try:
            value = eval(ast.unparse(node), dict(self.scope))
        except Exception:  # a slice, or a branch that is never taken
            return self.generic_visit(node)
        if callable(value):
            return self._function(node, value) if is_dotted else self.generic_visit(node)
        if isinstance(node, ast.Name) or _is_data(value):
            return self._bind({"value": value})
        return self.generic_visit(node)

    def _function(self, node: ast.expr, function: Callable[..., Any]) -> ast.AST:
        root, dot, rest = ast.unparse(node).partition(".")
        owner = getattr(function, "__self__", None)
        if dot and owner is not None and (isinstance(owner, np.ufunc) or _is_data(owner)):
            return self.generic_visit(node)  # a method, such as a dict's get
        state = None if dot else self.expression.states.get(root)
        if known := [name for name, each in LIBRARY.items() if each is function]:
            if state is None and getattr(function, "__is_stateful_transform__", False):
                raise NotAllowedError(f"{known[0]}() through a module")
            return self._bind({"function": known[0], "passed": False, "state": state})
        if root not in self.scope and hasattr(builtins, root):
            raise NotAllowedError(f"Python's {root}()")
        name = self.expression.written.get(root, "np") + dot + rest
        return self._bind({"function": name, "passed": True, "state": state})

    def _bind(self, binding: Fields) -> ast.Name:
        name = f"_bound_{len(self.bindings)}"
        self.bindings[name] = binding
        return ast.Name(name)


def _is_data(value: object) -> bool:
    try:
        Packer().pack(value)
    except UnsavableError:
        return False
    return True
