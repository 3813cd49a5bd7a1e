from hdstats._typing import Floats, Indices

class GroupedCovariance:
    log_determinant: float
    def __init__(
        self, codes: Indices, weights: Floats, basis: Floats, triangles: Floats, pattern: Indices, theta: Floats
    ) -> None: ...
    @property
    def parameters(self) -> Floats: ...
    def solve(self, columns: Floats) -> Floats: ...
