"""A pickle as inert records, and the walk that builds objects from them."""

import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from gzip import GzipFile
from typing import IO, Any, ClassVar, Self, TypeVar

from hdstats.io.archive import RefusedFileError
from hdstats.io.expressions import Functions
from hdstats.io.values import check_labels

T = TypeVar("T")
Builders = dict[str, Callable[["Builder", "Stored"], Any]]

_LATER = "If a later hdstats wrote it, open it with that version's pickle.load, and keep it with result.save(path)."


class Stored:
    """A call that a pickle asked for, and that was not made. Each name in a file gets a subclass."""

    name: ClassVar[str] = "a call"  # as the file has it
    kind: ClassVar[str] = "call"  # without a library's inner modules, which differ between its versions
    args: tuple[Any, ...]
    state: Any
    entries: dict[Any, Any]

    def __new__(cls, *args: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        self.args, self.state, self.entries = args, None, {}
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def __call__(self, *args: Any) -> "Stored":
        return Stored(self, *args)

    def extend(self, items: list[Any]) -> None:
        self.args += tuple(items)


def not_allowed(name: str) -> RefusedFileError:
    return RefusedFileError(
        f"is a pickle that holds {name!r}, which is not allowed. It may hold only results of hdstats 0.1.0, beside "
        "lists, tuples, dicts, and ordinary arrays and frames."
    )


def from_later_version(name: str) -> RefusedFileError:
    return RefusedFileError(f"is a pickle that holds {name!r}, but not as a result of hdstats 0.1.0 does. {_LATER}")


class Unpickler(pickle.Unpickler):
    """A `foreign` name is refused later, unless it turns out to be of something that the caller passes again."""

    def __init__(self, file: IO[bytes] | GzipFile, admitted: Collection[str]) -> None:
        super().__init__(file)
        self._admitted, self.foreign, self.holds_ours = admitted, set[str](), False

    def find_class(self, module: str, name: str) -> type[Stored]:
        module = "builtins" if module == "__builtin__" else module  # as protocol 2 has it
        package, whole = module.partition(".")[0], f"{module}.{name}"
        if package in ("dask", "zarr") or module == "hdstats.storage.remote":
            raise RefusedFileError(
                f"is a pickle that holds a Dask graph or a Zarr array ({whole!r}), which could run code or open "
                "other files. Fit the model again."
            )
        kind = whole.removeprefix("hdstats.") if package == "hdstats" else f"{package}.{name}"
        if package == "hdstats":
            self.holds_ours = True
            if kind not in self._admitted:
                raise from_later_version(whole)
        elif kind not in self._admitted:
            self.foreign.add(whole)
        return type("Stored", (Stored,), {"name": whole, "kind": kind})


class Builder:
    """Builds each record once, so that what the old objects shared is shared again."""

    def __init__(self, builders: Builders, functions: Functions, foreign: set[str]) -> None:
        self.builders, self.functions, self.foreign = builders, functions, foreign
        self._built: dict[int, tuple[object, Any]] = {}  # holding each record keeps its id from being used again

    def __call__(self, value: Any) -> Any:
        if isinstance(value, type):
            return self._record(value)
        if isinstance(value, Stored):
            return self.once(value, lambda: self._record(value))
        if isinstance(value, dict):
            return self.once(value, lambda: {self(key): self(each) for key, each in value.items()})
        if isinstance(value, list | tuple | set | frozenset):
            return self.once(value, lambda: type(value)(map(self, value)))
        return value

    def _record(self, old: Any) -> Any:
        if old.kind not in self.builders or isinstance(old, type) != (old.kind == "pandas.NA"):
            raise not_allowed(old.name)
        return check_labels(self.builders[old.kind](self, old))

    def once(self, old: object, make: Callable[[], T]) -> T:
        if id(old) not in self._built:
            self._built[id(old)] = old, make()
        return self._built[id(old)][1]

    def get(self, old: Stored, *names: str) -> list[Any]:
        return [self(old.state[name]) for name in names]

    def like(self, cls: type[T], old: Stored, **changed: Any) -> T:
        """Today's dataclass, from the old fields of the same names. Those that are new keep their defaults."""
        names = [each.name for each in fields(cls) if each.init and each.name not in changed]  # type: ignore[arg-type]
        return cls(**{name: self(old.state[name]) for name in names if name in (old.state or ())}, **changed)

    def excuse(self, value: Any) -> None:
        """Admit the names in something of the user's own, which is not built since it is passed again."""
        waiting, seen = [value], set()
        while waiting:
            if id(each := waiting.pop()) in seen:
                continue
            seen.add(id(each))
            if isinstance(each, Stored | type):
                self.foreign.discard(each.name)  # type: ignore[union-attr]
            if isinstance(each, Stored):
                waiting += [each.args, each.state, each.entries]
            elif isinstance(each, dict | list | tuple | set | frozenset):
                waiting += [*each, *each.values()] if isinstance(each, dict) else each


def unchanged(classes: Mapping[str, type]) -> Builders:
    """For dataclasses whose fields are as they were."""
    return {kind: lambda build, old: build.like(classes[old.kind], old) for kind in classes}


def called(functions: Mapping[str, Callable[..., Any]]) -> Builders:
    """For constructors that are harmless whatever data they are given."""
    return {kind: lambda build, old: functions[old.kind](*build(old.args)) for kind in functions}


def within(module: str, names: str) -> set[str]:
    return {f"{module}.{name}" for name in names.split()}
