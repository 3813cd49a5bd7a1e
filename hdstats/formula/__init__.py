"""Designs from formulas. This is the only package that imports formulaic."""

from hdstats.formula.build import design_from_formula

__all__ = ["design_from_formula"]
