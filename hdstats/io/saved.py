"""What `hdstats.load` returns for a report, and what it shares with a saved fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from hdstats.report import Report, Summary

_NEED_DATA = """
    clusters contrast controls debiased diagnose duality_gap fdr fittedvalues imputed inclusion_probabilities
    outliers path pattern penalty penalty_weights plot plot_forest plot_random_effects plot_residuals plot_trajectories
    plot_tuning predict_interval refit resid row_weights scores selected_groups sequence stability test_terms tuning
    averaging chosen_by labels marginal_means members n_missing without_candidates
"""


class NeedsDataError(ValueError, AttributeError):
    """A saved result was asked for something that rests on the training data, or on the subjects."""


def withheld_error(cause: str) -> NeedsDataError:
    return NeedsDataError(
        f"{cause}, and the file was saved without such training data. Save the fit again with include_subjects=True."
    )


def needs_data_error(name: str) -> NeedsDataError:
    return NeedsDataError(
        f"{name} needs the fit with its training data, which a saved result does not hold. Fit the model again."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Saved(Report):
    """Read from a file. It prints as its summary.

    Attributes
    ----------
    withheld : tuple of str
        What ``include_subjects=True`` would have added.
    """

    withheld: tuple[str, ...]
    _summary: Summary
    _identifiers: tuple[str, ...]

    def summary(self) -> Summary:
        """The summary that was saved, with `as_html()`, `as_latex()` and `as_markdown()`."""
        return self._summary

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._summary.title}>"

    @property
    def _contents(self) -> dict[str, Any]:
        return {"identifiers": self._identifiers}

    if not TYPE_CHECKING:  # or an editor would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            if name in _NEED_DATA.split():
                raise needs_data_error(name)
            return object.__getattribute__(self, name)  # which repeats a property's own error


@dataclass(frozen=True, eq=False, repr=False)
class SavedTables(Saved):
    """A graph's edges, or a portfolio's weights."""

    _frame: pd.DataFrame

    def summary_frame(self) -> pd.DataFrame:
        """The summary's table of estimates, unrounded."""
        return self._frame.copy()


@dataclass(frozen=True, eq=False, repr=False)
class SavedOutliers(Saved):
    """An outlier report that was saved without its rows.

    Attributes
    ----------
    q, sigma, lam : float
    converged : bool
    """

    q: float
    sigma: float
    lam: float
    converged: bool
    _params: pd.Series

    @property
    def params(self) -> pd.Series:
        """The coefficients of the joint fit."""
        return self._params.copy()

    @property
    def table(self) -> NoReturn:
        raise withheld_error("The flagged rows are single patients")

    rows = shifts = table


@dataclass(frozen=True, eq=False, repr=False)
class SavedValidation(Saved):
    """A validation that was saved without its rows."""

    _scores: pd.DataFrame

    @property
    def scores(self) -> pd.DataFrame:
        return self._scores.copy()

    @property
    def predictions(self) -> NoReturn:
        raise withheld_error("Out-of-fold predictions describe single patients")

    def plot(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise withheld_error("The plots draw single patients")
