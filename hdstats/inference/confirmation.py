"""Checks EBIC's choice by a test that holds in small samples and under a wrong covariance.

EBIC takes a gain in 2 llf for a chi-squared. With few subjects it is larger, and so it is if the errors are serially
correlated or have an omitted slope; noise then wins. So the winner must also beat every smaller model that it holds
on the path, by a corrected gain of 2, and 2 gamma log p for each further candidate. The best of p unrelated columns
gains that much less than once in ten.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdstats._typing import Floats
from hdstats.inference.directions import SharedDirections
from hdstats.inference.wald import WaldTests
from hdstats.tuning import EBIC, Choice, LikelihoodCriterion, RefitCache, best_position

_UNCONFIRMED = (
    "A larger model had a better {}, but was passed over: its gain is within what noise gives, once the test "
    "allows for few subjects and for a wrong covariance."
)


def confirmed_choice(rule: LikelihoodCriterion, refits: RefitCache) -> Choice:
    """Only EBIC claims to keep out noise, so the other criteria's choices stand."""
    scores = rule.scores(refits)
    confirmed = confirmed_scores(rule, refits) if isinstance(rule, EBIC) else scores
    choice = rule.choose_by(refits, confirmed)
    if scores.min() < confirmed.min():
        return replace(choice, notes=(*choice.notes, _UNCONFIRMED.format(rule.name)))
    return choice


def confirmed_scores(rule: EBIC, refits: RefitCache, margin: float = 0, barred: Sequence[int] = ()) -> Floats:
    """The rule's scores, but infinite for each model that would win and is not confirmed with this margin, and
    at the positions that are `barred`.
    """
    problem, scores = refits.problem, rule.scores(refits)
    scores[list(barred)] = np.inf
    if not (rule.refit and problem.penalty.selects) or problem.likelihood.tests.bounds_residuals:
        return scores  # a robust loss measures all its models by one pilot scale
    cost = 2 * rule.gamma * np.log(max(problem.n_candidates, 1))
    while np.isfinite(scores[position := best_position(refits, scores)]):
        support = refits.supports[position]
        if (key := support.tobytes()) not in refits.corrected_gains:
            refits.corrected_gains[key] = _corrected_gains(refits, position)
        gains, sizes = refits.corrected_gains[key]
        if np.all(gains > 2 + cost * sizes + margin):
            break
        scores[[np.array_equal(each, support) for each in refits.supports]] = np.inf
    return scores


def _corrected_gains(refits: RefitCache, position: int) -> tuple[Floats, Floats]:
    """Over each smaller model that this one holds: its corrected gain, and the number of candidates added.

    A group pays 2 for each column after its first, as under AIC.
    """
    problem, support = refits.problem, refits.supports[position]
    eligible = refits.supports[: refits.n_eligible]
    smaller = {each.tobytes(): at for at, each in enumerate(eligible) if len(each) < len(support)}
    held = [at for at in smaller.values() if np.isin(refits.supports[at], support).all()]
    likelihood = problem.likelihood.singly_imputed()
    tests, columns = likelihood.tests, problem.with_unpenalized(support)
    by_wald = tests.statistic == "wald"
    estimate = tests.finite_estimate(columns, likelihood.best_method if by_wald else "ml") if held else None
    if estimate is None or estimate.uncertainty is None or not estimate.fit.converged or estimate.scale == 0:
        return np.empty(0), np.empty(0)
    resemblance = SharedDirections(problem, estimate.fit.nuisance).of(columns)
    robust = WaldTests(likelihood, estimate, tests.cov_type("CR2"), resemblance=resemblance).each()
    covariance, own = estimate.uncertainty.covariance, refits.at(position)
    if estimate.uncertainty.shortfall is not None:
        covariance = covariance + estimate.uncertainty.shortfall
    gains, sizes = [], []
    for at in held:
        added = np.isin(columns, support) & ~np.isin(columns, refits.supports[at])
        added &= np.isfinite(robust.standard_errors)
        if not added.any():
            continue
        if by_wald:
            errors = np.sqrt(np.diag(covariance)[added])
            t = estimate.fit.coefficients[added] / errors
            gain = t @ np.linalg.lstsq(covariance[np.ix_(added, added)] / np.outer(errors, errors), t)[0]
        else:
            other = refits.at(at)
            gain = max(2 * (own.likelihoods.criterion_llf - other.likelihoods.criterion_llf), 0)
        excess = np.mean(robust.standard_errors[added] ** 2 / np.diag(covariance)[added]) - 1
        k, df = added.sum(), 1 / max(float(np.mean(1 / robust.df[added])), 1e-9)
        if tests.n_separable:  # near separation the likelihood ratio has a heavy tail, like t squared
            df = min(df, max(tests.n_separable - estimate.rank, 1))
        design_effect = 1 + excess**3 / (excess**2 + 2 / df)  # shrunk by its own noise, as a right model has some
        # Bartlett's chi-squared for k times an F statistic on k and df degrees of freedom
        corrected = (df + k / 2 - 1) * np.log1p(gain / design_effect / df)
        sizes.append(problem.size(support) - problem.size(refits.supports[at]))
        gains.append(corrected - 2 * max(k - sizes[-1], 0))
    return np.array(gains), np.array(sizes)
