"""What the noise lets a study tell apart: one column from another, and an effect from none."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hdstats._typing import Floats, Indices, Mask
from hdstats.diagnostics.local import LocalDesign
from hdstats.diagnostics.span import Span, squared_lengths

LEAST_CORRELATION, LIKELIHOOD_RATIO, MOST_STAND_INS = 0.5, 20, 5
_TYPICAL_COLUMNS = 200


@dataclass(frozen=True)
class StandIn:
    """Swapping `column` for `other` raises the deviance by `cost`. Their correlation is beside the rest."""

    column: int
    other: int
    correlation: float
    cost: float


def stand_ins(local: LocalDesign, support: Indices) -> list[StandIn]:
    """For each selected column, the few unselected ones that resemble it and fit about as well, the best first."""
    Z, span = local.Z, Span(local.Z[:, support])
    squares, left = _residual_squares(Z, span)
    scores, duals, found = span.residuals(local.y) @ Z, span.duals()[:, np.sort(span.kept)], []
    duals /= np.linalg.norm(duals, axis=0)  # now each is the direction that its column alone adds
    thresholds = np.maximum(left * LEAST_CORRELATION**2 / (1 - LEAST_CORRELATION**2), 1e-12 * squares) ** 0.5
    thresholds[support] = np.inf
    for column, overlaps, own in zip(support[np.sort(span.kept)], duals.T @ Z, local.y @ duals, strict=True):
        others = np.flatnonzero(np.abs(overlaps) > thresholds)
        lengths = np.sqrt(overlaps[others] ** 2 + left[others])
        gains = ((overlaps[others] * own + scores[others]) / lengths) ** 2
        costs = (own**2 - gains) / max(local.variance, 1e-12 * own**2, 1e-300)
        found += [
            StandIn(column, others[k], overlaps[others[k]] / lengths[k], costs[k])
            for k in np.argsort(costs, kind="stable")[:MOST_STAND_INS]
            if costs[k] <= 2 * np.log(LIKELIHOOD_RATIO)
        ]
    return found


def detectable_effects(local: LocalDesign, subject_level: Mask, robust: bool, alpha: float, power: float) -> Floats:
    """For each column, the coefficient at which its t-test beside the fit's columns has this power, at Bonferroni's
    level. It is infinite if those columns determine it.

    `subject_level` is indexed by the model's columns. A `robust` test takes the larger of the model's standard error
    and the jackknife's, which costs power.
    """
    sample, support = local.problem.sample, np.flatnonzero(local.coefficients(local.fit))
    span = Span(local.Z[:, support])
    squares, left = _residual_squares(local.Z, span)
    variances = np.divide(1, left, out=np.full(len(left), np.inf), where=left > 1e-12 * squares)
    variances[support[span.kept]] = squared_lengths(span.duals())[span.kept]
    effects = np.sqrt(variances * max(local.variance, 1e-300))
    used, between = local.problem.with_unpenalized(local.columns[support]), subject_level[local.columns]
    levels = [(~between, sample.nobs, len(used))]
    if sample.subjects is not None:
        levels.append((between, int(sample.subjects.max()) + 1, int(subject_level[used].sum())))
    for level, units, spent in levels:
        if (columns := np.flatnonzero(level & np.isfinite(effects))).size:
            df = max(units - spent - 1, 1)
            estimated = _mean_squares(df, 400)
            if robust:
                estimated = np.outer(estimated, np.maximum(_jackknife_ratios(local, columns, units, df), 1))
            effects[columns] *= _noncentrality(
                -special.stdtrit(df, alpha / local.problem.n_penalized / 2) * estimated**0.5, power
            )
    return effects


def _jackknife_ratios(local: LocalDesign, columns: Indices, units: int, df: int) -> Floats:
    """Quantiles of the jackknife's variance over the model's, for a typical one of these columns.

    If subjects hold shares a of a column's squared length, the jackknife has about 1 / sum(a^2) degrees of freedom,
    and the column's own leverage inflates it by sum(a^2). The model's variance accounts for part of its spread.
    """
    sample, shares = local.problem.sample, local.Z[:, columns[:: len(columns) // _TYPICAL_COLUMNS + 1]] ** 2
    shares /= shares.sum(axis=0)
    if sample.subjects is None:
        concentrations = 1 / sample.freq_weights @ shares**2
    else:
        concentrations = np.array([np.sum(np.bincount(sample.subjects, share) ** 2) for share in shares.T])
    concentration = float(np.median(concentrations))
    return units / df * (1 + concentration) * _mean_squares(1 / max(concentration - 1 / df, 1e-6), 40)


def _mean_squares(df: float, count: int) -> Floats:
    """Evenly spaced quantiles of chi^2 / df."""
    return special.chdtri(df, (np.arange(count) + 0.5) / count) / df


def _noncentrality(critical: Floats, power: float) -> float:
    """The mean at which a normal of variance 1 exceeds a random one of the critical values with this probability."""
    from scipy.optimize import brentq

    return brentq(lambda mean: special.ndtr(mean - critical).mean() - power, -40, critical.max() + 40, xtol=1e-9)


def _residual_squares(Z: Floats, span: Span) -> tuple[Floats, Floats]:
    """The columns' squared lengths, and those of what the span leaves of them."""
    squares = squared_lengths(Z)
    return squares, np.maximum(squares - squared_lengths(span.basis.T @ Z), 0)
