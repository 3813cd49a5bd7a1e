"""Which rows a fit uses. One mask serves the response, the predictors and everything else."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from hdstats._typing import Floats, Indices, Mask
from hdstats.design.cells import Cells, as_numbers, is_numeric, missing_cells
from hdstats.design.messages import in_formula, listing, quote, show
from hdstats.design.table import Table
from hdstats.design.vectors import WEIGHTS, RowVectors
from hdstats.storage import Storage

Block = tuple[Sequence[str], Floats]  # names, and rows x columns with NaN for a gap

BLOCK_CELLS = 2**16  # small enough to stay in cache, and to add nothing to peak memory


@dataclass(frozen=True)
class KeptRows:
    positions: Indices
    dropped: dict[str, int]
    has_missing: bool  # whether some of them lack a predictor


def missing_block(name: str, cells: Cells) -> Block:
    return [name], _with_nan(cells)[:, None]


def table_blocks(table: Table, names: Sequence[str]) -> Iterator[Block]:
    table.prefetch(names)
    width = max(1, BLOCK_CELLS // max(1, len(table)))
    for start in range(0, len(names), width):
        chunk = names[start : start + width]
        columns = [table.plain[name] if name in table.plain else _with_nan(table[name]) for name in chunk]
        yield chunk, np.concatenate(columns, dtype=np.float64).reshape(len(chunk), len(table)).T


def matrix_blocks(matrix: Floats | Storage, names: Sequence[str]) -> Iterator[Block]:
    """Blocks of a matrix for `keep_rows`. A matrix without gaps costs one pass, and yields one column."""
    if isinstance(matrix, Storage):
        suspects = np.union1d(matrix.unfinished_columns(), np.arange(min(1, len(names))))
        for chunk in np.array_split(suspects, len(suspects) // 256 + 1):
            yield [names[j] for j in chunk], matrix.take(None, chunk)
        return
    with np.errstate(all="ignore"):
        finite = np.isfinite(matrix @ np.ones(matrix.shape[1])).all()
    width = max(1, BLOCK_CELLS // max(1, len(matrix)))
    if finite:
        yield names[:1], matrix[:, :1]
        return
    for start in range(0, len(names), width):
        yield names[start : start + width], matrix[:, start : start + width]


def _with_nan(cells: Cells) -> Floats:
    return as_numbers("", cells) if is_numeric(cells) else np.where(missing_cells(cells), np.nan, 0.0)


def refuse_infinity(names: Sequence[str], block: Floats, index: pd.Index) -> None:
    infinite = np.isinf(block)
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"{names[column]!r} holds {block[row, column]} in row {show(index[row])}. "
            "Correct the value, or make it NaN to have it treated as missing."
        )


def keep_rows(
    response: str,
    no_response: Mask,
    no_trials: Mask | None,
    vectors: RowVectors,
    predictors: Iterable[Block],
    structure: Iterable[Block],
    missing: str,
    no_features: Mask | None = None,
) -> KeptRows:
    """Drop the rows that carry no information, then apply the ``missing`` policy to the others.

    ``structure`` holds subjects, random slopes and offsets, which like ``vectors`` are never imputed.
    """
    if missing not in ("raise", "drop", "impute"):
        raise ValueError(f"missing must be 'raise', 'drop' or 'impute', not {missing!r}.")
    index = vectors.index
    reasons = {} if no_features is None else {"no features": no_features}
    reasons["no response"] = no_response
    for argument in WEIGHTS:
        if argument in vectors.values:
            reasons["zero weight"] = reasons.get("zero weight", False) | (vectors.values[argument] == 0)
    if no_trials is not None:
        reasons["no trials"] = no_trials
    informative = ~np.logical_or.reduce(list(reasons.values()))

    others = (([vectors.columns[name] or name], values[:, None]) for name, values in vectors.values.items())
    fillable, blank, counts = _find_missing(predictors, informative, index)
    incomplete, also_blank, unfillable = _find_missing(chain(structure, others), informative, index)
    blank &= also_blank
    if empty := [name for name, count in counts.items() if count == informative.sum()]:
        raise ValueError(
            f"There is no observed value of {quote(empty)} in the {informative.sum():,} rows in use, so "
            'missing="drop" would leave no rows and there is nothing to impute from. '
            f"Remove it from the model, as with `. - {in_formula(empty[0])}`."
        )
    if missing != "impute":
        incomplete |= fillable
    if missing != "drop" and incomplete.any():
        found = f"{incomplete.sum():,} of {informative.sum():,} rows have missing values"
        if missing == "raise":
            raise ValueError(
                f"{found}: {_worst_first(counts | unfillable)}. "
                'Pass missing="drop" to leave those rows out, or missing="impute" to fill the gaps in predictors.'
            )
        raise ValueError(
            f"{found} that cannot be imputed: {_worst_first(unfillable)}. Weights, offsets, subjects and random "
            'slopes must be observed. Remove those rows, or pass missing="drop" to leave out every row with a gap.'
        )

    kept = np.ones(len(index), dtype=bool)
    dropped = {}
    for reason, mask in {"blank": blank & no_response, **reasons, "missing values": incomplete}.items():
        if count := int(np.count_nonzero(mask & kept)):
            dropped[reason] = count
            kept &= ~mask
    if not kept.any():
        why = ", ".join(f"{reason}: {count:,}" for reason, count in dropped.items()) or "the data are empty"
        where = f" Gaps by column: {_worst_first(counts | unfillable)}." if incomplete.any() else ""
        raise ValueError(f"No rows are left to model {response!r} ({why}). Check the data.{where}")
    return KeptRows(np.flatnonzero(kept), dropped, bool((fillable & kept).any()))


def _worst_first(counts: dict[str, int]) -> str:
    return listing((f"{name!r} ({counts[name]:,})" for name in sorted(counts, key=lambda name: -counts[name])), 10)


def check_missing_cells(X: Floats, names: Sequence[str]) -> bool:
    """Whether X has a NaN. A column of nothing else, as from two variables never seen together, is refused."""
    missing = np.isnan(X)
    if (empty := missing.all(axis=0)).any():
        raise never_observed(names[int(empty.argmax())])
    return bool(missing.any())


def never_observed(term: str) -> ValueError:
    return ValueError(
        f"{term!r} has no observed value, because no row has all its variables. "
        'Remove it from the model: missing="drop" would leave no rows.'
    )


def _find_missing(blocks: Iterable[Block], informative: Mask, index: pd.Index) -> tuple[Mask, Mask, dict[str, int]]:
    """The informative rows with a gap, the rows that are all gaps, and the former's gaps by column."""
    incomplete = np.zeros(len(index), dtype=bool)
    blank = np.ones(len(index), dtype=bool)
    counts: dict[str, int] = {}
    for names, block in blocks:
        missing = ~np.isfinite(block)
        blank &= missing.all(axis=1)
        missing &= informative[:, None]
        if missing.any():
            refuse_infinity(names, np.where(missing, block, 0.0), index)
            incomplete |= missing.any(axis=1)
            by_column = missing.sum(axis=0)
            counts.update((names[j], int(by_column[j])) for j in np.flatnonzero(by_column).tolist())
    return incomplete, blank, counts
