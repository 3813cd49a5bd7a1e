"""What the cells of marginal means are called, and the notes that say how they were made."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hdstats._typing import Indices, Mask
from hdstats.design import listing
from hdstats.formula.grid import ReferenceGrid
from hdstats.results.coefficient_table import model_labels
from hdstats.results.fitted import FittedModel
from hdstats.results.means_frame import LabelMap

_METHODS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "holm": "Holm's method",
    "bonferroni": "Bonferroni's method",
}


def plain_text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def cell_index(grid: ReferenceGrid) -> pd.Index:
    """The values of `by`, and then those of the variables compared."""
    positions, names = grid.positions(grid.variables + grid.by), grid.by + grid.variables
    if not names:
        return pd.Index(["overall"])
    levels = [pd.Index(grid.values(name).tolist(), name=name) for name in names]
    if len(names) == 1:
        return levels[0]
    return pd.MultiIndex(levels, [positions[name] for name in names], names=names)


class CellNames:
    """The names of variables, levels and cells, under the user's `labels`."""

    def __init__(self, grid: ReferenceGrid, labels: LabelMap | None, fitted: FittedModel) -> None:
        self.grid, self._positions = grid, grid.positions(grid.variables + grid.by)
        self._others = grid.others(fitted.fit.columns)
        # A number is no factor of the model, but here its values are levels.
        numbers = [name for name in self._positions if grid.is_number(name)]
        given = labels if isinstance(labels, Mapping) else {}
        own = [key for key in given if isinstance(key, tuple) and len(key) == 2 and key[0] in numbers]
        self._of_numbers = {(key[0], plain_text(key[1])): str(given[key]) for key in own}
        rest = {key: label for key, label in given.items() if key not in own} if own else labels
        self.labels = model_labels(fitted.predictor, str(grid.encoder.response), rest)

    def variable(self, name: str) -> str:
        return self.labels.variable(self.grid.source(name))

    def levels(self, name: str) -> list[str]:
        values = self.grid.values(name).tolist()
        if self.grid.is_number(name):
            return [self._of_numbers.get((name, text), text) for text in map(plain_text, values)]
        return [self.labels.level(self.grid.source(name), value) for value in values]

    def frame(self, names: Sequence[str]) -> pd.DataFrame:
        """For each cell, the levels of these variables."""
        columns = [np.array(self.levels(name), dtype=object)[self._positions[name]] for name in names]
        frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(self.grid.size(self._positions)))
        return frame.set_axis(list(map(self.variable, names)), axis=1)

    def cells(self, names: Sequence[str]) -> list[str]:
        """The same in a phrase. A bare number would not say what it is of, so it follows its variable."""
        frame = self.frame(names)
        is_number = [pd.to_numeric(frame.iloc[:, k], errors="coerce").notna().all() for k in range(len(names))]
        prefixes = [f"{name} " if bare else "" for name, bare in zip(frame.columns, is_number, strict=True)]
        return [" ".join(map(str.__add__, prefixes, row)) or "overall" for row in frame.to_numpy().tolist()]

    def contrasts(self, pairs: Indices, sign: str) -> list[str]:
        cells = self.cells(self.grid.variables)
        cells = [f"({cell})" if any(mark in cell for mark in "-−/") else cell for cell in cells]
        return [f"{cells[first]} {sign} {cells[second]}" for first, second in pairs]

    def grid_notes(self) -> list[str]:
        """Where the other variables are held."""
        grid, others = self.grid, self._others
        averaged = [name for name in others if len(grid.values(name)) > 1]
        held = [f"{self.variable(name)} = {self.levels(name)[0]}" for name in others if len(grid.values(name)) == 1]
        notes = []
        if averaged:
            notes.append(f"Averaged with equal weights over {listing(map(self.variable, averaged), 8)}.")
        if held:
            notes.append(f"At {listing(held, 8)}.")
        return notes


def adjustment_note(method: str, by: Sequence[str]) -> str:
    within = f", within each {' and '.join(by)}" if by else ""
    return f"P-values and intervals are adjusted for multiple comparisons by {_METHODS[method]}{within}."


def missing_notes(names: Sequence[str], is_estimable: Mask, is_fixed: Mask) -> list[str]:
    """Why some rows have no estimate, or no test."""
    notes = []
    if absent := [name for name, estimable in zip(names, is_estimable, strict=True) if not estimable]:
        notes.append(f"Not estimable, because a cell is empty or columns are collinear: {listing(absent, 8)}.")
    if fixed := [name for name, constant in zip(names, is_fixed, strict=True) if constant]:
        notes.append(f"No coefficient of this fit bears on these, so they have no test: {listing(fixed, 8)}.")
    return notes
