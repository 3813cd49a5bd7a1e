from typing import Any

from hdstats._core.crossed import CrossedLoss, Retune
from hdstats._core.effects import EffectsFactor
from hdstats._typing import Floats

class Laplace:
    factor: EffectsFactor
    modes: Floats
    predictor: Floats
    scores: Floats
    curvatures: Floats
    information: Floats
    residual: Floats
    def __init__(
        self,
        blocking: Any,
        y: Floats,
        weights: Floats,
        offset: Floats,
        distribution: str,
        link: str,
        alpha: float,
        theta: Floats,
    ) -> None: ...
    def set_alpha(self, alpha: float) -> None: ...
    def at(self, eta: Floats, theta: Floats) -> tuple[float, Floats]: ...

class LaplaceLoss(CrossedLoss):
    laplace: Laplace
    def __init__(self, laplace: Laplace, blocking: Any, stretch: float, retune: Retune) -> None: ...
    def move_to(self, theta: Floats) -> None: ...
