"""Turns numbers into the cells of a summary."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdstats.design import messages
from hdstats.report.layout import Table


def number(value: float) -> str:
    """Four decimals, or four significant digits where those would show too little or too much."""
    if value == 0 or 0.01 <= abs(value) < 1e6:
        return f"{value + 0.0:.4f}"
    return f"{value:#.4g}"


def _cell(column: str, value: float) -> str:
    if column.startswith(("P", "p-value", "q-value")):
        return f"{value:.1e}" if 0 < value < 1e-4 else f"{value:.4f}" if value else "<1e-300"
    if column in ("z", "t"):
        return f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3e}"
    return f"{value:.1f}" if column == "df" else number(value)


def frame_table(title: str, frame: pd.DataFrame) -> Table:
    header = [str(column) for column in frame.columns]
    rows = [
        [str(name), *(_cell(column, value) for column, value in zip(header, values, strict=True))]
        for name, values in zip(frame.index, frame.to_numpy(dtype=float), strict=True)
    ]
    return Table(title, ["", *header], rows)


def random_effects_table(factor: str, covariance: pd.DataFrame, error_variance: float | None) -> Table:
    """Standard deviations, then the lower triangle of the correlations that the model has."""
    names, values = list(covariance.index), covariance.to_numpy()
    sds = np.sqrt(np.diag(values))
    correlated = [b for b in range(len(names)) if values[b + 1 :, b].any()]
    rows = [
        [name, number(sds[a])]
        + [f"{values[a, b] / (sds[a] * sds[b]):.3f}" if a > b and values[a, b] else "" for b in correlated]
        for a, name in enumerate(names)
    ]
    if error_variance is not None:
        rows.append(["Residual", number(error_variance**0.5), *[""] * len(correlated)])
    return Table(f"Random effects ({factor})", ["", "SD", *(f"Corr. {names[b]}" for b in correlated)], rows)


def listing(names: Sequence[str], most: int = 8) -> str:
    return messages.listing(names, most)
