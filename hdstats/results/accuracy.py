"""Scores of out-of-fold predictions of a mean."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.families import Family
from hdstats.results.held_out import HeldOut, Score

_EDGE = 1e-10  # predicted means are kept so far inside their range


@dataclass(frozen=True)
class HeldOutMeans(HeldOut):
    def columns(self, means: Floats, baseline: Floats) -> dict[str, Any]:
        return {"observed": self.y, "predicted": means, "baseline": baseline}

    def notes(self, scores: dict[str, Score]) -> list[str]:
        if "AUC" not in scores:
            return []
        notes = ["The AUC compares cases with controls of the same fold."]
        if np.isnan(scores["AUC"].estimate):
            notes.append("No fold holds both classes, so there is no AUC. Use fewer folds.")
        return notes

    @cached_property
    def scoring_family(self) -> Family:
        """It has no parameter that a fold estimates, and a link under which any slope gives valid means."""
        return Family("poisson" if self.family.is_count else self.family.name)

    def scores(self, means: Floats) -> dict[str, Score]:
        if self.family.is_binomial:
            squares = self.y * (1 - means) ** 2 + (1 - self.y) * means**2
            scores = {"AUC": self._auc(means), "Brier": self._mean_loss(squares, most=1)}
        elif self.family.name == "gaussian":
            errors = self.y - means
            scores = {"R2": self._explained(means), "RMSE": self._mean_loss(errors**2, power=0.5)}
            scores["MAE"] = self._mean_loss(np.abs(errors))
        else:
            squares = (self.y - means) ** 2
            scores = {"deviance explained": self._explained(means), "RMSE": self._mean_loss(squares, power=0.5)}
        return scores | {"calibration slope": self._calibration_slope(means)}

    def _predictors(self, means: Floats) -> Floats:
        """On the scoring family's link."""
        if self.family.is_binomial:
            return special.logit(np.clip(means, _EDGE, 1 - _EDGE))
        return means if self.family.name == "gaussian" else np.log(np.maximum(means, _EDGE * self.y.mean()))

    def _explained(self, means: Floats) -> Score:
        """1 less the deviance over that of the mean of all rows."""
        if not np.ptp(self.y):
            return self._undefined(1)
        constant = np.full(len(means), np.average(self.y, weights=self.weights))
        own, null = (self.scoring_family.deviances(self.y, self._predictors(each), 0) for each in (means, constant))
        (loss, of_loss), (total, of_total) = self._log_mean(own), self._log_mean(null)
        ratio, factor = loss / total, np.exp(self._margin(of_loss - of_total))
        # The mean of these rows fits them better than the population's does, by a share chi-squared(1) / subjects.
        # Influences miss this second-order error, which is one-sided: it only lowers the score.
        optimism = np.exp(float(special.chdtri(1, self.alpha)) / self.n_subjects)
        return Score(1 - ratio, ratio * (of_total - of_loss), 1 - ratio * factor, 1 - ratio / factor / optimism, 1)

    def _ranked_by_fold(self, means: Floats) -> list[tuple[Indices, Indices, Floats, Floats]]:
        """Each fold's rows, their ranks among its distinct predictions, and the cases and controls at each rank."""
        ranked: list[Any] = []
        for fold in range(self.folds.max() + 1):
            rows = np.flatnonzero(self.folds == fold)
            ranks, weights, y = np.unique(means[rows], return_inverse=True)[1], self.weights[rows], self.y[rows]
            ranked.append((rows, ranks, np.bincount(ranks, weights * y), np.bincount(ranks, weights * (1 - y))))
        return ranked

    def _auc(self, means: Floats) -> Score:
        """Among the pairs of a case and a control in one fold.

        A fold with many cases is predicted from rows with few, so pairs across folds would put noise below 1/2.
        """
        concordant, pairs = np.zeros((2, len(means)))
        for rows, ranks, cases, controls in self._ranked_by_fold(means):
            below, above = np.cumsum(controls) - controls / 2, cases.sum() - np.cumsum(cases) + cases / 2
            y, weights = self.y[rows], self.weights[rows]
            concordant[rows] = weights * (y * below[ranks] + (1 - y) * above[ranks])
            pairs[rows] = weights * (y * controls.sum() + (1 - y) * cases.sum())
        if not pairs.any():
            return self._undefined(1)
        auc = min(float(concordant.sum() / pairs.sum()), 1.0)
        influence = (concordant - auc * pairs) / (pairs.sum() / 2)
        units = self.subjects
        sizes = [self.counts @ (y > 0) if units is None else len(set(units[y > 0])) for y in (self.y, 1 - self.y)]
        return self._proportion(auc, influence, min(map(float, sizes)))

    def roc(self, means: Floats, false_positive_rates: Floats) -> Floats:
        """The folds' sensitivities, averaged with the weights that make the area under them the AUC."""
        total, pairs = np.zeros(len(false_positive_rates)), 0.0
        for _, _, cases, controls in self._ranked_by_fold(means):
            if count := cases.sum() * controls.sum():
                x, y = (np.append(0, np.cumsum(each[::-1])) / each.sum() for each in (controls, cases))
                total, pairs = total + count * np.interp(false_positive_rates, x, y), pairs + count
        return total / (pairs or np.nan)

    def _calibration_slope(self, means: Floats) -> Score:
        """That of the response on the prediction, within folds: each fold's mean prediction is a covariate.

        An offset keeps its slope of 1. As part of the prediction it would pull the slope there, however poor the rest.
        """
        on_scoring_link = self.family.link == self.scoring_family.link
        offset = self.offset if self.offset is not None and on_scoring_link else np.zeros(len(means))
        predictors = self._predictors(means)
        x, rounding = predictors - offset, 1e-9 * np.abs(predictors).max()
        between = (np.bincount(self.folds, self.weights * x) / np.bincount(self.folds, self.weights))[self.folds]
        if not np.abs(x - between).max() > rounding:
            return self._undefined(np.nan)
        columns = [x - between, np.ones(len(x))]
        if np.ptp(between) > rounding:
            columns.append((between - between.mean()) / between.std())
        spread = columns[0].std()
        X = np.column_stack([columns[0] / spread, *columns[1:]])
        start = self.scoring_family.predictor(float(np.average(self.y, weights=self.weights)))
        if (found := self._regress(X, start + offset - np.average(offset, weights=self.weights))) is None:
            return self._undefined(np.nan)
        slope, influence = found[0] / spread, found[1] / spread
        return Score(slope, influence, slope - self._margin(influence), slope + self._margin(influence), np.nan)

    def _regress(self, X: Floats, start: Floats) -> tuple[float, Floats] | None:
        """The first coefficient and its influence, by Fisher scoring. None if the outcomes are separated."""
        family, coefficients = self.scoring_family, np.zeros(X.shape[1])
        for _ in range(50):
            mu, slope, variance = family.moments(start + X @ coefficients, 0)
            factors = self.weights * slope / np.maximum(variance, 1e-300)
            scores, information = X * (factors * (self.y - mu))[:, None], (X.T * (factors * slope)) @ X
            if not np.isfinite(information).all() or np.linalg.cond(information) > 1e12:
                return None
            influence = np.linalg.solve(information, scores.T)
            step = influence.sum(axis=1)
            if family.is_linear:
                residuals = self.y - start - X @ step
                return float(step[0]), np.linalg.solve(information, X.T * (self.weights * residuals))[0]
            if np.abs(step).max() < 1e-9:
                return float(coefficients[0]), influence[0]
            coefficients += step / max(1, np.abs(step).max() / (1 + np.abs(coefficients).max()))
        return None
