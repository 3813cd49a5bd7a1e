"""SLOPE's clusters, as users see them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdstats.engine import Fit
from hdstats.engine.records import Sorting
from hdstats.report import Table, listing, number


def signed_ranks(fit: Fit, sorting: Sorting, n_columns: int) -> np.ndarray:
    pattern = np.zeros(n_columns, dtype=int)
    signs = np.sign(fit.coefficients[np.searchsorted(fit.columns, sorting.columns)])
    pattern[sorting.columns] = signs * sorting.ranks
    return pattern


def cluster_members(sorting: Sorting, names: Sequence[str]) -> list[list[str]]:
    clusters: list[list[str]] = [[] for _ in range(sorting.n_clusters)]
    for column, rank in zip(sorting.columns, sorting.ranks, strict=True):
        clusters[-rank].append(names[column])
    return clusters


def cluster_table(clusters: list[list[str]], pattern: pd.Series, magnitudes: Sequence[float]) -> Table:
    rows = [
        [
            str(position),
            str(len(members)),
            number(magnitude),
            listing([f"{'-+'[int(pattern[name] > 0)]}{name}" for name in members], 6),
        ]
        for position, (members, magnitude) in enumerate(zip(clusters, magnitudes, strict=False), start=1)
    ]
    return Table(
        "Clusters of equal standardized magnitude", ["", "size", "magnitude", "members"], rows, text_columns=(3,)
    )
