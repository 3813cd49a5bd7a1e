from typing import Any

from hdstats._core.crossed import CrossedLoss, Retune
from hdstats._core.effects import EffectsFactor
from hdstats._core.loss import Loss
from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Floats, Indices

class CoxLoss(Loss):
    def __init__(self, sets: Any, weights: Floats, offset: Floats, unit: float) -> None: ...

class FrailtyLoss(CrossedLoss):
    sums: RiskSums
    factor: EffectsFactor
    modes: Floats
    predictor: Floats
    def __init__(
        self,
        sets: Any,
        weights: Floats,
        offset: Floats,
        unit: float,
        blocking: Any,
        theta: Floats,
        stretch: float,
        retune: Retune | None,
    ) -> None: ...
    def move_to(self, theta: Floats) -> None: ...
    def at(self, eta: Floats) -> float: ...
    def curved(self, array: Floats) -> Floats: ...
    def information(self, effects: Indices) -> Floats: ...
