"""Simulated studies whose true coefficients are known. Each function returns a `Simulation`."""

from hdstats.simulate.base import Simulation
from hdstats.simulate.designs import genes_and_labs, published, regression, trial
from hdstats.simulate.pilot import from_design

__all__ = ["Simulation", "from_design", "genes_and_labs", "published", "regression", "trial"]
