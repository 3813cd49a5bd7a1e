"""Adaptive Bayesian SLOPE: selection at a false discovery rate, among predictors with gaps."""

from hdstats.bayesian.model import ABSLOPE, abslope
from hdstats.bayesian.result import ABSLOPEResult

__all__ = ["ABSLOPE", "ABSLOPEResult", "abslope"]
