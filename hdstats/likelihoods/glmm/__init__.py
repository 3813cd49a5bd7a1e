"""Generalized linear mixed models."""
