from hdstats._core.loss import Loss
from hdstats._typing import Floats

class MultinomialLoss(Loss):
    def __init__(self, shares: Floats, weights: Floats) -> None: ...
