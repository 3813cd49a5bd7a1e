"""polars, Arrow and other frames as pandas objects."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def foreign_frame(data: Any) -> pd.DataFrame:
    frame = nw.from_native(data, eager_only=True)
    if frame.implementation.is_pyarrow():
        return from_arrow(frame.to_native())
    if not frame.implementation.is_polars():
        return frame.to_pandas()
    return pd.DataFrame({column.name: _from_polars(column) for column in frame.iter_columns()}, copy=False)


def is_foreign_series(values: Any) -> bool:
    return _is_arrow_column(values) or (nw.dependencies.is_into_series(values) and not isinstance(values, pd.Series))


def foreign_series(values: Any) -> pd.Series:
    if _is_arrow_column(values):
        return from_arrow(values)
    series = nw.from_native(values, series_only=True)
    return pd.Series(_from_polars(series)) if series.implementation.is_polars() else series.to_pandas()


def from_arrow(values: Any) -> pd.DataFrame | pd.Series:
    """Dictionaries become categoricals. Integers with nulls become objects: floats would round long identifiers."""
    return values.to_pandas(integer_object_nulls=True)


def is_arrow_dictionary(dtype: Any) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and nw.dependencies.get_pyarrow().types.is_dictionary(dtype.pyarrow_dtype)


def _is_arrow_column(values: Any) -> bool:
    arrow = nw.dependencies.get_pyarrow()
    return arrow is not None and isinstance(values, arrow.Array | arrow.ChunkedArray)


def _from_polars(series: nw.Series) -> np.ndarray | pd.Categorical | pd.Series | pd.DatetimeIndex:
    """polars' own conversion needs pyarrow. This does not, and shares the memory of numbers without nulls."""
    dtype = series.dtype
    if dtype == nw.Categorical or isinstance(dtype, nw.Enum):  # polars itself sorts a Categorical as text
        return pd.Categorical(series.to_list(), dtype.categories if isinstance(dtype, nw.Enum) else None)
    # NumPy has no integers of 128 bits, and none with nulls.
    if dtype.is_nested() or dtype in (nw.Int128, nw.UInt128) or (dtype.is_integer() and series.null_count()):
        return pd.Series(series.to_list(), dtype=object)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.to_datetime(series.dt.convert_time_zone("UTC").to_numpy(), utc=True).tz_convert(dtype.time_zone)
    return series.to_numpy()
