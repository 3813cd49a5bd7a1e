"""Arrays, frames and plain values.

They are made by public constructors, which check what they are given, and not by the libraries' own unpicklers, which
trust it. So the version of pandas that wrote a file need not be the one that is installed.
"""

import datetime
import re
from collections import OrderedDict
from decimal import Decimal
from functools import cache, partial
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from formulaic.transforms import contrasts
from scipy import sparse

from hdstats.io.release_0_1.stored import Builder, Builders, Stored, called, not_allowed, unchanged, within

_TIME_UNITS = {7: "s", 8: "ms", 9: "us", 10: "ns"}  # by NumPy's codes
_ARROW_TYPES = {"string": "<i4", "large_string": "<i8", "int32": "<i4", "int64": "<i8", "double": "<f8"}
_OFFSETS = """
    Nano Micro Milli Second Minute Hour Day BusinessDay Week MonthBegin MonthEnd
    QuarterBegin QuarterEnd YearBegin YearEnd
"""


def _dtype(build: Builder, old: Stored) -> np.dtype:
    code, order = old.args[0], old.state[1]
    if not re.fullmatch(r"[biufcMmOSU]\d+", code):
        raise not_allowed(f"numpy.dtype({code})")
    if code[0] in "Mm":
        unit, count = build(old.state[8])[1][:2]
        code += "" if unit == b"generic" else f"[{count}{unit.decode()}]"
    return np.dtype("O" if code[0] == "O" else order + code)


def _from_bytes(content: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any = "C", axes: Any = None) -> Any:
    """`frombuffer` refuses objects, whose bytes would be addresses."""
    values = np.frombuffer(content, dtype).astype(dtype.newbyteorder("="))
    return values.reshape(shape, order=order) if axes is None else values.reshape(shape).transpose(axes)


def _array(build: Builder, old: Stored) -> np.ndarray:
    if old.args[0].kind not in ("numpy.ndarray", "numpy.memmap"):  # a mapped array is pickled with its values
        raise not_allowed(old.args[0].name)
    _, shape, dtype, is_fortran, content = build(old.state)
    if dtype.kind == "O":
        return np.fromiter(content, object).reshape(shape)
    return _from_bytes(content, dtype, shape, "F" if is_fortran else "C")


def _sparse(cls: type, build: Builder, old: Stored) -> Any:
    *parts, shape = build.get(old, "data", "indices", "indptr", "_shape")
    matrix = cls(tuple(parts), shape)
    matrix.check_format(full_check=True)
    return matrix


def _index(build: Builder, old: Stored) -> pd.Index:
    kind, fields = old.args[0].kind, build(old.args[1])
    if kind == "pandas.RangeIndex":
        return pd.RangeIndex(fields["start"], fields["stop"], fields["step"], name=fields["name"])
    if kind == "pandas.MultiIndex":
        return pd.MultiIndex(fields["levels"], fields["codes"], names=fields["names"])
    if kind == "pandas.IntervalIndex":
        return pd.IntervalIndex.from_arrays(fields["left"], fields["right"], fields["closed"], fields["name"])
    index = pd.Index(fields["data"], fields["data"].dtype, name=fields["name"], tupleize_cols=False)
    return type(index)(index, freq=fields["freq"]) if fields.get("freq") else index


def _series(build: Builder, old: Stored) -> pd.Series:
    (index,), (values,) = build(old.state["_mgr"].state[:2])
    series = pd.Series(values, index, values.dtype, build(old.state["_name"]))
    series.attrs = build(old.state["attrs"])
    return series


def _frame(build: Builder, old: Stored) -> pd.DataFrame:
    blocks, axes = old.state["_mgr"].args
    (columns, index), found = build(axes), {}
    for block in blocks:
        values, places = build(block.args[:2])
        for place, column in zip(
            np.arange(len(columns))[places], values if values.ndim == 2 else [values], strict=True
        ):
            found[place] = pd.Series(column, dtype=column.dtype)
    frame = pd.DataFrame({k: found[k] for k in range(len(columns))}, pd.RangeIndex(len(index)))
    frame.index, frame.columns, frame.attrs = index, columns, build(old.state["attrs"])
    return frame


