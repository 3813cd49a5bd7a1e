from typing import Any

from hdstats._core.crossed import CrossedLoss, Retune
from hdstats._core.effects import EffectsFactor
from hdstats._core.rows import Rows
from hdstats._typing import Floats

class Laplace:
    rows: Rows
    factor: EffectsFactor
    modes: Floats
    residual: Floats
    by_parameter: Floats
    def __init__(self, blocking: Any, rows: Rows, theta: Floats) -> None: ...
    def at(self, eta: Floats, theta: Floats) -> tuple[float, Floats]: ...

class LaplaceLoss(CrossedLoss):
    laplace: Laplace
    parameters: Floats
    def __init__(self, laplace: Laplace, blocking: Any, stretch: float, retune: Retune, parameters: Floats) -> None: ...
    def move_to(self, theta: Floats) -> None: ...
