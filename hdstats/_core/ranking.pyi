"""Sorting for the other Cython modules. It has no Python interface."""
