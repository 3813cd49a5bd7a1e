from hdstats._typing import Floats, Indices

class Matrix:
    n_rows: int
    n_columns: int
    intercept: bool
    threads: int
    moments: tuple[Floats, Floats]
    means: Floats
    sds: Floats
    centres: Floats
    units: Floats
    def take(self, columns: Indices) -> Floats: ...
    def restore(self, columns: Indices, coefficients: Floats, shift: float) -> None: ...
    def products(self, vector: Floats) -> Floats: ...
    def many_products(self, vectors: Floats) -> Floats: ...
    def centre_columns(self) -> None: ...
