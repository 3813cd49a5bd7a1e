from collections.abc import Callable
from typing import Any, TypeAlias

from hdstats._core.effects import EffectsFactor
from hdstats._core.loss import Loss
from hdstats._typing import Floats

Retune: TypeAlias = Callable[[Any, Floats], tuple[bool, float]]

class CrossedLoss(Loss):
    covariance: EffectsFactor
    def __init__(self, y: Floats, weights: Floats, blocking: Any, theta: Floats, retune: Retune) -> None: ...
