from hdstats._typing import Floats, Indices

class Matrix:
    n_rows: int
    n_columns: int
    intercept: bool
    threads: int
    means: Floats
    sds: Floats
    centres: Floats
    units: Floats
    def take(self, columns: Indices) -> Floats: ...
    def products(self, vector: Floats) -> Floats: ...

class DenseMatrix(Matrix):
    def __init__(self, X: Floats, rows: Indices | None, weights: Floats, intercept: bool, threads: int) -> None: ...
