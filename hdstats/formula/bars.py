"""Random-effect terms in lme4's notation."""

from collections.abc import Sequence

from hdstats.formula.columns import Planner, Recipe
from hdstats.formula.encoder import RandomTerms
from hdstats.formula.expressions import Source
from hdstats.formula.syntax import Bar
from hdstats.formula.terms import Expander, Term, Terms, term_key


def check_bars(bars: Sequence[Bar], mixed: bool | None) -> None:
    """None allows random effects, without asking for them."""
    if mixed is None and any(bar.structure for bar in bars):
        raise ValueError("A residual covariance is for hd.lmm. This model takes random effects, such as (1 | subject).")
    if bars and mixed is False:
        raise ValueError(
            "The formula has a random effect or a covariance, written with |, which this model does not take. "
            "Use hd.lmm or hd.glmm, or remove the term."
        )
    if mixed and not bars:
        raise ValueError(
            "A mixed model needs a random effect, such as + (1 | subject), or a residual covariance, such as "
            "+ us(visit | subject); the others are cs, csh, ar1, ar1h, toep, toeph, ad, adh and sp_exp. Add one, or "
            "use hd.lm or hd.glm."
        )


def grouping_factors(bars: Sequence[Bar], expander: Expander) -> dict[Term, list[int]]:
    """Each factor, with the positions of the bars that group by it. ``a/b`` stands for ``a`` and ``a:b``."""
    groups: Terms = {}
    positions: dict[Term, list[int]] = {}
    for position, bar in enumerate(bars):
        terms = expander.terms(bar.group, intercept=False)
        if not terms or () in terms:
            raise ValueError("The right of a bar must name the grouping column, as in (1 | subject).")
        for term in terms:
            positions.setdefault(groups.setdefault(term_key(term), term), []).append(position)
    return positions


def random_terms(bars: Sequence[tuple[Bar, list[Term]]], group: tuple[Source, ...], planner: Planner) -> RandomTerms:
    """Each bar is coded on its own, and is one block, or with ``||`` one block for each column."""
    recipes: list[Recipe] = []
    names: list[str] = []
    blocks: list[tuple[int, ...]] = []
    for bar, terms in bars:
        layout = planner.layout(terms)
        if not layout.names:
            raise ValueError("A bar such as (0 | g) has no random effect. Write (1 | g), or add a slope.")
        positions = range(len(names), len(names) + len(layout.names))
        blocks += [tuple(positions)] if bar.correlated else zip(positions)
        recipes += layout.recipes
        names += layout.names
    return RandomTerms(group, recipes, tuple(names), tuple(blocks))
