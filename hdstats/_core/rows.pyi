from hdstats._typing import Floats

class Rows:
    y: Floats
    weights: Floats
    predictor: Floats
    losses: Floats
    scores: Floats
    curvatures: Floats
    information: Floats
    unit: float

class FamilyRows(Rows):
    def __init__(
        self, y: Floats, weights: Floats, offset: Floats, distribution: str, link: str, alpha: float
    ) -> None: ...
    def set_alpha(self, alpha: float) -> None: ...

class GammaRows(Rows):
    def __init__(self, y: Floats, weights: Floats, offset: Floats, dispersion: float) -> None: ...
    def set_dispersion(self, dispersion: float) -> None: ...
