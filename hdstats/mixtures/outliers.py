"""Gross outliers in the response, as a flat noise component (Banfield and Raftery 1993).

One far row inflates a component's variance until the data seem to have no structure, and is too little to be a
component itself. Such a row's membership of the noise is 1 to rounding, and the others' is near 0. So the mixture is
fitted to the other rows, and m noise rows of n add m log(m / (n range)) + (n - m) log(1 - m / n) to its log-likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from scipy import special

from hdstats._typing import Mask
from hdstats.design.messages import quote
from hdstats.engine import Likelihood
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.components import CollapseError
from hdstats.mixtures.deletion import deletions
from hdstats.mixtures.scoring import Refit, Score
from hdstats.mixtures.surcharge import distinct_shares
from hdstats.tuning import EBIC

Fitted = TypeVar("Fitted")

_SUSPECT, _GROSS = 1e-2, 1e-3  # the chance that a true mixture has any row so far from all its components
_DECISIVE = 10.0  # of -2 log-likelihood: odds of 150 to 1
_MOST_SHARE = 0.1  # of the distinct responses; more are a component
_MISSED, _FAR, _REMOTE = 2.0, 3.5, 7.0  # in robust SDs of the response
_TIER = 4.0  # a row this much nearer than the worst may only have been pushed out by it
_CAREFUL_ROUNDS, _MOST_ROUNDS = 2, 6


@dataclass(frozen=True)
class _Trial(Generic[Fitted]):
    """The mixture without some rows."""

    excluded: Mask
    outcome: Fitted | CollapseError
    value: float  # the corrected EBIC of all rows
    gross: Mask  # the rows that no component explains
    worst: Mask  # those of the rows in the fit that stand out most
    suspects: Mask  # also those that may hide each other, or form a small component


def without_outliers(bound: BoundModel, fit: Callable[[Likelihood], tuple[Fitted, Refit]]) -> Fitted:
    """What `fit` gives on all rows, unless leaving out a few that no component explains is decisively better."""
    screen = _Screen(bound, fit)
    trials = screen.exclude_suspects()
    best = screen.choose(trials)
    for trial in trials:
        extra = trial.excluded & ~best.excluded
        # A mixture that collapses without its gross outliers is held up by them alone.
        if isinstance(trial.outcome, CollapseError) and extra.any() and best.gross[extra].all():
            cause, advice = trial.outcome.args
            rows = name_rows(bound, trial.excluded)
            raise CollapseError(cause, f"That is without {rows}, where the response is far from the rest. {advice}")
    if isinstance(best.outcome, CollapseError):
        raise best.outcome
    return best.outcome


class _Screen(Generic[Fitted]):
    def __init__(self, bound: BoundModel, fit: Callable[[Likelihood], tuple[Fitted, Refit]]) -> None:
        self.likelihood, self.sample, self.fit = bound.likelihood, bound.likelihood.sample, fit
        self.response, self.shares = self.sample.y - self.sample.offset, distinct_shares(self.sample)
        # Tied responses count once, so that neither a detection limit nor a code such as 9999 sets the scale.
        values = np.unique(self.response)
        self.most, centre = max(int(_MOST_SHARE * len(values)), 1), np.median(values)
        bulk = np.sort(np.abs(values - centre))[max(len(values) - 1 - self.most, 0)]
        self.sd = bulk / special.ndtri(1 - _MOST_SHARE / 2)
        self.far = np.abs(self.response - centre) > _FAR * self.sd

    def exclude_suspects(self) -> list[_Trial[Fitted]]:
        """From all rows, exclude suspects for as long as there are new ones."""
        trials = [self._try(np.zeros(self.sample.n_rows, dtype=bool))]
        for done in range(_MOST_ROUNDS):
            last = trials[-1]
            excluded = last.excluded | (last.worst if last.worst.any() and done < _CAREFUL_ROUNDS else last.suspects)
            if (excluded == last.excluded).all() or not self._is_few(excluded):
                break
            trials.append(self._try(excluded))
        return trials

    def choose(self, trials: list[_Trial[Fitted]]) -> _Trial[Fitted]:
        """The best that excludes only gross outliers. One that has others is tried again with those taken back."""
        standing, tried = list(trials), {trial.excluded.tobytes() for trial in trials}
        while True:
            best = standing.pop(int(np.argmin([trial.value for trial in standing])))
            gross = best.excluded & best.gross
            if (gross == best.excluded).all():
                return best
            if gross.tobytes() not in tried:
                tried.add(gross.tobytes())
                standing.append(self._try(gross))

    def _is_few(self, excluded: Mask) -> bool:
        sample = self.sample
        return (
            len(np.unique(self.response[excluded])) <= self.most
            and sample.freq_weights[excluded].sum() < sample.nobs / 2
        )

    def _try(self, excluded: Mask) -> _Trial[Fitted]:
        likelihood, sample = self.likelihood, self.sample
        try:
            outcome, refit = self.fit(
                likelihood.on(sample.part(sample.freq_weights * ~excluded)) if excluded.any() else likelihood
            )
        except CollapseError as error:
            return _Trial(excluded, error, np.inf, self.far, self.far & ~excluded, self.far)
        rows, proportions = deletions(refit, sample, self.shares, excluded), refit.solution.components.proportions
        # A component can spend a rare level's coefficient on one row, and so fit any response at no cost.
        remote = ((rows.errors > _REMOTE * self.sd) & (rows.chances < _GROSS)) | rows.blind
        interpolated = remote.all(axis=0) & rows.blind.any(axis=0) & ~rows.blind.all(axis=0)
        gross, odd = ((rows.chances < level).all(axis=0) | interpolated for level in (_GROSS, _SUSPECT))
        nearest = np.where(interpolated & rows.blind, np.inf, rows.t).min(axis=0) * (odd & ~excluded)
        large = proportions >= min(_MOST_SHARE, proportions.max())
        missed = self.far & (rows.errors[large] > _MISSED * self.sd).all(axis=0)
        suspects = odd | missed | (rows.chances[large] < _SUSPECT).all(axis=0)
        value = np.inf if (interpolated & ~excluded).any() else self._value(refit.score, excluded)
        return _Trial(excluded, outcome, value, gross, _TIER * nearest > nearest.max(), suspects)

    def _value(self, score: Score, excluded: Mask) -> float:
        """Unpenalized parameters cost what AIC charges. At BIC's price, a real subgroup would be cheaper as noise."""
        n, m = self.sample.nobs, self.sample.freq_weights[excluded].sum()
        if m:
            llf = score.llf + m * np.log(m / n / np.ptp(self.response)) + (n - m) * np.log1p(-m / n) - _DECISIVE / 2
            score = replace(score, llf=llf, n_parameters=score.n_parameters + 1, nobs=n)
        return score.corrected(EBIC()) - (score.n_parameters - score.size) * (np.log(n) - 2)


def name_rows(bound: BoundModel, rows: Mask) -> str:
    return f"{'rows' if rows.sum() > 1 else 'row'} {quote(bound.design.index[rows], 10)}"
