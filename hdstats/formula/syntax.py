"""From a formula's text to its syntax tree, in time linear in its length.

formulaic's own parser is quadratic in the number of terms, and gives ``|`` another meaning.
The operators and their precedence are R's.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from hdstats.formula.code import STRING, Code, read_code


@dataclass(frozen=True)
class Sweep:
    """``cols(...)``, or ``.`` if there are no patterns."""

    patterns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sum:
    items: list[tuple[bool, "Node"]]  # (whether it is added rather than removed, what)


@dataclass(frozen=True)
class Operation:
    operator: str  # "*", "/", "%in%" or ":"
    left: "Node"
    right: "Node"


@dataclass(frozen=True)
class Power:
    base: "Node"
    exponent: int


@dataclass(frozen=True)
class Offset:
    value: Code | str


@dataclass(frozen=True)
class Bar:
    effects: Sum
    group: Sum
    correlated: bool
    structure: str | None = None  # of a residual covariance, such as us(visit | subject)


Node = str | int | Code | Sweep | Sum | Operation | Power | Offset | Bar  # str: a name; int: 0 or 1


class Parts(NamedTuple):
    response: Code | str
    fixed: Sum
    offsets: list[Code | str]
    bars: list[Bar]


class _Token(NamedTuple):
    kind: str  # an operator's own text, or "name", "number", "code" or "end"
    text: str
    start: int


_BINARY = (("*", "/"), ("%in%",), (":",))  # from loosest to tightest
_TOKEN = re.compile(
    r"\s*(?:(?P<operator>\|\||\*\*|%in%|[-~+*/:^|()])"
    r"|`(?P<quoted>[^`]*)`|(?P<word>(?:\w+::)?[\w.]+)|(?P<other>\S))"
)
_BRACKET = re.compile(rf"{STRING}|`[^`]*`|[][(){{}}]")
_TRAILER = re.compile(r"(?:\.\w+)*(?=[([])|(?:\.\w+)+")
_BRACKET_OR_TILDE = re.compile(rf"{_BRACKET.pattern}|~")
_NAME = r"\s*(?:[\w.]+|`[^`]*`)\s*"
_RESIDUAL = re.compile(r"(us|(?:cs|ar1|toep|ad)h?|sp_exp)\((.*\|.*)\)", re.DOTALL)
_NUMBER = re.compile(r"\d+\.?\d*|\.\d+")


def parse_formula(text: str) -> Parts:
    """Split a formula into its response, fixed terms, offsets and bars."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text such as 'y ~ x', not {type(text).__name__}.")
    tilde = _tilde(text)
    if not text[:tilde].strip():
        _fail(text, "it has no response. Write it as 'y ~ x'", 0)
    parts = Parts(_response(text, tilde), Sum([]), [], [])
    parser = _Parser(text, tilde + 1)
    for added, node in parser.sum_to_end().items:
        if added and isinstance(node, Bar):
            parts.bars.append(node)
        elif added and isinstance(node, Offset):
            parts.offsets.append(node.value)
        else:
            parts.fixed.items.append((added, node))
    return parts


def _tilde(text: str) -> int:
    """The position of the first ``~`` outside brackets and quotes, or 0."""
    depth = 0
    for match in _BRACKET_OR_TILDE.finditer(text):
        if match[0] == "~" and depth == 0:
            return match.start()
        depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
    return max(text.find("~"), 0)  # after a bracket that is never closed


def _response(text: str, tilde: int) -> Code | str:
    """As in R, the left side is arithmetic. A sum of columns is refused: to formulaic it is several responses."""
    left = text[:tilde].strip()
    names = re.findall(_NAME, left) if re.fullmatch(rf"{_NAME}(?:\+{_NAME})*", left) else []
    columns = [name.strip() for name in names if not _NUMBER.fullmatch(name.strip())]
    if len(columns) > 1 or left == "." or _NUMBER.fullmatch(left):
        _fail(text, "the response must be one column or expression. For a sum write I(y + z)", 0)
    if len(names) == 1:
        return left.strip("`")
    return read_code(left[1:-1] if left.startswith("{") and left.endswith("}") else left)


def _fail(text: str, problem: str, position: int) -> NoReturn:
    start, stop = max(0, position - 50), position + 50
    excerpt = ("…" if start > 0 else "") + text[start:stop] + ("…" if stop < len(text) else "")
    raise ValueError(f"Cannot read the formula {excerpt!r}: {problem}.")


def parse_fragment(text: str) -> Sum:
    """Parse a right-hand side on its own."""
    return _Parser(text.strip().removeprefix("~")).sum_to_end()


