"""Multinomial logit models, whose columns are selected for all classes together."""
