from typing import Any

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices

class GenotypeMatrix(Matrix):
    def __init__(
        self,
        packed: Any,
        fills: Floats,
        covariates: Floats,
        rows: Indices | None,
        weights: Floats,
        intercept: bool,
        threads: int,
        moments: Any,
    ) -> None: ...

def mean_dosages(packed: Any, n_samples: int) -> Floats: ...
