"""The Python inside a formula, such as ``log(x + 1)``, in one canonical spelling."""

import ast
import re
from dataclasses import dataclass, field

STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_QUOTED_OR_CARET = re.compile(rf"{STRING}|`[^`]*`|\^")
_QUOTED_OR_POWER = re.compile(rf"{STRING}|`[^`]*`|\*\*(?= )")
_PLACEHOLDER = re.compile(r"_backticked_\d+_")


@dataclass(frozen=True)
class Code:
    """An expression. Two are equal if they differ only in spacing, quotes, or ``^`` for ``**``."""

    source: str
    label: str = field(compare=False)

    def __str__(self) -> str:
        return self.label


def parse_python(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the backticked name that each placeholder in it stands for."""
    backticked: dict[str, str] = {}

    def to_python(match: re.Match[str]) -> str:
        if match[0] == "^":  # replaced before parsing: Python's ^ binds more loosely than +
            return "**"
        if match[0][0] != "`":
            return match[0]
        placeholder = f"_backticked_{len(backticked)}_"
        backticked[placeholder] = match[0][1:-1]
        return placeholder

    try:
        return ast.parse(f"({_QUOTED_OR_CARET.sub(to_python, text)})", mode="eval").body, backticked
    except SyntaxError as error:
        raise ValueError(
            f"Cannot read {text!r} in the formula: {error.msg}. Arguments follow Python's syntax, "
            "and a column whose name is not an identifier goes in backticks."
        ) from None


def read_code(text: str) -> Code | str:
    """The expression in ``text``, or the name if that is all there is."""
    tree, backticked = parse_python(text)
    if isinstance(tree, ast.Name):
        return backticked.get(tree.id, tree.id)
    source = _PLACEHOLDER.sub(
        lambda match: f"`{backticked[match[0]]}`" if match[0] in backticked else match[0], ast.unparse(tree)
    )
    if "^" not in _QUOTED_OR_CARET.findall(text):
        return Code(source, source)
    return Code(source, _QUOTED_OR_POWER.sub(lambda match: "^" if match[0] == "**" else match[0], source))
