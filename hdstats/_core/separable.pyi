from hdstats._core.penalty import Penalty
from hdstats._core.shapes import Shape
from hdstats._typing import Floats

class SeparablePenalty(Penalty):
    def __init__(
        self, shape: Shape, weights: Floats, scales: Floats, centres: Floats | None, typical_curvature: float
    ) -> None: ...
