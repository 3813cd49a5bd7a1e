"""The conditions under which the lasso and SLOPE select well, checked on a given design.

Every function takes the columns as given: centre and scale them first to match a standardized fit.
Conditions come back as a `Condition`, bounds as `OracleBounds` or `BetaMin`, and properties as `PenaltyProperties`.
"""

from hdstats.diagnostics.cone import compatibility, restricted_eigenvalue
from hdstats.diagnostics.identifiability import identifiable
from hdstats.diagnostics.irrepresentability import irrepresentable, slope_irrepresentable
from hdstats.diagnostics.oracle import BetaMin, OracleBounds, beta_min, oracle_bounds
from hdstats.diagnostics.patterns import pattern_matrix, slope_dual_norm, slope_pattern
from hdstats.diagnostics.properties import PenaltyProperties, penalty_properties
from hdstats.diagnostics.records import Condition, PatternCondition

__all__ = [
    "BetaMin",
    "Condition",
    "OracleBounds",
    "PatternCondition",
    "PenaltyProperties",
    "beta_min",
    "compatibility",
    "identifiable",
    "irrepresentable",
    "oracle_bounds",
    "pattern_matrix",
    "penalty_properties",
    "restricted_eigenvalue",
    "slope_dual_norm",
    "slope_irrepresentable",
    "slope_pattern",
]
