"""Keeps together the rows that share their candidates, where the model does not."""

from dataclasses import replace

import numpy as np

from hdstats.covariance.grouping import is_nested
from hdstats.engine.shared_rows import shared_rows
from hdstats.likelihoods.specification import BoundModel


def with_shared_rows(bound: BoundModel) -> BoundModel:
    design, sample = bound.design, bound.likelihood.sample
    is_settled = design.independent_rows or design.clusters is not None
    units = None if is_settled else shared_rows(sample.plain, np.flatnonzero(design.plain.penalty_weights))
    if units is None:
        return bound
    if (subjects := sample.covariance.subjects) is not None:
        modelled = any(is_nested(units, codes) and is_nested(codes, units) for codes, _ in sample.covariance.factors)
        if modelled or not is_nested(subjects, units):
            return bound
    note = (
        f"The {sample.nobs} rows hold only {units.max() + 1} distinct measurements of a larger number of candidates, "
        "so rows that share one are one unit for criteria, folds and tests. A random effect for these units would use "
        "the rows better. If the rows are independent replicates, pass independent_rows=True."
    )
    likelihood = bound.likelihood.on(replace(sample, clusters=units))
    return replace(bound, design=replace(design, notes=(*design.notes, note)), likelihood=likelihood)


def refuse_shared_rows(bound: BoundModel, estimator: str) -> None:
    """For an estimator that can only count every row as independent."""
    sample = with_shared_rows(bound).likelihood.sample
    if sample.clusters is not None:
        raise ValueError(
            f"The {sample.nobs} rows hold only {sample.n_units} distinct measurements of a larger number of "
            f"candidates, and {estimator} would count each row as new evidence. Keep one row for each, with its "
            "mean response, or use hd.lmm. If the rows are independent replicates, pass independent_rows=True."
        )
