from typing import Any

from hdstats._core.matrix import Matrix
from hdstats._typing import Indices

class RemoteMatrix(Matrix):
    def __init__(self, source: Any, rows: Indices | None, intercept: bool, moments: Any) -> None: ...
