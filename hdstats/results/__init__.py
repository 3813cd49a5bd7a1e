"""Immutable results. Every pandas object that they hand out is a fresh copy."""

from hdstats.results.base import Result
from hdstats.results.ordinary import OrdinaryResult, Refit
from hdstats.results.penalized import Path, PenalizedResult

__all__ = ["OrdinaryResult", "Path", "PenalizedResult", "Refit", "Result"]
