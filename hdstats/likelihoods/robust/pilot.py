"""A pilot fit, which gives a robust loss its scale and a start that the outliers have not chosen."""

from dataclasses import replace

import numpy as np

from hdstats._order import quantile
from hdstats._progress import counted
from hdstats._typing import Indices
from hdstats.engine import Fit, Problem, path_strategy
from hdstats.likelihoods.robust.likelihood import PilotScale, Robust
from hdstats.likelihoods.robust.m_estimation import MEstimation
from hdstats.losses import Tukey
from hdstats.penalties import SCAD
from hdstats.tuning import EBIC, CriterionInputs, RefitCache

_ROWS_PER_COLUMN = 10  # with so many, the pilot takes every column
_OVERSHOOT = 30  # columns past the largest support: false ones often leave again once the last signal is in
_WIDTHS = 3.2, 2.0  # of biweights, at the generous scale that a path has before the signals are in
_LENIENT_GAMMA, _WEAKEST = 0.8, 3
_KEPT, _TRIMMINGS = 0.89, 3
_SPARE_ROWS = 8


def with_pilot_scale(problem: Problem) -> Problem:
    """The pilot is the loss's own ordinary fit, of all the columns or of those that a search finds."""
    likelihood, sample = problem.likelihood, problem.sample
    assert isinstance(likelihood, Robust)
    searches = sample.n_columns * _ROWS_PER_COLUMN > sample.nobs and problem.n_penalized > 0
    estimate = likelihood.estimate(_Search(problem).columns() if searches else np.arange(sample.n_columns))
    assert estimate is not None
    warm_start = estimate.fit if searches and problem.support(estimate.fit).size else None
    pilot_scale = PilotScale(estimate.fit, *likelihood.moments(likelihood.errors_of(estimate.fit), estimate.rank))
    return replace(problem, likelihood=replace(likelihood, pilot_scale=pilot_scale), warm_start=warm_start)


def _without(fit: Fit, columns: Indices) -> Fit:
    kept = ~np.isin(fit.columns, columns)
    return replace(fit, columns=fit.columns[kept], coefficients=fit.coefficients[kept])


class _Search:
    """For the columns whose biweight refit has the best EBIC, among those on several SCAD paths.

    A wide biweight lets outliers hide the signals, and a narrow one takes rows with large signals for outliers.
    So both are tried. The wide one starts from all rows, without the highest responses, and without the lowest; and
    then runs again without the rows that its last path explained worst.
    """

    def __init__(self, problem: Problem) -> None:
        self.likelihood = MEstimation(problem.sample, None, Tukey())
        self.problem = Problem(self.likelihood, SCAD(), problem.penalty_weights, True, 1e-3)
        self.models: dict[bytes, CriterionInputs] = {}

    def columns(self) -> Indices:
        sample = self.problem.sample
        wide, narrow = (replace(self.problem, likelihood=replace(self.likelihood, shape=Tukey(c))) for c in _WIDTHS)
        self._explore(narrow)
        response = self.likelihood.response * self.likelihood.roots
        for outlyingness in (np.zeros_like(response), response, -response):
            last = np.zeros(sample.n_rows, dtype=bool)
            for _ in range(_TRIMMINGS):
                kept = outlyingness <= quantile(outlyingness, sample.freq_weights, _KEPT)
                if np.array_equal(kept, last):
                    break
                fit, last = self._explore(wide.on_part(sample.freq_weights * kept)), kept
                outlyingness = np.abs(self.likelihood.errors_of(fit))
        best = min(self.models.values(), key=lambda model: EBIC(_LENIENT_GAMMA).value(model, sample.nobs))
        return self.problem.with_unpenalized(self.problem.support(self._pruned(best).fit))

    def _pruned(self, model: CriterionInputs) -> CriterionInputs:
        """Drop the weakest column for as long as it does not earn its place.

        Beside d others, a column without effect gains n / (n - d) times chi-squared, which EBIC overlooks. A biweight
        also chooses its scale and the rows to reject, which in a small sample is worth several more columns.
        """
        n = self.problem.sample.nobs
        cost = EBIC().complexity(n, self.problem.n_candidates, 1, 1)
        while model.size:
            fits = tuple(_without(model.fit, column) for column in self._by_magnitude(model.fit)[-_WEAKEST:, None])
            options = RefitCache(self.problem, fits).criterion_inputs(range(len(fits)))
            smaller = max(options, key=lambda option: option.likelihoods.llf)
            if 2 * (model.likelihoods.llf - smaller.likelihoods.llf) * (1 - (model.df + _SPARE_ROWS) / n) > cost:
                break
            model = smaller
        return model

    def _by_magnitude(self, fit: Fit) -> Indices:
        return self.problem.support(fit)[np.argsort(-self.problem.magnitudes(fit))]

    def _explore(self, problem: Problem) -> Fit:
        """Judge the fits of a path. Return the last that is not too large."""
        largest = self.problem.largest_support
        small: list[Fit] = []
        for fit, dead_end in counted(path_strategy(problem).descend(), "pilot lambda"):
            size = len(problem.support(fit))
            if size <= largest or not small:
                small.append(fit)
            if dead_end or size > min(largest + _OVERSHOOT, problem.sample.nobs / 2):
                break
        self._judge([*small, *self._thresholded(fit)])
        return small[-1]

    def _thresholded(self, fit: Fit) -> list[Fit]:
        """With only its one, two, ... largest penalized coefficients."""
        order = self._by_magnitude(fit)
        return [_without(fit, order[size:]) for size in range(1, min(len(order), self.problem.largest_support + 1))]

    def _judge(self, fits: list[Fit]) -> None:
        fresh = {key: fit for fit in fits if (key := self.problem.support(fit).tobytes()) not in self.models}
        models = RefitCache(self.problem, tuple(fresh.values())).criterion_inputs(range(len(fresh)))
        self.models.update(zip(fresh, models, strict=True))