def _extension_array(build: Builder, old: Stored) -> Any:
    """A frame keeps times and periods as matrices, with a row for each of its columns."""
    dtype, values, extras = old.state[0], build(old.state[1]), old.state[2] if len(old.state) > 2 else {}
    match old.args[0].kind:
        case "pandas.Categorical":
            return pd.Categorical.from_codes(values, *build.get(dtype, "categories", "ordered"))
        case "pandas.StringArray":
            return pd.array(values, _text_dtype(build, dtype))
        case "pandas.PeriodArray":
            return pd.arrays.PeriodArray(values.ravel(), pd.PeriodDtype(*build(dtype.args)))
        case "pandas.DatetimeArray" if dtype.kind == "pandas.DatetimeTZDtype":
            return pd.array(values.ravel()).tz_localize("UTC").tz_convert(build(dtype.state["tz"]))
        case "pandas.DatetimeArray" | "pandas.TimedeltaArray" if extras.get("_freq") and values.ndim == 1:
            index = pd.Index(values)
            return type(index)(index, freq=build(extras["_freq"])).array
    return values


def _text_dtype(build: Builder, old: Stored) -> Any:
    """Text whose gaps are NaN is the default since pandas 3, and is read as the installed pandas reads text."""
    return pd.Index([""]).dtype if old.args and build(old.args[1]) is not pd.NA else pd.StringDtype()


def _arrow_array(build: Builder, old: Stored) -> Any:
    """Text or numbers, as pandas' own arrays, so that reading them needs no pyarrow."""
    chunks, dtype = old.state["_pa_array"], old.state["_dtype"]
    chunks = chunks.args[0] if chunks.kind == "pyarrow.chunked_array" else [chunks]
    cells = [cell for chunk in chunks for cell in _arrow_cells(build, chunk)]
    return pd.array(cells, _text_dtype(build, dtype) if dtype.kind == "pandas.StringDtype" else None)


