"""Checked numbers for a model, from arrays; and the rules for rows and columns that formulas share."""

from hdstats.design.arrays import design_from_arrays
from hdstats.design.records import Design, Encoder, NewRows, RandomDesign

__all__ = ["Design", "Encoder", "NewRows", "RandomDesign", "design_from_arrays"]
