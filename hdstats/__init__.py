"""Penalized linear, generalized linear and mixed models for data with more columns than rows."""

from importlib import import_module
from types import ModuleType

from hdstats import datasets, diagnostics, genetics, losses, penalties, plots, simulate, tuning
from hdstats.bayesian import ABSLOPE, abslope
from hdstats.beyond import Dantzig, dantzig, graphical, portfolio
from hdstats.exceptions import ConvergenceWarning
from hdstats.families import Family
from hdstats.io import load
from hdstats.mixtures import Mixture, mixture
from hdstats.models import GLM, GLMM, LM, LMM, Cox, Multinomial, Ordinal, cox, glm, glmm, lm, lmm, multinomial, ordinal
from hdstats.planning import plan
from hdstats.results import compare
from hdstats.results.likelihood_ratio import lrt

__version__ = "0.1.0"

__all__ = [
    "ABSLOPE",
    "GLM",
    "GLMM",
    "LM",
    "LMM",
    "ConvergenceWarning",
    "Cox",
    "Dantzig",
    "Family",
    "Mixture",
    "Multinomial",
    "Ordinal",
    "abslope",
    "compare",
    "cox",
    "dantzig",
    "datasets",
    "diagnostics",
    "genetics",
    "glm",
    "glmm",
    "graphical",
    "lm",
    "lmm",
    "load",
    "losses",
    "lrt",
    "mixture",
    "multinomial",
    "ordinal",
    "penalties",
    "plan",
    "plots",
    "portfolio",
    "simulate",
    "tuning",
]


def __getattr__(name: str) -> ModuleType:
    """``hd.sklearn`` loads on first use, because scikit-learn is slow to import."""
    if name == "sklearn":
        return import_module("hdstats.sklearn")
    raise AttributeError(f"module 'hdstats' has no attribute {name!r}")
