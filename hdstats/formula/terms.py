"""The algebra of terms: from a syntax tree to the list of products that it stands for."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from fnmatch import translate
from math import comb

from hdstats.design import INTERCEPT, suggest
from hdstats.design.sheets import tidy, untidy_name
from hdstats.formula.code import Code
from hdstats.formula.limits import SizeLimit
from hdstats.formula.syntax import Node, Operation, Power, Sum, Sweep

Factor = str | Code  # a column's name, or an expression
Term = tuple[Factor, ...]  # the intercept is the empty product
Terms = dict[Hashable, Term]  # an ordered set, keyed by `term_key`


def term_key(term: Term) -> Hashable:
    """Equal for ``a:b`` and ``b:a``."""
    return term if len(term) < 2 else frozenset(term)


def term_label(term: Term) -> str:
    return ":".join(map(str, term)) if term else INTERCEPT


def substitute(terms: Iterable[Term], replacements: dict[str, Code]) -> list[Term]:
    """Replace some columns by expressions, and merge the terms that become equal."""
    replaced = (tuple(dict.fromkeys(replacements.get(factor, factor) for factor in term)) for term in terms)  # type: ignore[arg-type]
    return sorted(_as_set(replaced).values(), key=len)


def _as_set(terms: Iterable[Term]) -> Terms:
    result: Terms = {}
    for term in terms:
        result.setdefault(term_key(term), term)
    return result


def _add(terms: Terms, more: Terms) -> Terms:
    """Extend ``terms`` in place. A term keeps its first place and its first order of factors."""
    earlier = {key: terms[key] for key in terms.keys() & more.keys()}
    terms.update(more)
    terms.update(earlier)
    return terms


def _product_of_all(terms: Terms) -> Terms:
    return _as_set([tuple(dict.fromkeys(factor for term in terms.values() for factor in term))])


class Expander:
    """Expands syntax trees. ``columns`` are those that ``.`` and ``cols()`` may sweep in."""

    def __init__(self, columns: Sequence[str], check: Callable[[Factor], object], limit: SizeLimit) -> None:
        self.columns, self.check, self.limit = columns, check, limit
        self.written: set[Factor] = set()  # spelled out in an added term, as opposed to swept in

    def terms(self, node: Sum, *, intercept: bool) -> list[Term]:
        """The terms in formulaic's order: by degree, then as written."""
        return sorted(self._sum(node, {(): ()} if intercept else {}).values(), key=len)

    def _expand(self, node: Node) -> Terms:
        if isinstance(node, str | Code):
            self.check(node)
            self.written.add(node)
            return {(node,): (node,)}
        if isinstance(node, Sum):
            return self._sum(node, {})
        if isinstance(node, Sweep):
            terms: list[Term] = list(zip(matching_columns(self.columns, node.patterns)))
            return dict(zip(terms, terms, strict=True))
        if isinstance(node, Operation):
            return self._operation(node)
        if isinstance(node, Power):
            return self._power(self._expand(node.base), node.exponent)
        if node == 1:
            return {(): ()}
        what = "0" if node == 0 else "A bar such as (1 | g), or an offset(),"
        raise ValueError(f"{what} must be added to the formula on its own, with +, not used in another term.")

    def _sum(self, node: Sum, terms: Terms) -> Terms:
        for added, item in node.items:
            if added:
                _add(terms, self._expand(item))
                continue
            written, self.written = self.written, set()
            for key in self._expand(item):
                terms.pop(key, None)
            self.written = written
        return terms

    def _operation(self, node: Operation) -> Terms:
        left, right = self._expand(node.left), self._expand(node.right)
        if node.operator == "/":
            return _add(left, self._interact(_product_of_all(left), right))
        if node.operator == "%in%":
            return self._interact(left, _product_of_all(right))
        self.limit.check(len(left) * len(right))
        products = self._interact(left, right)
        return products if node.operator == ":" else _add(_add(left, right), products)

    def _power(self, base: Terms, exponent: int) -> Terms:
        exponent = min(exponent, len(base))
        self.limit.check(sum(comb(len(base), degree) for degree in range(1, min(exponent, 20) + 1)))
        terms = base
        for _ in range(exponent - 1):
            terms = self._interact(terms, base)
        return terms

    @staticmethod
    def _interact(left: Terms, right: Terms) -> Terms:
        return _as_set(tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())


def matching_columns(columns: Sequence[str], patterns: tuple[str, ...]) -> Sequence[str]:
    """Those that ``cols(...)`` sweeps in; without patterns, all."""
    if not patterns:
        return columns
    chosen, untidy = [], [name for name in columns if not name.isidentifier() and tidy(name) != name]
    for pattern in patterns:
        matches = re.compile(f"{translate(pattern)}|{re.escape(pattern)}").fullmatch
        found = list(filter(matches, columns))
        for name in untidy:
            if matches(tidy(name)) and not matches(name):
                raise ValueError(f"cols({pattern!r}) would miss a column. {untidy_name(name)}")
        if not found:
            advice = suggest(pattern.replace("*", ""), columns)
            raise ValueError(f"cols({pattern!r}) matches no column that can be a predictor. {advice}")
        chosen += found
    return chosen
