"""Paths and ordinary fits, on arrays alone."""
