from hdstats._typing import Floats, Indices

class Penalty:
    block_weights: Floats
    block_gains: Floats
    def blocks_of(self, columns: Indices) -> Indices: ...
