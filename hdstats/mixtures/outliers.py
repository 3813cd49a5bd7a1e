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
from hdstats.design.messages import quote
from hdstats.fitting.likelihood import Likelihood
from hdstats.mixtures.components import CollapseError, posterior
from hdstats.mixtures.scoring import Refit
from hdstats.mixtures.surcharge import distinct_shares
from hdstats.specification import Study
from hdstats.tuning import EBIC

Fitted = TypeVar("Fitted")

_SUSPECT, _GROSS = 1e-2, 1e-3  # the chance that a true mixture has any row so far from all its components
_DECISIVE = 10.0  # of -2 log-likelihood: odds of 150 to 1
_MOST_SHARE = 0.1  # of the distinct responses; more are a component
_FAR, _MASKED = 3.5, 2.0  # a response's robust z, and its t where other outliers may inflate the variance
_TIER = 4.0  # a row this much nearer than the worst may only have been pushed out by it
_CAREFUL_ROUNDS, _MOST_ROUNDS = 2, 6


@dataclass(frozen=True)
class _Trial(Generic[Fitted]):
    """The mixture without some rows, and how far every row is from it."""

    aside: Mask
    outcome: Fitted | CollapseError
    value: float  # the charged EBIC of all rows
    distances: Floats  # the size of each row's t statistic, for each component
    chances: Floats  # their Bonferroni p-values
    proportions: Floats

    def beyond(self, level: float, least_proportion: float = 0.0) -> Mask:
        """No row is, if the mixture collapsed."""
        chances = self.chances[self.proportions >= least_proportion]
        return np.asarray((chances < level).all(axis=0) & bool(len(chances)))


def without_outliers(study: Study, fit: Callable[[Likelihood], tuple[Fitted, Refit]]) -> Fitted:
    """What `fit` gives on all rows, unless leaving out a few that no component can explain is decisively better."""
    return _Screen(study, fit).run()


