"""Values as JSON. What JSON lacks becomes an object with a "$type", and an array of numbers a member of its own."""

import math
from collections import OrderedDict
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T")
TAG = "$type"
ARRAY_KINDS = "biufMmU"  # never objects, which NumPy would pickle

_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], object]]] = {  # subclasses first
    "float": (float, repr, float),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class UnsavableError(ValueError):
    """Something that no file can hold."""


def check_labels(value: T) -> T:
    """pandas gives an item as an attribute, and NumPy reads the memory at which an ``__array_interface__`` points."""
    for axis in value.axes if isinstance(value, pd.Series | pd.DataFrame) else ():
        for labels in axis.levels if isinstance(axis, pd.MultiIndex) else [axis]:
            if labels.dtype.kind in "OU" and any(isinstance(x, str) and x.startswith("__array") for x in labels):
                raise ValueError("a table has a label that starts with '__array', which is not allowed")
    return value


def _tagged(kind: str, **fields: object) -> dict[str, object]:
    return {TAG: kind, **fields}


class Packer:
    """Turns values into what `json` can write, and collects their arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def pack(self, value: Any) -> object:
        if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
            return value
        if type(value) is list:
            return list(map(self.pack, value))
        if type(value) in (dict, OrderedDict):
            if all(type(key) is str for key in value) and TAG not in value:
                return {key: self.pack(each) for key, each in value.items()}
            return _tagged("mapping", keys=self.pack(list(value)), values=self.pack(list(value.values())))
        if isinstance(value, tuple):
            return _tagged("tuple", values=self.pack(list(value)))
        if isinstance(value, set | frozenset):
            kind = "set" if isinstance(value, set) else "frozenset"
            return _tagged(kind, values=self.pack(sorted(value, key=repr)))
        if isinstance(value, range):
            return _tagged("range", start=value.start, stop=value.stop, step=value.step)
        if isinstance(value, np.float64 | np.int64 | np.bool_ | np.str_):
            return self.pack(value.item())
        if type(value) is np.ndarray or isinstance(value, np.generic):
            return self._array(value)
        if isinstance(value, pd.Index | pd.Series | pd.DataFrame):
            return self._labelled(value)
        return self._scalar(value)

    def _scalar(self, value: Any) -> object:
        if value is pd.NA or value is pd.NaT:
            return _tagged("float", value="nan")
        if isinstance(value, pd.Timedelta):
            return _tagged("duration", value=self.pack(value.to_timedelta64()))
        if isinstance(value, timedelta):
            return _tagged("timedelta", days=value.days, seconds=value.seconds, microseconds=value.microseconds)
        if isinstance(value, pd.Period):
            return _tagged("period", start=value.start_time.isoformat(), frequency=value.freqstr)
        if isinstance(value, pd.Interval):
            return _tagged("interval", left=self.pack(value.left), right=self.pack(value.right), closed=value.closed)
        for kind, (cls, write, _) in _AS_TEXT.items():
            if isinstance(value, cls):
                return _tagged(kind, value=write(value))
        raise UnsavableError(f"a file cannot hold a value of the type {type(value).__name__}")

    def _array(self, value: np.ndarray | np.generic) -> object:
        if value.dtype.kind == "O":
            return _tagged("objects", shape=list(value.shape), values=self.pack(value.ravel().tolist()))
        if value.dtype.kind not in ARRAY_KINDS:
            raise UnsavableError(f"a file cannot hold an array of {value.dtype}")
        member = f"arrays/{len(self.arrays)}.npy"
        self.arrays[member] = np.asarray(value, dtype=value.dtype.newbyteorder("<"), order="C")
        return _tagged("array" if isinstance(value, np.ndarray) else "scalar", member=member)

    def _labelled(self, value: Any) -> object:
        if isinstance(value, pd.DataFrame):
            data = [self._column(column) for _, column in value.items()]
            return _tagged("table", index=self.pack(value.index), columns=self.pack(value.columns), data=data)
        if isinstance(value, pd.Series):
            return _tagged("series", name=self.pack(value.name), index=self.pack(value.index), data=self._column(value))
        data = [self._column(value.get_level_values(level)) for level in range(value.nlevels)]
        return _tagged("index", names=self.pack(list(value.names)), data=data)

    def _column(self, column: pd.Series | pd.Index) -> object:
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            codes = self.pack(np.asarray(column.array.codes))
            return _tagged("factor", levels=self.pack(dtype.categories), codes=codes, ordered=bool(dtype.ordered))
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return self.pack(column.to_numpy())
        values = self.pack(column.tolist())
        return _tagged("text", values=values) if isinstance(dtype, pd.StringDtype) else values


def unpack(value: Any, array: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `Packer.pack`. `array` reads a member."""
    if isinstance(value, list):
        return [unpack(each, array) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {key: unpack(each, array) for key, each in value.items()}
    if TAG not in fields:
        return fields
    kind = fields.pop(TAG)
    try:
        return check_labels(_built(kind, fields, array))
    except KeyError as error:
        raise ValueError(f"a value of the type {kind!r} lacks {error}") from None


def _built(kind: str, fields: dict[str, Any], array: Callable[[str], np.ndarray]) -> object:
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][2](fields["value"])
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](fields["values"])
    match kind:
        case "array":
            return array(fields["member"])
        case "scalar":
            return array(fields["member"]).reshape(())[()]
        case "objects":
            return np.fromiter(fields["values"], dtype=object).reshape(fields["shape"])
        case "mapping":
            return dict(zip(fields["keys"], fields["values"], strict=True))
        case "range":
            return range(fields["start"], fields["stop"], fields["step"])
        case "duration":
            return pd.Timedelta(fields["value"])
        case "timedelta":
            return timedelta(fields["days"], fields["seconds"], fields["microseconds"])
        case "period":
            return pd.Period(fields["start"], fields["frequency"])
        case "interval":
            return pd.Interval(fields["left"], fields["right"], fields["closed"])
        case "text":
            return pd.Index(fields["values"], dtype=pd.Index([""]).dtype)  # what this pandas gives to text
        case "factor":
            return pd.Categorical.from_codes(fields["codes"], fields["levels"], fields["ordered"])
        case "index":
            levels = list(map(_as_index, fields["data"]))
            index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
            return index.set_names(fields["names"])
        case "series":
            return pd.Series(_as_index(fields["data"]), name=fields["name"]).set_axis(fields["index"])
        case "table":
            frame = pd.DataFrame(dict(enumerate(map(_as_index, fields["data"]))), pd.RangeIndex(len(fields["index"])))
            return frame.set_axis(fields["index"]).set_axis(fields["columns"], axis=1)
    raise ValueError(f"it holds a value of the unknown type {kind!r}")


def _as_index(values: Any) -> pd.Index:
    return pd.Index(values, tupleize_cols=False)
