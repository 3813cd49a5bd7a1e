"""One thin class for each model, from arrays, and one function that builds it from a formula."""

from hdstats.models.arrays import GLM, LM, LMM
from hdstats.models.base import Model
from hdstats.models.formulas import glm, lm, lmm

__all__ = ["GLM", "LM", "LMM", "Model", "glm", "lm", "lmm"]
