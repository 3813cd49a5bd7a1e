from typing import Any

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats, Indices

class DenseMatrix(Matrix):
    def __init__(
        self,
        X: Any,
        rows: Indices | None,
        weights: Floats,
        intercept: bool,
        threads: int,
        moments: Any = None,
        may_sketch: bool = False,
    ) -> None: ...
