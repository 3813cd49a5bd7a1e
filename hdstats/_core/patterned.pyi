from collections.abc import Callable

from hdstats._core.loss import Loss
from hdstats._typing import Floats, Indices

class BlockDiagonal:
    def __init__(self, rows: Indices, labels: Indices, sizes: Indices, matrices: Floats) -> None: ...
    def times(self, columns: Floats) -> Floats: ...

class PatternedLoss(Loss):
    theta: Floats
    def __init__(
        self,
        y: Floats,
        weights: Floats,
        theta: Floats,
        inverse: BlockDiagonal,
        retune: Callable[[Floats, Floats], tuple[Floats, BlockDiagonal, bool, float]],
    ) -> None: ...
