"""Fills the gaps of new rows from the Gaussian model of the predictors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.bayesian.gaussian import Gaussian
from hdstats.design import Design, Encoder, NewRows, Part


@dataclass(frozen=True)
class GaussianEncoder:
    inner: Encoder
    first: int  # X's first column, among the coefficients
    training: Floats  # with its gaps

    @cached_property
    def gaussian(self) -> Gaussian:
        """Complete training data need it only once a new row has a gap."""
        return Gaussian.learn(self.training)

    def new_rows(self, data: Any, columns: Indices, *, random: bool, **extras: Any) -> NewRows:
        rows = self.inner.new_rows(data, columns, random=random, **extras)
        incomplete = np.isnan(rows.X).any(axis=1)
        if not incomplete.any():
            return rows
        predictors = self.first + np.arange(self.training.shape[1])
        try:
            table = self.inner.new_rows(data, predictors, random=random, **extras).X[incomplete]
        except ValueError as error:
            raise ValueError(f"Filling the gaps needs the model's other columns, even as NaN. {error}") from None
        X, stored = rows.X.copy(), columns >= self.first
        X[np.ix_(incomplete, stored)] = self.gaussian.filled(table)[:, columns[stored] - self.first]
        return replace(rows, X=X)

    def new_design(self, data: Any, columns: Indices, **extras: Any) -> Design:
        return self.inner.new_design(data, columns, **extras)

    def parts(self) -> list[tuple[Part, ...]]:
        return self.inner.parts()
