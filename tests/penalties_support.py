"""The optimality conditions of block and sorted penalties, from their definitions."""

import numpy as np
from scipy import optimize
from support import penalty_slope

import hdstats as hd


def sorted_prox(z, weights):
    order, magnitudes = np.argsort(-np.abs(z)), np.empty(len(z))
    magnitudes[order] = optimize.isotonic_regression(np.abs(z[order]) - weights, increasing=False).x
    return np.sign(z) * np.maximum(magnitudes, 0)


def in_group_coordinates(case, result, groups, weights=None, standardize=True):
    """The intercept's gradient, and each group's gradient and coefficients where its norm is Euclidean."""
    gradient, metric = case.gradient_and_metric(result, weights)
    means = np.average(case.X, axis=0, weights=weights)
    centred, beta, blocks = case.X - means, result.params.to_numpy()[1:], []
    for label in np.unique(groups):
        inside = groups == label
        gram = centred[:, inside].T @ metric @ centred[:, inside] / len(centred)
        values, vectors = np.linalg.eigh(gram)
        root = vectors * np.sqrt(values) @ vectors.T if standardize else np.eye(len(gram))
        blocks.append((np.linalg.solve(root, (gradient[1:] - means * gradient[0])[inside]), root @ beta[inside]))
    return gradient[0], blocks


def group_violation(case, result, groups, group_weights=1, **options):
    intercept, blocks = in_group_coordinates(case, result, groups, **options)
    multipliers = group_weights * np.sqrt([len(beta) for _, beta in blocks])
    if isinstance(result.penalty, hd.penalties.Sorted):
        return max(abs(intercept), _sorted_violation(blocks, multipliers, result.lam * result.sequence))
    shape = {
        hd.penalties.GroupLasso: hd.penalties.Lasso(),
        hd.penalties.GroupSCAD: hd.penalties.SCAD(),
        hd.penalties.GroupMCP: hd.penalties.MCP(),
    }[type(result.penalty)]
    worst = abs(intercept)
    for (gradient, beta), multiplier in zip(blocks, multipliers, strict=True):
        t = np.linalg.norm(beta)
        slope = penalty_slope(shape, t, result.lam * multiplier)
        worst = max(worst, np.linalg.norm(gradient - slope * beta / t) if t else np.linalg.norm(gradient) - slope)
    return worst


def _sorted_violation(blocks, multipliers, sequence):
    """The residual of a proximal gradient step, in coordinates where every block has weight 1."""
    worst = max([np.linalg.norm(g) for (g, _), m in zip(blocks, multipliers, strict=True) if m == 0], default=0)
    scaled = [(g / m, beta * m) for (g, beta), m in zip(blocks, multipliers, strict=True) if m]
    lengths = np.array([np.linalg.norm(g + beta) for g, beta in scaled])
    factors = sorted_prox(lengths, sequence) / lengths
    return max(worst, *(np.linalg.norm(f * (g + beta) - beta) for f, (g, beta) in zip(factors, scaled, strict=True)))
