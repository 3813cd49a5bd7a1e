from typing import Any

from hdstats._core.matrix import Matrix
from hdstats._typing import Floats

class SparseMatrix(Matrix):
    def __init__(self, X: Any, weights: Floats, intercept: bool, threads: int, moments: Any) -> None: ...
