from hdstats._typing import Floats

class Loss:
    is_least_squares: bool
    def __init__(self, y: Floats, weights: Floats) -> None: ...