def _arrow_cells(build: Builder, chunk: Stored) -> list[Any]:
    """The buffers hold a bit for each cell that is not null, then numbers: for text, where each cell starts."""
    kind, length, _, first, buffers = chunk.args[0][:5]
    if kind.kind != "pyarrow.type_for_alias" or kind.args[0] not in _ARROW_TYPES:
        raise not_allowed(f"{kind.name}{build(kind.args)}")
    valid, content, *text = (bytes(build(each.args[0])) if each else b"" for each in buffers)
    cells = np.frombuffer(content, _ARROW_TYPES[kind.args[0]]).tolist()
    if text:
        cells = [text[0][start:end].decode() for start, end in pairwise(cells)]
    return [cells[k] if not valid or valid[k // 8] >> k % 8 & 1 else None for k in range(first, first + length)]


def _masked(cls: type, build: Builder, old: Stored) -> Any:
    return cls(*build.get(old, "_data", "_mask"))


def _timestamp(value: int, _: None, zone: datetime.tzinfo | None, unit: int) -> pd.Timestamp:
    time = pd.Timestamp(np.datetime64(value, _TIME_UNITS[unit]))  # type: ignore[call-overload]
    return time if zone is None else time.tz_localize("UTC").tz_convert(zone)


@cache
def _named_zone(key: str) -> ZoneInfo:
    if key not in available_timezones():  # `ZoneInfo` would look for a file or a package of that name
        raise not_allowed(f"ZoneInfo({key})")
    return ZoneInfo(key)


def _zone(build: Builder, old: Stored) -> ZoneInfo:
    """The one method that ordinary data call."""
    method, key = old.args[:2]
    if method.kind != "builtins.getattr" or getattr(method.args[0], "kind", None) != "zoneinfo.ZoneInfo":
        raise not_allowed(method.name)
    return _named_zone(key)


def _offset(build: Builder, old: Stored) -> Any:
    cls = getattr(pd.offsets, old.kind.removeprefix("pandas."))
    if old.state is None:
        return cls(*build(old.args))
    return cls(**{name: build(old.state[name]) for name in ("n", "normalize", "offset") if name in old.state})


def _bytes(content: bytes = b"") -> bytes:
    return bytes(memoryview(content))  # not a number, for which `bytes` would allocate so many


_CONTRASTS = "Diff Helmert Poly SAS Sum Treatment"

BUILDERS: Builders = {
    **called(
        {
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
            "builtins.bytearray": _bytes,
            "builtins.bytes": _bytes,
            "builtins.complex": complex,
            "builtins.frozenset": frozenset,
            "builtins.range": range,
            "builtins.set": set,
            "builtins.slice": slice,
            "builtins.xrange": range,
            "datetime.date": datetime.date,
            "datetime.datetime": datetime.datetime,
            "datetime.time": datetime.time,
            "datetime.timedelta": datetime.timedelta,
            "datetime.timezone": datetime.timezone,
            "decimal.Decimal": Decimal,
            "numpy._frombuffer": _from_bytes,
            "numpy.scalar": lambda dtype, content: _from_bytes(content, dtype, ())[()] if content else dtype.type(),
            "pandas.Interval": pd.Interval,
            "pandas.Period": lambda _, frequency, ordinal: pd.Period(ordinal=ordinal, freq=frequency),
            "pandas.__nat_unpickle": lambda _: pd.NaT,
            "pandas._nat_unpickle": lambda _: pd.NaT,
            "pandas._timedelta_unpickle": lambda value, unit: pd.Timedelta(
                np.array(value, f"m8[{_TIME_UNITS[unit]}]")[()]
            ),
            "pandas._unpickle_timestamp": _timestamp,
            "pytz._UTC": lambda: datetime.UTC,
            "pytz._p": lambda key, *_: _named_zone(key),
        }
    ),
    **unchanged({f"formulaic.{name}Contrasts": getattr(contrasts, f"{name}Contrasts") for name in _CONTRASTS.split()}),
    **dict.fromkeys(within("pandas", "_new_Index _new_DatetimeIndex _new_IntervalIndex _new_TimedeltaIndex"), _index),
    **dict.fromkeys(within("pandas", _OFFSETS), _offset),
    **{
        f"scipy.{cls.__name__}": partial(_sparse, cls)
        for cls in (sparse.csc_array, sparse.csc_matrix, sparse.csr_array, sparse.csr_matrix)
    },
    **{
        f"pandas.{cls.__name__}": partial(_masked, cls)
        for cls in (pd.arrays.BooleanArray, pd.arrays.FloatingArray, pd.arrays.IntegerArray)
    },
    "call": _zone,
    "collections.OrderedDict": lambda build, old: OrderedDict(build(old.entries)),
    "formulaic.CustomContrasts": lambda build, old: contrasts.CustomContrasts(
        *build.get(old, "contrasts", "contrast_names")
    ),
    "numpy._reconstruct": _array,
    "numpy.dtype": _dtype,
    "pandas.ArrowExtensionArray": _arrow_array,
    "pandas.ArrowStringArray": _arrow_array,
    "pandas.DataFrame": _frame,
    "pandas.NA": lambda build, old: pd.NA,
    "pandas.Series": _series,
    "pandas.__pyx_unpickle_NDArrayBacked": _extension_array,
}

PARTS = {  # read by the builders above, or never
    "builtins.getattr",
    "zoneinfo.ZoneInfo",
    *within("numpy", "memmap ndarray"),
    *within("pyarrow", "_restore_array chunked_array py_buffer type_for_alias"),
    *within("pandas", "BlockManager SingleBlockManager _unpickle_block"),
    *within("pandas", "Categorical DatetimeArray NumpyExtensionArray PeriodArray StringArray TimedeltaArray"),
    *within("pandas", "CategoricalIndex DatetimeIndex Index IntervalIndex MultiIndex PeriodIndex RangeIndex"),
    *within("pandas", "TimedeltaIndex BooleanDtype CategoricalDtype DatetimeTZDtype NumpyEADtype PeriodDtype"),
    *within("pandas", "ArrowDtype StringDtype Float32Dtype Float64Dtype"),
    *(f"pandas.{sign}Int{bits}Dtype" for sign in ("", "U") for bits in (8, 16, 32, 64)),
}
