"""Penalties on sorted magnitudes, which charge the largest coefficient most."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdstats._checks import check_number
from hdstats._core.slope import SortedPenalty
from hdstats._typing import Floats, Indices
from hdstats.penalties import sequences
from hdstats.penalties.base import Columns, Penalty
from hdstats.penalties.grouped import Grouped


class Sorted(Penalty):
    q: float
    sequence: Any

    @property
    def default_rule(self) -> str:
        return "ebic" if self.sequence == "oscar" else "fdr"  # OSCAR's weights are no quantiles of noise

    def weights(self, ranks: Indices, n: int) -> Floats:
        """The sequence for penalized columns or groups of these ranks, and n observations."""
        return self._named_weights(ranks, n) if isinstance(self.sequence, str) else np.array(self.sequence)

    def check_length(self, candidates: int) -> None:
        if not isinstance(self.sequence, str) and len(self.sequence) != candidates:
            raise ValueError(
                f"sequence has {len(self.sequence)} weights, but the model has {candidates} penalized "
                f"{'groups' if isinstance(self, Grouped) else 'columns'}. Give one weight for each."
            )

    @abstractmethod
    def _named_weights(self, ranks: Indices, n: int) -> Floats: ...

    def compile(self, columns: Columns) -> SortedPenalty:
        assert columns.layout is not None
        assert columns.sequence is not None
        weights = columns.layout.weights * np.sqrt(columns.layout.ranks)
        return SortedPenalty(columns.sequence, columns.layout, weights, columns.centres is not None)

    def __repr__(self) -> str:
        named = isinstance(self.sequence, str)
        settings = f"q={self.q:g}, sequence={self.sequence!r}" if named else f"sequence=<{len(self.sequence)} weights>"
        return f"{type(self).__name__}({settings})"

    def _check(self, names: tuple[str, ...]) -> None:
        check_number("q", self.q, above=0, below=1)
        wanted = f"sequence must be one of {', '.join(map(repr, names))}, or a one-dimensional array of weights"
        if isinstance(self.sequence, str) and self.sequence in names:
            return
        weights = np.asarray(self.sequence)
        if weights.ndim != 1 or weights.size == 0 or weights.dtype.kind not in "iuf":
            raise ValueError(f"{wanted}; not {self.sequence!r:.60}.")
        weights = weights.astype(float)
        if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
            raise ValueError(
                f"sequence must be finite and non-negative, but has {weights[bad][0]} at position {bad.argmax()}."
            )
        if (rises := np.diff(weights) > 0).any():
            at = int(rises.argmax())
            raise ValueError(
                f"sequence must be non-increasing, largest first, but rises from {weights[at]:g} to "
                f"{weights[at + 1]:g} at position {at + 1}."
            )
        if weights[0] == 0:
            raise ValueError("sequence is all 0, which is no penalty. Use penalty=None.")
        object.__setattr__(self, "sequence", tuple(weights.tolist()))


@dataclass(frozen=True, repr=False)
class SLOPE(Sorted):
    """lambda times the sum of w_i t_(i), over the standardized magnitudes from the largest down.

    It gives correlated columns equal magnitudes, and is tuned to a false discovery rate (Bogdan et al. 2015).

    Parameters
    ----------
    q : float
        The false discovery rate aimed at.
    sequence : {"gaussian", "bh", "log", "oscar"} or array_like
        The weights w. "bh" is the normal quantile at 1 - iq/2p, and "gaussian" that inflated for columns
        that are independent but not orthogonal. "log" is sqrt(2 log(2p/i)), and "oscar" 1 + q(p - i).
    """

    q: float = 0.1
    sequence: Any = "gaussian"

    def __post_init__(self) -> None:
        self._check(sequences.COLUMN_SEQUENCES)

    def _named_weights(self, ranks: Indices, n: int) -> Floats:
        return sequences.for_columns(self.sequence, self.q, len(ranks), n)


@dataclass(frozen=True, repr=False)
class GroupSLOPE(Sorted, Grouped):
    """SLOPE on each group's sqrt(rank) t (Brzyski et al. 2019). See `Grouped` for ``groups`` and t.

    Parameters
    ----------
    q : float
        The false discovery rate aimed at, among groups.
    sequence : {"corrected", "mean", "max"} or array_like
        Chi quantiles: the largest over the groups' ranks, those of their mixture, or the latter inflated
        for groups that are independent but not orthogonal.
    """

    q: float = 0.1
    sequence: Any = "corrected"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check(sequences.GROUP_SEQUENCES)

    def _named_weights(self, ranks: Indices, n: int) -> Floats:
        return sequences.for_groups(self.sequence, self.q, ranks, n)
