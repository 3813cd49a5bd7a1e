"""Scores of out-of-fold risk scores, and Kaplan-Meier curves by risk group."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.engine import Sample
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.cox.response import Survival
from hdstats.likelihoods.cox.risk_sets import RiskSets
from hdstats.results.held_out import HeldOut, Score
from hdstats.storage import Dense

_NAMES = {2: ("low", "high"), 3: ("low", "medium", "high")}


class HeldOutSurvival(HeldOut):
    """Predictions are log hazard ratios. Each fold has a fit of its own, so rows meet only those of their fold."""

    @cached_property
    def _by_fold(self) -> Survival:
        assert isinstance(self.response, Survival)
        return replace(self.response, stratum=self.response.codes * (self.folds.max() + 1) + self.folds)

    def scores(self, risks: Floats) -> dict[str, Score]:
        sets = RiskSets.of(self._by_fold, self.precision, self.counts, "breslow")
        return {"concordance": self._concordance(risks, sets), "calibration slope": self._calibration_slope(risks)}

    def _calibration_slope(self, risks: Floats) -> Score:
        """The risk score's coefficient in a Cox model. An offset keeps its slope of 1."""
        offset = np.zeros(len(risks)) if self.offset is None else self.offset
        x = (risks - offset).round(12)[:, None]
        model = Cox(Sample(Dense(x), False, self._by_fold, self.precision, self.counts, offset), "efron")
        estimate = model.estimate(np.arange(1), tests=True)
        if estimate is None or estimate.aliased[0] or not estimate.fit.converged:
            return self._undefined(np.nan)
        slope, influences = float(estimate.fit.coefficients[0]), model.tests.influences(x, estimate.fit)
        assert influences is not None
        margin = self._margin(influences[:, 0])
        return Score(slope, influences[:, 0], slope - margin, slope + margin, np.nan)

    def columns(self, risks: Floats, baseline: Floats) -> dict[str, Any]:
        response = self._by_fold
        start = {} if response.start is None else {"start": response.start}
        return start | {"time": response.y, "observed": response.event, "predicted": risks, "baseline": baseline}

    def notes(self, scores: dict[str, Score]) -> list[str]:
        notes = ["The concordance compares each event with the rows that outlast it, in the same fold and stratum."]
        if np.isnan(scores["concordance"].estimate):
            notes.append("No fold holds such a pair, so there is no concordance. Use fewer folds.")
        return notes


def risk_group_curves(predictions: pd.DataFrame, n_groups: int) -> list[tuple[str, Floats, Floats]]:
    """The name, times and Kaplan-Meier estimate of each group. The name counts its events and its rows.

    Rows are ranked within their fold, so that no row's own outcome bears on its group. Tied scores share a group.
    """
    by_fold = predictions.groupby("fold")["predicted"]
    shares = ((by_fold.rank() - 0.5) / by_fold.transform("size")).to_numpy()
    groups, curves = (shares * n_groups).astype(int), []
    for group in np.unique(groups):
        rows = predictions[groups == group]
        stop, event, weights = rows[["time", "observed", "weight"]].to_numpy().T
        times, positions = np.unique(stop, return_inverse=True)
        entered = np.searchsorted(times, rows["start"], "right") if "start" in rows else np.zeros(len(rows), np.intp)
        leaving = np.bincount(positions, weights)
        at_risk = np.cumsum(np.bincount(entered, weights, len(times)) - leaving) + leaving
        values = np.cumprod(np.maximum(1 - np.bincount(positions, weights * event) / at_risk, 0), dtype=float)
        name = f"{_NAMES[n_groups][group]} risk" if n_groups in _NAMES else f"risk group {group + 1}"
        curves.append((f"{name} ({event.sum():.0f}/{len(rows)})", times, values))
    return curves
