from hdstats._core.matrix import Matrix
from hdstats._typing import Indices

class JoinedMatrix(Matrix):
    def __init__(self, own: Matrix, assay: Matrix, codes: Indices, sources: Indices) -> None: ...
