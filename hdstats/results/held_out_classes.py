"""Scores of out-of-fold probabilities of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.likelihoods.cox.response import Survival
from hdstats.likelihoods.cox.risk_sets import RiskSets
from hdstats.results.held_out import HeldOut, Score

_EDGE = 1e-10  # the least probability that the log loss counts


@dataclass(frozen=True, kw_only=True)
class HeldOutClasses(HeldOut):
    """y is each row's position among the `classes`. Predictions have a column for each."""

    classes: pd.Index

    def scores(self, chances: Floats) -> dict[str, Score]:
        observed = self.y[:, None] == np.arange(len(self.classes))
        is_likeliest = chances == chances.max(axis=1, keepdims=True)
        right = is_likeliest[observed] / is_likeliest.sum(axis=1)
        accuracy = float(np.average(right, weights=self.weights))
        influence = self.weights * (right - accuracy) / self.weights.sum()
        scores = {
            "accuracy": self._proportion(accuracy, influence, self.n_subjects),
            "log loss": self._mean_loss(-np.log(np.clip(chances[observed], _EDGE, 1))),
            "Brier": self._mean_loss(np.sum((chances - observed) ** 2, axis=1), most=2),
        }
        if self.family.name != "ordinal":
            return scores
        # A pair is in order if the row of the higher category has the higher expected one.
        grades = Survival("", -self.y, event=np.ones(len(self.y)), stratum=self.folds)
        sets = RiskSets.of(grades, self.precision, self.counts, "breslow")
        return {"concordance": self._concordance(chances @ np.arange(len(self.classes)), sets)} | scores

    def columns(self, chances: Floats, baseline: Floats) -> dict[str, Any]:
        codes = {
            "observed": self.y.astype(np.intp),
            "predicted": chances.argmax(axis=1),
            "baseline": baseline.argmax(axis=1),
        }
        labels = {name: self.classes[each].to_numpy() for name, each in codes.items()}
        return labels | {f"P({label})": column for label, column in zip(self.classes, chances.T, strict=True)}

    def notes(self, scores: dict[str, Score]) -> list[str]:
        notes = ["The accuracy is that of the likeliest class. The Brier score sums over the classes."]
        if "concordance" in scores:
            notes.append("The concordance compares rows of the same fold that are in different categories.")
        return notes
