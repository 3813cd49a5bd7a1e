"""Portfolios of least variance."""
