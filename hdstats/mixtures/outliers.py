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

from hdstats._typing import Floats, Mask
from hdstats.design import quote
from hdstats.engine import Likelihood, Sample
from hdstats.likelihoods.specification import BoundModel
from hdstats.mixtures.components import CollapseError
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
_BLIND = 1e4  # a prediction's variance, over the error's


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
        is_minority = sample.freq_weights[excluded].sum() < sample.nobs / 2
        return len(np.unique(self.response[excluded])) <= self.most and is_minority

    def _try(self, excluded: Mask) -> _Trial[Fitted]:
        likelihood, sample = self.likelihood, self.sample
        try:
            rest = likelihood.on(sample.part(sample.freq_weights * ~excluded)) if excluded.any() else likelihood
            outcome, refit = self.fit(rest)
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


@dataclass(frozen=True)
class Deletions:
    """The axes are component and row."""

    errors: Floats  # absolute
    t: Floats  # these over their standard errors: a row is no outlier for lying where a line is extrapolated
    chances: Floats  # Bonferroni p-values, over the rows
    blind: Mask  # no other row of the component informs a coefficient that this row needs, as for a rare level


def deletions(refit: Refit, sample: Sample, shares: Floats, excluded: Mask) -> Deletions:
    """For all rows of a sample, those `excluded` from the refit too. By their `shares`, equal rows count as one."""
    memberships = refit.solution.components.expect(sample)[0] * ~excluded
    fits = [_from_line(sample, sample.gather(own), shares, memberships[k]) for k, own in enumerate(refit.model.columns)]
    errors, t, df, spread = np.swapaxes(fits, 0, 1)
    return Deletions(errors, t, 2 * special.stdtr(df, -t) * shares.sum(), spread > _BLIND)


def _from_line(sample: Sample, X: Floats, shares: Floats, membership: Floats) -> list[Floats]:
    """By weighted least squares. With leverage h, deletion divides a row's error and its fit's variance by 1 - h."""
    precision, y = sample.precision, sample.y - sample.offset
    weights = membership * shares * precision
    if sample.intercept:
        y, X[:, 1:] = y - weights @ y / weights.sum(), X[:, 1:] - weights @ X[:, 1:] / weights.sum()
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    # The ridge gives a huge variance to a prediction that the component's rows cannot make.
    solved = np.linalg.solve((X.T * weights) @ X + 1e-12 * weights.mean() * np.eye(X.shape[1]), X.T)
    errors, spread = y - X @ (solved @ (weights * y)), precision * np.sum(X.T * solved, axis=0)
    free, total = np.maximum(1 - membership * spread, 1e-12), weights @ errors**2
    df = np.maximum(membership @ shares - membership - X.shape[1], 0.1)
    variances = np.maximum(total - membership * precision * errors**2 / free, 1e-14 * total + 1e-300) / df
    errors, spread = np.abs(errors) / free, spread / free
    return [errors, errors * np.sqrt(precision / (1 + spread)) / np.sqrt(variances), df, spread]
