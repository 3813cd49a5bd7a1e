"""Studies on the user's own columns."""

from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._typing import Floats, Indices
from hdstats.covariance.shrinkage import ledoit_wolf_share
from hdstats.design import design_from_arrays, suggest
from hdstats.simulate.base import Seed, Simulation, as_frame, draw_response
from hdstats.storage import Storage


def from_design(
    X: Any,
    n: int | None = None,
    *,
    signals: Any = 3,
    effect: float = 1.0,
    groups: Any = None,
    subject_sd: float = 1.0,
    family: str = "gaussian",
    seed: Seed = 0,
) -> Simulation:
    """Simulate a response on given columns, such as those of a pilot study. They are standardized first.

    Parameters
    ----------
    X : array_like or DataFrame
        Complete, numeric columns.
    n : int, optional
        The number of subjects, which are the rows unless there are `groups`. Up to X's own number they are drawn from
        X without replacement. More are all drawn from a normal law with X's correlations, shrunk by Ledoit and Wolf's
        rule: copies of rows would add no information on which column matters.
    signals : int or list of str
        The columns that matter, or how many to pick at random.
    effect : float
        Their coefficient, with alternating signs. A normal error has SD 1.
    groups : array_like or str, optional
        Each row's subject, who then gets a random intercept of SD `subject_sd`.
    family : {"gaussian", "binomial", "poisson", "negative_binomial"}
    seed : int or numpy.random.Generator

    Examples
    --------
    >>> import hdstats as hd
    >>> genes = hd.datasets.load("khan").drop(columns="Y")
    >>> from_design(genes, 200, signals=["G0007", "G0100"]).data.shape
    (200, 2309)
    """
    design = design_from_arrays(np.zeros(np.shape(X)[:1] or 1), X, intercept=False, groups=groups, missing="impute")
    if design.has_missing:
        name = design.names[int(np.isnan(np.asarray(design.X)).any(axis=0).argmax())]
        raise ValueError(f"X must be complete, but {name!r} has gaps. Fill them, or drop those rows or columns.")
    names, rng = list(design.names), np.random.default_rng(seed)
    if taken := {"y", "subject" if design.random else "y"} & set(names):
        raise ValueError(f"X has a column {taken.pop()!r}, a name that the simulation needs. Drop or rename it.")
    columns = design.X.take(None, np.arange(len(names))) if isinstance(design.X, Storage) else design.X
    varies = np.ptp(columns, axis=0) > 0
    columns = (columns - columns.mean(axis=0)) / np.where(varies, columns.std(axis=0), np.inf)
    codes = design.random[0].codes if design.random else np.arange(len(columns))
    n = int(codes.max()) + 1 if n is None else check_count("n", n, 2)
    if n <= codes.max() + 1:
        rows = np.isin(codes, rng.permutation(codes.max() + 1)[:n])
        columns, codes = columns[rows], np.unique(codes[rows], return_inverse=True)[1]
    else:
        columns, codes = _new_subjects(rng, columns, codes, n)

    params, support = pd.Series(0.0, index=["Intercept", *names]), _support(rng, signals, names, varies)
    params.iloc[support + 1] = effects = check_number("effect", effect) * (-1.0) ** np.arange(len(support))
    predictor, leading, formula = columns[:, support] @ effects, {}, "y ~ ."
    if design.random:
        predictor += rng.normal(scale=check_number("subject_sd", subject_sd, at_least=0), size=n)[codes]
        leading, formula = {"subject": codes + 1}, "y ~ . + (1 | subject)"
    data = as_frame({"y": draw_response(rng, predictor, family, 1.0), **leading}, columns, names)
    return Simulation(data, formula, None, params, list(params.index[params != 0]), family)


def _support(rng: np.random.Generator, signals: Any, names: list[str], varies: np.ndarray) -> Indices:
    if not (isinstance(signals, str) or pd.api.types.is_list_like(signals)):
        if check_count("signals", signals, 0) > varies.sum():
            raise ValueError(f"signals={signals}, but only {varies.sum()} columns of X vary.")
        return rng.choice(np.flatnonzero(varies), signals, replace=False)
    wanted = list(dict.fromkeys([signals] if isinstance(signals, str) else map(str, signals)))
    for name in wanted:
        if name not in names:
            raise ValueError(f"signals names {name!r}, which is not a column of X. {suggest(name, names)}")
        if not varies[names.index(name)]:
            raise ValueError(f"signals names {name!r}, which is constant, and so can have no effect.")
    return np.array([names.index(name) for name in wanted], dtype=np.intp)


def _new_subjects(rng: np.random.Generator, X: Floats, codes: Indices, n: int) -> tuple[Floats, Indices]:
    """Subjects' means and the deviations from them are imitated apart, so that each column keeps its level."""
    sizes, means = np.bincount(codes), pd.DataFrame(X).groupby(codes).mean().to_numpy()
    new = np.repeat(np.arange(n), rng.choice(sizes, n))
    columns = _imitate(rng, means - means.mean(axis=0), n)[new]
    if len(X) > len(sizes):
        within = pd.DataFrame(_imitate(rng, X - means[codes], len(new)) * np.sqrt(len(X) / (len(X) - len(sizes))))
        columns += (within - within.groupby(new).transform("mean")).to_numpy()
    return columns, new


def _imitate(rng: np.random.Generator, X: Floats, n: int) -> Floats:
    """Normal rows with the variances of centred columns, and their shrunken correlations."""
    sizes = np.sqrt(np.mean(X**2, axis=0))
    live = sizes > 1e-9
    Z = X / np.where(live, sizes, np.inf)
    _, singular_values, axes = np.linalg.svd(Z, full_matrices=False)
    share = ledoit_wolf_share(Z[:, live], singular_values)
    common = rng.standard_normal((n, len(axes))) * singular_values * np.sqrt((1 - share) / len(X)) @ axes
    return (common + np.sqrt(share) * rng.standard_normal(common.shape)) * sizes * live
