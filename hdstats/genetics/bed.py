"""Opens PLINK 1 binary files."""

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
    from bed_reader import open_bed

    path = Path(path if str(path).endswith(".bed") else f"{path}.bed")
    for part in map(path.with_suffix, (".bed", ".bim", ".fam")):
        if not part.is_file():
            raise FileNotFoundError(f"{part} does not exist. A .bed file needs its .bim and .fam beside it.")
    with path.open("rb") as file:
        if file.read(3) != _MAGIC:
            raise ValueError(f"{path} is not a PLINK 1 .bed file by marker. Convert it with plink --make-bed.")
    try:
        with open_bed(path) as bed:
            samples, names = pd.Index(bed.iid, name="sample"), pd.Series(bed.sid)
            fields = {
                "chromosome": bed.chromosome,
                "position": bed.bp_position,
                "allele 1": bed.allele_1,
                "allele 2": bed.allele_2,
            }
    except (ValueError, IndexError) as error:
        raise ValueError(f"The .bim or .fam file of {path} is damaged: each line needs six fields. {error}") from None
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
    markers = pd.DataFrame(fields, index=pd.Index(names, name="marker"))
    genotypes = Genotypes(samples, markers, pd.DataFrame(index=samples), packed, mean_dosages(packed, len(samples)))
    return genotypes if covariates is None else genotypes.with_covariates(covariates)
