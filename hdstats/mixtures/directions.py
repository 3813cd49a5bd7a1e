"""Where the components' slopes may differ, judged from the errors of a fit that ignores them.

If slopes differ by v, the errors spread most where x'v is large. Opposite slopes show in nothing else. `Z` has a row
for each normalized column, and `weights` have mean 1.
"""

import numpy as np
from scipy import sparse

from hdstats._typing import Floats, Indices

_BEAM, _BRANCHES, _LONGEST = 1500, 3, 6
_DIGITS = 9  # so that rounding errors break no ties


def evidence(Z: Floats, errors: Floats, weights: Floats) -> Floats:
    """Two rows: how much each column bears on the errors' mean, and on their spread."""
    squares = Z**2
    spread = np.sqrt(np.maximum(squares**2 @ weights / len(weights) - 1, 1e-6))
    return np.array([np.abs(Z @ (weights * errors)) / len(weights), squares @ _sizes(errors, weights) / spread])


def by_promise(evidence: Floats) -> Indices:
    """Columns in the order of their better rank, where evidence on the mean gets a third of the turns."""
    keys = -evidence.round(_DIGITS)
    ranks = np.argsort([np.lexsort(keys[::-1]), np.lexsort(keys)], axis=1)
    return np.lexsort([ranks[1], np.minimum(2 * ranks[0], ranks[1])])


def sparse_directions(Z: Floats, errors: Floats, weights: Floats, count: int) -> Floats:
    """Rows v with a few entries of 1 or -1, for which (x'v)^2 rises most with the size of the error.

    One column alone says too little where several matter, so a beam search grows the sets of columns.
    """
    p = len(Z)
    M = (Z * _sizes(errors, weights)) @ Z.T
    gram = (Z * (weights / len(weights))) @ Z.T
    diagonal, found = np.diag(M).copy(), []
    members, signs, values = np.arange(p)[:, None], np.ones((p, 1)), diagonal
    for _ in range(min(_LONGEST, p) - 1):
        products = _rows(members, signs, p) @ M
        gains = 2 * np.abs(products) + diagonal
        np.put_along_axis(gains, members, -np.inf, axis=1)
        branches = min(_BRANCHES, p - members.shape[1])
        added = np.argpartition(-gains, branches - 1, axis=1)[:, :branches].ravel()
        parents = np.repeat(np.arange(len(members)), branches)
        members = np.column_stack([members[parents], added])
        signs = np.column_stack([signs[parents], np.copysign(1, products[parents, added])])
        values = values[parents] + gains[parents, added]
        lengths = np.einsum("bi,bij,bj->b", signs, gram[members[:, :, None], members[:, None, :]], signs)
        # Correlated columns must not win by their length alone. A set reached twice has the same merit.
        merits = values / np.maximum(lengths, members.shape[1])
        kept = np.unique(-merits.round(_DIGITS), return_index=True)[1][:_BEAM]
        members, signs, values = members[kept], signs[kept], values[kept]
        found.append(_rows(members[:count], signs[:count], p).toarray())
    if not found:
        return np.ones((1, p))
    turns = np.concatenate([np.arange(len(each)) / length for length, each in enumerate(found, start=1)])
    directions = np.vstack(found)[np.argsort(turns, kind="stable")[:count]]
    return directions * directions[np.arange(len(directions)), np.abs(directions).argmax(axis=1), None]


def _rows(members: Indices, signs: Floats, p: int) -> sparse.csr_array:
    starts = np.arange(0, members.size + 1, members.shape[1])
    return sparse.csr_array((signs.ravel(), members.ravel(), starts), shape=(len(members), p))


def _sizes(errors: Floats, weights: Floats) -> Floats:
    """A bounded measure of each error's size, centred and weighted for averaging."""
    sizes = errors**2 / (errors**2 + 2 * np.average(errors**2, weights=weights) + 1e-300)
    return weights * (sizes - np.average(sizes, weights=weights)) / len(weights)
