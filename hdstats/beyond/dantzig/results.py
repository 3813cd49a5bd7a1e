"""A fitted Dantzig selector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdstats._typing import Floats
from hdstats.beyond.certified import Certified, first_rows
from hdstats.design import Design
from hdstats.penalties import SLOPE
from hdstats.report import Summary, frame_table


@dataclass(frozen=True, eq=False, repr=False)
class DantzigResult(Certified):
    """Sparse coefficients. It also has `lam`, `chosen_by`, `nobs`, `converged` and `kkt_violation`.

    Attributes
    ----------
    duality_gap : float
        Relative to the objective. `kkt_violation` is the larger of this and the constraint's violation.
    """

    duality_gap: float
    _design: Design
    _params: Floats
    _fitted: Floats

    @property
    def params(self) -> pd.Series:
        """Every coefficient, in the data's own units."""
        return pd.Series(self._params, index=list(self._design.names), copy=True)

    @property
    def selected(self) -> list[str]:
        """The penalized columns that are not 0."""
        columns = np.flatnonzero(self._params * self._design.penalty_weights)
        return [self._design.names[column] for column in columns.tolist()]

    @property
    def fittedvalues(self) -> pd.Series:
        return pd.Series(self._fitted, index=self._design.index, copy=True)

    @property
    def resid(self) -> pd.Series:
        return self._design.y - self.fittedvalues

    def predict(self, data: Any = None) -> pd.Series:
        """Predict new rows, or by default the training rows. A gap in a column in use gives NaN."""
        if data is None:
            return self.fittedvalues
        used = np.flatnonzero(self._params)
        rows = self._design.encoder.new_rows(data, used, random=False)
        return pd.Series(rows.X @ self._params[used] + (0 if rows.offset is None else rows.offset), index=rows.index)

    def summary(self, *, max_rows: int = 100) -> Summary:
        """A table to print, or to export. It lists at most `max_rows` selected terms."""
        design, frame = self._design, self.params.to_frame("coef")
        selected, notes = first_rows(frame.loc[self.selected], max_rows, "params")
        tables = [
            frame_table("Unpenalized terms", frame[design.penalty_weights == 0]),
            frame_table("Selected terms", selected),
        ]
        facts = [
            ("Response", design.response.name),
            ("Selected", f"{len(self.selected)} of {np.count_nonzero(design.penalty_weights)}"),
            ("Duality gap", f"{self.duality_gap:.1e}"),
        ]
        notes += ["Coefficients are in the data's own units, and shrunk towards 0. Zeros are hidden.", *design.notes]
        title = "Ordered Dantzig selector" if isinstance(self.penalty, SLOPE) else "Dantzig selector"
        return self._summarize(title, sum(design.dropped.values()), facts, tables, notes)

    @property
    def _size(self) -> str:
        return f"{len(self.selected)} columns selected for {self._design.response.name}"
