"""The interfaces of a model, samples of rows, and paths. It sees arrays alone."""

from hdstats.engine.df import DegreesOfFreedom
from hdstats.engine.likelihood import Likelihood, Maximum
from hdstats.engine.path import SolutionPath, solve_all, solve_down_to, solve_path
from hdstats.engine.path_solver import GRID_SIZE, PathSolver
from hdstats.engine.pooling import Pooled
from hdstats.engine.problem import NEVER_ENTERS, Problem
from hdstats.engine.quasi_newton import QuasiNewton, differenced
from hdstats.engine.records import Estimate, Fit, Likelihoods, Method, Nuisance, Sorting, Uncertainty
from hdstats.engine.sample import Sample
from hdstats.engine.strategies import path_strategy
from hdstats.engine.subspace import ColumnPool, Subspace, coordinates_of, unpenalized_solver
from hdstats.engine.tests import Kind, Sandwiches, Tests
from hdstats.engine.variance_derivatives import VarianceDerivatives