class _Screen(Generic[Fitted]):
    def __init__(self, study: Study, fit: Callable[[Likelihood], tuple[Fitted, Refit]]) -> None:
        self.study, self.fit, self.sample = study, fit, study.likelihood.sample
        self.response, self.shares = self.sample.y - self.sample.offset, distinct_shares(self.sample)
        # Tied responses count once, so that neither a detection limit nor a code such as 9999 sets the scale.
        values = np.unique(self.response)
        self.most, centre = max(int(_MOST_SHARE * len(values)), 1), np.median(values)
        spread = np.sort(np.abs(values - centre))[max(len(values) - 1 - self.most, 0)]
        self.far = np.abs(self.response - centre) > _FAR * spread / special.ndtri(1 - _MOST_SHARE / 2)

    def run(self) -> Fitted:
        """Set suspects aside for as long as there are new ones; then take back those that the best fit explains."""
        trials = [self._try(np.zeros(self.sample.n_rows, dtype=bool))]
        while len(trials) <= _MOST_ROUNDS:
            aside = trials[-1].aside | self._suspects(trials[-1], len(trials) > _CAREFUL_ROUNDS)
            if (aside == trials[-1].aside).all() or not self._is_few(aside):
                break
            trials.append(self._try(aside))
        standing = list(trials)
        while True:
            best = standing.pop(int(np.argmin([trial.value for trial in standing])))
            gross = best.aside & best.beyond(_GROSS)
            if (gross == best.aside).all():
                break
            if not any((gross == trial.aside).all() for trial in trials):
                trials.append(self._try(gross))
                standing.append(trials[-1])
        for trial in trials:
            # If the mixture collapses without its gross outliers, then they alone hold it up.
            extra = trial.aside & ~best.aside
            if isinstance(trial.outcome, CollapseError) and extra.any() and self._are_gross(best, extra):
                raise CollapseError(
                    trial.outcome.args[0],
                    f"That is without {name_rows(self.study, trial.aside)}, where the response is far from the rest. "
                    f"Check {'them' if trial.aside.sum() > 1 else 'it'}. {trial.outcome.args[1]}",
                )
        if isinstance(best.outcome, CollapseError):
            raise best.outcome
        return best.outcome

    def _are_gross(self, trial: _Trial[Fitted], rows: Mask) -> bool:
        return isinstance(trial.outcome, CollapseError) or bool(trial.beyond(_GROSS)[rows].all())

    def _is_few(self, aside: Mask) -> bool:
        return (
            len(np.unique(self.response[aside])) <= self.most
            and self.sample.repeats[aside].sum() < self.sample.nobs / 2
        )

    def _suspects(self, trial: _Trial[Fitted], hasty: bool) -> Mask:
        """First the rows that stand out most. Failing those, any that hide each other or form a small component."""
        if isinstance(trial.outcome, CollapseError):
            return self.far
        plain, nearest = trial.beyond(_SUSPECT) & ~trial.aside, trial.distances.min(axis=0)
        if plain.any() and not hasty:
            return plain & (_TIER * nearest >= nearest[plain].max())
        large = min(_MOST_SHARE, trial.proportions.max())
        masked = self.far & (trial.distances[trial.proportions >= large].min(axis=0) > _MASKED)
        return trial.beyond(_SUSPECT, large) | masked

    def _try(self, aside: Mask) -> _Trial[Fitted]:
        likelihood, sample = self.study.likelihood, self.sample
        try:
            outcome, refit = self.fit(
                likelihood.on(sample.part(sample.repeats * ~aside)) if aside.any() else likelihood
            )
        except CollapseError as error:
            nothing = np.empty((0, sample.n_rows))
            return _Trial(aside, error, np.inf, nothing, nothing, np.empty(0))
        score, n, m = refit.score, sample.nobs, sample.repeats[aside].sum()
        if m:
            noise = m * np.log(m / n / np.ptp(self.response)) + (n - m) * np.log1p(-m / n)
            score = replace(score, llf=score.llf + noise - _DECISIVE / 2, n_parameters=score.n_parameters + 1, nobs=n)
        components = refit.solution.components
        memberships = posterior(
            components.errors(sample), components.variances, components.proportions, sample.precision
        )[0]
        distances, chances = np.empty((2, *memberships.shape))
        for k, columns in enumerate(refit.model.columns):
            distances[k], df = self._studentized(sample.gather(columns), memberships[k] * ~aside)
            chances[k] = 2 * special.stdtr(df, -distances[k]) * self.shares.sum()
        return _Trial(aside, outcome, score.charged(EBIC()), distances, chances, components.proportions)

    def _studentized(self, X: Floats, membership: Floats) -> tuple[Floats, Floats]:
        """Each row's error from a component's line fitted without it, over its standard error; and its df.

        So a row is not an outlier for lying where the line is extrapolated. Equal rows count, and leave, as one.
        """
        precision, y = self.sample.precision, self.response
        weights = membership * self.shares * precision
        if self.sample.intercept:
            y, X[:, 1:] = y - np.average(y, weights=weights), X[:, 1:] - np.average(X[:, 1:], 0, weights)
        X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
        # The ridge gives a huge variance to a prediction that the component's rows cannot make.
        solved = np.linalg.solve((X.T * weights) @ X + 1e-12 * weights.mean() * np.eye(X.shape[1]), X.T)
        errors, reach = y - X @ (solved @ (weights * y)), precision * np.sum(X.T * solved, axis=0)
        free, squares = np.maximum(1 - membership * reach, 1e-12), precision * errors**2
        total = weights @ errors**2
        df = np.maximum(membership @ self.shares - membership - X.shape[1], 0.1)
        variances = np.maximum(total - membership * squares / free, 1e-14 * total + 1e-300) / df
        return np.sqrt(squares / (free * (free + reach)) / variances), df


def name_rows(study: Study, rows: Mask) -> str:
    return f"row{'s' * int(rows.sum() > 1)} {quote(study.design.index[rows], 10)}"
