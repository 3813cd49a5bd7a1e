import numpy as np

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices

class DenseMatrix(Matrix):
    def __init__(
        self,
        X: np.ndarray,
        rows: Indices | None,
        weights: Floats,
        intercept: bool,
        threads: int,
        moments: tuple[Floats, Floats] | None = None,
        may_sketch: bool = False,
    ) -> None: ...
