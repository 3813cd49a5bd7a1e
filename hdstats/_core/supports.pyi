import numpy as np

from hdstats._typing import Floats, Indices

class SupportSampler:
    def __init__(
        self,
        columns: Floats,
        precisions: Floats,
        metric_priors: Floats,
        variances: Floats,
        size_priors: Floats,
        odds: Floats,
        df: int,
    ) -> None: ...
    def run(self, start: Indices, sweeps: int, draws: int, generator: np.random.Generator) -> Indices: ...
    def evidence(self, states: Indices, members: Indices) -> Floats: ...
    def residual_shares(self, states: Indices) -> Floats: ...
