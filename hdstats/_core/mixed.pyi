from hdstats._core.covariance import GroupedCovariance
from hdstats._core.loss import Loss
from hdstats._typing import Floats

class MixedLoss(Loss):
    covariance: GroupedCovariance
    def __init__(self, y: Floats, covariance: GroupedCovariance, nobs: float) -> None: ...
