"""The Python inside a formula, such as ``log(x + 1)``, in one canonical spelling. R's operators are translated."""

import ast
import keyword
import re
from dataclasses import dataclass, field

STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_QUOTED_OR_CARET = re.compile(rf"{STRING}|`[^`]*`|\^")
_QUOTED_OR_POWER = re.compile(rf"{STRING}|`[^`]*`|\*\*(?= )")
_PLACEHOLDER = re.compile(r"_backticked_\d+_")

_EXPRESSION_WORDS = {"False", "None", "True", "and", "else", "for", "if", "in", "is", "lambda", "not", "or"}
_STATEMENT_WORDS = "|".join(word for word in keyword.kwlist if word not in _EXPRESSION_WORDS)
_TRANSLATED = re.compile(
    rf"{STRING}|`(?P<name>[^`]*)`|(?P<operator>\^|&|\||%in%|%%|%/%|!(?!=))"
    r"|(?<![\w.])(?:(?P<package>\w+::(?=[a-zA-Z]))"
    r"|(?P<dotted>as\.\w+(?=\()|\w+\.\w+(?=\s*=[^=]))"  # as.factor(x), Boundary.knots = k
    rf"|(?P<word>{_STATEMENT_WORDS})(?![\w.])"  # a column called yield or class
    r"|(?P<first>\d+):(?P<last>\d+))"
)
# Each is parsed with R's precedence, in the guise of another operator that `_RestoreOperators` then replaces.
_OPERATORS = {
    "^": "**",
    "%%": "%",
    "%/%": "//",
    "&": " and _elementwise_ and ",
    "|": " or _elementwise_ or ",
    "!": " not _elementwise_ == ",
    "%in%": " @ _elementwise_ @ ",
}


@dataclass(frozen=True)
class Code:
    """An expression. Two are equal if they differ only in spacing, quotes, or R's operators for Python's."""

    source: str
    label: str = field(compare=False)

    def __str__(self) -> str:
        return self.label


def parse_python(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the backticked name that each placeholder in it stands for."""
    backticked: dict[str, str] = {}

    def to_python(match: re.Match[str]) -> str:
        if match.lastgroup in ("name", "word"):
            placeholder = f"_backticked_{len(backticked)}_"
            backticked[placeholder] = match[match.lastgroup]
            return placeholder
        if match["operator"]:
            return _OPERATORS[match[0]]
        if match["dotted"]:
            return match[0].replace(".", "_")
        if match["first"] and not _is_slice_or_key(text[: match.start()]):
            return f"seq({match['first']}, {match['last']})"
        return "" if match["package"] else match[0]

    python = _TRANSLATED.sub(to_python, text)
    try:
        tree = ast.parse(f"({python})", mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"Cannot read {text!r} in the formula: {error.msg}. Arguments follow Python's syntax, "
            "and a column whose name is not an identifier goes in backticks."
        ) from None
    return _RestoreOperators().visit(tree) if "_elementwise_" in python else tree, backticked


def _is_slice_or_key(before: str) -> bool:
    """Whether a colon after this text is inside square or curly brackets, where Python has its own use for it."""
    return before.count("[") + before.count("{") > before.count("]") + before.count("}")


def _is_marker(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "_elementwise_"


def _numpy_call(function: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name("np"), function), list(arguments), [])


class _RestoreOperators(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        operands = map(self.visit, node.values)
        values: list[ast.expr] = []
        for operand in operands:
            values.append(ast.BinOp(values.pop(), operator, next(operands)) if _is_marker(operand) else operand)
        return ast.BoolOp(node.op, values) if len(values) > 1 else values[0]

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.operand, ast.Compare) and _is_marker(node.operand.left)):
            return node
        (first, *others), operators = node.operand.comparators, node.operand.ops[1:]
        return _numpy_call("logical_not", ast.Compare(first, operators, others) if others else first)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.left, ast.BinOp) and _is_marker(node.left.right):
            return ast.Call(ast.Name("is_element"), [node.left.left, node.right], [])
        return node


def read_code(text: str) -> Code | str:
    """The expression in ``text``, or the name if that is all there is."""
    tree, backticked = parse_python(text)
    if isinstance(tree, ast.Name):
        return backticked.get(tree.id, tree.id)
    source = _PLACEHOLDER.sub(
        lambda match: f"`{backticked[match[0]]}`" if match[0] in backticked else match[0], ast.unparse(tree)
    )
    if _needs_r(text):
        return Code(source, text.strip())
    if "^" not in _QUOTED_OR_CARET.findall(text):
        return Code(source, source)
    return Code(source, _QUOTED_OR_POWER.sub(lambda match: "^" if match[0] == "**" else match[0], source))


def _needs_r(text: str) -> bool:
    """Whether the text has a spelling that Python lacks, so that its translation would not be recognised."""
    for match in _TRANSLATED.finditer(text):
        if match["first"] and not _is_slice_or_key(text[: match.start()]):
            return True
        if match.lastgroup in ("package", "dotted", "word") or match["operator"] in ("!", "%in%", "%%", "%/%"):
            return True
    return False
