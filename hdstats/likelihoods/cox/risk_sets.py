"""Who is at risk at each event, found by one sort."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.likelihoods.cox.response import Survival

Ties = Literal["efron", "breslow"]


@dataclass(frozen=True)
class RiskSets:
    """A stratum has an empty slot, and then a slot for each time of an event, in order. A row is at risk in the slots
    after `enters`, up to `leaves` // 2. `leaves` is odd if its event is there.

    A slot has one term of the partial likelihood under Breslow's rule. Under Efron's, its d events make d terms that
    share their weight, and the l-th leaves out the fraction l / d of those events' risk.
    """

    enters: Indices
    leaves: Indices
    events: Floats  # by row, weighted
    exposed: Floats  # a row's weight, or 0 if it is never at risk
    times: Floats  # by slot
    strata: Indices
    term_starts: Indices
    fractions: Floats  # by term
    masses: Floats
    saturated_llf: float  # the supremum: each event alone at risk, but for its ties

    @classmethod
    def of(cls, response: Survival, precision: Floats, freq_weights: Floats, ties: Ties) -> "RiskSets":
        n, died, weights = len(response.y), response.event > 0, precision * freq_weights
        values, ranks = np.unique(np.append(response.y, [] if response.start is None else response.start), False, True)
        firsts = response.codes * (len(values) + 1)
        stops, starts = firsts + 1 + ranks[:n], firsts if response.start is None else firsts + 1 + ranks[n:]
        keys = np.union1d(firsts, stops[died])
        enters, last = (np.searchsorted(keys, each, "right") - 1 for each in (starts, stops))
        counts, totals = (np.bincount(last[died], each[died], len(keys)) for each in (freq_weights, weights))
        n_terms = np.rint(counts if ties == "efron" else np.minimum(counts, 1)).astype(np.intp)
        term_starts, slots = np.append(0, np.cumsum(n_terms)), np.repeat(np.arange(len(keys)), n_terms)
        fractions, masses = (
            (np.arange(len(slots)) - term_starts[slots]) / n_terms[slots],
            totals[slots] / n_terms[slots],
        )
        strata, positions = np.divmod(keys, len(values) + 1)
        return cls(
            enters,
            2 * last + died,
            weights * response.event,
            weights * (last > enters),
            np.append(-np.inf, values)[positions],
            strata,
            term_starts,
            fractions,
            masses,
            -float(masses @ np.log((1 - fractions) * totals[slots])),
        )

    @cached_property
    def has_entries(self) -> bool:
        """Whether any row enters after an event of its stratum."""
        return bool(np.isfinite(self.times[self.enters]).any())

    @cached_property
    def slots(self) -> Indices:
        """That of each term."""
        return np.repeat(np.arange(len(self.times)), np.diff(self.term_starts))
