"""The traces in the expected information of random effects' variances, without a matrix of all the rows or levels.

The rows have the covariance V = D^-1 + Z G Z', and G is a sum of parameters times patterns E_i. With M = Z'V^-1 Z,
the traces are tr(M E_i) and tr(M E_i M E_j). M is dense if factors are crossed, so it is never formed.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices
from hdstats.covariance.random_effects import RandomEffects


def effects_design(effects: RandomEffects) -> sparse.csr_array:
    """Z, with a column for each effect of each level, numbered as in the blocking."""
    blocking = effects.blocking
    n, q = blocking.Z.shape
    return sparse.csr_array((blocking.Z.flatten(), blocking.index.flatten(), q * np.arange(n + 1)))


def patterns(effects: RandomEffects) -> list[sparse.csr_array]:
    """The E_i."""
    size, pairs = len(effects.blocking.cell), zip(effects.groupings, effects.blocking.numbers, strict=True)
    return [_block_diagonal(cell, numbers, size) for grouping, numbers in pairs for cell in grouping.cells]


def traces(effects: RandomEffects, theta: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Let 1 be the factor with the most effects and 2 the rest, and N be M without the variances of 2.

    N is sparse. For R = (I + G_2 N_22)^-1, which is dense only within the blocking's parts, Woodbury's identity gives
    M_22 = N_22 R, M_12 = N_12 R and M_11 = N_11 - N_12 R G_2 N_21.
    """
    blocking, Z, E, roots = effects.blocking, effects_design(effects), patterns(effects), effects.roots(theta)
    size, n_leading, leader = Z.shape[1], blocking.parts[0], blocking.order[0]
    one, two = slice(n_leading), slice(n_leading, size)
    factor_of = np.repeat(np.arange(len(roots)), [each.n_parameters for each in effects.groupings])
    leading, others = np.flatnonzero(factor_of == leader), np.flatnonzero(factor_of != leader)

    C, levels = sparse.csr_array(Z.T @ (Z * weights[:, None])), blocking.numbers[leader]
    G1 = roots[leader] @ roots[leader]
    shrinkage = np.asarray(np.linalg.inv(np.eye(len(G1)) + _blocks(C, levels) @ G1), dtype=float)
    N1 = _block_diagonal(shrinkage, levels, n_leading) @ C[one]
    N11, N12, E1 = N1[:, one], N1[:, two], [E[i][one, one] for i in leading]
    first, second = np.zeros(len(E)), np.zeros((len(E), len(E)))
    alone = np.array([_blocks(N11 @ each, levels) for each in E1])
    first[leading], second[np.ix_(leading, leading)] = _traces(alone), _product_traces(alone, alone)
    if others.size == 0:
        return first, second

    N22 = C[two, two] - C[two, one] @ _block_diagonal(G1, levels, n_leading) @ N12
    G = sum(_block_diagonal(root @ root, numbers, size) for root, numbers in zip(roots, blocking.numbers, strict=True))
    G2, E2, moved = sparse.csr_array(G)[two, two], [E[i][two, two] for i in others], [each @ N12 for each in E1]
    once = [N12.T @ each for each in moved]
    twice = [left.T @ (N11 @ right) for left, right in product(moved, moved)]
    for index in _parts_by_size(blocking.parts - n_leading):
        own, variances = _blocks(N22, index), _blocks(G2, index)
        R = np.linalg.inv(np.eye(index.shape[1]) + variances @ own)
        K, links = R @ variances, np.array([_blocks(each, index) for each in once])
        RE, explained = R @ np.array([_blocks(each, index) for each in E2]), K @ links
        ME = own @ RE
        first[others] += _traces(ME)
        first[leading] -= _traces(explained)
        second[np.ix_(others, others)] += _product_traces(ME, ME)
        across = _product_traces(R.swapaxes(1, 2) @ links, RE)
        second[np.ix_(leading, others)] += across
        second[np.ix_(others, leading)] += across.T
        overlaps = np.reshape([np.vdot(K, _blocks(each, index)) for each in twice], (len(leading), -1))
        second[np.ix_(leading, leading)] += _product_traces(explained, explained) - 2 * overlaps
    return first, second


def _parts_by_size(starts: Indices) -> Iterator[Indices]:
    """For each size, the effects of the parts that have it, with a row for each part."""
    sizes = np.diff(starts)
    for size in np.unique(sizes):
        yield starts[:-1][sizes == size, None] + np.arange(size)


def _block_diagonal(blocks: Floats, index: Indices, size: int) -> sparse.csr_array:
    """A block at each row of the index. One block stands for all."""
    values, rows, columns = np.broadcast_arrays(blocks, index[:, :, None], index[:, None, :])
    return sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), shape=(size, size))


def _blocks(matrix: sparse.sparray, index: Indices) -> Floats:
    """The reverse, for a matrix that joins no two rows of the index."""
    width, cells = index.shape[1], sparse.csr_array(matrix)[index.ravel()][:, index.ravel()].tocoo()
    blocks = np.zeros((index.size, width))
    blocks[cells.row, cells.col % width] = cells.data
    return blocks.reshape(-1, width, width)


def _traces(matrices: Floats) -> Floats:
    """Each matrix is a stack of diagonal blocks."""
    return np.einsum("imaa->i", matrices)


def _product_traces(left: Floats, right: Floats) -> Floats:
    return np.tensordot(left, right, ((1, 2, 3), (1, 3, 2)))
