"""scikit-learn estimators, for pipelines and searches. ``import hdstats`` does not load this package."""

from hdstats.sklearn.classifier import PenalizedClassifier
from hdstats.sklearn.regressor import PenalizedRegressor
from hdstats.sklearn.survival import PenalizedCox

__all__ = ["PenalizedClassifier", "PenalizedCox", "PenalizedRegressor"]
