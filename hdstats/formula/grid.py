"""The reference grid of marginal means: every combination of the variables' typical values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import prod

import numpy as np
import pandas as pd

from hdstats._checks import check_number
from hdstats._typing import Floats, Indices, Mask
from hdstats.design import UNSEEN, Cells, Design, Table, quote, suggest
from hdstats.design.labels import level_codes
from hdstats.formula.codings import FactorCoding, NumericCoding
from hdstats.formula.columns import Coded, Reader, Recipe, recipe_variables
from hdstats.formula.encoder import FormulaEncoder
from hdstats.formula.expressions import Expression, Input, Source, variables_of
from hdstats.formula.typical import Typical, offset_variable, typical_numbers

_STEP = 1e-6  # of a slope's central difference, over the variable's range
_MOST_CELLS, _MOST_POINTS = 2_000, 1_000_000  # the second counts what one column is averaged over too


class ReferenceGrid:
    """Its cells are the combinations of `variables` and `by`, the first varying fastest. All else is averaged.

    A column is averaged over just the variables that it reads, so the whole grid is never formed.
    """

    def __init__(
        self,
        design: Design,
        encoder: FormulaEncoder,
        variables: Sequence[str],
        by: Sequence[str],
        at: Mapping[str, object],
        slope: str | None,
    ) -> None:
        self.design, self.encoder = design, encoder
        self._typical, self._averages = dict(encoder.typical), dict[Recipe, Floats]()
        self._columns = {recipe[0]: j for j, recipe in enumerate(encoder.recipes) if len(recipe) == 1}
        self._offsets = _offset_recipes(encoder)
        codings = dict.fromkeys(part.coding for part in chain(*encoder.recipes) if isinstance(part, Coded))
        self._factors = {str(coding.source): coding for coding in codings if isinstance(coding, FactorCoding)}
        self._known = dict.fromkeys(recipe_variables(encoder.recipes + self._offsets))

        self.variables, self.by = list(map(self._variable, variables)), list(map(self._variable, by))
        self.slope = None if slope is None else self._variable(slope)
        self._cell_variables = self.variables + self.by
        if len(set(self._cell_variables)) < len(self._cell_variables):
            raise ValueError(f"Name each variable once, among those compared or in by=: {quote(self._cell_variables)}.")
        self._at = {self._variable(name): self._read_at(self._variable(name), given) for name, given in at.items()}
        if self.slope is not None and not self._typical_of(self.slope).spread:
            raise ValueError(f"slope= needs a number that varies, but {self.slope!r} is a factor or a constant.")
        if (count := self.size(self._cell_variables)) > _MOST_CELLS:
            raise ValueError(f"{quote(self._cell_variables)} make {count:,} cells. Give fewer values with at=.")
        self._asked = {*self._cell_variables, *self._at, *([self.slope] if self.slope else [])}

    def values(self, name: str) -> Cells:
        return self._at[name] if name in self._at else self._typical_of(name).values

    def is_number(self, name: str) -> bool:
        return self._typical_of(name).spread is not None

    def source(self, name: str) -> Source:
        """A variable as the formula has it, if that is as a factor such as ``C(visit)``."""
        sources = (coding.source for coding in self._factors.values())
        return next((each for each in sources if isinstance(each, Expression) and each.factor_of == name), name)

    def size(self, names: Iterable[str]) -> int:
        return prod(len(self.values(name)) for name in names)

    def positions(self, names: Sequence[str]) -> dict[str, Indices]:
        """Where each variable's value lies among its `values`, in each combination of them."""
        if self.size(names) > _MOST_POINTS:
            raise ValueError(f"{quote(names)} have {self.size(names):,} combinations of values. Give fewer with at=.")
        shape = [len(self.values(name)) for name in names]
        return dict(zip(names, np.indices(shape[::-1]).reshape(len(names), prod(shape))[::-1], strict=True))

    def cell(self, levels: object) -> int:
        """The position of a combination of the `variables`' values."""
        given = list(levels) if isinstance(levels, tuple | list) else [levels]
        if len(given) != len(self.variables):
            raise ValueError(f"reference= needs one level for each of {quote(self.variables)}, not {levels!r:.60}.")
        matches = np.ones(self.size(self.variables), dtype=bool)
        for (name, positions), level in zip(self.positions(self.variables).items(), given, strict=True):
            matches &= positions == _locate("reference=", name, self.values(name), pd.Series([level], dtype=object))
        return int(matches.argmax())

    def weights(self, columns: Indices) -> Floats:
        """Each cell's average of these columns of the design, or of their derivatives in the slope's variable."""
        return self._average([self.encoder.recipes[j] for j in columns])

    def offsets(self) -> Floats:
        """The same of the offset."""
        return self._average(self._offsets).sum(axis=1)

    def others(self, columns: Indices) -> list[str]:
        """The variables of these columns and of the offset, but for those that make the cells."""
        names = recipe_variables([*(self.encoder.recipes[j] for j in columns), *self._offsets])
        return [name for name in names if name not in self._cell_variables]

    def is_asked(self, columns: Indices) -> Mask:
        """Whether each column reads only variables that the user named."""
        return np.array([not self._unasked(j) for j in columns], dtype=bool)

    def is_at_mean(self, columns: Indices) -> Mask:
        """Whether each column reads variables that the user did not name, all of which are held at their means."""
        return np.array([bool(names) and self.size(names) == 1 for names in map(self._unasked, columns)], dtype=bool)

    def _unasked(self, column: int) -> list[str]:
        return [name for name in recipe_variables([self.encoder.recipes[column]]) if name not in self._asked]

    def _variable(self, name: str) -> str:
        """A column's name. A factor may also go by its term, such as "C(visit)"."""
        if not isinstance(name, str):
            raise TypeError(f"A variable is given by its name, such as 'arm', not {name!r:.60}.")
        if name in self._known:
            return name
        if name in self._factors and len(names := set(variables_of(self._factors[name].source))) == 1:
            return names.pop()
        raise ValueError(f"{name!r} is not a variable of this fit's fixed effects. {suggest(name, self._known)}")

    def _typical_of(self, name: str) -> Typical:
        if name not in self._typical:
            self._typical[name] = self._from_design(name)
        return self._typical[name]

    def _from_design(self, name: str) -> Typical:
        if name in self._factors:
            return Typical(pd.Series(self._factors[name].levels, dtype=object).to_numpy())
        if name not in self._columns:
            raise ValueError(f"This fit was pickled without the typical values of {name!r}. Fit the model again.")
        X, column = self.design.X, np.array([self._columns[name] - self.design.intercept])
        values = X[:, column] if isinstance(X, np.ndarray) else X.take(None, column)
        return typical_numbers(values, self.design.freq_weights)[0]

    def _read_at(self, name: str, given: object) -> Cells:
        is_several = pd.api.types.is_list_like(given, allow_sets=False)
        series, typical = pd.Series(given if is_several else [given], dtype=object), self._typical_of(name)
        if series.empty or series.duplicated().any():
            raise ValueError(f"at= needs one or more different values of {name!r}, not {given!r:.60}.")
        if typical.spread is not None:
            numbers = [int(value) if isinstance(value, bool) else value for value in series]
            return np.array([check_number(f"{name!r} in at=", value) for value in numbers], dtype=np.float64)
        if typical.values.dtype.kind in "mM":
            return series.astype(typical.values.dtype).array
        return typical.values[_locate("at=", name, typical.values, series)]

    def _average(self, recipes: Sequence[Recipe]) -> Floats:
        """Cells x recipes. Those that are averaged over the same variables are computed together."""
        alike = defaultdict(list)
        for recipe in dict.fromkeys(recipes).keys() - self._averages.keys():
            names = (name for name in recipe_variables([recipe]) if name not in self._cell_variables)
            alike[tuple(sorted(name for name in names if len(self.values(name)) > 1))].append(recipe)
        n_cells = self.size(self._cell_variables)
        for averaged, group in alike.items():
            X = self._evaluate(group, [*self._cell_variables, *averaged]).reshape(-1, n_cells, len(group))
            means = X.mean(axis=0)
            means[np.abs(means) < 1e-12 * np.abs(X).max(axis=0)] = 0  # as of polynomial contrasts, but for rounding
            self._averages.update(zip(group, means.T, strict=True))
        return np.reshape([self._averages[recipe] for recipe in recipes], (len(recipes), n_cells)).T

    def _evaluate(self, recipes: list[Recipe], varying: list[str]) -> Floats:
        """The recipes' columns, or their slopes, at each combination of the varying variables."""
        positions, first = self.positions(varying), np.zeros(self.size(varying), dtype=np.intp)
        points = {name: self.values(name)[positions.get(name, first)] for name in recipe_variables(recipes)}
        if self.slope is None:
            return _matrix(recipes, points, len(first))
        if self.slope not in points:
            return np.zeros((len(first), len(recipes)))
        # A power of two, so that a line's slope is not spoilt by rounding.
        step = 2 ** np.round(np.log2(_STEP * (self._typical_of(self.slope).spread or 1)))
        below, above = points[self.slope] - step, points[self.slope] + step
        lower, upper = (_matrix(recipes, points | {self.slope: end}, len(first)) for end in (below, above))
        return (upper - lower) / (above - below)[:, None]


