"""A fitted residual covariance, as a matrix, in a summary, and with intervals."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from hdstats._typing import Floats
from hdstats.covariance.repeated import RepeatedMeasures
from hdstats.engine import Estimate, Fit
from hdstats.likelihoods.gaussian.correlated import parameter_spread
from hdstats.likelihoods.mmrm.likelihood import Repeated
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Table, frame_table, random_effects_table

_MOST_SHOWN = 12  # visits
_DIFFERENCE = 1e-6


def residual_covariances(bound: BoundModel, fit: Fit, scale: float) -> dict[str, pd.DataFrame]:
    """By arm, or under "" if all share one. Under sp_exp it is that of two times one unit apart, as in R's mmrm."""
    covariance, residual, theta = bound.likelihood.sample.covariance, bound.design.residual, fit.nuisance.theta
    assert residual is not None
    assert isinstance(covariance, RepeatedMeasures)
    labels = list(residual.visits or ("0", "1"))
    matrices = covariance.visit_matrices(theta, len(labels)) * scale / covariance.unit(theta)
    return {arm: pd.DataFrame(each, labels, labels) for arm, each in zip(residual.arms or [""], matrices, strict=True)}


def residual_tables(bound: BoundModel, fit: Fit, scale: float) -> list[Table]:
    covariance, residual = bound.likelihood.sample.covariance, bound.design.residual
    if residual is None or not isinstance(covariance, RepeatedMeasures):
        return []
    matrices, title = residual_covariances(bound, fit, scale), f"Errors, {residual.term}"
    if covariance.structure.is_continuous:
        ranges = covariance.structure.range(covariance.by_arm(fit.nuisance.theta))[:, 0]
        sds = np.sqrt([each.iloc[0, 0] for each in matrices.values()])
        return [
            frame_table(title, pd.DataFrame({"SD": sds, "Time to correlation 0.5": ranges * np.log(2)}, list(matrices)))
        ]
    tables = []
    for arm, matrix in matrices.items():
        table = random_effects_table("", matrix.iloc[:_MOST_SHOWN, :_MOST_SHOWN], None)
        shown = f", the first {_MOST_SHOWN} visits" if len(matrix) > _MOST_SHOWN else ""
        header = [name.removeprefix("Corr. ") for name in table.header]
        tables.append(Table(f"{title}{arm and f' in {arm}'}: SDs and correlations{shown}", header, table.rows))
    return tables


def wald_limits(bound: BoundModel, estimate: Estimate, alpha: float) -> dict[str, tuple[float, float, float]]:
    """Each standard deviation and correlation that the model estimates, with its limits by the delta method."""
    likelihood, design, theta = bound.likelihood, bound.design, estimate.fit.nuisance.theta
    assert isinstance(likelihood, Repeated)
    covariance, residual = likelihood.covariance, design.residual
    assert residual is not None
    structure, visits = covariance.structure, residual.visits or ("0", "1")
    steps = range(1, len(visits))
    pairs = {
        "us": list(combinations(range(len(visits)), 2)),
        "toep": [(0, step) for step in steps],
        "ad": [(step - 1, step) for step in steps],
        "sp_exp": [],
    }.get(structure.kind, [(0, 1)])

    def transformed(at: Floats) -> dict[str, float]:
        values: dict[str, float] = {}
        unit = estimate.scale / covariance.unit(theta)
        loadings = covariance.effects.loadings(at[covariance.n_residual :])
        for random, grouping, loading in zip(design.random, covariance.groupings, loadings, strict=False):
            free = [pair for pair in combinations(range(len(loading)), 2) if grouping.pattern[pair] >= 0]
            values |= _named(random.factor, unit * loading @ loading.T, random.names, len(loading), free)
        for k, matrix in enumerate(covariance.visit_matrices(at, len(visits))):
            owner = f"Residual in {residual.arms[k]}" if residual.arms else "Residual"
            values |= _named(owner, unit * matrix, visits, structure.n_scales, pairs)
            if structure.is_continuous:  # the correlation one unit apart may round to 0 or to 1
                time = structure.range(covariance.by_arm(at))[k, 0] * np.log(2)
                values[f"{owner}: time to correlation 0.5"] = np.log(time)
        return values

    spread, values = parameter_spread(likelihood.tests.at_estimate(estimate)[0].second_order[0]), transformed(theta)
    step = _DIFFERENCE / np.linalg.norm(spread, axis=0)
    moved = np.array([list(transformed(theta + move).values()) for move in (spread * step).T])
    margins = -special.ndtri(alpha / 2) * np.linalg.norm((moved - list(values.values())) / step[:, None], axis=0)
    rows = {}
    for (name, value), margin in zip(values.items(), margins, strict=True):
        with np.errstate(over="ignore"):
            middle, lower, upper = (np.tanh if ": correlation(" in name else np.exp)(
                value + margin * np.array([0, -1, 1])
            )
        rows[name] = middle, lower, upper
    return rows


def _named(
    owner: str, matrix: Floats, names: Sequence[str], n_sds: int, pairs: list[tuple[int, int]]
) -> dict[str, float]:
    """The logs of the first SDs, and Fisher's z of some correlations."""
    sds = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    z = np.arctanh(np.clip(matrix / np.outer(sds, sds), -1 + 1e-15, 1 - 1e-15))
    labels = [f"({name})" for name in names] if n_sds == len(names) else [""]
    values = {f"{owner}: SD{label}": np.log(sd) for label, sd in zip(labels, sds, strict=False)}
    return values | {f"{owner}: correlation({names[a]}, {names[b]})": z[a, b] for a, b in pairs}
