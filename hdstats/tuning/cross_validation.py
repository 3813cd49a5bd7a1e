"""Chooses lambda by the loss on held-out subjects or rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdstats._checks import check_count, check_flag
from hdstats._parallel import map_fits
from hdstats._typing import Floats
from hdstats.design.row_labels import row_codes
from hdstats.engine import Problem, Sample, solve_path
from hdstats.exceptions import warn_not_converged
from hdstats.tuning.folds import Folds, Units
from hdstats.tuning.refits import RefitCache
from hdstats.tuning.rule import Choice, Rule, best_position


@dataclass(frozen=True, eq=False)
class CrossValidation(Rule):
    """K-fold cross-validation of the penalized fit, standardized anew in each fold.

    The loss is the squared error, a deviance, or a mixed model's -2 log density of new subjects. A Cox model's is
    the deviance of all rows less that of the training rows.
    Folds hold whole subjects, and are stratified by the class or the event.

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

    def choose(self, refits: RefitCache, seed: int, index: pd.Index, observed: Problem | None = None) -> Choice:
        """If the fits are to augmented data, the `observed` ones decide the folds."""
        clusters = None if self.groups is None else row_codes("groups", self.groups, index)
        problem = refits.problem.clustered("groups", clusters)
        sample, lambdas = problem.sample, np.array([fit.lam for fit in refits.fits])
        n_folds, folds = self.assign(observed.clustered("groups", clusters).sample if observed else sample, seed, index)
        outcomes = map_fits(
            partial(_held_out, problem, lambdas), map(folds, range(n_folds)), n_folds, sample.X.cells, "fold"
        )
        losses = np.array([loss for loss, _ in outcomes])
        for fold, (_, failure) in enumerate(outcomes, start=1):
            if failure is not None:
                warn_not_converged(f"Fold {fold} of {n_folds} {failure}")
        shares = np.array([folds(fold) @ problem.likelihood.held_out_weights for fold in range(n_folds)])
        means, errors = mean_loss(losses, shares)
        position = self.position(best_position(refits, means), means, errors)
        notes: tuple[str, ...] = ()
        if position == len(means) - 1 > 0 and sample.n_columns >= sample.nobs:
            notes = ("Cross-validation chose the smallest lambda tried. fit_path(lambdas) can try smaller ones.",)
        return Choice(position, self.describe(n_folds, means), means, errors, notes, clusters=clusters)

    def position(self, best: int, means: Floats, errors: Floats) -> int:
        """The best, or by the one-SE rule the largest lambda that is nearly as good."""
        return int(np.argmax(means <= means[best] + errors[best])) if self.one_se and np.isfinite(means[best]) else best

    def describe(self, n_folds: int, means: Floats) -> str:
        return f"{n_folds}-fold CV, one SE" if self.one_se and np.isfinite(means).any() else f"{n_folds}-fold CV"

    def assign(self, sample: Sample, seed: int, index: pd.Index) -> tuple[int, Folds]:
        units = Units(sample)
        if np.ndim(self.folds) == 0:
            n_folds = min(self.folds, units.count)
            folds = units.deal(n_folds, np.random.default_rng(seed))
        else:
            codes = row_codes("folds", self.folds, index)
            n_folds, folds = int(codes.max()) + 1, lambda fold: sample.freq_weights * (codes == fold)
            sample.check_whole_subjects("folds", codes)
        if n_folds == 1:
            raise ValueError("Cross-validation needs at least two folds, but all rows are in one.")
        sample.response.check_folds(map(folds, range(n_folds)))
        return n_folds, folds


def mean_loss(losses: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Over the folds, which are the rows, weighted by their shares of the data; and its standard error."""
    means = np.average(losses, axis=0, weights=shares)
    with np.errstate(invalid="ignore"):
        return means, np.sqrt(np.average((losses - means) ** 2, axis=0, weights=shares) / (len(losses) - 1))


def _held_out(problem: Problem, lambdas: Floats, held_out: Floats) -> tuple[Floats, str | None]:
    """The loss at each lambda, and how the fold failed, if it did."""
    training = problem.on_part(problem.sample.freq_weights - held_out)
    imputed = problem.likelihood.on(replace(problem.sample, X=training.sample.X))  # as the training rows taught
    fits = solve_path(training, lambdas).fits
    losses = imputed.held_out_losses(held_out, training.likelihood, fits)
    losses = np.pad(losses, (0, len(lambdas) - len(fits)), "edge")  # a saturated fit stays as it is
    if training.likelihood.diverging(training.unpenalized).size:
        return losses, "has no finite solution: without it, the unpenalized terms separate the outcomes."
    if fits[-1].converged or fits[-1].separated:
        return losses, None
    losses[len(fits) - 1 :] = np.inf
    return losses, f"did not converge at lambda {fits[-1].lam:.4g}. That lambda and smaller ones were not considered."


@dataclass(frozen=True)
class LeaveOneOut(Rule):
    """The exact mean squared error of predicting each row from the others, for ridge in a linear model.

    The columns keep the scales of the whole sample, and the penalty its weight n lambda beside the RSS.
    """

    def scores(self, refits: RefitCache) -> tuple[Floats, Floats]:
        """The error at each lambda, and its standard error."""
        spectrum, sample = refits.df.spectrum, refits.problem.sample
        if spectrum is None:
            raise ValueError("select='loo' has a closed form only for ridge in a linear model. Use select='cv'.")
        squares = spectrum.left_out_errors(np.array([fit.lam for fit in refits.fits])) ** 2
        means = np.average(squares, axis=0, weights=sample.weights)
        with np.errstate(over="ignore"):
            variances = np.average((squares - means) ** 2, axis=0, weights=sample.weights)
        return means, np.sqrt(variances / max(sample.nobs - 1, 1))

    def choose(self, refits: RefitCache, seed: int, index: pd.Index) -> Choice:
        if refits.problem.sample.clusters is not None:
            raise ValueError(
                "select='loo' leaves out one row, but other rows share its candidates. Use select='cv', which keeps "
                "them together, or pass independent_rows=True to the model."
            )
        means, errors = self.scores(refits)
        return Choice(best_position(refits, means), "leave-one-out CV", means, errors)
