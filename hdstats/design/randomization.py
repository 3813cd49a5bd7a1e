"""Reads ``randomized=`` and ``baseline=``: which terms randomization vouches for, and what they may be adjusted for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design.coefficients import Coefficients
from hdstats.design.messages import quote
from hdstats.design.records import DataOptions, Design, Randomization
from hdstats.storage import Storage

Variables = frozenset[str]

_NEARLY_ALL = 0.9


def with_randomization(
    design: Design, variables: Sequence[Variables], coefficients: Coefficients, options: DataOptions
) -> Design:
    """Frees the terms that cross a randomized variable with no candidate. Each coefficient reads its `variables`."""
    randomized, baseline = options.get("randomized"), options.get("baseline")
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
    unpenalized = (variables[j] for j in np.flatnonzero(weights == 0).tolist())
    planned = arms.union(_schedules(design, variables, crossed), *unpenalized)
    terms = {each for each in variables if each & arms and each <= planned}
    columns = np.flatnonzero([any(each <= term for term in terms) for each in variables])
    weights[columns] = 0  # the design and its encoder share this array
    untouched = (before | planned) - arms
    controls = np.flatnonzero([bool(each & before) and each <= untouched for each in variables] & (weights > 0))
    notes = design.notes
    if left := [design.terms[j] for j, each in enumerate(variables) if each & arms and weights[j] > 0]:
        notes += (
            f"These interactions with the randomized variable are candidates: {quote(dict.fromkeys(left))}. If one is "
            "the trial's own question, name its other variable in unpenalized=.",
        )
    by_row = _varies_in_most_levels(design, [j for j, each in enumerate(variables) if each and each <= arms])
    return replace(design, randomization=Randomization(columns, controls, by_row), notes=notes)


def _columns(design: Design, positions: list[int]) -> Floats:
    columns = np.array(positions, dtype=np.intp) - design.intercept
    return design.X.take(None, columns) if isinstance(design.X, Storage) else design.X[:, columns]


def _varies_in_most_levels(design: Design, positions: list[int]) -> bool:
    if not design.random:
        return False
    X, levels = _columns(design, positions), design.random[design.subject_position].codes
    differs = (X[np.unique(levels, return_index=True)[1]][levels] != X).any(axis=1)
    return bool(np.mean(np.bincount(levels, differs) > 0) > 0.5)


def _schedules(design: Design, variables: Sequence[Variables], among: Variables) -> list[str]:
    """The variables that name or time the visits, and so are no candidates."""
    if not design.random:
        return []
    subjects = design.random[design.subject_position].codes
    main_effects: dict[str, list[int]] = {}
    for j, each in enumerate(variables):
        if len(each) == 1 and each <= among:
            main_effects.setdefault(min(each), []).append(j)
    found = []
    for name, columns in main_effects.items():
        X = _columns(design, columns)
        if np.isfinite(X).all() and (_names_visits(X, subjects) or _times_visits(X[:, 0], subjects)):
            found.append(name)
    return found


def _names_visits(X: Floats, subjects: Indices) -> bool:
    """It has no more values than a subject has visits, and a subject seldom has one twice."""
    if len(np.unique(X[:, 0])) > np.bincount(subjects).max():
        return False
    visits = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    return bool(len(np.unique(subjects * (visits.max() + 1) + visits)) >= _NEARLY_ALL * len(subjects))


def _times_visits(x: Floats, subjects: Indices) -> bool:
    """All subjects start at about one value, and their k-th values are more alike than a measurement's would be.

    Of v independent uniform values, the k-th keeps 2 / (v + 1) of the variance.
    """
    order = np.lexsort([x, subjects])
    x, ranks = x[order], np.arange(len(x)) - np.searchsorted(subjects[order], subjects[order])
    deviations = x - (np.bincount(ranks, x) / np.bincount(ranks))[ranks]
    share = min(1 - _NEARLY_ALL, 1 / (np.bincount(subjects).mean() + 1))
    return len(np.unique(x)) > 2 and bool(max(np.var(deviations), np.var(x[ranks == 0])) < share * np.var(x))
