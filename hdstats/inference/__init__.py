"""Tests and intervals. They see a model only through "fit these rows" and "refit these columns"."""
