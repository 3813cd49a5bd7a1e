from hdstats._typing import Floats, Indices, Mask

class Table:
    def __init__(
        self,
        Z: Floats,
        missing: Mask,
        targets: Indices,
        counts: Indices,
        predictors: Indices,
        normals: Floats | None,
        guide: int,
    ) -> None: ...
    def replay(self, intercepts: Floats, slopes: Floats, spreads: Floats) -> None: ...

class LearningTable(Table):
    def learn(self, weights: Floats) -> tuple[Floats, Floats, Floats]: ...
