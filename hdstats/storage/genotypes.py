"""Packed genotypes, with any covariates before them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdstats._core.genotypes import GenotypeMatrix
from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices
from hdstats.storage.base import Moments, Storage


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

    def __post_init__(self) -> None:
        self.n_covariates = self.covariates.shape[1]
        self.shape, self.names = (
            (len(self.samples), self.n_covariates + len(self.markers)),
            (*self.covariates, *self.markers.index),
        )
        self.index, self.coding = self.samples, self.markers[["allele 1", "allele 2"]]
        self._dense = np.asfortranarray(self.covariates.to_numpy(dtype=float))

    def with_covariates(self, covariates: Any) -> "Genotypes":
        """With these columns, such as age, sex and principal components, which models leave unpenalized.

        Categorical and text columns are coded against their first level.
        """
        frame = pd.DataFrame(self.aligned(covariates))
        if len(frame) != len(self):
            raise ValueError(f"covariates has {len(frame):,} rows, but there are {len(self):,} samples.")
        if isinstance(frame.columns, pd.RangeIndex):
            frame = frame.add_prefix("covariate")
        coded = [_coded(str(name), column) for name, column in frame.set_axis(self.samples).items()]
        return replace(self, covariates=pd.concat([self.covariates, *coded], axis=1))

    def aligned(self, values: Any) -> Any:
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        if values.index.equals(pd.RangeIndex(len(values))):
            return values.set_axis(self.samples) if len(values) == len(self) else values
        if values.index.name is None and pd.api.types.is_integer_dtype(values.index):
            raise ValueError(
                f"The index {list(values.index[:3])}... may hold sample ids or leftover row numbers. Set it from the "
                "id column, as with .set_index('IID'), or pass an array in the order of the .fam file."
            )
        values = values.set_axis(values.index.map(str))
        if not (values.index.is_unique and self.samples.is_unique and values.index.isin(self.samples).any()):
            raise ValueError(
                f"Values indexed by {list(values.index[:3])}... cannot be matched one to one with the samples "
                f"{list(self.samples[:3])}... Index them by sample id, or pass an array in the order of the .fam file."
            )
        return values.reindex(self.samples)

    def take_coded_as(self, columns: Indices, coding: Any) -> Floats:
        """PLINK puts the rarer allele first, and that differs between cohorts."""
        taken, at = self.take(None, columns), np.flatnonzero(columns >= self.n_covariates)
        if coding is None:
            return taken
        ours = self.coding.iloc[columns[at] - self.n_covariates]
        theirs = coding.reindex(ours.index).to_numpy()
        same, swapped = (ours.to_numpy() == theirs).all(axis=1), (ours.to_numpy() == theirs[:, ::-1]).all(axis=1)
        if not (same | swapped).all():
            first = int(np.argmin(same | swapped))
            raise ValueError(
                f"The marker {ours.index[first]!r} has the alleles {list(ours.iloc[first])}, but had "
                f"{list(theirs[first])} in the fit. Bring both files to the same strand and build."
            )
        taken[:, at[~same]] = 2 - taken[:, at[~same]]
        return taken

    def take(self, rows: Indices | None, columns: Indices) -> Floats:
        rows = np.arange(len(self)) if rows is None else rows
        taken, shifts = np.empty((len(rows), len(columns)), order="F"), (2 * (rows % 4)).astype(np.uint8)
        for out, marker in zip(taken.T, columns - self.n_covariates, strict=True):
            if marker < 0:
                out[:] = self._dense[rows, marker]
            else:
                out[:] = np.array([2, self._fills[marker], 1, 0])[self._packed[marker][rows // 4] >> shifts & 3]
        return taken

    def matrix(
        self, rows: Indices | None, weights: Floats, intercept: bool, threads: int, moments: Moments | None
    ) -> Matrix:
        return GenotypeMatrix(self._packed, self._fills, self._dense, rows, weights, intercept, threads, moments)

    def on_rows(self, rows: Indices) -> Storage:
        return Storage.on_rows(replace(self, covariates=self.covariates.where(np.isfinite(self.covariates), 0)), rows)

    def unfinished_columns(self) -> Indices:
        return np.flatnonzero(~np.isfinite(self._dense.sum(axis=0)))

    def __repr__(self) -> str:
        return f"<Genotypes: {len(self):,} samples, {len(self.markers):,} markers, {self.n_covariates} covariates>"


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
