"""Gaussian graphical models."""
