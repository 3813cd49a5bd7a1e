"""The mixed model for repeated measures: a linear model whose errors have a covariance over the visits."""
