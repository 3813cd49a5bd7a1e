"""Packed genotypes, with any covariates before them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from hdstats._core import Matrix
from hdstats._core.genotypes import GenotypeMatrix
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Rows, Storage
from hdstats.storage.markers import locate, swapped


@dataclass(frozen=True, eq=False)
class Coding:
    """What a fit remembers of its file set."""

    markers: pd.DataFrame
    means: Floats | None = None
    levels: Mapping[str, list[str]] = field(default_factory=dict)  # of each categorical covariate


@dataclass(eq=False, repr=False)
class Genotypes(Storage):
    """Counts of each marker's first allele. Pass it as the ``X`` of `hd.LM`, `hd.GLM` or `hd.LMM`.

    A missing call stands for the marker's mean. A Series or frame used with it is aligned by sample id, unless it
    has pandas' default index.

    Attributes
    ----------
    samples : Index
    markers : DataFrame
        Each one's chromosome, position and alleles, by name.
    covariates : DataFrame
    """

    samples: pd.Index
    markers: pd.DataFrame
    covariates: pd.DataFrame
    _packed: np.ndarray
    _fills: Floats
    _given: pd.DataFrame | None = None  # the covariates before they were coded

    def __post_init__(self) -> None:
        self.n_covariates = self.covariates.shape[1]
        self.shape = len(self.samples), self.n_covariates + len(self.markers)
        self.names = (*self.covariates, *self.markers.index)
        self.index, self.coding = self.samples, self._coding(slice(None))
        self._dense = np.asfortranarray(self.covariates.to_numpy(dtype=float))

    def _coding(self, rows: Indices | slice) -> Coding:
        given = {} if self._given is None else self._given.iloc[rows]
        factors = (name for name in given if not pd.api.types.is_numeric_dtype(given[name]))
        return Coding(self.markers, self._fills, {name: sorted(set(_labels(given[name]).dropna())) for name in factors})

    def with_covariates(self, covariates: Any) -> "Genotypes":
        """With these columns, such as age, sex and principal components, which models leave unpenalized.

        Categorical and text columns are coded against their first level.
        """
        frame = pd.DataFrame(self.aligned(_as_pandas(covariates)))
        if len(frame) != len(self):
            raise ValueError(f"covariates has {len(frame):,} rows, but there are {len(self):,} samples.")
        if isinstance(frame.columns, pd.RangeIndex):
            frame = frame.add_prefix("covariate")
        frame = frame.set_axis(self.samples).rename(columns=str)
        given = pd.concat([self._given, frame], axis=1).copy()
        if given.columns.has_duplicates:
            raise ValueError(f"The covariate {given.columns[given.columns.duplicated()][0]!r} is given more than once.")
        coded = [_coded(name, column) for name, column in frame.items()]
        return replace(self, covariates=pd.concat([self.covariates, *coded], axis=1), _given=given)

    def aligned(self, values: Any) -> Any:
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        if values.index.equals(pd.RangeIndex(len(values))) and not self._names_samples(values.index):
            return values.set_axis(self.samples) if len(values) == len(self) else values
        if values.index.name is None and pd.api.types.is_integer_dtype(values.index):
            raise ValueError(
                f"The index {list(values.index[:3])}... may hold sample ids or leftover row numbers. Set it from the "
                "id column, as with .set_index('IID'), or pass an array in the order of the .fam file."
            )
        values = values.set_axis(values.index.map(str))
        self._refuse_other_spellings(values.index)
        if not (values.index.is_unique and self.samples.is_unique and values.index.isin(self.samples).any()):
            raise ValueError(
                f"Values indexed by {list(values.index[:3])}... cannot be matched one to one with the samples "
                f"{list(self.samples[:3])}... Index them by sample id, or pass an array in the order of the .fam file."
            )
        return values.reindex(self.samples)

    def _names_samples(self, index: pd.Index) -> bool:
        """Ids can happen to run 0, 1, 2 and so on."""
        return index.name is not None and bool(index.map(str).isin(self.samples.map(_loosely)).any())

    def _refuse_other_spellings(self, ids: pd.Index) -> None:
        """Samples that matched nothing would be dropped, as if they had no values."""
        spare = {_loosely(each): each for each in ids[~ids.isin(self.samples)]}
        if lost := [each for each in self.samples[~self.samples.isin(ids)] if _loosely(each) in spare]:
            raise ValueError(
                f"{len(lost):,} sample ids are spelled differently: the .fam file has {lost[:3]}, and the index has "
                f"{[spare[_loosely(each)] for each in lost[:3]]}. Read the ids as text, as with "
                "pd.read_csv(..., dtype={'IID': str}), and spell them alike. Drop rows of other samples."
            )

    def take_as_fitted(self, names: Sequence[str], coding: Coding) -> Floats:
        """A fit's columns for these samples, with its alleles, means and levels."""
        self._refuse_unseen_levels(coding.levels)
        taken, fitted = np.empty((len(self), len(names)), order="F"), coding.markers.index.get_indexer(names)
        for at in np.flatnonzero(fitted < 0).tolist():
            taken[:, at] = self._covariate(names[at])
        places = np.flatnonzero(fitted >= 0)
        fitted = fitted[places]
        wanted = coding.markers.iloc[fitted]
        lines = fitted if self.markers.equals(coding.markers) else locate(wanted, self.markers)
        flips = swapped(wanted, self.markers.iloc[lines])
        means = None if coding.means is None else np.abs(2 * flips - coding.means[fitted])
        taken[:, places] = np.abs(2 * flips - self._take(None, lines, means))
        return taken

    def _covariate(self, name: str) -> Floats:
        """A dummy is made anew, for this cohort may have other levels and so another reference."""
        for factor, column in () if self._given is None else self._given.items():
            if name.startswith(prefix := f"{factor}[T."):
                return np.where(column.isna(), np.nan, _labels(column) == _label(name[len(prefix) : -1]))
        if name not in self.covariates:
            raise ValueError(f"The new data lack the column {name!r}, which the fit uses.")
        return self.covariates[name].to_numpy()

    def _refuse_unseen_levels(self, levels: Mapping[str, list[str]]) -> None:
        for name, column in () if self._given is None else self._given.items():
            if name in levels and (unseen := sorted(set(_labels(column).dropna()) - set(levels[name]))):
                raise ValueError(
                    f"The covariate {name!r} has the levels {unseen[:5]}, which the fit did not see. "
                    f"It saw {levels[name][:10]}. Recode them, or make them missing."
                )

    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self._take(rows, columns - self.n_covariates, None)

    def _take(self, rows: Rows, markers: Indices, fills: Floats | None) -> Floats:
        """Covariates have negative numbers. Missing calls get these `fills`, or else their markers' means."""
        rows = np.arange(len(self)) if rows is None else rows
        taken, shifts = np.empty((len(rows), len(markers)), order="F"), (2 * (rows % 4)).astype(np.uint8)
        for at, marker in enumerate(markers):
            if marker < 0:
                taken[:, at] = self._dense[rows, marker]
            else:
                fill = self._fills[marker] if fills is None else fills[at]
                taken[:, at] = np.array([2, fill, 1, 0])[self._packed[marker][rows // 4] >> shifts & 3]
        return taken

    def matrix(self, rows: Rows, weights: Floats, intercept: bool, threads: int, moments: Moments | None) -> Matrix:
        return GenotypeMatrix(self._packed, self._fills, self._dense, rows, weights, intercept, threads, moments)

    def on_rows(self, rows: Indices) -> Storage:
        part = Storage.on_rows(replace(self, covariates=self.covariates.where(np.isfinite(self.covariates), 0)), rows)
        part.coding = self._coding(rows)
        return part

    def unfinished_columns(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self._dense.sum(axis=0)))

    def __repr__(self) -> str:
        return f"<Genotypes: {len(self):,} samples, {len(self.markers):,} markers, {self.n_covariates} covariates>"


def _as_pandas(covariates: Any) -> Any:
    """polars and Arrow data keep their names, and an Enum its order."""
    if isinstance(covariates, pd.DataFrame | pd.Series):
        return covariates
    if nw.dependencies.is_into_series(covariates):
        columns = [nw.from_native(covariates, series_only=True)]
    elif nw.dependencies.is_into_dataframe(covariates):
        columns = list(nw.from_native(covariates, eager_only=True).iter_columns())
    else:
        return pd.DataFrame(covariates)
    frame = pd.DataFrame({each.name or "covariate0": each.to_list() for each in columns})
    for name, each in zip(frame, columns, strict=True):
        if isinstance(each.dtype, nw.Enum | nw.Categorical):
            frame[name] = pd.Categorical(frame[name], getattr(each.dtype, "categories", None))
    return frame


def _label(value: object) -> str:
    """A whole number reads the same in a column of floats."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", str(value))


def _labels(column: pd.Series) -> pd.Series:
    return column.astype(object).map(_label, na_action="ignore")


def _loosely(sample: object) -> str:
    """An id without what a reader of numbers, or a typist, may change."""
    return re.sub(r"^\+?0*(?=\d+$)", "", _label(str(sample).strip().casefold()))


def _coded(name: str, column: pd.Series) -> pd.DataFrame:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float).to_frame(name)
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if not isinstance(column.dtype, pd.CategoricalDtype) and (numbers.notna().any() or column.nunique() > 50):
        raise ValueError(
            f"The covariate {name!r} is text, such as {column[numbers.isna()].dropna().head(3).tolist()}, but "
            "looks like numbers or ids. Convert it to numbers, or to a categorical dtype if it is a factor."
        )
    dummies = pd.get_dummies(column, drop_first=True, dtype=float).mask(column.isna(), axis=0)
    return dummies.rename(columns=lambda level: f"{name}[T.{level}]")
