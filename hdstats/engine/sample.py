"""The rows that a fit sees."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from hdstats._core import Matrix
from hdstats._parallel import solver_threads
from hdstats._typing import Floats, Indices, Mask
from hdstats.covariance.base import INDEPENDENT, Covariance
from hdstats.covariance.grouping import is_nested
from hdstats.design import Response
from hdstats.engine.records import Fit
from hdstats.missing.cells import MissingCells
from hdstats.storage import Dense, Moments, Storage

_FEWEST_SUBJECTS = 10  # with fewer, p = 1e-4 takes a t above 7


@dataclass(frozen=True)
class Sample:
    """Coefficients are numbered with the intercept, if any, first. A subset of rows shares X.

    `engine.stacked` has the subclass for several linear predictors.
    """

    X: Storage
    intercept: bool
    response: Response
    precision: Floats  # a binomial row's number of trials
    freq_weights: Floats
    offset: Floats
    covariance: Covariance = INDEPENDENT
    rows: Indices | None = None  # of X; None for all
    clusters: Indices | None = None  # rows that depend on each other in a way that the model leaves out
    missing: MissingCells | None = None  # the cells of X that are imputed
    covariates: Floats | None = None  # further columns for ordinary fits, numbered after X's

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def n_columns(self) -> int:
        return (self.X.shape[1] + self.intercept) * self.width

    @property
    def width(self) -> int:
        """The number of linear predictors, and so of each column's coefficients."""
        return 1

    @property
    def n_intercepts(self) -> int:
        return self.intercept * self.width

    @property
    def plain(self) -> "Sample":
        """With one coefficient for each column."""
        return self

    @property
    def root(self) -> Floats:
        """The L for which a penalty takes |L'b| as the size of a column's coefficients b."""
        return np.ones((1, 1))

    @property
    def ranked_response(self) -> Response:
        """With any classes that have no order numbered in one that the data decide."""
        return self.response

    def by_row(self, values: Floats) -> Floats:
        """Values like eta's, with a column for each linear predictor if they are classes'."""
        return values

    def spread(self, X: Floats, columns: Indices) -> Floats:
        """What `gather` gave for these coefficients, as columns as long as eta."""
        return X

    @property
    def is_centred(self) -> bool:
        """Whether a column's mean is of no account."""
        return self.intercept or self.response.absorbs_intercept

    @property
    def subjects(self) -> Indices | None:
        """Each row's independent unit, unless the rows are those."""
        return self.covariance.subjects if self.clusters is None else self.clusters

    @property
    def units(self) -> Indices | None:
        """What folds and splits keep whole."""
        return self.covariance.units if self.clusters is None else self.clusters

    @property
    def n_subjects(self) -> int:
        return self.nobs if self.subjects is None else int(self.subjects.max()) + 1

    @property
    def has_batches(self) -> bool:
        """Whether the random effects have too few levels for any test of a candidate to rest on those alone."""
        return self.clusters is None and not self.covariance.is_diagonal and self.n_subjects < _FEWEST_SUBJECTS

    @property
    def n_units(self) -> int:
        """The observations that a criterion counts: clusters, where the covariance does not account for them."""
        return self.n_independent if self.covariance.is_diagonal else self.nobs

    @property
    def n_independent(self) -> int:
        """The rows, or the clusters that the model leaves out."""
        return self.nobs if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def effective_size(self) -> float:
        """The rows, or the events if those are fewer."""
        return min(self.nobs, self.response.effective_size(self.freq_weights * self.precision))

    @cached_property
    def nobs(self) -> int:
        return round(self.freq_weights.sum())

    @cached_property
    def weight_unit(self) -> float:
        return float(self.precision @ self.freq_weights) / self.n_rows

    @cached_property
    def weights(self) -> Floats:
        """The solver's row weights: precision times repeats, over `weight_unit` so that their mean is 1."""
        return self.precision * self.freq_weights / self.weight_unit

    def mean(self, values: Floats) -> float:
        return float(values[0] + self.weights @ (values - values[0]) / self.n_rows)

    def with_y(self, y: Floats, **changes: Any) -> "Sample":
        return replace(self, response=replace(self.response, y=y), **changes)

    def subject_level(self, columns: Indices) -> Mask:
        return self.covariance.subject_level(self, columns)

    def part(self, freq_weights: Floats) -> "Sample":
        rows = np.flatnonzero(freq_weights)
        return replace(
            self,
            response=self.response.take(rows),
            precision=self.precision[rows],
            freq_weights=freq_weights[rows],
            offset=self.offset[rows],
            covariance=self.covariance.subset(rows),
            clusters=None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1],
            rows=rows if self.rows is None else self.rows[rows],
            covariates=None if self.covariates is None else self.covariates[rows],
        )

    def imputed_from(self, freq_weights: Floats) -> "Sample":
        """With its gaps filled by what these rows alone teach."""
        if self.missing is None or not self.missing.relearnt:
            return self
        rows = np.flatnonzero(freq_weights) if self.rows is None else self.rows[freq_weights > 0]
        return replace(self, X=Dense(self.missing.filled(self._array, self.missing.imputer(self._array, rows))))

    def sharing_imputations(self) -> "Sample":
        """For many halves that predict nothing. A wide design's conditional means are costly to learn again, and never
        saw the response.
        """
        if self.missing is None or not self.missing.is_wide:
            return self
        return replace(self, missing=replace(self.missing, relearnt=False))

    def rows_with_missing(self, columns: Indices) -> Mask:
        if self.missing is None:
            return np.zeros(self.n_rows, dtype=bool)
        incomplete = self.missing.rows_lacking(columns[columns < self.n_columns] - self.intercept)
        return incomplete if self.rows is None else incomplete[self.rows]

    def imputations(self, columns: Indices, response: Floats) -> list[Callable[[], "Sample"]]:
        """Each call makes a sample of just these columns, with their gaps drawn at random."""
        assert self.missing is not None
        rows = np.arange(self.n_rows) if self.rows is None else self.rows
        covariates = self.gather(columns[columns >= self.n_columns])

        def completed(draw: Callable[[], Floats]) -> "Sample":
            return self.on_matrix(np.asfortranarray(np.hstack([draw(), covariates])))

        stored = columns[self._is_stored(columns)] - self.intercept
        return [partial(completed, draw) for draw in self.missing.draws(self._array, stored, rows, response)]

    def on_matrix(self, X: Floats) -> "Sample":
        return replace(self, X=Dense(X), rows=None, missing=None, covariates=None)

    def _is_stored(self, columns: Indices) -> Mask:
        return (columns >= self.intercept) & (columns < self.n_columns)

    @property
    def _array(self) -> Floats:
        assert isinstance(self.X, Dense)
        return self.X.array

    def check_whole_subjects(self, name: str, codes: Indices) -> None:
        subjects = self.subjects
        if subjects is not None and not is_nested(subjects, codes):
            raise ValueError(
                f"{name} must keep each subject's rows together: a subject that is split makes noise look predictive."
            )

    def matrix(self) -> Matrix:
        """A fresh one, for one thread's use. Only the first costs a pass."""
        matrix = self.X.matrix(self.rows, self.weights, self.intercept, solver_threads(), self._moments.get("known"))
        self._moments["known"] = matrix.moments
        if self.response.absorbs_intercept:
            matrix.centre_columns()
        return matrix

    @cached_property
    def _moments(self) -> dict[str, Moments]:
        return {}

    def gather(self, columns: Indices) -> Floats:
        """A copy of some coefficients' columns, in their original units."""
        stored = self._is_stored(columns)
        if stored.all():
            return self.X.take(self.rows, columns - self.intercept)
        taken = np.ones((self.n_rows, len(columns)), order="F")
        taken[:, stored] = self.X.take(self.rows, columns[stored] - self.intercept)
        if self.covariates is not None:
            further = columns >= self.n_columns
            taken[:, further] = self.covariates[:, columns[further] - self.n_columns]
        return taken

    def eta(self, fit: Fit) -> Floats:
        """The linear predictor X beta, without the offset."""
        columns, coefficients, stored = fit.columns, fit.coefficients, self._is_stored(fit.columns)
        eta = self.X.combine(self.rows, columns[stored] - self.intercept, coefficients[stored])
        if self.covariates is None:
            return eta + coefficients[~stored].sum()
        return eta + self.gather(columns[~stored]) @ coefficients[~stored]

    def etas(self, fits: Sequence[Fit]) -> Iterator[Floats]:
        """Those of many fits, for which each column is read once."""
        columns = np.unique(np.concatenate([fit.columns for fit in fits]))
        X = self.gather(columns)
        for fit in fits:
            coefficients = np.zeros(len(columns))
            coefficients[np.searchsorted(columns, fit.columns)] = fit.coefficients
            yield X @ coefficients
