"""What a summary says of random effects, and of a fit that failed."""

from itertools import compress

import numpy as np

from hdstats.engine import Fit
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Table, listing, random_effects_table
from hdstats.results.fitted import FittedModel


def describe_effects(fitted: FittedModel) -> tuple[list[tuple[str, str]], list[Table], list[str]]:
    """Their facts, tables and notes."""
    design, covariances = fitted.design, fitted.predictor.cov_re
    facts = [
        (f"{'Subjects' if f == design.subject_position else 'Levels'} ({random.factor})", str(len(random.levels)))
        for f, random in enumerate(design.random)
    ]
    errors = [None] * (len(facts) - 1) + [fitted.effect_scale if fitted.family.is_linear else None]
    tables = list(map(random_effects_table, covariances, covariances.values(), errors))
    notes = [
        f"The random-effects covariance{f' of {factor}' if len(facts) > 1 else ''} is on the boundary (singular): "
        "a variance is estimated as 0, or a correlation as -1 or 1."
        for factor in compress(covariances, fitted.mixed.cleaned(fitted.fit.nuisance)[1])
    ]
    return facts, tables, notes


def describe_failure(bound: BoundModel, fit: Fit) -> str:
    diverging = [bound.design.names[j] for j in bound.likelihood.diverging(fit.unshrunk)] if fit.separated else []
    if not diverging and bound.likelihood.runs_away(fit.nuisance):
        widest = max(FittedModel(bound, fit, 1.0).predictor.effects, key=lambda each: np.ptp(np.asarray(each.values)))
        return (
            f"The variance of {widest.factor!r} cannot be identified, so the fit has not converged: its random effects "
            "and these columns together separate the outcomes, and the estimates grow without limit. Use fewer terms, "
            "or penalty='lasso'."
        )
    if fit.separated:
        culprits = listing([name for name in diverging if name != "Intercept"] or diverging or ["imputed values"])
        return (
            f"The outcomes are perfectly separated by {culprits}, so the fit has not converged: "
            "the estimates grow without limit and have no tests. penalty='lasso' keeps penalized ones finite."
        )
    return (
        f"The fit did not converge{f' at lambda {fit.lam:.4g}' if fit.lam else ''} (KKT violation "
        f"{fit.violation:.2g}), so its estimates cannot be trusted. It may have too many columns in use."
    )
