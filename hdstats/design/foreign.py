"""polars, Arrow and other frames as pandas objects."""

from typing import Any

import narwhals as nw
import pandas as pd


def foreign_frame(data: Any) -> pd.DataFrame:
    frame = nw.from_native(data, eager_only=True)
    if not frame.implementation.is_polars():
        return frame.to_pandas()
    return pd.DataFrame({column.name: _from_polars(column) for column in frame.iter_columns()}, copy=False)


def foreign_series(values: Any) -> pd.Series:
    series = nw.from_native(values, series_only=True)
    return pd.Series(_from_polars(series)) if series.implementation.is_polars() else series.to_pandas()


def _from_polars(series: nw.Series) -> Any:
    """polars' own conversion needs pyarrow. This does not, and shares the memory of numbers without nulls."""
    dtype = series.dtype
    if dtype == nw.Categorical or isinstance(dtype, nw.Enum):  # polars itself sorts a Categorical as text
        return pd.Categorical(series.to_list(), dtype.categories if isinstance(dtype, nw.Enum) else None)
    if dtype.is_nested() or (dtype.is_integer() and series.null_count()):  # floats would round long identifiers
        return pd.Series(series.to_list(), dtype=object)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.to_datetime(series.dt.convert_time_zone("UTC").to_numpy(), utc=True).tz_convert(dtype.time_zone)
    return series.to_numpy()
