"""The space that a few columns span."""

import numpy as np
import scipy.linalg

from hdstats._typing import Floats

DEPENDENT = 1e-9  # a column adds nothing if the others leave less than this share of its length


class Span:
    """A pivoted QR factorization of columns at length 1, so that their units do not decide the rank."""

    def __init__(self, columns: Floats) -> None:
        self.lengths = np.linalg.norm(columns, axis=0)
        basis, triangle, order = columns, np.empty((0, 0)), np.empty(0, dtype=np.intp)
        if columns.size:
            scaled = columns / np.where(self.lengths > 0, self.lengths, 1)
            basis, triangle, order = scipy.linalg.qr(scaled, mode="economic", pivoting=True)
        rank = np.count_nonzero(np.abs(np.diag(triangle)) > DEPENDENT)
        self.basis, self._triangle = basis[:, :rank], triangle[:rank, :rank]
        self.kept, self.redundant = order[:rank], np.sort(order[rank:])

    def duals(self) -> Floats:
        """X (X'X)^-1: column j has product 1 with X's column j, and 0 with the others. It is 0 if j is redundant."""
        duals = np.zeros((len(self.basis), len(self.lengths)))
        duals[:, self.kept] = self.basis @ np.linalg.inv(self._triangle).T / self.lengths[self.kept]
        return duals

    def residuals(self, values: Floats) -> Floats:
        return values - (values.T @ self.basis @ self.basis.T).T  # in this order, columns stay contiguous


def squared_lengths(X: Floats) -> Floats:
    return np.einsum("ij,ij->j", X, X)
