from typing import Any

from hdstats._core.effects import EffectsFactor
from hdstats._core.risk_sums import RiskSums
from hdstats._typing import Floats

class Frailties:
    sums: RiskSums
    factor: EffectsFactor
    modes: Floats
    coefficients: Floats
    violation: float
    def __init__(
        self, sets: Any, offset: Floats, blocking: Any, sparsity: Any, theta: Floats, basis: Floats
    ) -> None: ...
    def value(self, eta: Floats, theta: Floats) -> float: ...
    def at(self, eta: Floats, theta: Floats) -> tuple[float, Floats]: ...
    def curved(self, array: Floats) -> Floats: ...
