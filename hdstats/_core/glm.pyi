from hdstats._core.loss import Loss
from hdstats._typing import Floats

def inverse_link(link: str, eta: Floats) -> Floats: ...

class GLMLoss(Loss):
    def __init__(
        self, y: Floats, weights: Floats, offset: Floats, distribution: str, link: str, alpha: float
    ) -> None: ...

class BoundedLoss(GLMLoss):
    stiffness: float
    def __init__(
        self,
        y: Floats,
        weights: Floats,
        offset: Floats,
        distribution: str,
        link: str,
        alpha: float,
        sides: Floats,
        edges: Floats,
        typical_curvature: float,
    ) -> None: ...
    def update_multipliers(self) -> float: ...
    def curvatures(self, eta: Floats) -> Floats: ...
