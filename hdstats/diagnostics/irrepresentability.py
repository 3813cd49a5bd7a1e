"""Whether shrinking the true columns' coefficients makes other columns enter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdstats._typing import Floats, Indices
from hdstats.design import quote
from hdstats.diagnostics.arguments import read_coefficients, read_design, read_weights
from hdstats.diagnostics.patterns import clusters, merged_columns, partial_sum_ratios
from hdstats.diagnostics.records import TIE, Condition, PatternCondition
from hdstats.diagnostics.span import Span


class SingularSupportError(ValueError):
    """The columns of a support are linearly dependent."""


def irrepresentable(X: Any, beta: Any) -> Condition:
    """The lasso's irrepresentable condition: the largest entry of ``|X_Sc' X_S (X_S' X_S)^-1 sign(beta_S)|``.

    Below 1, the lasso recovers the signs of large enough coefficients. Above 1 it cannot, even without noise.

    Parameters
    ----------
    X : array_like or DataFrame
    beta : array_like, Series or dict
        A coefficient for each column, or the non-zero ones by name. Only the signs matter.

    Raises
    ------
    ValueError
        If the columns of the support are linearly dependent.

    Examples
    --------
    >>> round(irrepresentable([[1, 0, 0.6], [0, 1, 0.6]], [1, 1, 0]).value, 6)
    1.2
    """
    X, names = read_design(X)
    return sign_condition(X, read_coefficients(beta, names), names)


def slope_irrepresentable(X: Any, beta: Any, weights: Any) -> PatternCondition:
    """SLOPE's irrepresentable condition: the dual norm of ``X' Z (Z'Z)^-1 w`` is at most 1.

    Z = XU merges the columns of each cluster, and w sums its weights. The norm is never below 1 unless beta is 0.
    If it is 1, SLOPE recovers the pattern without noise at a small enough lambda; otherwise it cannot.

    Parameters
    ----------
    X : array_like or DataFrame
    beta : array_like, Series or dict
        As in `irrepresentable`. Only its pattern matters, and ties must be exact.
    weights : array_like
        SLOPE's sequence, one weight for each column.

    Raises
    ------
    ValueError
        If the merged columns are linearly dependent.
    """
    X, names = read_design(X)
    return pattern_condition(X, read_coefficients(beta, names), read_weights(weights, len(names)), names)


def sign_condition(X: Floats, beta: Floats, names: Sequence[str]) -> Condition:
    support = np.flatnonzero(beta)
    gradients = _duals(X[:, support], [names[j] for j in support.tolist()]) @ np.sign(beta[support]) @ X
    value = np.abs(gradients[beta == 0]).max(initial=0)
    return Condition.below_one("irrepresentable", value, value)


def pattern_condition(X: Floats, beta: Floats, weights: Floats, names: Sequence[str]) -> PatternCondition:
    found = clusters(beta, weights)
    sets = [members for members, _ in found]
    labels = [" & ".join(names[j] for j in each.tolist()) for each in sets]
    duals = _duals(merged_columns(X, np.sign(beta), sets), labels)
    ratios = partial_sum_ratios(np.abs(duals @ np.array([taken.sum() for _, taken in found]) @ X), weights)
    value = float(ratios.max())
    holds = value <= 1 + TIE
    # The partial sums always meet at the end of a cluster. Any other meeting is a tie that noise breaks.
    with_noise = holds and int(np.sum(ratios >= 1 - TIE)) == len(found)
    return PatternCondition("SLOPE irrepresentable", value, holds, value, value, with_noise)


def group_condition(X: Floats, beta: Floats, groups: Indices, names: Sequence[str]) -> Condition:
    """For the sum of the groups' Euclidean norms, whose gradient takes the place of the signs."""
    norms = np.sqrt(np.bincount(groups, beta**2))
    support = np.flatnonzero(norms[groups])
    support = support[X[:, support].any(axis=0)]  # a group of low rank has coordinates that fit nothing
    duals = _duals(X[:, support], [names[j] for j in support.tolist()])
    gradients = duals @ (beta[support] / norms[groups[support]]) @ X
    value = np.sqrt(np.bincount(groups, gradients**2)[norms == 0].max(initial=0))
    return Condition.below_one("group irrepresentable", value, value)


def _duals(columns: Floats, labels: list[str]) -> Floats:
    span = Span(columns)
    if span.redundant.size:
        raise SingularSupportError(
            f"The support is singular: it has rank {len(span.kept)} with {len(labels)} columns or clusters, and the "
            f"others determine {quote(labels[j] for j in span.redundant.tolist())}. Set those coefficients to 0."
        )
    return span.duals()
