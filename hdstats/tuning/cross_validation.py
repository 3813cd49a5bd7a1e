"""Chooses lambda by the loss on held-out subjects."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag
from hdstats._parallel import map_fits
from hdstats._typing import Floats, Indices
from hdstats.exceptions import warn_not_converged
from hdstats.fitting.path import trace_path
from hdstats.fitting.problem import Problem
from hdstats.tuning.candidates import Candidates
from hdstats.tuning.folds import Units
from hdstats.tuning.rule import Choice, Rule, best_position


@dataclass(frozen=True, eq=False)
class CrossValidation(Rule):
    """K-fold cross-validation of the penalized fit, standardized anew in each fold.

    The loss is the squared error, a GLM's deviance, or a mixed model's -2 log density of new subjects.
    Folds hold whole subjects, and are stratified for a binary response.

    Parameters
    ----------
    folds : int or array-like
        The number of folds (fewer if there are fewer subjects), or each row's fold.
    one_se : bool
        Take the largest lambda within one standard error of the minimum.
    groups : array-like, optional
        Each row's subject, for a model without random effects. A Series is aligned by index.
    """

    folds: Any = 10
    one_se: bool = False
    groups: Any = None

    def __post_init__(self) -> None:
        check_flag("one_se", self.one_se)
        if np.ndim(self.folds) == 0:
            check_count("folds", self.folds, 2)

    def choose(self, candidates: Candidates, seed: int, index: pd.Index) -> Choice:
        problem, sample = candidates.problem, candidates.problem.sample
        folds = self.assign(problem, seed, index)
        n_folds, lambdas = int(folds.max()) + 1, np.array([fit.lam for fit in candidates.fits])
        outcomes = map_fits(partial(_held_out, problem, lambdas), [folds == k for k in range(n_folds)], sample.X.size)
        losses = np.array([loss for loss, _ in outcomes])
        for fold, (_, lam) in enumerate(outcomes, start=1):
            if lam is not None:
                warn_not_converged(
                    f"Fold {fold} of {n_folds} did not converge at lambda {lam:.4g}. "
                    "That lambda and smaller ones were not considered."
                )
        shares = np.bincount(folds, sample.repeats if sample.grouping else sample.weights)
        means = np.average(losses, axis=0, weights=shares)
        with np.errstate(invalid="ignore"):
            errors = np.sqrt(np.average((losses - means) ** 2, axis=0, weights=shares) / (n_folds - 1))
        position, rule = best_position(candidates, means), f"{n_folds}-fold CV"
        if self.one_se and np.isfinite(means[position]):
            position, rule = int(np.argmax(means <= means[position] + errors[position])), rule + ", one SE"
        return Choice(position, rule, means, errors)

    def assign(self, problem: Problem, seed: int, index: pd.Index) -> Indices:
        """Each row's fold, numbered from 0."""
        sample = problem.sample
        units = Units(problem.likelihood, None if self.groups is None else _codes("groups", self.groups, index))
        if np.ndim(self.folds) == 0:
            folds = units.deal(min(self.folds, units.count), np.random.default_rng(seed))
        else:
            folds = _codes("folds", self.folds, index)
        if folds.max() == 0:
            raise ValueError("Cross-validation needs at least two folds, but all rows are in one.")
        for codes in [units.codes] + ([sample.grouping.codes] if sample.grouping else []):
            if len(np.unique(codes * (folds.max() + 1) + folds)) > codes.max() + 1:
                raise ValueError(
                    "folds (or groups) must keep each subject's rows together: a subject seen in training "
                    "makes noise look predictive."
                )
        if problem.likelihood.has_classes:
            cases = [np.bincount(folds, values) for values in (sample.y, 1 - sample.y)]
            if min(np.count_nonzero(counts) for counts in cases) < 2:
                raise ValueError(
                    "Cross-validation needs each class in at least two folds, but the classes have "
                    f"{cases[0].sum():g} and {cases[1].sum():g} rows, and one lies in a single fold."
                )
        return folds


def _codes(name: str, labels: Any, index: pd.Index) -> Indices:
    if isinstance(labels, pd.Series) and not labels.index.equals(index):
        if not labels.index.is_unique:
            raise ValueError(f"{name} cannot be aligned with the data, because its index has duplicates.")
        labels = labels.reindex(index)
    if np.shape(labels) != (len(index),):
        raise ValueError(
            f"{name} must have one label for each of the {len(index)} rows in use, not shape "
            f"{np.shape(labels)}. A Series is aligned by index."
        )
    codes = pd.factorize(pd.Series(labels), sort=True)[0]
    if (codes < 0).any():
        raise ValueError(f"{name} has no label for row {index[int(np.argmin(codes))]!r}.")
    return codes


def _held_out(problem: Problem, lambdas: Floats, held_out: np.ndarray) -> tuple[Floats, float | None]:
    """The loss at each lambda, and the lambda at which the fold failed, if any."""
    training = problem.on_rows(np.flatnonzero(~held_out))
    testing = problem.on_rows(np.flatnonzero(held_out)).likelihood
    fits = trace_path(training, lambdas).fits
    columns = np.unique(np.concatenate([fit.columns for fit in fits]))
    X, nobs = testing.sample.gather(columns), training.sample.nobs
    losses = np.empty(len(lambdas))
    for position, fit in enumerate(fits):
        coefficients = np.zeros(len(columns))
        coefficients[np.searchsorted(columns, fit.columns)] = fit.coefficients
        losses[position:] = testing.held_out_loss(X @ coefficients, fit, nobs)  # a saturated fit stays as it is
    if fits[-1].converged or fits[-1].separated:
        return losses, None
    losses[len(fits) - 1 :] = np.inf
    return losses, fits[-1].lam
