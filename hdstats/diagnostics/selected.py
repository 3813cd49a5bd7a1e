"""The recovery conditions that bear on a fit, with its selection in the place of the truth."""

from collections.abc import Sequence

import numpy as np

from hdstats.diagnostics.cone import Cone
from hdstats.diagnostics.identifiability import CertificateSearch
from hdstats.diagnostics.irrepresentability import group_condition, pattern_condition, sign_condition
from hdstats.diagnostics.local import LocalDesign
from hdstats.diagnostics.records import Condition
from hdstats.engine import Fit

# The searches get a number of passes over the design, and not a time, so that the report is reproducible.
_STEPS, _ROUNDS = (25, 2000), (8, 60)
_CELLS_FOR_STEPS, _CELLS_FOR_ROUNDS = 1e8, 4e6


def selection_conditions(local: LocalDesign, fit: Fit, names: Sequence[str]) -> list[Condition]:
    """They are checked on the columns as the penalty sees them. A singular selection raises an error.

    Of a block of the candidates only the lasso's irrepresentable condition is checked, which is a maximum over columns.
    """
    is_whole = len(local.columns) == local.problem.n_penalized
    if not is_whole and (local.problem.groups is not None or fit.sorting is not None):
        return []
    problem, beta, weights = local.problem, local.coefficients(fit), local.problem.penalty_weights.copy()
    if fit.reweighting is not None:
        weights[:] = np.inf
        weights[fit.reweighting[0]] = fit.reweighting[1]
    if problem.groups is not None:
        return [group_condition(*local.in_group_coordinates(beta, weights[local.columns]), names)]
    scales = local.penalty_scales()
    Z = local.Z / (np.where(scales > 0, scales, np.inf) * weights[local.columns])
    if fit.sorting is None:
        sequence, first = np.ones(len(beta)), sign_condition(Z, beta, names)
    else:
        # The solver's ranks, because in the data's units the ties are lost.
        ranks = np.bincount(fit.sorting.columns, fit.sorting.ranks, len(weights))[local.columns]
        sequence, beta = fit.sorting.sequence[: len(beta)], np.sign(beta) * ranks
        first = pattern_condition(Z, beta, sequence, names)
    if not is_whole:
        return [first]
    unique = CertificateSearch(Z, beta, sequence).bracket(int(np.clip(_CELLS_FOR_STEPS / Z.size, *_STEPS)))
    cone = Cone(Z, np.flatnonzero(beta), rounds=int(np.clip(_CELLS_FOR_ROUNDS / Z.size, *_ROUNDS)))
    return [first, unique, cone.compatibility, cone.restricted_eigenvalue]
