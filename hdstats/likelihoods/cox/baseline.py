"""The baseline hazard, and survival curves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats, Indices
from hdstats.design.subjects import Subjects
from hdstats.engine import Fit
from hdstats.formula.expressions import Source
from hdstats.likelihoods.cox.likelihood import Cox
from hdstats.likelihoods.outcome import Outcome

_NODES = 80  # of the rule that averages over a frailty


class Curve(NamedTuple):
    """One stratum's cumulative hazard, for a row of average risk."""

    times: Floats  # of its steps
    log_hazards: Floats
    end: float  # of follow-up

    def at(self, times: Floats) -> Floats:
        """Its logarithm; NaN after the end."""
        values = np.append(-np.inf, self.log_hazards)[np.searchsorted(self.times, times, "right")]
        return np.where(times > self.end, np.nan, values)


@dataclass(frozen=True)
class Baseline(Outcome):
    """Breslow's estimate, with Efron's terms where the fit has them."""

    centre: float  # the mean of the training rows' linear predictors
    curves: tuple[Curve, ...]  # by stratum
    strata: Subjects | None = None
    sources: tuple[Source, ...] = ()  # of the strata, in a formula

    @classmethod
    def of(cls, likelihood: Cox, fit: Fit, sources: tuple[Source, ...]) -> "Baseline":
        sample, response, sets = likelihood.sample, likelihood.response, likelihood.risk_sets
        eta = sample.eta(fit)
        centre = sample.mean(eta + sample.offset)
        steps = np.log(sets.masses) + centre - likelihood.sums(eta, fit.nuisance).log_totals
        count = 1 if response.strata_levels is None else len(response.strata_levels.combinations)
        ends = np.full(count, -np.inf)
        np.maximum.at(ends, response.codes, response.y)
        bounds, curves = np.searchsorted(sets.strata[sets.slots], np.arange(count + 1)), []
        for first, stop, end in zip(bounds, bounds[1:], ends.tolist(), strict=False):
            times = sets.times[sets.slots[first:stop]]
            is_last = np.diff(times, append=np.inf) > 0
            curves.append(Curve(times[is_last], np.logaddexp.accumulate(steps[first:stop])[is_last], end))
        return cls(centre, tuple(curves), response.strata_levels, sources)

    def linear(self, eta: Floats, index: pd.Index) -> pd.Series:
        return pd.Series(eta - self.centre, index)

    def predictions(self, eta: Floats, variances: Floats, index: pd.Index) -> pd.Series:
        """The hazard over that of an average training row. An unknown frailty is taken at its median."""
        with np.errstate(over="ignore"):
            return pd.Series(np.exp(eta - self.centre), index)

    def log_hazards(self, eta: Floats, strata: Indices, times: Floats) -> Floats:
        """Rows x times: the log of the cumulative hazard. NaN for a row whose stratum is negative."""
        known, positions = np.unique(strata, return_inverse=True)
        baselines = [self.curves[each].at(times) if each >= 0 else np.full(len(times), np.nan) for each in known]
        return np.reshape(baselines, (len(known), len(times)))[positions] + (eta - self.centre)[:, None]


def survival(log_hazards: Floats, variances: Floats) -> Floats:
    """Averaged over a normal term, of each row's variance, in the log hazard."""
    with np.errstate(over="ignore"):
        if not variances.any():
            return np.exp(-np.exp(log_hazards))
        nodes, masses = special.roots_hermitenorm(_NODES)
        total, sds = np.zeros(log_hazards.shape), np.sqrt(variances)[:, None]
        for node, mass in zip(nodes, masses / masses.sum(), strict=True):
            total += mass * np.exp(-np.exp(log_hazards + node * sds))
        return np.minimum(total, 1)
