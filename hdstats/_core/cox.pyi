from typing import Any

from hdstats._core.crossed import CrossedLoss, Retune
from hdstats._core.frailties import Frailties
from hdstats._core.loss import Loss
from hdstats._typing import Floats

class CoxLoss(Loss):
    def __init__(self, sets: Any, weights: Floats, offset: Floats, unit: float) -> None: ...

class FrailtyLoss(CrossedLoss):
    frailties: Frailties
    def __init__(
        self,
        frailties: Frailties,
        sets: Any,
        weights: Floats,
        unit: float,
        blocking: Any,
        stretch: float,
        retune: Retune,
    ) -> None: ...
    def move_to(self, theta: Floats) -> None: ...
