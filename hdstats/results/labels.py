"""Readable labels for coefficients, arranged under their terms, for tables and forest plots."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hdstats.design import INTERCEPT, Encoder, suggest
from hdstats.design.array_encoder import ArrayEncoder
from hdstats.design.messages import listing
from hdstats.formula.codings import Coding, FactorCoding, NumericCoding
from hdstats.formula.columns import Coded, Recipe
from hdstats.formula.encoder import FormulaEncoder
from hdstats.formula.expressions import Source, variables_of
from hdstats.report.layout import Line

Key = str | tuple[str, str]  # a name, or a variable and one of its levels

_POLYNOMIALS = {".L": "Linear", ".Q": "Quadratic", ".C": "Cubic"}
_UNTELLING = re.compile(r"[-\d.]+|true|false|yes|no", re.IGNORECASE)  # levels that need their variable's name
# In an expression: quoted text, a name in backticks, or a name that is neither a function's nor an argument's.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))""")


class _Part(NamedTuple):
    """One factor of the product that a column is."""

    variable: str
    level: str | None = None  # or which column of a basis or of a set of contrasts


class Labels:
    """The user's `labels` for one model. `others` are further names that they may hold, such as the response's."""

    def __init__(self, encoder: Encoder, labels: Mapping[Any, str] | None, others: Collection[str] = ()) -> None:
        while not isinstance(encoder, FormulaEncoder | ArrayEncoder):
            encoder = encoder.inner  # type: ignore[attr-defined]
        # A column of an array is its own recipe, as a numeric column of a formula is.
        self._recipes: dict[str, Recipe] = {}
        if isinstance(encoder, FormulaEncoder):
            self._recipes = dict(zip(encoder.names, encoder.recipes, strict=True))
        self._given = _read(labels)
        self._columns_of = cache(_columns_of)
        if self._given:
            inside = (token[1] or token[2] for code in others for token in _TOKEN.finditer(code))
            self._refuse_unknown({*encoder.names, *others, *filter(None, inside)})

    def variable(self, source: Source) -> str:
        """The label of a column, or of an expression: ``log(x)`` follows that of ``x``, and ``C(x)`` is ``x``."""
        names = _spellings(source)
        for name in names:
            if name in self._given:
                return self._given[name]
        if isinstance(source, str) or len(names) > 1:
            return names[-1]
        return self.expression(str(source))

    def expression(self, code: str) -> str:
        if code in self._given:
            return self._given[code]
        return _TOKEN.sub(lambda token: self._given.get(token[1] or token[2], token[0]), code)

    def coefficient(self, name: str) -> str:
        """A label that stands without a heading."""
        parts = [self._part(part) for part in self.recipe(name)]
        words = [part.variable if part.level is None else f"{part.variable} ({part.level})" for part in parts]
        return self._given.get(name, " × ".join(words) or INTERCEPT)

    def level(self, source: Source, level: object) -> str:
        text = _text(level)
        keys: list[Key] = [*((name, text) for name in _spellings(source)), text]
        return next((self._given[key] for key in keys if key in self._given), text)

    def lines(self, names: Sequence[str], fitted: Collection[str]) -> list[Line]:
        """The rows that show the coefficients `names`. A level that is not among `fitted` was not selected."""
        terms: dict[object, list[str]] = {}
        for name in names:
            key = tuple(part if isinstance(part, str) else part[:2] for part in self.recipe(name))
            terms.setdefault(key, []).append(name)
        return [line for members in terms.values() for line in self._term_lines(members, fitted)]

    def recipe(self, name: str) -> Recipe:
        return self._recipes.get(name, (name,))

    def term(self, name: str) -> str:
        """A coefficient's term, as the formula has it."""
        return ":".join(str(source_of(part)) for part in self.recipe(name)) or INTERCEPT

    def _term_lines(self, names: list[str], fitted: Collection[str]) -> list[Line]:
        recipe = self.recipe(names[0])
        variables = [self.variable(source_of(part)) for part in recipe]
        heading = self._given.get(self.term(names[0]), " × ".join(variables) if recipe else INTERCEPT)
        if all(self._part(part).level is None for part in recipe):
            return [Line(heading, names[0])]
        if len(recipe) > 1:
            return [Line(heading, role="heading"), *(Line(self._row(name), name, "level") for name in names)]
        assert isinstance(recipe[0], Coded)
        coding, reduced, _ = recipe[0]
        lines = [Line(heading, role="heading")]
        if isinstance(coding, FactorCoding) and (reference := reference_level(recipe[0])) is not None:
            lines.append(Line(self.level(coding.source, coding.levels[reference]), role="reference"))
        lines += [Line(self._row(name), name, "level") for name in names]
        columns = self._columns_of(coding, reduced)
        absent = [self._level_of(Coded(coding, reduced, k)) for k, (name, _) in columns.items() if name not in fitted]
        if absent:
            lines.append(Line(listing(absent, 3), role="unselected"))
        return lines

    def _row(self, name: str) -> str:
        parts, words = [self._part(part) for part in self.recipe(name)], []
        for variable, level in parts:
            if level is None:
                words.append(variable)
            elif len(parts) > 1 and _UNTELLING.fullmatch(level):
                words.append(f"{variable} {level}")
            else:
                words.append(level)
        return self._given.get(name, " × ".join(words))

    def _part(self, part: str | Coded) -> _Part:
        if isinstance(part, str) or (isinstance(part.coding, NumericCoding) and part.coding.suffixes == [""]):
            return _Part(self.variable(source_of(part)))
        return _Part(self.variable(part.coding.source), self._level_of(part))

    def _level_of(self, part: Coded) -> str:
        coding = part.coding
        name, level = self._columns_of(coding, part.reduced)[part.position]
        if name in self._given:
            return self._given[name]
        if isinstance(coding, FactorCoding) and level is not None:
            return self.level(coding.source, coding.levels[level])
        field = name.removeprefix(str(coding.source)).removeprefix("[").removesuffix("]")
        if isinstance(coding, FactorCoding):
            return _POLYNOMIALS.get(field, f"Contrast {field}")
        return f"Basis function {field}" if field.isdigit() else field

    def _refuse_unknown(self, names: set[str]) -> None:
        known: set[Key] = set(names)
        if self._given.keys() <= known:
            return
        known.update(map(self.term, self._recipes))
        parts = set(chain.from_iterable(self._recipes.values()))
        for source in {str(source_of(part)): source_of(part) for part in parts}.values():
            known.update(_spellings(source), variables_of(source))
        for coding in {part.coding for part in parts if isinstance(part, Coded)}:
            for level in map(_text, coding.levels) if isinstance(coding, FactorCoding) else ():
                known.update([level, *((name, level) for name in _spellings(coding.source))])
        for key in self._given:
            if key in known:
                continue
            if isinstance(key, str):
                advice = suggest(key, sorted(each for each in known if isinstance(each, str)))
                raise ValueError(
                    f"labels has {key!r}, which is no variable, level, term or coefficient of this model. {advice}"
                )
            pairs = sorted(each for each in known if isinstance(each, tuple))
            if levels := [level for variable, level in pairs if variable == key[0]]:
                raise ValueError(f"labels has {key!r}, but {key[0]!r} has no such level. {suggest(key[1], levels)}")
            advice = suggest(key[0], [variable for variable, _ in pairs])
            raise ValueError(f"labels has {key!r}, but {key[0]!r} is not a factor of this model. {advice}")


