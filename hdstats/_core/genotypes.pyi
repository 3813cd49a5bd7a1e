import numpy as np

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices

class GenotypeMatrix(Matrix):
    def __init__(
        self,
        packed: np.ndarray,
        fills: Floats,
        covariates: Floats,
        rows: Indices | None,
        weights: Floats,
        intercept: bool,
        threads: int,
        moments: tuple[Floats, Floats] | None,
    ) -> None: ...

def mean_dosages(packed: np.ndarray, n_samples: int) -> Floats: ...
