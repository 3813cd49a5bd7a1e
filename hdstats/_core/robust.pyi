from collections.abc import Callable

from hdstats._core.loss import Loss
from hdstats._typing import Floats

def scores(shape: str, tuning: float, errors: Floats) -> Floats: ...

class ScaledLoss(Loss):
    scale: float
    errors: Floats
    scored: Floats
    def raise_any_failure(self) -> None: ...

class ShapedLoss(ScaledLoss):
    def __init__(self, y: Floats, counts: Floats, roots: Floats, scale: float, shape: str, tuning: float) -> None: ...

class CheckLoss(ScaledLoss):
    width: float
    multipliers: Floats
    def __init__(self, y: Floats, counts: Floats, roots: Floats, scale: float, low: float, high: float) -> None: ...

class PythonLoss(ScaledLoss):
    def __init__(
        self, y: Floats, counts: Floats, roots: Floats, scale: float, function: Callable[[Floats], Floats]
    ) -> None: ...
