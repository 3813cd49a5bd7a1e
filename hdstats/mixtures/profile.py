"""Tests and intervals that allow for the other maxima of the likelihood.

Wald's test sees only the curvature at one maximum. But a value of a coefficient is also plausible if it lies near a
rival maximum that is almost as high, or if the mixture can do without that component, whose coefficients are then
arbitrary. So the profile of -2 log-likelihood is taken as the least of a parabola for each maximum.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from hdstats._typing import Floats
from hdstats.mixtures.components import CollapseError, Components
from hdstats.mixtures.em import Ordinary, Solution
from hdstats.mixtures.information import Errors, standard_errors
from hdstats.mixtures.scoring import ROUGH_TOLERANCE
from hdstats.mixtures.surcharge import distinct_shares, surcharge_of

_CYCLES = 100  # for fits that are only compared
_FEW_DF = 5  # a coefficient that rests on so few rows can gain them all from another component


@dataclass(frozen=True)
class Profile:
    """The axes are: maximum, component and column."""

    centres: Floats
    errors: Floats
    df: Floats
    heights: Floats  # of the corrected -2 log-likelihood, above the fit's
    p_without: Floats  # for each component, the p-value of the mixture without it
    at_zero: Floats  # for each coefficient with few rows, the p-value of the mixture without it; else 0

    def pvalues(self) -> Floats:
        """A height is on the scale of a squared z, so it is added to that of the t statistic."""
        squares = special.ndtri(special.stdtr(self.df, -np.abs(self.centres / self.errors))) ** 2
        pvalues = special.chdtrc(1, np.min(squares + self.heights, axis=0))
        return np.maximum(pvalues, np.maximum(self.p_without, self.at_zero))

    def limits(self, alphas: Floats) -> tuple[Floats, Floats]:
        """The hull of the values that the test does not reject, at each column's level."""
        room = special.chdtri(1, alphas) - self.heights
        margins = -special.stdtrit(self.df, special.ndtr(-np.sqrt(np.maximum(room, 0)))) * self.errors
        margins = np.where(room > 0, margins + np.where(self.p_without >= alphas, np.inf, 0), -np.inf)
        lower, upper = np.min(self.centres - margins, axis=0), np.max(self.centres + margins, axis=0)
        holds_zero = self.at_zero >= alphas
        return np.where(holds_zero, np.minimum(lower, 0), lower), np.where(holds_zero, np.maximum(upper, 0), upper)


def profile(model: Ordinary, fit: Solution, errors: Errors, rivals: tuple[Components, ...]) -> Profile:
    """`rivals` are starts for other maxima, where all components have the same columns."""
    sample, components = model.likelihood.sample, fit.components
    shares, memberships = distinct_shares(sample), components.expect(sample)[0]

    def height(of: Ordinary, solution: Solution) -> float:
        return surcharge_of(solution.components, of.ranks, sample, shares) - 2 * solution.llf

    lowest, parabolas, heights = height(model, fit), [[components.coefficients, errors.corrected, errors.df]], [0.0]
    for start in rivals:
        with suppress(CollapseError):
            rival = model.fit(start, ROUGH_TOLERANCE, _CYCLES)
            if abs(rival.llf - fit.llf) > 1e-4 and (own := standard_errors(model, rival.components)):
                # Its components stand for those with which they share the most rows.
                overlap = (memberships * sample.freq_weights) @ rival.components.expect(sample)[0].T
                order = optimize.linear_sum_assignment(overlap, maximize=True)[1]
                parabolas.append([each[order] for each in (rival.components.coefficients, own.corrected, own.df)])
                heights.append(max(height(model, rival) - lowest, 0))
    p_without = np.zeros((len(components), 1))
    for k in range(len(components) if len(components) > 1 else 0):
        with suppress(CollapseError):
            fewer = Ordinary(model.likelihood, model.columns[:k] + model.columns[k + 1 :])
            start = components.take(np.delete(np.arange(len(components)), k))
            gain = height(fewer, fewer.fit(start, ROUGH_TOLERANCE, _CYCLES)) - lowest
            # The ratio has no standard law. Wolfe's approximation doubles the component's number of parameters.
            p_without[k] = special.chdtrc(2 * (model.ranks[k] + 1), max(gain, 0))
    centres, scales, df = np.swapaxes(parabolas, 0, 1)
    return Profile(centres, scales, df, np.array(heights)[:, None, None], p_without, _tests_at_zero(model, fit, errors))


def _tests_at_zero(model: Ordinary, fit: Solution, errors: Errors) -> Floats:
    """Likelihood-ratio tests of the slopes that rest on few rows, such as a rare level's."""
    components, found = fit.components, np.zeros(errors.df.shape)
    doubtful = (errors.df < _FEW_DF) & (components.columns >= model.likelihood.sample.intercept)
    for k, position in np.argwhere(doubtful & (len(components) > 1)):
        columns = list(model.columns)
        columns[k] = np.setdiff1d(columns[k], components.columns[position])
        others = components.columns != components.columns[position]
        start = replace(components, coefficients=components.coefficients * others)
        with suppress(CollapseError):
            llf = Ordinary(model.likelihood, columns).fit(start, ROUGH_TOLERANCE, _CYCLES).llf
            found[k, position] = special.chdtrc(1, max(2 * (fit.llf - llf), 0))
    return found
