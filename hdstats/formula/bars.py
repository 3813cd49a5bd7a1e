"""Random-effect terms in lme4's notation."""

from collections.abc import Sequence

from hdstats.design.messages import quote
from hdstats.formula.columns import Planner, Recipe
from hdstats.formula.encoder import RandomTerms
from hdstats.formula.expressions import Source
from hdstats.formula.syntax import Bar
from hdstats.formula.terms import Expander, Term, Terms, term_key, term_label


def check_bars(bars: Sequence[Bar], mixed: bool) -> None:
    if bars and not mixed:
        raise ValueError(
            "The formula has a random effect, written with |, which this model does not take. "
            "Use hd.lmm, or remove the term."
        )
    if mixed and not bars:
        raise ValueError(
            "A mixed model needs a random effect, such as + (1 | subject). Add one, or use hd.lm or hd.glm."
        )


def grouping_factor(bars: Sequence[Bar], expander: Expander) -> Term:
    """The one factor that all the bars group by; empty if there are no bars."""
    groups: Terms = {}
    for bar in bars:
        terms = expander.terms(bar.group, intercept=False)
        if not terms or () in terms:
            raise ValueError("The right of a bar must name the grouping column, as in (1 | subject).")
        for term in terms:
            groups.setdefault(term_key(term), term)
    if len(groups) > 1:
        raise ValueError(
            f"The formula has {len(groups)} grouping factors ({quote(map(term_label, groups.values()))}), "
            "but only one is supported. Keep one, and enter the others as fixed effects. "
            "(1 | a/b) stands for two, a and a:b; (1 | a:b) is one."
        )
    return next(iter(groups.values()), ())


def random_terms(
    bars: Sequence[Bar], effects: Sequence[list[Term]], group: tuple[Source, ...], planner: Planner
) -> RandomTerms:
    """Each bar is coded on its own, and is one block, or with ``||`` one block for each column."""
    recipes: list[Recipe] = []
    names: list[str] = []
    blocks: list[tuple[int, ...]] = []
    for bar, terms in zip(bars, effects, strict=True):
        layout = planner.layout(terms)
        if not layout.names:
            raise ValueError("A bar such as (0 | g) has no random effect. Write (1 | g), or add a slope.")
        positions = range(len(names), len(names) + len(layout.names))
        blocks += [tuple(positions)] if bar.correlated else zip(positions)
        recipes += layout.recipes
        names += layout.names
    return RandomTerms(group, recipes, tuple(names), tuple(blocks))
