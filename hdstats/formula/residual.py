"""Residual covariances in the notation of R's mmrm: us(visit | subject), or us(visit | arm / subject)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hdstats.design import is_categorical, quote
from hdstats.design.labels import reading_order
from hdstats.design.records import ResidualTerm
from hdstats.formula.code import Code, read_code
from hdstats.formula.codings import FactorCoding
from hdstats.formula.columns import Coded, Planner, Recipe
from hdstats.formula.encoder import RandomTerms
from hdstats.formula.expressions import Scope, variables_of
from hdstats.formula.syntax import Bar, Node, Operation, Sum
from hdstats.formula.terms import Factor

_UNORDERED = ("us", "cs", "csh")
_NUMBERED = re.compile(r"(\D*?)(?:(?<!\w)-)?\d+(?:\.\d+)?(\D*)")


@dataclass(frozen=True)
class ResidualBar:
    structure: str
    visit: Factor
    subject: Factor
    arm: Factor | None

    def __str__(self) -> str:
        return f"{self.structure}({self.visit} | {'' if self.arm is None else f'{self.arm} / '}{self.subject})"

    @property
    def factors(self) -> list[Factor]:
        """The visit and any arm, as they are coded."""
        visit = self.visit if self.structure == "sp_exp" else _as_factor(self.visit)
        return [visit] if self.arm is None else [visit, _as_factor(self.arm)]

    def terms(self, scope: Scope, planner: Planner) -> RandomTerms:
        visits: dict[str, Recipe] = {}
        arms = {} if self.arm is None else _dummies(self.factors[1], planner)
        if self.structure == "sp_exp":
            recipes = planner.layout([(self.visit,)]).recipes
            if isinstance(planner.codings.get(self.visit), FactorCoding) or len(recipes) != 1:
                raise ValueError(f"{self} needs a time that is a number. For visits with labels, use ar1 or ad.")
        else:
            visits = _dummies(self.factors[0], planner)
            recipes = list((visits := self._in_order(visits, scope, planner)).values())
        arms = arms if len(arms) > 1 else {}
        residual = ResidualTerm(str(self), self.structure, tuple(visits), tuple(arms))
        names = *(visits or [str(self.visit)]), *arms
        return RandomTerms((scope.bind(self.subject),), [*recipes, *arms.values()], names, (), residual)

    def _in_order(self, visits: dict[str, Recipe], scope: Scope, planner: Planner) -> dict[str, Recipe]:
        """Labels that differ only in a number go by it. The alphabet would put week 12 before week 4."""
        levels, labels = _coding(self.factors[0], planner).levels, list(visits)
        cells = scope.table[variables_of(scope.bind(self.visit))[0]]
        if levels != sorted(labels) or (isinstance(cells, pd.Categorical) and cells.ordered):
            return visits  # numbers, dates, or the user's own order
        by_number = {labels[k]: visits[labels[k]] for k in reading_order(labels)}
        matches = [match for label in labels if (match := _NUMBERED.fullmatch(label))]
        is_numbered = len(matches) == len(labels) and len({(match[1], match[2]) for match in matches}) == 1
        is_declared = (is_categorical(cells) or isinstance(self.visit, Code)) and list(by_number) == labels
        if is_numbered or is_declared or self.structure in _UNORDERED or len(labels) <= 2:
            return by_number
        raise ValueError(
            f"{self} depends on the order of the visits, which the labels {quote(visits, 6)} do not give. Make "
            f"{str(self.visit)!r} a number, or a pandas.Categorical with its categories in order."
        )


def read_residual(bars: Sequence[Bar]) -> ResidualBar | None:
    found = [bar for bar in bars if bar.structure is not None]
    if len(found) > 1:
        raise ValueError("A formula can have only one residual covariance, such as us(visit | subject).")
    for bar in found:
        visit, group, structure = _only(bar.effects), _only(bar.group), str(bar.structure)
        arm, subject = (
            (group.left, group.right) if isinstance(group, Operation) and group.operator == "/" else (None, group)
        )
        if not (
            isinstance(visit, str | Code) and isinstance(subject, str | Code) and isinstance(arm, str | Code | None)
        ):
            raise ValueError(
                f"Write {structure}(visit | subject), or for a matrix in each arm {structure}(visit | arm / subject), "
                "with one variable in each place."
            )
        return ResidualBar(structure, visit, subject, arm)
    return None


def _only(terms: Sum) -> Node | None:
    return terms.items[0][1] if len(terms.items) == 1 and terms.items[0][0] else None


def _as_factor(factor: Factor) -> Factor:
    if isinstance(factor, Code):
        return factor if str(factor).startswith(("C(", "factor(")) else read_code(f"C({factor})")
    return read_code(f"C({factor})" if factor.isidentifier() else f"C(`{factor}`)")


def _coding(factor: Factor, planner: Planner) -> FactorCoding:
    coding = planner.codings[factor]
    assert isinstance(coding, FactorCoding)
    return coding


def _dummies(factor: Factor, planner: Planner) -> dict[str, Recipe]:
    coding = _coding(factor, planner)
    plain = FactorCoding(coding.source, coding.levels)
    labels = (f"{level:.10g}" if isinstance(level, float) else str(level) for level in coding.levels)
    return {label: (Coded(plain, False, position),) for position, label in enumerate(labels)}
