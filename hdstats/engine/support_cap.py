"""How many columns a criterion can judge. Near saturation a likelihood rises without limit, on noise too."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hdstats._typing import Indices, Mask


@dataclass(frozen=True)
class Stratum:
    """The dimensions of the response from which one variance is estimated, and the columns that use them up."""

    dimensions: int
    holds: Callable[[Indices], Mask]
    _known: dict[int, bool] = field(default_factory=dict)

    def count(self, columns: Indices) -> int:
        if new := [column for column in columns.tolist() if column not in self._known]:
            self._known.update(zip(new, self.holds(np.array(new)).tolist(), strict=True))
        return sum(self._known[column] for column in columns.tolist())


def support_cap(room: int, is_tall: bool, most_if_wide: float = np.inf) -> int:
    """A share of the dimensions that the unpenalized columns leave: larger, if the candidates cannot fill them."""
    return max(int(0.75 * room if is_tall else min(room / 2, most_if_wide)), min(1, room - 2), 0)
