"""A formula that holds many features, as the formula of one of them."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from hdstats.formula.code import STRING

_PATTERNS = rf"\(((?:\s*(?:{STRING})\s*,?)+)\)"
_RESPONSES = re.compile(rf"\s*cols{_PATTERNS}\s*~")
_PREDICTORS = re.compile(rf"(?<![\w.])each{_PATTERNS}")
_NAMES = re.compile(rf"{STRING}|`([^`]*)`|([\w.]+)")


class FeatureFormula(NamedTuple):
    text: str  # with the `label`, in backticks, as the name of a column
    label: str  # cols(...) or each(...)
    patterns: tuple[str, ...]
    are_responses: bool

    def named(self) -> Iterable[str]:
        """Every word that may be the name of a column."""
        return filter(None, (found[1] or found[2] for found in _NAMES.finditer(self.text)))

    def spelled(self, term: str) -> str:
        """A term or contrast of the user's, with each(...) as its label has it. "each" alone will do too."""
        return re.sub(r"(?<![\w.])each(?![\w.(])", lambda _: self.label, _PREDICTORS.sub(lambda _: self.label, term))


def read_formula(formula: str) -> FeatureFormula:
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as \"cols('gene_*') ~ arm\", not {type(formula).__name__}.")
    responses, predictors = _RESPONSES.match(formula), {_read(each[1]) for each in _PREDICTORS.finditer(formula)}
    if bool(responses) + len(predictors) != 1:
        raise ValueError(
            "A formula of hd.featurewise names its features once: alone on the left, as in cols('gene_*') ~ arm; or on "
            "the right, as in y ~ age + each('gene_*'). To transform features, do so in the data."
        )
    patterns = _read(responses[1]) if responses else predictors.pop()
    label = f"{'cols' if responses else 'each'}({', '.join(map(repr, patterns))})"
    if responses:
        return FeatureFormula(f"`{label}` ~{formula[responses.end() :]}", label, patterns, True)
    return FeatureFormula(_PREDICTORS.sub(lambda _: f"`{label}`", formula), label, patterns, False)


def _read(arguments: str) -> tuple[str, ...]:
    return tuple(ast.literal_eval(f"[{arguments}]"))
