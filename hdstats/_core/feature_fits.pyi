from typing import Any

from hdstats._typing import Floats

class FeatureFits:
    def __init__(self, shared: Floats, own: int, blocking: Any, start: Floats) -> None: ...
    def fit(self, own: Floats, weights: Floats, ridges: Floats, df: Floats, search: bool) -> list[Floats]: ...
