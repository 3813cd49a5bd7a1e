"""Orders of rows and columns that the data alone decide.

Random numbers that are handed out in such an order fall on the same rows however the table was arranged.
"""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from hdstats._parallel import solver_threads
from hdstats._typing import Floats, Indices
from hdstats.storage import Storage

_DIGITS = 9  # of a standardized value; the others may be rounding errors
_FIRST_COLUMNS = 32  # these seldom leave a tie, and spare a pass over the rest


def row_order(
    keys: Sequence[Floats],
    X: Storage,
    rows: Indices | None = None,
    factors: Sequence[tuple[Indices, Floats]] = (),
    units: Indices | None = None,
) -> Indices:
    """Sort by the keys, the first foremost, and break ties by X and by the factors' codes and random effects' columns.

    Ties are broken by colour refinement. Rows that are tied so far share a random number g. X X'g, for standardized X,
    and the sums of g by level then tell some of them apart, whatever the columns' order or the levels' labels. Ties
    within one of the `units` may stay.
    """
    n = len(keys[0])
    units = np.arange(n) if units is None else units
    ranks = _split(np.zeros(n, dtype=np.intp), keys, 0)
    refinements = _refinements(ranks, X, rows, factors)
    while _ties_units(ranks, units) and (refined := next(refinements, None)) is not None:
        ranks = refined
    return np.lexsort([units, *(codes for codes, _ in factors), ranks])


def column_ranks(Z: Floats) -> Indices:
    """Each standardized column's place, by moments to which the order of the rows and columns is nothing."""
    sizes, n = np.abs(Z), len(Z)
    even = np.sqrt(sizes.mean(axis=1)) @ sizes / n + np.abs(Z.T @ Z).mean(axis=0) / n
    odd = np.einsum("ij,ij,ij->j", Z, Z, Z) / n
    return np.argsort(np.lexsort([odd.round(_DIGITS), even.round(_DIGITS)]))


def _ties_units(ranks: Indices, units: Indices) -> bool:
    owners = np.empty(len(ranks), dtype=np.intp)
    owners[ranks] = units
    return bool((owners[ranks] != units).any())


def _split(ranks: Indices, keys: Sequence[Floats], tolerance: float = 10.0**-_DIGITS) -> Indices:
    """Ranks without holes, whose ties are broken by each key in turn."""
    for key in keys:
        if np.ptp(key) > tolerance:
            order = np.lexsort([key, ranks])
            steps = (np.diff(ranks[order]) > 0) | (np.diff(key[order]) > tolerance)
            ranks = np.empty_like(ranks)
            ranks[order] = np.append(0, np.cumsum(steps))
    return ranks


def _refinements(
    ranks: Indices, X: Storage, rows: Indices | None, factors: Sequence[tuple[Indices, Floats]]
) -> Iterator[Indices]:
    """Ever finer ranks, from ever more columns: those with the largest products with g."""
    n, p, rng = len(ranks), X.shape[1], np.random.default_rng(0)
    matrix = X.matrix(rows, np.ones(n), True, solver_threads(), None)
    effects = [Z / np.sqrt(np.mean(Z**2, axis=0) + 1e-300) for _, Z in factors]

    def combined(weights: Floats) -> Floats:
        columns = np.flatnonzero(weights)
        return X.combine(rows, columns, weights[columns] * matrix.units[1:][columns])

    def settled(ranks: Indices, width: int) -> Generator[Indices, None, Indices]:
        while True:
            g, before = rng.normal(size=n)[ranks], ranks.max()
            products = matrix.products(g)[1:]
            sizes = np.abs(products).round(_DIGITS)
            least = np.partition(sizes, -width)[-width] if width < p else 0
            keys = [combined(products * ((sizes >= least) & (sizes > 0)))]
            keys += [np.bincount(codes, g).astype(float)[codes] for codes, _ in factors]
            ranks = _split(ranks, keys + [Z @ (g @ Z) / n for Z in effects])
            yield ranks
            if ranks.max() == before and width >= p:
                return ranks
            width *= 8

    ranks = yield from settled(ranks, _FIRST_COLUMNS)
    # Rows that still differ do so in columns that mirror each other, as the dummies of a balanced factor can. Then
    # it does not matter which goes first.
    mirrored = _split(ranks, [combined(rng.normal(size=p) / np.sqrt(max(p, 1)))])
    if mirrored.max() > ranks.max():
        yield mirrored
        yield from settled(mirrored, p)
