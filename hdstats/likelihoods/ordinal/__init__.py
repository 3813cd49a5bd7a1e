"""Cumulative link models, with and without random effects."""
