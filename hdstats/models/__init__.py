"""One thin class for each model, from arrays, and one function that builds it from a formula."""

from hdstats.models.arrays import GLM, GLMM, LM, LMM
from hdstats.models.base import Model
from hdstats.models.formulas import glm, glmm, lm, lmm

__all__ = ["GLM", "GLMM", "LM", "LMM", "Model", "glm", "glmm", "lm", "lmm"]
