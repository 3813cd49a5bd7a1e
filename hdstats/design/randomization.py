"""Reads ``randomized=`` and ``baseline=``: which terms randomization vouches for, and what they may be adjusted for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdstats.design.coefficients import Coefficients
from hdstats.design.records import Design, Randomization
from hdstats.storage import Storage

Variables = frozenset[str]


def with_randomization(
    design: Design, variables: Sequence[Variables], coefficients: Coefficients, randomized: Any, baseline: Any
) -> Design:
    """Frees the terms that cross a randomized variable with no candidate. Each coefficient reads its `variables`."""
    if randomized is None:
        raise ValueError("baseline names the candidates measured before randomization, so it needs randomized= too.")

    def named(argument: str, items: Any) -> Variables:
        if isinstance(items, str) and any(items in each for each in variables):  # it may have no main effect
            return frozenset([items])
        return frozenset().union(*(variables[j] for j in coefficients.positions(argument, items)))

    arms, before, weights = named("randomized", randomized), named("baseline", baseline), design.penalty_weights
    if not arms:
        raise ValueError("randomized must name a variable of the model, such as 'arm'.")
    crossed = frozenset().union(*(each for each in variables if each & arms)) - arms - before
    planned = arms.union(
        _schedules(design, variables, crossed), *(variables[j] for j in np.flatnonzero(weights == 0).tolist())
    )
    terms = {each for each in variables if each & arms and each <= planned}
    columns = np.flatnonzero([any(each <= term for term in terms) for each in variables])
    weights[columns] = 0  # the design and its encoder share this array
    untouched = (before | planned) - arms
    controls = np.flatnonzero([bool(each & before) and each <= untouched for each in variables] & (weights > 0))
    return replace(design, randomization=Randomization(columns, controls))


def _schedules(design: Design, variables: Sequence[Variables], among: Variables) -> list[str]:
    """The variables that name the scheduled visits, and so are no candidates: each subject has each value once."""
    if not design.random:
        return []
    subjects = design.random[design.subject_position].codes
    main_effects: dict[str, list[int]] = {}
    for j, each in enumerate(variables):
        if len(each) == 1 and each <= among:
            main_effects.setdefault(min(each), []).append(j - design.intercept)
    found = []
    for name, columns in main_effects.items():
        X = design.X.take(None, np.array(columns)) if isinstance(design.X, Storage) else design.X[:, columns]
        if len(np.unique(X[:, 0])) <= np.bincount(subjects).max():
            visits = np.unique(X, axis=0, return_inverse=True)[1].ravel()
            if len(np.unique(subjects * (visits.max() + 1) + visits)) == len(subjects):
                found.append(name)
    return found
