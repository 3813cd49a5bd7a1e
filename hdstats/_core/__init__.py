"""The compiled solver. It sees standardized columns and plain arrays, never names or units."""

from hdstats._core.crossed import CrossedLoss
from hdstats._core.dense import DenseMatrix
from hdstats._core.effects import EffectsFactor
from hdstats._core.glm import BoundedLoss, GLMLoss
from hdstats._core.loss import Loss
from hdstats._core.matrix import Matrix
from hdstats._core.robust import CheckLoss, ScaledLoss
from hdstats._core.solver import Solver
