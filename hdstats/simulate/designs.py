"""Designs with normal columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_number
from hdstats._typing import Floats
from hdstats.simulate.base import Seed, Simulation, as_frame, draw_response

_ARMS = ("A", "B", "C")


def published(p: int = 300, rho: float = 0.0, *, n_subjects: int = 25, n_visits: int = 6, seed: Seed = 0) -> Simulation:
    """Simulate a linear mixed model after Ghosh and Thoresen (2018).

    The coefficients are (1, 2, 4, 3, 3, 0, ...), intercept first. Each subject has an independent random
    intercept and a random slope on ``x1``, of variance 0.56 each. The error variance is 0.25. The group
    sizes and variances are our reading of the paper and are not confirmed against its text.

    Parameters
    ----------
    p : int
        Number of coefficients, counting the intercept: the columns are ``x1`` to ``x{p - 1}``.
    rho : float
        Columns i and j are standard normal with correlation ``rho ** abs(i - j)``.
    n_subjects, n_visits : int
        Number of subjects, and of rows for each.
    seed : int or numpy.random.Generator

    Returns
    -------
    Simulation
        Its signals are ``x2``, ``x3`` and ``x4``. Having a random slope, ``x1`` is not penalized.

    Examples
    --------
    >>> published().data.shape
    (150, 301)
    """
    check_count("p", p, at_least=5)
    check_count("n_subjects", n_subjects, at_least=2)
    check_count("n_visits", n_visits, at_least=1)
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n_subjects), n_visits)
    X = _autoregressive_columns(rng, len(subject), p - 1, rho)
    names = [f"x{j}" for j in range(1, p)]
    params = pd.Series(0.0, index=["Intercept", *names])
    params.iloc[:5] = [1.0, 2.0, 4.0, 3.0, 3.0]

    intercepts, slopes = rng.normal(scale=np.sqrt(0.56), size=(2, n_subjects))
    y = params["Intercept"] + X @ params.to_numpy()[1:]
    y += intercepts[subject] + slopes[subject] * X[:, 0] + rng.normal(scale=0.5, size=len(subject))
    data = as_frame({"y": y, "subject": subject + 1}, X, names)
    return Simulation(data, "y ~ cols('x*') + (x1 || subject)", None, params, names[1:4])


def trial(
    n_genes: int = 500,
    effects: Sequence[float] = (1, -1, 1),
    *,
    n_subjects: int = 52,
    n_visits: int = 3,
    family: str = "gaussian",
    treatment_effect: float = 0,
    rho: float = 0.0,
    seed: Seed = 0,
) -> Simulation:
    """Simulate a three-arm trial with three visits and genes measured once per subject.

    Subjects are randomized to arms A, B and C of near-equal size, and seen at times 0, 3/7 and 1. The
    intercept is 0 and the time effect 1. The random intercept has SD 1, the independent random slope on
    time SD 0.5, and the error SD 0.5.

    Parameters
    ----------
    n_genes : int
        Number of standard normal columns ``gene_001``, ``gene_002``, ...
    effects : sequence of float
        Coefficients of the first genes; the rest are zero. ``()`` gives the null trial.
    n_subjects, n_visits : int
        Other numbers of visits than three are evenly spaced from time 0 to 1.
    family : {"gaussian", "binomial", "poisson", "negative_binomial"}
        The others replace the normal error, with the logit or log link. The negative binomial's alpha is 0.5.
    treatment_effect : float
        Added to the time slope in arms B and C. The arms never differ at time 0.
    rho : float
        Genes i and j have correlation ``rho ** abs(i - j)``.
    seed : int or numpy.random.Generator

    Examples
    --------
    >>> trial().signals
    ['gene_001', 'gene_002', 'gene_003']
    """
    check_count("n_subjects", n_subjects, at_least=len(_ARMS))
    coefficients = _numbered_coefficients("gene", n_genes, "effects", effects)
    rng, times = np.random.default_rng(seed), _visit_times(n_visits)
    genes = _autoregressive_columns(rng, n_subjects, n_genes, rho).repeat(n_visits, axis=0)
    return _run_trial(rng, genes, coefficients, "cols('gene_*')", treatment_effect, times, family)


def genes_and_labs(
    n_genes: int = 250,
    n_labs: int = 250,
    *,
    gene_effects: Sequence[float] = (1.2, -1.2),
    lab_effects: Sequence[float] = (0.35, -0.35),
    n_subjects: int = 52,
    n_visits: int = 3,
    family: str = "gaussian",
    treatment_effect: float = 0,
    seed: Seed = 0,
) -> Simulation:
    """Simulate `trial` with genes measured once per subject and lab values measured at each visit.

    Parameters
    ----------
    n_genes, n_labs : int
        Number of independent standard normal columns ``gene_001``, ... and ``lab_001``, ...
    gene_effects, lab_effects : sequence of float
        Coefficients of the first genes and of the first labs; the rest are zero.
    n_subjects, n_visits, family, treatment_effect, seed
        As in `trial`.

    Examples
    --------
    >>> genes_and_labs().signals
    ['gene_001', 'gene_002', 'lab_001', 'lab_002']
    """
    check_count("n_subjects", n_subjects, at_least=len(_ARMS))
    of_genes = _numbered_coefficients("gene", n_genes, "gene_effects", gene_effects)
    coefficients = pd.concat([of_genes, _numbered_coefficients("lab", n_labs, "lab_effects", lab_effects)])
    rng, times = np.random.default_rng(seed), _visit_times(n_visits)
    genes = rng.standard_normal((n_subjects, n_genes)).repeat(n_visits, axis=0)
    labs = rng.standard_normal((len(genes), n_labs))
    terms = "cols('gene_*') + cols('lab_*')"
    return _run_trial(rng, np.hstack([genes, labs]), coefficients, terms, treatment_effect, times, family)


def regression(
    n: int,
    p: int,
    *,
    rho: float = 0.5,
    n_signals: int = 20,
    effect: float = 1.0,
    snr: float = 3.0,
    family: str = "gaussian",
    seed: Seed = 0,
) -> Simulation:
    """Simulate a sparse linear or generalized linear model with independent rows and a zero intercept.

    Parameters
    ----------
    n, p : int
        Number of rows, and of columns ``x1`` to ``x{p}``.
    rho : float
        Columns i and j are standard normal with correlation ``rho ** abs(i - j)``.
    n_signals : int
        Number of non-zero coefficients. They are evenly spaced and alternate in sign.
    effect : float
        Their magnitude. The linear predictor has an SD of about ``effect * sqrt(n_signals)``, so counts
        call for a small one.
    snr : float
        For the Gaussian family, the population variance of the linear predictor over the error variance.
        With no signals the error variance is 1.
    family : {"gaussian", "binomial", "poisson", "negative_binomial"}
        With the identity, logit or log link. The negative binomial's alpha is 0.5.
    seed : int or numpy.random.Generator

    Examples
    --------
    >>> regression(50, 100, n_signals=3).signals
    ['x1', 'x34', 'x67']
    """
    check_count("n", n, at_least=1)
    check_count("p", p, at_least=1)
    check_count("n_signals", n_signals, at_least=0)
    if n_signals > p:
        raise ValueError(f"n_signals must be at most p={p}, got {n_signals}")
    check_number("effect", effect, above=0)
    check_number("snr", snr, above=0)

    rng = np.random.default_rng(seed)
    X = _autoregressive_columns(rng, n, p, rho)
    support = np.arange(n_signals) * p // max(n_signals, 1)
    effects = effect * (-1.0) ** np.arange(n_signals)
    signal_variance = effects @ rho ** np.abs(support[:, None] - support) @ effects
    y = draw_response(rng, X[:, support] @ effects, family, np.sqrt(signal_variance / snr) if n_signals else 1.0)

    names = [f"x{j}" for j in range(1, p + 1)]
    params = pd.Series(0.0, index=["Intercept", *names])
    params.iloc[support + 1] = effects
    return Simulation(as_frame({"y": y}, X, names), "y ~ cols('x*')", None, params, [names[j] for j in support], family)


def _visit_times(n_visits: int) -> Floats:
    return np.array([0, 3 / 7, 1]) if check_count("n_visits", n_visits, 2) == 3 else np.linspace(0, 1, n_visits)


def _run_trial(
    rng: np.random.Generator,
    X: Floats,
    coefficients: pd.Series,
    terms: str,
    treatment_effect: float,
    times: Floats,
    family: str,
) -> Simulation:
    """Randomize the subjects and draw the response, given the candidate columns at every visit."""
    check_number("treatment_effect", treatment_effect)
    n_subjects = len(X) // len(times)
    subject = np.repeat(np.arange(n_subjects), len(times))
    time = np.tile(times, n_subjects)
    arm = rng.permutation(np.resize(_ARMS, n_subjects))
    intercepts = rng.normal(size=n_subjects)
    slopes = 1.0 + treatment_effect * (arm != _ARMS[0]) + rng.normal(scale=0.5, size=n_subjects)
    y = X @ coefficients.to_numpy() + intercepts[subject] + slopes[subject] * time
    y = draw_response(rng, y, family, 0.5)

    contrasts = [f"treatment[T.{name}]" for name in _ARMS[1:]]
    main_effects = pd.Series({"Intercept": 0.0, **dict.fromkeys(contrasts, 0.0), "time": 1.0})
    interactions = pd.Series(float(treatment_effect), index=[f"{name}:time" for name in contrasts])
    leading = {"y": y, "subject": subject + 1, "time": time, "treatment": arm[subject]}
    return Simulation(
        data=as_frame(leading, X, list(coefficients.index)),
        formula=f"y ~ treatment * time + {terms} + (time || subject)",
        unpenalized="treatment * time",
        params=pd.concat([main_effects, coefficients, interactions]),
        signals=list(coefficients.index[coefficients != 0]),
        family=family,
    )


def _autoregressive_columns(rng: np.random.Generator, n: int, p: int, rho: float) -> Floats:
    """Draw n x p standard normals whose columns i and j have correlation rho^|i - j|."""
    check_number("rho", rho, above=-1, below=1)
    columns = rng.standard_normal((p, n))  # transposed, so that the recursion runs over contiguous memory
    if rho != 0:
        columns[1:] *= np.sqrt(1 - rho**2)
        for j in range(1, p):
            columns[j] += rho * columns[j - 1]
    return columns.T


def _numbered_coefficients(kind: str, count: int, argument: str, effects: Sequence[float]) -> pd.Series:
    """Name ``count`` columns and give the first ones the ``effects``, which errors call ``argument``."""
    check_count(f"n_{kind}s", count, at_least=1)
    if np.ndim(effects) != 1:
        raise TypeError(f"{argument} must be a sequence of numbers, got {effects!r}")
    if len(effects) > count:
        raise ValueError(f"{argument} has {len(effects)} entries, more than n_{kind}s={count}")
    for effect in effects:
        check_number(f"each of {argument}", effect)
    digits = max(3, len(str(count)))  # equal widths keep alphabetical order numerical
    names = [f"{kind}_{j:0{digits}}" for j in range(1, count + 1)]
    return pd.Series(np.pad(np.asarray(effects, dtype=float), (0, count - len(effects))), index=names)
