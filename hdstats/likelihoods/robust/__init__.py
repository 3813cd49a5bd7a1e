"""Linear models with a robust loss."""
