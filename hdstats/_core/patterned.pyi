from collections.abc import Callable

from hdstats._core.loss import Loss
from hdstats._typing import Floats, Indices

class PatternedLoss(Loss):
    theta: Floats
    def __init__(
        self,
        y: Floats,
        weights: Floats,
        rows: Indices,
        labels: Indices,
        theta: Floats,
        inverses: Floats,
        retune: Callable[[Floats, Floats], tuple[Floats, Floats, bool, float]],
    ) -> None: ...
