"""How the information in a linear model depends on the parameters of its covariance."""

from dataclasses import dataclass

from hdstats._typing import Floats


@dataclass(frozen=True)
class VarianceDerivatives:
    """What Kenward and Roger's tests need, where the rows have the covariance V(theta) and theta has k entries.

    All is in the data's own units, and in the order of the fit's p columns. theta includes any scale.
    """

    covariance: Floats  # Phi = (X' V^-1 X)^-1, with zeros in the rows and columns of aliased coefficients
    slopes: Floats  # P_i = X' (d V^-1 / d theta_i) X, as k x p x p
    curvature: Floats  # the sum of W_ij Q_ij, where Q_ij = X' (d V^-1 / d theta_i) V (d V^-1 / d theta_j) X
    parameter_covariance: Floats  # W, that of the estimate of theta
