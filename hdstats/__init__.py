"""Penalized linear, generalized linear and mixed models for data with more columns than rows."""

from hdstats import datasets, penalties, simulate, tuning
from hdstats.exceptions import ConvergenceWarning
from hdstats.families import Family
from hdstats.models import GLM, LM, LMM, glm, lm, lmm
from hdstats.results import compare

__version__ = "0.1.0"

__all__ = [
    "GLM",
    "LM",
    "LMM",
    "ConvergenceWarning",
    "Family",
    "compare",
    "datasets",
    "glm",
    "lm",
    "lmm",
    "penalties",
    "simulate",
    "tuning",
]
