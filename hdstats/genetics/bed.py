"""Opens PLINK 1 binary files."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdstats._core.genotypes import mean_dosages
from hdstats.storage.genotypes import Genotypes

_MAGIC = bytes([0x6C, 0x1B, 0x01])


def read_bed(path: str | PathLike[str], covariates: Any = None) -> Genotypes:
    """Open a .bed file, with its .bim and .fam beside it. The genotypes stay packed, and on disk.

    Parameters
    ----------
    path : str or path
        With or without the ``.bed``.
    covariates : DataFrame or array_like, optional
        See `Genotypes.with_covariates`.
    """
    path = Path(path if str(path).endswith(".bed") else f"{path}.bed")
    for part in map(path.with_suffix, (".bed", ".bim", ".fam")):
        if not part.is_file():
            raise FileNotFoundError(f"{part} does not exist. A .bed file needs its .bim and .fam beside it.")
    with path.open("rb") as file:
        if file.read(3) != _MAGIC:
            raise ValueError(f"{path} is not a PLINK 1 .bed file by marker. Convert it with plink --make-bed.")
    try:
        fam, bim = _fields(path.with_suffix(".fam"), 6), _fields(path.with_suffix(".bim"), 5)
        if bim.shape[1] == 5:  # PLINK lets the genetic distance be left out
            bim.columns = [0, 1, 3, 4, 5]
        positions = bim[3].to_numpy(dtype=float).astype(np.int64)
    except ValueError as error:
        raise ValueError(f"The .bim or .fam file of {path} is damaged: each line needs six fields. {error}") from None
    samples, names = pd.Index(fam[1], name="sample"), bim[1]
    shape = len(names), (len(samples) + 3) // 4
    if path.stat().st_size != 3 + shape[0] * shape[1] or 0 in shape:
        raise ValueError(
            f"{path} has {path.stat().st_size:,} bytes, but {len(samples):,} samples (.fam) and {len(names):,} markers "
            f"(.bim) need {3 + shape[0] * shape[1]:,}. It is truncated, or the three files do not belong together."
        )
    packed = np.asarray(np.memmap(path, dtype=np.uint8, mode="r", offset=3, shape=shape))
    if len(samples) % 4 and (packed[:, -1] >> 2 * (len(samples) % 4) & 1).any():
        raise ValueError(f"{path} holds more samples than the {len(samples):,} of its .fam file: they do not match.")
    # Unnamed markers are all called "." in many files.
    names = names.mask(names.duplicated(keep=False), names + "#" + (names.index + 1).astype(str))
    fields = {"chromosome": bim[0], "position": positions, "allele 1": bim[4], "allele 2": bim[5]}
    markers = pd.DataFrame(fields).set_axis(pd.Index(names, name="marker"))
    genotypes = Genotypes(samples, markers, pd.DataFrame(index=samples), packed, mean_dosages(packed, len(samples)))
    return genotypes if covariates is None else genotypes.with_covariates(covariates)


def _fields(path: Path, least: int) -> pd.DataFrame:
    """As in PLINK, any spaces and tabs separate fields, and no other character is special."""
    table = pd.read_csv(
        path, sep=r"\s+", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE, encoding_errors="replace"
    )
    if table.shape[1] < least or (table.iloc[:, :6] == "").any(axis=None):
        raise ValueError(f"The {path.suffix} file has a line with fewer.")
    return table
