from hdstats._core.matrix import Matrix

class StackedMatrix(Matrix):
    plain: Matrix
    width: int
    def __init__(self, plain: Matrix, width: int) -> None: ...
