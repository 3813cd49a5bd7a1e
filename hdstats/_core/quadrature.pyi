from hdstats._core.laplace import Laplace
from hdstats._typing import Floats

class Quadrature(Laplace):
    def set_rule(self, nodes: Floats, log_masses: Floats) -> None: ...
