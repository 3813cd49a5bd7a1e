from hdstats._core.covariance import GroupedCovariance
from hdstats._typing import Floats

class ProfiledDeviance:
    rss: float
    value: float
    coefficients: Floats
    information_factor: Floats
    def __init__(self, covariance: GroupedCovariance, k: int, nobs: float, reml: bool) -> None: ...
    def fit(self, columns: Floats) -> bool: ...
    def derivatives(self, columns: Floats) -> tuple[Floats, Floats, Floats]: ...
