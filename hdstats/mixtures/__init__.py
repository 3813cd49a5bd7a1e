"""Penalized finite mixtures of Gaussian regressions."""

from hdstats.mixtures.components import CollapseError
from hdstats.mixtures.model import Mixture, mixture
from hdstats.mixtures.ordinary import MixtureRefit, OrdinaryMixture
from hdstats.mixtures.path import MixturePath
from hdstats.mixtures.penalized_result import PenalizedMixture

__all__ = ["CollapseError", "Mixture", "MixturePath", "MixtureRefit", "OrdinaryMixture", "PenalizedMixture", "mixture"]
