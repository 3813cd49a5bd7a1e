"""Finds a fit's markers in another PLINK file set."""

import numpy as np
import pandas as pd

from hdstats._typing import Indices, Mask

ALLELES = ["allele 1", "allele 2"]
_UNSEEN_ALLELES = ["0", "."]  # PLINK's codes for the allele that a cohort lacks
_NUMBERED = {"X": "23", "Y": "24", "XY": "25", "MT": "26", "M": "26"}


def locate(wanted: pd.DataFrame, markers: pd.DataFrame) -> Indices:
    """The lines of some markers: by name, or for want of one by chromosome, position and alleles."""
    lines = markers.index.get_indexer(wanted.index)
    lines[wanted.index.str.contains(r"^\.$|#\d+$")] = -1  # such a name holds only within its own file
    if (lost := lines < 0).any():
        lines[lost] = _by_place(wanted[lost], markers)
    if (lines < 0).any():
        raise ValueError(f"The new data lack the column {wanted.index[lines.argmin()]!r}, which the fit uses.")
    return lines


def swapped(wanted: pd.DataFrame, found: pd.DataFrame) -> Mask:
    """Which markers count the other allele. PLINK puts the rarer one first, and that differs between cohorts."""
    same, reverse = _agreement(wanted, found)
    if not (same | reverse).all():
        first = int(np.argmin(same | reverse))
        raise ValueError(
            f"The marker {wanted.index[first]!r} has the alleles {list(found[ALLELES].iloc[first])}, but had "
            f"{list(wanted[ALLELES].iloc[first])} in the fit. Bring both files to the same strand and build."
        )
    return ~same


def _agreement(first: pd.DataFrame, second: pd.DataFrame) -> tuple[Mask, Mask]:
    """Whether the alleles can be the same, and whether they can be reversed."""
    ours, theirs = (each[ALLELES].map(str.upper).to_numpy() for each in (first, second))
    same, reverse = (
        ((ours == other) | np.isin(ours, _UNSEEN_ALLELES) | np.isin(other, _UNSEEN_ALLELES)).all(axis=1)
        for other in (theirs, theirs[:, ::-1])
    )
    # Beside unseen alleles both can hold. Then one that both files name, but in different places, decides.
    crossed = ((ours == theirs[:, ::-1]) & (ours != theirs) & ~np.isin(ours, _UNSEEN_ALLELES)).any(axis=1)
    return same & ~crossed, reverse


def _places(markers: pd.DataFrame, lines: Indices) -> pd.DataFrame:
    chromosomes = markers["chromosome"].iloc[lines].str.upper().str.removeprefix("CHR").replace(_NUMBERED)
    positions = markers["position"].to_numpy()[lines]
    return pd.DataFrame({"chromosome": chromosomes.to_numpy(), "position": positions, "line": lines})


def _by_place(wanted: pd.DataFrame, markers: pd.DataFrame) -> Indices:
    near = np.flatnonzero(markers["position"].isin(wanted["position"]) & (markers["position"] > 0))  # 0 is unknown
    pairs = _places(wanted, np.arange(len(wanted))).merge(_places(markers, near), on=["chromosome", "position"])
    ours, theirs = pairs["line_x"].to_numpy(), pairs["line_y"].to_numpy()
    alike = np.logical_or(*_agreement(wanted.iloc[ours], markers.iloc[theirs]))
    counts = np.bincount(ours[alike], minlength=len(wanted))
    if (counts != 1).any():
        first = int(np.argmax(counts != 1))
        marker = wanted.iloc[first]
        raise ValueError(
            f"The fit uses the marker {marker.name!r}, on chromosome {marker['chromosome']} at position "
            f"{marker['position']} with the alleles {list(marker[ALLELES])}. The new data have {counts[first] or 'no'} "
            "such markers. Bring both files to the same strand and build, or give the markers the same unique names."
        )
    return theirs[alike][np.argsort(ours[alike])]
