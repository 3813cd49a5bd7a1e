"""The fixed terms in the variables of a random slope, which are not penalized however they are spelled."""

from collections.abc import Iterable, Sequence
from itertools import chain

from hdstats.design import Design, counterparts
from hdstats.formula.expressions import Scope, variables_of
from hdstats.formula.terms import Term

Variables = frozenset[str]


def columns_in_slopes(terms: Sequence[Term], slopes: Iterable[Term], design: Design, scope: Scope) -> list[int]:
    """The positions of the coefficients whose term reads just the variables that some slope does.

    ``terms`` has the term of each coefficient. Beside the slope ``log(age)``, these are ``age`` and ``poly(age, 2)``,
    and not ``age:gene``. An expression such as ``I(age - entry)`` also stands for each of its variables.
    """
    wanted: set[Variables] = set()
    for slope in filter(None, slopes):
        variables = term_variables(slope, scope)
        wanted.add(variables)
        if len(slope) == 1:
            wanted.update(frozenset([name]) for name in variables)
    if not wanted:
        return []
    found = _reading(terms, wanted, scope)
    if wanted <= {term_variables(terms[j], scope) for j in found}:
        return found
    # The data may hold the slope under a second name, centred or in other units.
    effects = chain.from_iterable(random.Z.T for random in design.random)
    copies = [j + design.intercept for effect in effects for j in counterparts(design.X, effect, True)]
    return _reading(terms, wanted | {term_variables(terms[j], scope) for j in copies}, scope)


def term_variables(term: Term, scope: Scope) -> Variables:
    return frozenset(name for factor in term for name in variables_of(scope.bind(factor)))


def _reading(terms: Sequence[Term], wanted: set[Variables], scope: Scope) -> list[int]:
    names = frozenset().union(*wanted)
    possible = names | {factor for factor in chain.from_iterable(terms) if not isinstance(factor, str)}
    return [j for j, term in enumerate(terms) if possible.issuperset(term) and term_variables(term, scope) in wanted]
