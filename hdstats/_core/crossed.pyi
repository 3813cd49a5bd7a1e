from collections.abc import Callable
from typing import Any

from hdstats._core.effects import EffectsFactor
from hdstats._core.loss import Loss
from hdstats._typing import Floats

class CrossedLoss(Loss):
    covariance: EffectsFactor
    def __init__(
        self,
        y: Floats,
        weights: Floats,
        blocking: Any,
        theta: Floats,
        retune: Callable[[Any, Floats], tuple[bool, float]],
    ) -> None: ...
