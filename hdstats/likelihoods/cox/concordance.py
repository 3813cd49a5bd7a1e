"""Harrell's concordance."""

import numpy as np

from hdstats._core.dominance import weight_below
from hdstats._typing import Floats, Indices
from hdstats.likelihoods.cox.risk_sets import RiskSets


def pairs_in_order(risks: Floats, sets: RiskSets) -> tuple[Floats, Floats]:
    """For each row, the weight of its concordant pairs, and of all its pairs.

    A pair is an event and a row that outlasts it. It is concordant if the event has the higher risk, and half so if
    their risks are tied.
    """
    weights, events = sets.exposed, sets.exposed * (sets.leaves & 1)
    # On this scale a slot's events come before its censored rows, and those before the rows that enter after it.
    ends, starts = sets.leaves ^ 1, 2 * sets.enters + 1

    def concordant(ranks: Indices) -> Floats:
        as_event = weight_below(starts, ranks, weights, ends) - weight_below(ends, ranks, weights, ends + 1)
        reverse = ranks.max() - ranks
        as_other = weight_below(ends, reverse, events, ends) - weight_below(ends, reverse, events, starts)
        return np.array([1, 0.5]) @ (events * as_event + weights * as_other)

    pairs = 2 * concordant(np.zeros(len(risks), dtype=np.intp))
    return concordant(np.unique(risks, return_inverse=True)[1]), pairs * (pairs > 1e-9 * weights.max() ** 2)