def _locate(argument: str, name: str, levels: Cells, given: pd.Series) -> Indices:
    codes = level_codes(name, levels.tolist(), given.to_numpy())
    if (codes == UNSEEN).any():
        unseen, known = quote(given[codes == UNSEEN]), quote(levels.tolist(), 10)
        raise ValueError(f"{argument} has {unseen}, but the levels of {name!r} are {known}.")
    return codes


def _matrix(recipes: list[Recipe], points: Mapping[str, Cells], n_points: int) -> Floats:
    table = Table(pd.DataFrame(index=pd.RangeIndex(n_points)))
    for name, cells in points.items():
        table.attach(name, cells)
    return Reader(table, np.arange(n_points)).matrix(recipes)


def _offset_recipes(encoder: FormulaEncoder) -> list[Recipe]:
    """The columns whose sum is the offset: the formula's, ``offset=``, and the log of ``exposure=``."""
    sources, columns = list(encoder.offsets), encoder.vector_columns
    if "offset" in columns:
        sources.append(offset_variable("offset", columns))
    if "exposure" in columns:
        name = offset_variable("exposure", columns)
        sources.append(Expression(f"log({name})", "log(x)", {"x": Input(name, False)}, {"log": np.log}))
    return [(Coded(NumericCoding(source, [""]), False, 0),) for source in sources]