def source_of(part: str | Coded) -> Source:
    return part if isinstance(part, str) else part.coding.source


def is_treatment_coded(part: Coded) -> bool:
    """Whether it is a factor each of whose columns marks one level."""
    if not isinstance(part.coding, FactorCoding):
        return False
    if not part.coding.contrasts:
        return True
    matrix = part.coding.contrasts[part.reduced][1]
    is_one = matrix == 1
    return bool((is_one | (matrix == 0)).all() and (is_one.sum(axis=0) == 1).all() and is_one.sum(axis=1).max() == 1)


def reference_level(part: Coded) -> int | None:
    """The position of the level with which a factor's columns compare the others, if there is one."""
    if not (isinstance(part.coding, FactorCoding) and part.reduced and is_treatment_coded(part)):
        return None
    if not part.coding.contrasts:
        return 0
    unmarked = np.flatnonzero(~part.coding.contrasts[True][1].any(axis=1))
    return int(unmarked[0]) if len(unmarked) == 1 else None


def _columns_of(coding: Coding, reduced: bool) -> dict[int, tuple[str, int | None]]:
    """By position, each column's name and the level that it marks, if any."""
    names = coding.names(reduced)
    if not (isinstance(coding, FactorCoding) and is_treatment_coded(Coded(coding, reduced, 0))):
        return {k: (name, None) for k, name in names.items()}
    if not coding.contrasts:
        return {k: (name, k) for k, name in names.items()}
    return {k: (name, int(coding.contrasts[reduced][1][:, k].argmax())) for k, name in names.items()}


def _spellings(source: Source) -> list[str]:
    """As the formula has it, and for ``C(x)`` then ``x``."""
    column = None if isinstance(source, str) else source.factor_of
    return [str(source)] if column is None else [str(source), column]


def _text(level: object) -> str:
    """So that the levels 2, 2.0 and "2" agree."""
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def _read(labels: Mapping[Any, str] | None) -> dict[Key, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise TypeError(f"labels must be a dict from names to their labels, not {type(labels).__name__}.")
    given: dict[Key, str] = {}
    for key, label in labels.items():
        if not isinstance(label, str):
            advice = f" For a level, write {{({key!r}, level): label}}." if isinstance(label, Mapping) else ""
            raise TypeError(f"The label of {key!r} must be text, not {type(label).__name__}.{advice}")
        given[(str(key[0]), _text(key[1])) if isinstance(key, tuple) and len(key) == 2 else _text(key)] = label
    return given
