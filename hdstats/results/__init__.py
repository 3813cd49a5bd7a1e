"""Immutable results. Every pandas object that they hand out is a fresh copy."""

from hdstats.results.averaged import AveragedResult
from hdstats.results.base import Result
from hdstats.results.comparison import compare
from hdstats.results.diagnosis import Diagnosis
from hdstats.results.fdr import FDRReport
from hdstats.results.means import MarginalMeans
from hdstats.results.means_frame import MeansFrame
from hdstats.results.ordinary import OrdinaryResult
from hdstats.results.outliers import OutlierReport
from hdstats.results.path import Path
from hdstats.results.penalized import PenalizedResult
from hdstats.results.refit import Refit
from hdstats.results.sets import SetReport
from hdstats.results.validation import Validation

__all__ = [
    "AveragedResult",
    "Diagnosis",
    "FDRReport",
    "MarginalMeans",
    "MeansFrame",
    "OrdinaryResult",
    "OutlierReport",
    "Path",
    "PenalizedResult",
    "Refit",
    "Result",
    "SetReport",
    "Validation",
    "compare",
]
