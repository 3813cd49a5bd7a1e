"""The sorted-L1 norm's weights and geometry. The lasso is the case of equal weights."""

from typing import Any

import numpy as np

from hdstats._core.sorted_l1 import proximal_step
from hdstats._typing import Floats
from hdstats.diagnostics.patterns import pattern_of
from hdstats.penalties import SLOPE, Lasso, as_penalty

BH_SLOPE = SLOPE(sequence="bh")


def sorted_penalty(penalty: Any) -> SLOPE | Lasso:
    chosen = as_penalty(penalty) if not isinstance(penalty, str) or penalty.lower() in ("slope", "lasso") else None
    if isinstance(chosen, SLOPE) or type(chosen) is Lasso:
        return chosen
    raise ValueError(f"penalty must be 'slope', 'lasso' or hd.penalties.SLOPE(...), not {penalty!r}.")


def sequence_of(penalty: SLOPE | Lasso, count: int, what: str, nobs: int | None) -> Floats:
    """The weights for `count` things, which `what` names."""
    if not isinstance(penalty, SLOPE):
        return np.ones(count)
    if penalty.sequence == "gaussian" and nobs is None:
        raise ValueError("The 'gaussian' sequence depends on the number of rows. Give nobs=, or use sequence='bh'.")
    sequence = penalty.weights(np.ones(count, dtype=np.intp), nobs or 0)
    if len(sequence) != count:
        raise ValueError(f"sequence has {len(sequence)} weights, but there are {count} {what}. Give one for each.")
    return sequence


def norm(x: Floats, sequence: Floats) -> float:
    return float(np.sort(np.abs(x))[::-1] @ sequence)


def shrink(z: Floats, sequence: Floats) -> Floats:
    """The proximal step. Entries below the last weight become 0 and move no other, so they are not sorted."""
    result, large = np.zeros(len(z)), np.flatnonzero(np.abs(z) > sequence[-1])
    if len(large):
        result[large] = proximal_step(z[large], sequence[: len(large)])
    return result


def excess(x: Floats, negative_gradient: Floats, sequence: Floats) -> Floats:
    """`negative_gradient` less the nearest subgradient of the norm at x.

    That is how far a proximal step moves a point of x's pattern whose clusters are too far apart to meet.
    """
    spread = 4 * (np.abs(negative_gradient).max() + sequence[0]) * pattern_of(x)
    return shrink(spread + negative_gradient, sequence) - spread
