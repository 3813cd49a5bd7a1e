"""The calibration grid's cells for multinomial models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from calibration_designs import Replicate, Trial

import hdstats as hd


@dataclass(frozen=True)
class Subtypes:
    """Classes in about these shares, in two arms that do not differ. With `planted` effects, three genes matter.

    One marks a class, one orders the classes, and one has an effect of its own on each. `source` is as for a `Trial`.
    """

    subjects: int
    genes: int
    shares: tuple[int, ...]
    source: str = "normal"

    def __str__(self) -> str:
        source = "" if self.source == "normal" else f" ({self.source.split('/')[-1].split('.')[0]})"
        return f"{self.subjects} × 1, {self.genes} genes{source}, classes as {':'.join(map(str, self.shares))}"

    def draw(self, rng: np.random.Generator, planted: bool) -> Replicate:
        n, count = self.subjects, len(self.shares)
        X = Trial(n, genes=self.genes, source=self.source, random="none").draw(rng, False).model.exog[:, : self.genes]
        data = pd.DataFrame(X).add_prefix("gene_")
        signals = rng.choice(self.genes, 3 * planted, replace=False)
        patterns = np.array([np.eye(count)[0], rng.permutation(count), rng.normal(size=count)])[: len(signals)]
        effects = patterns / patterns.std(axis=1, keepdims=True) * min((100 / n) ** 0.5, 1.5)
        eta = np.log(self.shares) + (X[:, signals] - X[:, signals].mean(axis=0)) / X[:, signals].std(axis=0) @ effects
        while len(set(y := np.argmax(eta + rng.gumbel(size=(n, count)), axis=1))) < count:
            pass
        data = data.assign(arm=rng.permutation(n) % 2, subtype=y)
        model = hd.multinomial("subtype ~ .", data, unpenalized="arm")
        return Replicate(model, [f"arm[{count - 1}]"], {f"gene_{j}" for j in signals})


def cells(files: list[str]) -> list[Subtypes]:
    """The last class is the rarest, and its coefficient is the arm's that is tested."""
    return [
        Subtypes(100, 300, (1, 1, 1)),
        Subtypes(300, 6, (1, 1, 1), "correlated"),
        Subtypes(200, 200, (1, 1, 1, 1, 1), "correlated"),
        Subtypes(40, 500, (1, 1, 1, 1)),
        Subtypes(100, 300, (12, 7, 1), "skewed"),
        Subtypes(200, 20, (12, 5, 2, 1), "skewed"),
        *(Subtypes(70, 500, (4, 3, 2, 1), source) for source in ("khan", *files)),
    ]
