"""One grouping factor's random effects, in the form that the solver works with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices, Mask

COVARIANCES = ("unstructured", "diagonal", "identity")


def summing(subjects: Indices, count: int | None = None) -> sparse.csc_array:
    """The matrix that adds up each subject's rows. `count` includes any last subjects that have none."""
    shape = None if count is None else (count, len(subjects))
    return sparse.csc_array((np.ones(len(subjects)), subjects, np.arange(len(subjects) + 1)), shape)


def is_nested(inner: Indices, outer: Indices) -> bool:
    """Whether the rows that share an inner code always share an outer one."""
    parents = np.empty(inner.max() + 1, dtype=outer.dtype)
    parents[inner] = outer
    return bool(np.array_equal(parents[inner], outer))


def is_constant_within(codes: Indices, X: Floats) -> Mask:
    """Whether each column has one value in every level. The codes number the levels from 0, without holes."""
    return (X[np.unique(codes, return_index=True)[1]][codes] == X).all(axis=0)


@dataclass(frozen=True)
class Grouping:
    """The random effects have covariance sigma^2 T S^2 T' on the user's columns, whose product with T is Z.

    T makes Z well conditioned without changing the model. S[a, b] is theta[pattern[a, b]], or 0 where the
    pattern is -1.
    """

    codes: Indices
    n_levels: int
    Z: Floats
    transform: Floats
    pattern: Indices

    @classmethod
    def build(cls, codes: Indices, Z: Floats, blocks: Sequence[Sequence[int]], covariance: str) -> "Grouping":
        n, q = Z.shape
        transform, pattern = np.zeros((q, q)), np.full((q, q), -1, dtype=np.intp)
        if covariance == "identity":
            np.fill_diagonal(transform, 1 / np.sqrt(np.mean(Z**2)))
            np.fill_diagonal(pattern, 0)
            blocks = []
        elif covariance == "diagonal":
            blocks = [[a] for a in range(q)]
        for block in blocks:
            transform[np.ix_(block, block)] = np.linalg.inv(np.linalg.qr(Z[:, block] / np.sqrt(n), mode="r"))
            for position, a in enumerate(block):
                for b in block[: position + 1]:
                    pattern[a, b] = pattern[b, a] = pattern.max() + 1
        return cls(codes, int(codes.max()) + 1, Z @ transform, transform, pattern)

    @property
    def n_parameters(self) -> int:
        return int(self.pattern.max()) + 1

    @property
    def cells(self) -> Floats:
        """For each parameter, the matrix that marks its cells."""
        return (self.pattern == np.arange(self.n_parameters)[:, None, None]).astype(float)

    def subset(self, rows: Indices) -> "Grouping":
        levels, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, codes=codes, n_levels=len(levels), Z=self.Z[rows])

    def root(self, theta: Floats) -> Floats:
        return np.append(theta, 0)[self.pattern]

    def parameters(self, root: Floats) -> Floats:
        theta = np.zeros(self.n_parameters + 1)
        theta[self.pattern] = root
        return theta[:-1]

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values, self.n_levels).astype(float, copy=False)

    def orthogonalize(self, weights: Floats) -> tuple[Floats, Floats]:
        """Q and R with Z = Q R and Q'DQ = I for every subject at once, by Gram-Schmidt done twice.

        Where a subject has too few distinct rows, Q has columns of zeros.
        """
        q = self.Z.shape[1]
        basis, triangles = self.Z.copy(), np.zeros((self.n_levels, q, q))
        for a in range(q):
            column = basis[:, a]
            size = np.sqrt(self.totals(weights * column**2))
            for b in [*range(a)] * 2:
                overlap = self.totals(weights * column * basis[:, b])
                triangles[:, b, a] += overlap
                column -= overlap[self.codes] * basis[:, b]
            length = np.sqrt(self.totals(weights * column**2))
            independent = length > 1e-12 * size
            triangles[:, a, a] = length * independent
            column *= np.divide(1, length, out=np.zeros_like(length), where=independent)[self.codes]
        return basis, triangles

    def beyond(self, values: Floats, basis: Floats, weights: Floats) -> Floats:
        """What is left of a column once each level has been fitted with the Q of `orthogonalize`."""
        return values - sum(q * self.totals(q * weights * values)[self.codes] for q in basis.T)
