"""The cells of the calibration grid whose outcome is a time to an event."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from calibration_designs import Replicate, Trial

import hdstats as hd
from hdstats.models import Model

STRUCTURES = {
    "": "",
    "strata": " + strata(centre)",
    "matched pairs": " + strata(pair)",
    "frailty by centre": " + (1 | centre)",
    "frailty by subject": " + (1 | subject)",
    "clusters": " + cluster(subject)",
}


@dataclass(frozen=True)
class SurvivalTrial(Trial):
    """With several visits a row is an interval, and a subject has a frailty. `errors` says what else is unusual."""

    events: float = 0.6  # their share of the rows
    structure: str = ""  # a key of STRUCTURES
    random: str = "none"

    def __str__(self) -> str:
        design = super().__str__().replace(", no random effects", "")
        return ", ".join(filter(None, [f"Cox, {design}", f"{self.events:.0%} events", self.structure]))

    def draw(self, rng: np.random.Generator, planted: bool) -> Replicate:
        return replace(super().draw(rng, planted), null_terms=["arm"])

    def _columns(self, rng: np.random.Generator, n: int, p: int) -> np.ndarray:
        if self.source == "mutations":
            return 1.0 * (rng.uniform(size=(n, p)) < 0.06)
        return super()._columns(rng, n, p)

    def _effects(self, rng: np.random.Generator, names: list[str], planted: bool) -> dict[str, float]:
        size = min(6.5 / (self.subjects * min(self.events * self.visits, 1)) ** 0.5, 1.3)
        return {name: size * np.sign(each) for name, each in super()._effects(rng, names, planted).items()}

    def _random_effects(self, rng: np.random.Generator, data: pd.DataFrame, level: np.ndarray) -> np.ndarray:
        total = 0.8 * super()._random_effects(rng, data, level)
        if self.structure in ("strata", "frailty by centre"):
            total = total + rng.normal(scale=0.7, size=8)[data["centre"]]
        return total

    def _response(self, rng: np.random.Generator, data: pd.DataFrame, eta: np.ndarray) -> np.ndarray:
        """The time, with a minus sign if it is censored."""
        lifetimes = rng.exponential(np.exp(-eta.clip(-20, 20)))
        if self.errors == "crossing hazards":  # a column's effect would fade, and there are long-term survivors
            lifetimes *= np.exp(1.5 * rng.standard_t(4, len(eta)))
        limits = rng.uniform(0.3, 1, len(eta))
        limits *= np.quantile(lifetimes / limits, self.events)
        times = np.minimum(lifetimes, limits) / limits.max()
        return np.where(lifetimes <= limits, 1, -1) * (np.ceil(6 * times) if self.errors == "ties" else times)

    def _model(self, data: pd.DataFrame) -> Model:
        start = (data["time"] * (self.visits - 1)).round() * 2
        data = data.assign(start=start, stop=start + data["y"].abs().clip(lower=1e-8), pair=data["subject"] // 2)
        weights = None
        if self.errors == "sampling weights":
            weights = 30 * np.exp(np.sin(np.arange(len(data)) ** 2.0))
        if self.errors == "one event each":
            data = data[(data["y"] > 0).groupby(data["subject"]).cumsum() == (data["y"] > 0)]
        counts = {"gene": self.genes, "lab": self.labs, "site": self.sites}
        candidates = " + ".join(f"cols('{name}_*')" for name, count in counts.items() if count)
        response = "Surv(start, stop, y > 0)" if self.visits > 1 else "Surv(stop, y > 0)"
        formula = f"{response} ~ arm + {candidates}{STRUCTURES[self.structure]}"
        return hd.cox(formula, data, unpenalized="arm", weights=weights)


def survival_cells(files: list[str]) -> list[Trial]:
    return [
        SurvivalTrial(50, genes=1000),
        SurvivalTrial(200, genes=500, events=0.1),
        SurvivalTrial(300, genes=15),
        SurvivalTrial(100, genes=500, source="skewed"),
        SurvivalTrial(250, genes=500, source="mutations"),
        SurvivalTrial(100, genes=300, source="correlated", errors="ties"),
        SurvivalTrial(100, genes=300, errors="crossing hazards"),
        SurvivalTrial(100, genes=300, errors="sampling weights"),
        *(SurvivalTrial(70, genes=1000, source=source) for source in ("khan", *files)),
        SurvivalTrial(120, genes=300, structure="strata"),
        SurvivalTrial(160, genes=200, structure="matched pairs"),
        SurvivalTrial(120, genes=200, sites=20, structure="frailty by centre"),
        SurvivalTrial(60, 4, genes=100, labs=100, events=0.4, structure="frailty by subject"),
        SurvivalTrial(60, 4, genes=100, labs=100, events=0.4, structure="clusters"),
        SurvivalTrial(100, 4, labs=120, source="pbcseq", events=0.25, errors="one event each"),
    ]
