"""Which factors of a term lose a level, so that the design has no redundant columns.

This is formulaic's rule, worked out once for each pattern of factors instead of once for each term.
A term with factors F and numeric part x spans one piece for every subset of F, namely x times the
reduced codings of that subset. A term contributes the pieces that no earlier term has, and two pieces
that differ by one reduced factor merge into one in which that factor has all its levels.
"""

from collections.abc import Hashable
from functools import cache
from itertools import product

from hdstats.formula.terms import Term, term_key

Piece = tuple[tuple[int, bool], ...]  # (position in the term, whether that factor is reduced)


def new_pieces(term: Term, spans_intercept: tuple[bool, ...], spanned: set[Hashable]) -> tuple[Piece, ...]:
    """The pieces that ``term`` contributes. They join the earlier ones' keys in ``spanned``."""
    fresh = []
    for piece in _all_pieces(spans_intercept):
        key = term_key(tuple([term[position] for position, _ in piece]))
        if key not in spanned:
            spanned.add(key)
            fresh.append(piece)
    return _merge(tuple(fresh))


@cache
def _all_pieces(spans_intercept: tuple[bool, ...]) -> list[Piece]:
    choices = [[(k, True), None] if spans else [(k, False)] for k, spans in enumerate(spans_intercept)]
    return [tuple(filter(None, chosen)) for chosen in product(*choices)]


@cache
def _merge(pieces: tuple[Piece, ...]) -> tuple[Piece, ...]:
    merged: tuple[Piece, ...] = ()
    for piece in sorted(pieces, key=len):
        for smaller in merged:
            extra = [part for part in piece if part not in smaller]
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and extra[0][1]:
                widened = tuple((k, reduced and k != extra[0][0]) for k, reduced in piece)
                merged = _merge((*(other for other in merged if other != smaller), widened))
                break
        else:
            merged = (*merged, piece)
    return merged
