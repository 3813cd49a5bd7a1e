"""Refuses a mixed model whose variances the data cannot tell, and says why."""

from typing import TypeVar

from hdstats._typing import Indices
from hdstats.covariance.blocking import MOST_DENSE_CELLS
from hdstats.design import Design
from hdstats.design.messages import quote
from hdstats.engine.likelihood import Likelihood
from hdstats.likelihoods.glmm.likelihood import GeneralizedMixed
from hdstats.likelihoods.glmm.quadrature import can_integrate
from hdstats.likelihoods.lmm.likelihood import Mixed
from hdstats.likelihoods.mixed import WithEffects

_MOST_POINTS = 100

Checked = TypeVar("Checked", bound=WithEffects)


def checked_effects(likelihood: Checked, design: Design) -> Checked:
    factors = quote(random.factor for random in design.random)
    widest = (likelihood.wider if isinstance(likelihood, GeneralizedMixed) else None) or likelihood
    if len(design.random) > 1 and (blocking := widest.structure.blocking).n_cells > MOST_DENSE_CELLS:
        raise ValueError(
            f"{blocking.parts[-1] - blocking.parts[0]:,} random effects of {factors} are crossed with each other. "
            f"The limit is {MOST_DENSE_CELLS**0.5:,.0f}. Drop a factor, or its random slopes."
        )
    _refuse_confounded(likelihood, design)
    if isinstance(likelihood, Mixed) and likelihood.leaves_no_error():
        raise ValueError(
            f"The random effects of {factors} fit {design.response!r} exactly, so there is no error variance. "
            "If it is measured once for each subject, keep one row for each and use hd.lm."
        )
    if isinstance(likelihood, GeneralizedMixed):
        if (position := likelihood.determined()) is not None:
            raise ValueError(
                f"{design.response!r} is the same in all rows of each level of {design.random[position].factor!r}, so "
                "the variance between levels cannot be identified: it has no upper limit. If the outcome is measured "
                "once for each subject, keep one row for each and use hd.glm."
            )
        points = likelihood.points or 1
        if points > 1 and not can_integrate(likelihood.structure):
            raise ValueError(
                f"quadrature={points} needs one grouping factor with one or two random effects, such as "
                f"(time | subject), but the model has {len(likelihood.structure.pattern)} of {factors}. "
                "Leave it out, for Laplace's approximation."
            )
        if points > _MOST_POINTS:
            raise ValueError(f"quadrature may be at most {_MOST_POINTS}, not {points}.")
    return likelihood


def _refuse_confounded(likelihood: WithEffects, design: Design) -> None:
    for random in design.random:
        if len(random.levels) == likelihood.sample.nobs and likelihood.has_own_variance:
            raise ValueError(
                f"The grouping factor {random.factor!r} has one row per subject ({len(random.levels):,} of each), so "
                "the variances between and within subjects cannot be told apart. Check that it is the right "
                "column, or fit a model without its random effects."
            )
    culprits = [design.random[position] for position in likelihood.confounded()]
    if len(culprits) > 1:
        raise ValueError(
            f"The variances of {quote(random.factor for random in culprits)} cannot be told apart: these factors "
            "group the rows in the same way, or have too few rows for their random effects. Keep one of them."
        )
    if culprits:
        raise ValueError(
            f"The variances of the error and of the random effects ({', '.join(culprits[0].names)}) of "
            f"{culprits[0].factor!r} cannot be told apart: subjects have too few rows, or a random slope does not "
            "vary within them. Use fewer random effects, or independent ones (||)."
        )


def refuse_spanned_effects(likelihood: Likelihood, design: Design, columns: Indices, remedy: str) -> None:
    """Fixed effects must not stand in for a random one."""
    if not isinstance(likelihood, WithEffects) or len(columns) < min(len(each.levels) for each in design.random):
        return
    if (position := likelihood.spanned(likelihood.pool(columns).span(columns))) is not None:
        random = design.random[position]
        raise ValueError(
            f"The {len(columns)} coefficients can fit each of the {len(random.levels)} subjects of {random.factor!r} "
            f"exactly, which leaves nothing to estimate the variance between subjects from. {remedy}"
        )
