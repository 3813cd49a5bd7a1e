"""How well an analysis predicts subjects that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from hdstats._checks import check_count
from hdstats._typing import Floats
from hdstats.design import Response
from hdstats.families import Family
from hdstats.report import Axes, Report, Summary, Table, number, survival_plots, validation_plots
from hdstats.results.accuracy import HeldOutMeans
from hdstats.results.held_out import HeldOut
from hdstats.results.held_out_survival import risk_group_curves

_RATES = np.linspace(0, 1, 1001)


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Report):
    """Out-of-fold predictions of a whole analysis, and their scores. It prints as its summary.

    Attributes
    ----------
    family : Family
    alpha : float
        Intervals have the level 1 - alpha.
    """

    family: Family
    alpha: float
    _predictions: pd.DataFrame
    _scores: pd.DataFrame
    _response: str
    _facts: tuple[tuple[str, str], ...]
    _notes: tuple[str, ...]

    @property
    def predictions(self) -> pd.DataFrame:
        """By row label: `observed`, `predicted`, the `baseline` of the unpenalized terms, `fold` and `weight`.

        In a Cox model they are the event and log hazard ratios, beside the `time`. Of classes they are the observed
        and the likeliest, beside each one's probability.
        """
        return self._predictions.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """By score: `estimate`, `lower`, `upper`, `baseline`, `gain`, `gain lower` and `gain upper`."""
        return self._scores.copy()

    def summary(self) -> Summary:
        """A table to print, or to export."""
        limits, scores = [f"[{self.alpha / 2:g}", f"{1 - self.alpha / 2:g}]"], self._scores
        gains = scores.drop(index="calibration slope", errors="ignore")[
            ["baseline", "gain", "gain lower", "gain upper"]
        ]
        tables = [
            _table("Out-of-fold scores", ["estimate", *limits], scores[["estimate", "lower", "upper"]]),
            _table("Gain over the unpenalized terms alone", ["baseline", "gain", *limits], gains),
        ]
        return Summary("Validation on held-out subjects", self._facts, tables, self._notes)

    def plot(
        self, ax: Axes | None = None, *, kind: Literal["roc", "calibration", "survival"] | None = None, groups: int = 3
    ) -> Axes:
        """Draw the ROC curve, the calibration or survival by risk group, and return the matplotlib axes.

        By default a binary response gets the first two side by side, and the left axes are returned; or on given axes,
        the ROC curve. A Cox model gets Kaplan-Meier curves for so many `groups` of equal size, with their events and
        rows in the key. Any other response gets its calibration.
        """
        if kind not in (None, "roc", "calibration", "survival"):
            raise ValueError(f"kind must be 'roc', 'calibration' or 'survival', not {kind!r}.")
        if kind is not None and (kind == "survival") != (self.family.name == "cox"):
            raise ValueError("kind='survival' is for a Cox model, and is the only plot of its validation.")
        if self.family.name == "cox":
            curves = risk_group_curves(self._predictions, check_count("groups", groups, 2))
            return survival_plots.curves(curves, "Kaplan-Meier survival", ax)
        if kind == "roc" and not self.family.is_binomial:
            raise ValueError("An ROC curve needs a binomial response. Use kind='calibration'.")
        if not self.family.has_mean:
            return self._plot_classes(ax)
        y, predicted, weights = self._predictions[["observed", "predicted", "weight"]].to_numpy().T
        if kind == "calibration" or not self.family.is_binomial:
            return validation_plots.calibration(predicted, y, weights, self._response, ax)
        if kind is None and ax is None:
            ax, right = validation_plots.side_by_side()
            self.plot(right, kind="calibration")
        folds = self._predictions["fold"].to_numpy()
        rows = HeldOutMeans(self.family, Response(self._response, y), weights, np.ones(len(y)), folds, None, self.alpha)
        auc, baseline = self._scores.loc["AUC"], self._predictions["baseline"].to_numpy()
        rocs = {
            f"model (AUC {auc['estimate']:.2f})": rows.roc(predicted, _RATES),
            f"unpenalized terms (AUC {auc['baseline']:.2f})": rows.roc(baseline, _RATES),
        }
        return validation_plots.roc(_RATES, rocs, ax)

    def _plot_classes(self, ax: Axes | None) -> Axes:
        """The calibration of all the classes' probabilities together."""
        chances, observed = self._predictions.filter(regex=r"^P\("), self._predictions["observed"]
        occurred = np.array([f"P({label})" for label in observed])[:, None] == chances.columns.to_numpy(str)
        weights = np.repeat(self._predictions["weight"].to_numpy(), chances.shape[1])
        return validation_plots.calibration(
            chances.to_numpy().ravel(), 1.0 * occurred.ravel(), weights, self._response, ax
        )

    @property
    def _contents(self) -> dict[str, Any]:
        return {"response": self._response}


def _table(title: str, header: list[str], frame: pd.DataFrame) -> Table:
    rows = [
        [name, *("-" if np.isnan(each) else number(each) for each in values)] for name, *values in frame.itertuples()
    ]
    return Table(title, ["", *header], rows)


def validation(
    rows: HeldOut,
    predicted: Floats,
    simple: Floats,
    index: pd.Index,
    facts: Sequence[tuple[str, str]],
    notes: Sequence[str],
) -> Validation:
    """Score these rows' predictions, beside the `simple` ones of the unpenalized terms."""
    own, baselines = rows.scores(predicted), rows.scores(simple)
    predictions = pd.DataFrame(rows.columns(predicted, simple) | {"fold": rows.folds, "weight": rows.weights}, index)
    table = [
        [score.estimate, score.lower, score.upper, baseline.estimate, *rows.gain(score, baseline)]
        for score, baseline in zip(own.values(), baselines.values(), strict=True)
    ]
    columns = ["estimate", "lower", "upper", "baseline", "gain", "gain lower", "gain upper"]
    notes = [
        *notes,
        "The intervals are approximate, and are for the mean accuracy of the folds' fits on new subjects. The fit of "
        "all rows tends to be a little better. A positive gain is an improvement.",
        *rows.notes(own),
    ]
    if (slope := own.get("calibration slope")) is not None and np.isnan(slope.estimate):
        notes.append("There is no calibration slope: predictions are constant within folds, or separate the outcomes.")
    elif slope is not None:
        notes.append("A calibration slope below 1 means that predictions are too extreme; above 1, too cautious.")
    scores = pd.DataFrame(table, list(own), columns)
    return Validation(rows.family, rows.alpha, predictions, scores, rows.response.label, tuple(facts), tuple(notes))
