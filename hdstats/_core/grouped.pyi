from typing import Any

from hdstats._core.penalty import Penalty
from hdstats._core.shapes import Shape
from hdstats._typing import Floats

class GroupPenalty(Penalty):
    def __init__(self, shape: Shape, layout: Any, weights: Floats, follows_metric: bool) -> None: ...
