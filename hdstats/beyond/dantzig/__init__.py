"""Dantzig selectors."""
