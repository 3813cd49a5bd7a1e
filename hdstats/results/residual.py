"""A fitted residual covariance, as a matrix and in a summary."""

import numpy as np
import pandas as pd

from hdstats.covariance.repeated import RepeatedMeasures
from hdstats.engine import Fit
from hdstats.likelihoods.specification import BoundModel
from hdstats.report import Table, frame_table, random_effects_table

_MOST_SHOWN = 12  # visits


def residual_covariances(bound: BoundModel, fit: Fit, scale: float) -> dict[str, pd.DataFrame]:
    """By arm, or under "" if all share one. Under sp_exp it is that of two times one unit apart, as in R's mmrm."""
    covariance, residual, theta = bound.likelihood.sample.covariance, bound.design.residual, fit.nuisance.theta
    if residual is None or not isinstance(covariance, RepeatedMeasures):
        raise AttributeError("Only a model with a term such as us(visit | subject) has a residual covariance.")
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
