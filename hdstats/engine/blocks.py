"""Arranges the solver's columns in blocks, and finds each group's norm."""

from collections.abc import Iterator

import numpy as np

from hdstats._core import Matrix
from hdstats._typing import Floats, Indices, Mask
from hdstats.design.stacked import coefficients_of
from hdstats.penalties.base import Blocks

_ALIASED = 1e-11  # a normalized column with less mean square than this beside those before it adds nothing
_CELLS_AT_ONCE = 2**17

Redundancy = tuple[Indices, Floats]  # a group's columns, and an orthonormal basis of coefficients that fit nothing


def single_columns(weights: Floats, scales: Floats) -> Blocks:
    each, usable = np.arange(len(weights) + 1), np.isfinite(scales)
    roots = np.where(usable, scales, 1)
    return Blocks(each, each[:-1], each[:-1], roots, usable / roots, weights * usable, np.ones_like(each[:-1]))


def in_groups(
    matrix: Matrix, row_weights: Floats, groups: Indices, weights: Floats, scales: Floats, standardize: bool
) -> tuple[Blocks, list[Redundancy]]:
    """Unpenalized columns stand alone. So do those that add nothing to a standardized group, which are not used."""
    usable = np.isfinite(scales)
    grouped = usable & (weights > 0)
    ranks, factors, redundancies = np.ones(len(groups), dtype=np.intp), [], []
    for members, grams in _grams(matrix, row_weights, np.where(grouped, groups, -1)):
        roots, independent = _factorize(grams)
        ranks[members] = independent.sum(axis=1, keepdims=True)
        if not standardize:
            continue
        whole = independent.all(axis=1)
        factors.append((members[whole], roots[whole]))
        deficient = (each[~whole] for each in (members, grams, roots, independent))
        for columns, gram, root, kept in zip(*deficient, strict=True):
            factors.append((columns[None, kept], root[np.ix_(kept, kept)][None]))
            redundancies.append((columns, np.linalg.eigh(gram)[1][:, : np.count_nonzero(~kept)]))
            usable[columns[~kept]] = grouped[columns[~kept]] = False
    block_of = np.unique(np.where(grouped, groups, -1 - np.arange(len(groups))), return_inverse=True)[1]
    members, widths = np.argsort(block_of, kind="stable"), np.bincount(block_of)
    starts, root_starts = np.append(0, np.cumsum(widths)), np.append(0, np.cumsum(widths**2))
    packed, blocks, first = np.zeros(root_starts[-1]), block_of[members], members[starts[:-1]]
    diagonal = root_starts[blocks] + (np.arange(len(members)) - starts[blocks]) * (widths[blocks] + 1)
    packed[diagonal] = np.where(usable, scales, 1)[members]
    gains = np.sqrt(np.bincount(block_of, usable / scales**2))
    for columns, roots in factors:
        blocks, cells = block_of[columns[:, 0]], columns.shape[1] ** 2
        packed[root_starts[blocks, None] + np.arange(cells)], gains[blocks] = roots.reshape(-1, cells), 1
    return Blocks(starts, members, block_of, packed, gains, (weights * grouped)[first], ranks[first]), redundancies


def stacked_blocks(plain: Blocks, root: Floats) -> Blocks:
    """Where each column has several coefficients, with the norm of this root. Unpenalized ones stand alone."""
    width, sizes, is_alone = len(root), np.diff(plain.starts), plain.weights == 0
    sources = np.repeat(np.arange(len(sizes)), np.where(is_alone, width, 1))
    widths = np.where(is_alone, 1, sizes * width)[sources]
    starts, root_starts = np.append(0, np.cumsum(widths)), np.append(0, np.cumsum(widths**2))
    members, plain_starts = coefficients_of(plain.members, width), np.append(0, np.cumsum(sizes**2))[sources]
    roots, block_of = np.empty(root_starts[-1]), np.empty_like(members)
    roots[root_starts[:-1]], block_of[members] = plain.roots[plain_starts], np.repeat(np.arange(len(widths)), widths)
    for size in np.unique(sizes[~is_alone]):
        blocks = np.flatnonzero(((sizes == size) & ~is_alone)[sources])
        factors = plain.roots[plain_starts[blocks, None] + np.arange(size**2)].reshape(-1, size, 1, size, 1)
        products = (factors * root[:, None]).reshape(len(blocks), -1)
        roots[root_starts[blocks, None] + np.arange(products.shape[1])] = products
    # A stacked column is 0 in all but one run of the rows.
    gains = plain.gains * np.linalg.norm(np.linalg.inv(root), 2) / np.sqrt(width)
    return Blocks(starts, members, block_of, roots, gains[sources], plain.weights[sources], plain.ranks[sources])


def stacked_redundancy(plain: Redundancy, width: int) -> Redundancy:
    return coefficients_of(plain[0], width), np.kron(plain[1], np.eye(width)).astype(float)


def _grams(matrix: Matrix, row_weights: Floats, groups: Indices) -> Iterator[tuple[Indices, Floats]]:
    """For each width, the columns and Gram matrices of all groups that wide."""
    columns = np.flatnonzero(groups >= 0)
    columns = columns[np.argsort(groups[columns], kind="stable")]
    widths, n = np.bincount(groups[columns])[groups[columns]], matrix.n_rows
    for width in np.unique(widths):
        members = columns[widths == width].reshape(-1, width)
        grams, step = np.ones((len(members), width, width)), max(1, _CELLS_AT_ONCE // (n * width))
        for start in range(0, len(members) if width > 1 else 0, step):
            X = matrix.take(members[start : start + step].ravel()).T.reshape(-1, width, n)
            grams[start : start + step] = (X * (row_weights / n)) @ X.transpose(0, 2, 1)
        yield members, grams


def _factorize(grams: Floats) -> tuple[Floats, Mask]:
    """Cholesky factors that skip the columns which depend on earlier ones."""
    roots, independent = np.zeros_like(grams), np.zeros(grams.shape[:2], dtype=bool)
    for j in range(grams.shape[1]):
        column = grams[:, j:, j] - (roots[:, j:, :j] @ roots[:, j, :j, None])[..., 0]
        independent[:, j] = column[:, 0] > _ALIASED
        roots[:, j:, j] = column / np.sqrt(np.where(independent[:, j], column[:, 0], np.inf))[:, None]
    return roots, independent
