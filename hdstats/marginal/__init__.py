"""One model for each feature."""

from hdstats.marginal.model import Featurewise, featurewise
from hdstats.marginal.result import FeaturewiseResult

__all__ = ["Featurewise", "FeaturewiseResult", "featurewise"]