class _Parser:
    """Recursive descent. From loosest to tightest: ``+ -``, ``* /``, ``%in%``, ``:``, ``^``."""

    def __init__(self, text: str, start: int = 0) -> None:
        self.text = text
        self._remaining = iter([*self._scan(start), _Token("end", "", len(text))])
        self.next = next(self._remaining)

    def take(self) -> _Token:
        token, self.next = self.next, next(self._remaining, self.next)
        return token

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        _fail(self.text, problem, self.next.start if position is None else position)

    def sum_to_end(self) -> Sum:
        node = self.sum()
        if self.next.kind in ("|", "||"):
            node = Sum([(True, self._bare_bar(node))])
        if self.next.kind != "end":
            self._unexpected("an operator such as +")
        return node

    def _bare_bar(self, effects: Sum) -> Bar:
        """``y ~ x | g`` is ``y ~ (x | g)``. Of more terms, as in ``y ~ x + 1 | g``, some were meant to be fixed."""
        terms = effects.items[1:] if effects.items[0][1] == 1 else effects.items
        correlated = self.take().kind == "|"
        group = self.sum()
        if len(terms) > 1 or len(group.items) > 1:
            self.fail("a random effect beside other terms needs parentheses, as in y ~ x + (1 | g)")
        return Bar(effects, group, correlated)

    def sum(self) -> Sum:
        items: list[tuple[bool, Node]] = []
        while not items or self.next.kind in ("+", "-"):
            added = True
            while self.next.kind in ("+", "-"):
                added ^= self.take().kind == "-"
            node = self.operation()
            items.append((not added, 1) if node == 0 else (added, node))
        return Sum(items)

    def operation(self, level: int = 0) -> Node:
        """Operands that bind more tightly, joined from the left by the operators of this level."""
        if level == len(_BINARY):
            return self.power()
        node = self.operation(level + 1)
        while self.next.kind in _BINARY[level]:
            node = Operation(self.take().kind, node, self.operation(level + 1))
        return node

    def power(self) -> Node:
        node = self.atom()
        if self.next.kind not in ("^", "**"):
            return node
        self.take()
        if self.next.kind != "number" or not self.next.text.isdecimal() or int(self.next.text) == 0:
            self.fail("^ expands interactions and takes a positive whole number. For a power write I(x^0.5)")
        return Power(node, int(self.take().text))

    def atom(self) -> Node:
        if self.next.kind not in ("name", "code", "number", ".", "("):
            self._unexpected("a term")
        kind, text, start = self.take()
        if kind == "name":
            return text
        if kind == "code":
            return self._call(text, start)
        if kind == ".":
            return Sweep()
        if kind == "(":
            return self._parenthesized()
        if text not in ("0", "1"):
            self.fail(f"the number {text} is not a term. Write I({text} * x), or `{text}` for a column", start)
        return int(text)

    def _parenthesized(self) -> Node:
        inner = self.sum()
        node: Node = inner
        if self.next.kind in ("|", "||"):
            correlated = self.take().kind == "|"
            node = Bar(inner, self.sum(), correlated)
        elif len(inner.items) == 1 and inner.items[0][0]:
            node = inner.items[0][1]
        if self.next.kind != ")":
            self._unexpected("')'")
        self.take()
        return node

    def _call(self, text: str, start: int) -> Node:
        if text.startswith("offset(") and self._closing(start + len("offset")) == start + len(text):
            return Offset(read_code(text[len("offset(") : -1]))
        if residual := _RESIDUAL.fullmatch(text):
            bar = parse_fragment(f"({residual[2]})").items[0][1]
            if isinstance(bar, Bar):
                return Bar(bar.effects, bar.group, bar.correlated, residual[1])
        if not text.startswith("cols("):
            return read_code(text)
        try:
            patterns = ast.literal_eval(f"[{text[len('cols(') : -1]}]")
        except (SyntaxError, ValueError):
            patterns = []
        if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
            self.fail("cols() takes patterns in quotes, as in cols('gene_*')", start)
        return Sweep(tuple(patterns))

    def _unexpected(self, wanted: str) -> NoReturn:
        found = "the end" if self.next.kind == "end" else repr(self.next.text)
        hint = ". A name with spaces goes in backticks" if self.next.kind in ("name", "number") else ""
        self.fail(f"expected {wanted} but found {found}{hint}")

    def _scan(self, position: int) -> Iterator[_Token]:
        text = self.text
        while match := _TOKEN.match(text, position):
            group = match.lastgroup or ""
            found, start, position = match[group], match.start(group), match.end()
            if group == "operator" or (group == "word" and found == "."):
                yield _Token(found, found, start)
            elif group == "word" and _NUMBER.fullmatch(found):
                yield _Token("number", found, start)
            elif group == "word" and text.startswith(("(", "["), position):
                while text.startswith(("(", "["), position):
                    position = self._closing(position)
                    if trailer := _TRAILER.match(text, position):
                        position = trailer.end()
                yield _Token("code", text[start:position], start)
            elif group != "other":
                yield _Token("name", found, start)
            elif found == "{":
                position = self._closing(start)
                yield _Token("code", f"({text[start + 1 : position - 1]})", start)
            else:
                advice = "Put arithmetic and comparisons inside I(), and an unusual column name between backticks"
                self.fail(f"unexpected {found!r}. {advice}", start)

    def _closing(self, opening: int) -> int:
        """The position just after the bracket that closes the one at ``opening``."""
        depth = 0
        for match in _BRACKET.finditer(self.text, opening):
            depth += (match[0] in ("(", "[", "{")) - (match[0] in (")", "]", "}"))
            if depth == 0:
                return match.end()
        self.fail(f"{self.text[opening]!r} is never closed", opening)
