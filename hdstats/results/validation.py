"""How well an analysis predicts subjects that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from hdstats.families import Family
from hdstats.report import Axes, Report, Summary, Table, number, validation_plots
from hdstats.results.accuracy import HeldOut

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
        """By row label: `observed`, `predicted`, the `baseline` of the unpenalized terms, `fold` and `weight`."""
        return self._predictions.copy()

    @property
    def scores(self) -> pd.DataFrame:
        """By score: `estimate`, `lower`, `upper`, `baseline`, `gain`, `gain lower` and `gain upper`."""
        return self._scores.copy()

    def summary(self) -> Summary:
        """A table to print, or to export."""
        limits, scores = [f"[{self.alpha / 2:g}", f"{1 - self.alpha / 2:g}]"], self._scores
        gains = scores.drop(index="calibration slope")[["baseline", "gain", "gain lower", "gain upper"]]
        tables = [
            _table("Out-of-fold scores", ["estimate", *limits], scores[["estimate", "lower", "upper"]]),
            _table("Gain over the unpenalized terms alone", ["baseline", "gain", *limits], gains),
        ]
        return Summary("Validation on held-out subjects", self._facts, tables, self._notes)

    def plot(self, ax: Axes | None = None, *, kind: Literal["roc", "calibration"] | None = None) -> Axes:
        """Draw the ROC curve or the calibration, and return the matplotlib axes.

        By default a binary response gets both side by side, and the left axes are returned; or on given axes, the ROC
        curve. Any other response gets its calibration.
        """
        if kind not in (None, "roc", "calibration"):
            raise ValueError(f"kind must be 'roc' or 'calibration', not {kind!r}.")
        if kind == "roc" and not self.family.is_binomial:
            raise ValueError("An ROC curve needs a binomial response. Use kind='calibration'.")
        y, predicted, weights = self._predictions[["observed", "predicted", "weight"]].to_numpy().T
        if kind == "calibration" or not self.family.is_binomial:
            return validation_plots.calibration(predicted, y, weights, self._response, ax)
        if kind is None and ax is None:
            ax, right = validation_plots.side_by_side()
            self.plot(right, kind="calibration")
        rows = HeldOut(self.family, y, weights, np.ones(len(y)), self._predictions["fold"].to_numpy(), None, self.alpha)
        auc, baseline = self._scores.loc["AUC"], self._predictions["baseline"].to_numpy()
        curves = {
            f"model (AUC {auc['estimate']:.2f})": rows.roc(predicted, _RATES),
            f"unpenalized terms (AUC {auc['baseline']:.2f})": rows.roc(baseline, _RATES),
        }
        return validation_plots.roc(_RATES, curves, ax)

    @property
    def _contents(self) -> dict[str, Any]:
        return {"response": self._response}


def _table(title: str, header: list[str], frame: pd.DataFrame) -> Table:
    rows = [
        [name, *("-" if np.isnan(each) else number(each) for each in values)] for name, *values in frame.itertuples()
    ]
    return Table(title, ["", *header], rows)


def validation(
    rows: HeldOut, predictions: pd.DataFrame, response: str, facts: Sequence[tuple[str, str]], notes: Sequence[str]
) -> Validation:
    """Score the predictions, which are those of these rows."""
    own, baselines = (rows.scores(predictions[column].to_numpy()) for column in ("predicted", "baseline"))
    table = [
        [score.estimate, score.lower, score.upper, baseline.estimate, *rows.gain(score, baseline)]
        for score, baseline in zip(own.values(), baselines.values(), strict=True)
    ]
    columns = ["estimate", "lower", "upper", "baseline", "gain", "gain lower", "gain upper"]
    notes = [
        *notes,
        "The intervals are approximate, and are for the mean accuracy of the folds' fits on new subjects. The fit of "
        "all rows tends to be a little better. A positive gain is an improvement.",
    ]
    if "AUC" in own:
        notes.append("The AUC compares cases with controls of the same fold.")
        if np.isnan(own["AUC"].estimate):
            notes.append("No fold holds both classes, so there is no AUC. Use fewer folds.")
    if np.isnan(own["calibration slope"].estimate):
        notes.append("There is no calibration slope: predictions are constant within folds, or separate the outcomes.")
    else:
        notes.append("A calibration slope below 1 means that predictions are too extreme; above 1, too cautious.")
    scores = pd.DataFrame(table, list(own), columns)
    return Validation(rows.family, rows.alpha, predictions, scores, response, tuple(facts), tuple(notes))
