from hdstats._typing import Floats

class BoundedNorm:
    def __init__(self, sequence: Floats, lower: Floats, upper: Floats) -> None: ...

def alternate(
    norm: BoundedNorm,
    lam: float,
    axes: Floats,
    curvatures: Floats,
    origin: Floats,
    slope: Floats,
    weights: Floats,
    subgradient: Floats,
    rho: float,
    steps: int,
) -> tuple[float, float]: ...
