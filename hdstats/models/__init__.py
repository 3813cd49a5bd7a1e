"""One thin class for each model, from arrays, and one function that builds it from a formula."""

from hdstats.models.arrays import GLM, GLMM, LM, LMM
from hdstats.models.base import BaseModel, Model, Penalized
from hdstats.models.formulas import callers_variables, glm, glmm, lm, lmm
from hdstats.models.multinomial import Multinomial, multinomial
from hdstats.models.options import DataOptions, checked
from hdstats.models.ordinal import Ordinal, ordinal
from hdstats.models.survival import Cox, cox
from hdstats.models.units import refuse_shared_rows

__all__ = [
    "GLM",
    "GLMM",
    "LM",
    "LMM",
    "Cox",
    "Model",
    "Multinomial",
    "Ordinal",
    "cox",
    "glm",
    "glmm",
    "lm",
    "lmm",
    "multinomial",
    "ordinal",
]
