"""Reading a document's fields, each checked for its type and shape."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask

T = TypeVar("T")
Fields = dict[str, Any]


class Record:
    """A JSON object. An error names the field by its whole path."""

    def __init__(self, fields: object, path: str = "") -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"the field {path.rstrip('.')!r} should be an object")
        self.fields, self.path = fields, path

    def wrong(self, name: str, problem: str) -> ValueError:
        return ValueError(f"the field {self.path + name!r} {problem}")

    def value(self, name: str) -> Any:
        """Of any type."""
        if name not in self.fields:
            raise self.wrong(name, "is missing")
        return self.fields[name]

    def has(self, name: str) -> bool:
        """Whether a field is not null. It must be there, lest its loss pass for a simpler model."""
        return self.value(name) is not None

    def get(self, name: str, kind: type[T]) -> T:
        value = self.value(name)
        if kind is float and type(value) is int:
            value = float(value)
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise self.wrong(name, f"should be of the type {kind.__name__}, not {type(value).__name__}")
        return value

    def optional(self, name: str, kind: type[T]) -> T | None:
        return self.get(name, kind) if self.has(name) else None

    def choice(self, name: str, choices: Sequence[str]) -> str:
        if (value := self.get(name, str)) not in choices:
            raise self.wrong(name, f"is {value!r}, and should be one of {', '.join(choices)}")
        return value

    def items(self, name: str, kind: type[T], length: int | None = None) -> list[T]:
        values = self.get(name, list)
        if not all(isinstance(each, kind) for each in values):
            raise self.wrong(name, f"should hold only values of the type {kind.__name__}")
        if length not in (None, len(values)):
            raise self.wrong(name, f"has {len(values)} entries, and should have {length}")
        return values

    def record(self, name: str) -> "Record":
        return Record(self.value(name), f"{self.path}{name}.")

    def records(self, name: str, length: int | None = None) -> list["Record"]:
        return [Record(each, f"{self.path}{name}[{k}].") for k, each in enumerate(self.items(name, dict, length))]

    def floats(self, name: str, *shape: int | None) -> Floats:
        return self._array(name, "fiu", shape).astype(np.float64)

    def mask(self, name: str, length: int) -> Mask:
        return self._array(name, "b", (length,)).astype(bool)

    def positions(self, name: str, stop: int, *shape: int | None, start: int = 0) -> Indices:
        values = self._array(name, "iu", shape).astype(np.intp)
        if ((values < start) | (values >= stop)).any():
            raise self.wrong(name, f"should be at least {start} and below {stop}")
        return values

    def position(self, name: str, stop: int) -> int:
        return int(self.positions(name, stop))

    def table(self, name: str, *columns: str) -> pd.DataFrame:
        """A table with at least these columns."""
        table = self.get(name, pd.DataFrame)
        if absent := [column for column in columns if column not in table]:
            raise self.wrong(name, f"lacks the column {absent[0]!r}")
        return table

    def _array(self, name: str, kinds: str, shape: tuple[int | None, ...]) -> np.ndarray:
        """From an array or from nested lists. None in the shape stands for any length."""
        values = np.asarray(self.value(name))
        if values.size and values.dtype.kind not in kinds:
            raise self.wrong(name, f"holds values of the wrong type, {values.dtype}")
        if values.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, values.shape, strict=True)):
            raise self.wrong(name, f"has the shape {values.shape}, and should have {shape}".replace("None", "any"))
        return values
