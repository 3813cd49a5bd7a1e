"""Orders random effects so that their Cholesky factor stays small."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hdstats._typing import Indices
from hdstats.covariance.grouping import Grouping

MOST_DENSE_CELLS = 10**8


class Blocking:
    """The layout that `EffectsFactor` works in. The factor with the most effects leads, and is eliminated first.

    The others' effects are numbered part by part, where two parts share no level of any factor. For a leading level,
    `reach` lists those that share a row with it, and `links` gives each row's places in that list. Column e of its
    part's matrix is stored from `cell[e]` plus the part's first effect.
    """

    def __init__(self, groupings: Sequence[Grouping], pattern: Indices) -> None:
        widths = [grouping.Z.shape[1] for grouping in groupings]
        counts = [width * grouping.n_levels for width, grouping in zip(widths, groupings, strict=True)]
        self.order = sorted(range(len(groupings)), key=lambda f: -counts[f])
        leader, *others = (groupings[f] for f in self.order)
        self.lead, self.n_levels, first = leader.Z.shape[1], leader.n_levels, max(counts)
        parts = _parts_of_effects(leader, others)
        numbers = np.arange(sum(counts))
        numbers[first + np.argsort(parts, kind="stable")] = np.arange(first, sum(counts))
        pieces = np.split(numbers, np.cumsum([counts[f] for f in self.order])[:-1])
        # For each factor, the number of each effect of each level.
        self.numbers = [pieces[self.order.index(f)].reshape(-1, width) for f, width in enumerate(widths)]
        columns = np.concatenate([sum(widths[:f]) + np.arange(widths[f]) for f in self.order])
        self.pattern = np.ascontiguousarray(pattern[np.ix_(columns, columns)])
        self.Z = np.ascontiguousarray(np.hstack([groupings[f].Z for f in self.order]))
        self.index = np.hstack([self.numbers[f][groupings[f].codes] for f in self.order])

        pairs, links = np.unique(leader.codes[:, None] * len(numbers) + self.index[:, self.lead :], return_inverse=True)
        self.reach, self.links = pairs % len(numbers), links.reshape(len(self.Z), len(columns) - self.lead)
        self.reach_starts = np.searchsorted(pairs, np.arange(self.n_levels + 1) * len(numbers))
        sides = np.bincount(parts)
        self.parts, self.n_cells = first + np.append(0, np.cumsum(sides)), int(sides @ sides)
        self.part_of, self.cell = np.append(np.full(first, -1), np.sort(parts)), np.zeros(len(numbers), dtype=np.intp)
        lengths = np.repeat(sides, sides)
        self.cell[first:] = np.cumsum(lengths) - lengths - self.parts[self.part_of[first:]]


def _parts_of_effects(leader: Grouping, others: Sequence[Grouping]) -> Indices:
    """The connected part, of the graph in which rows join levels, that each of the others' effects lies in."""
    if not others:
        return np.empty(0, dtype=np.intp)
    from scipy.sparse.csgraph import connected_components  # slow to import

    starts = np.cumsum([leader.n_levels, *(other.n_levels for other in others)])
    ends = np.concatenate([start + other.codes for start, other in zip(starts, others, strict=False)])
    edges = np.ones(len(ends)), (np.tile(leader.codes, len(others)), ends)
    labels = connected_components(sparse.csr_array(edges, shape=(starts[-1],) * 2), directed=False)[1]
    widths = np.concatenate([np.full(other.n_levels, other.Z.shape[1]) for other in others])
    return np.repeat(labels[leader.n_levels :], widths).astype(np.intp)
