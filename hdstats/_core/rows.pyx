"""The rows' losses in a mixed model, given their random effects, with the derivatives that integration needs."""

import numpy as np

from hdstats._core.glm import DISTRIBUTIONS, LINKS

from libc.math cimport exp, expm1, fabs, log1p

from hdstats._core.family cimport BINOMIAL, LOG, LOGIT, POISSON, PROBIT, TINY
from hdstats._core.family cimport Distribution, Link, Mean, Row, invert_link, saturated_loss, score_row

cdef enum:
    SHARPNESS = 20  # a sharper corner would need more points than quadrature has


cdef class Rows:
    """With the weighted loss h of each row's `predictor`, the `scores` are -h' and the `curvatures` h''.

    `information` is the D of Laplace's determinant, which is h'' if `is_observed`; the `drifts` are D'. If each row
    `has_parameter`, the slopes are the derivatives in that. `unit` is the mean weight.
    """

    def __init__(self, y, weights, offset):
        self.y, self.weights, self.offset, self.n, self.unit = y, weights, offset, len(y), np.mean(weights)
        self.predictor, self.losses, self.scores, self.curvatures, self.information, self.drifts = np.empty((6, self.n))
        self.loss_slopes, self.score_slopes, self.information_slopes = np.empty((3, self.n))

    cdef void score(self) noexcept nogil:
        """Fill in all that depends on `predictor`."""

    cdef void add_to(
        self, Nodes* nodes, Py_ssize_t i, double va, double vb, double* scores, double* loss_slopes
    ) noexcept nogil:
        """Multiply row i's likelihood into the nodes, where its predictor has moved by v't, and score it there."""


cdef inline Mean capped_risk(double eta) noexcept nogil:
    """min(exp(eta), 1) with its corner rounded: (1 + exp(-k eta))^(-1/k). It is log-concave, and so is 1 less it."""
    cdef double e, log_mu, mu
    if eta < -2:
        return invert_link(LOG, eta)
    e = max(exp(-SHARPNESS * fabs(eta)), TINY)
    log_mu = min(eta, 0) - log1p(e) / SHARPNESS
    mu = exp(log_mu)
    return Mean(mu, -expm1(log_mu), mu * (1 if eta < 0 else e) / (1 + e))


cdef class FamilyRows(Rows):
    """Binomial rows or counts. D is Fisher's information, as in lme4.

    Normal effects give every row some chance of passing any limit, so under the log link a risk stops at 1.
    """

    cdef Distribution distribution
    cdef Link link
    cdef bint is_capped
    cdef double alpha

    def __init__(self, y, weights, offset, str distribution, str link, double alpha):
        Rows.__init__(self, y, weights, offset)
        self.distribution, self.link = DISTRIBUTIONS.index(distribution), LINKS.index(link)
        self.is_observed = self.link == LOGIT or self.distribution == POISSON
        self.is_capped = self.link == LOG and self.distribution == BINOMIAL
        self.set_alpha(alpha)

    def set_alpha(self, double alpha):
        self.alpha = alpha
        self.saturated = saturated_loss(self.distribution, alpha, self.n, &self.y[0], &self.weights[0])

    cdef void score(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double eta, ratio, bend, growth
        cdef Mean mean
        cdef Row row
        for i in range(self.n):
            eta = self.predictor[i]
            mean = capped_risk(eta) if self.is_capped else invert_link(self.link, eta)
            row = score_row(self.distribution, self.alpha, self.y[i], mean)
            ratio = mean.slope / row.variance
            # The derivatives in eta of the logs of the mean's slope, and of the variance.
            if self.is_capped:
                bend = 1 - (SHARPNESS + 1) * (1 - mean.slope / mean.mu)
            elif self.link == LOG or self.link == LOGIT:
                bend = 1 if self.link == LOG else mean.rest - mean.mu
            else:
                bend = -eta if self.link == PROBIT else 1 - min(exp(eta), 345)
            growth = ratio * (mean.rest - mean.mu if self.distribution == BINOMIAL else 1 + 2 * self.alpha * mean.mu)
            self.losses[i], self.scores[i] = self.weights[i] * row.loss, self.weights[i] * ratio * row.error
            self.information[i] = self.curvatures[i] = self.weights[i] * ratio * mean.slope
            if not self.is_observed:
                self.curvatures[i] = max(self.information[i] - self.scores[i] * (bend - growth), 0)
            self.drifts[i] = self.information[i] * (2 * bend - growth)

    cdef void add_to(
        self, Nodes* nodes, Py_ssize_t i, double va, double vb, double* scores, double* loss_slopes
    ) noexcept nogil:
        cdef Py_ssize_t j, k, points = nodes.points
        cdef double y = self.y[i], w = self.weights[i], centre = self.predictor[i], at_mode = self.losses[i]
        cdef double eta, power, odds, bound = fabs(centre) + (fabs(va) + fabs(vb)) * nodes.reach + 1
        cdef double* logs = nodes.logs
        cdef double* products = nodes.products
        cdef double* powers = nodes.powers
        cdef const double* ta = nodes.ta
        cdef const double* tb = nodes.tb
        cdef Mean mean
        cdef Row row
        if self.link != LOGIT or w != 1 or bound > LARGEST_LOG:
            for k in range(nodes.count):
                eta = centre + va * ta[k] + vb * tb[k]
                mean = capped_risk(eta) if self.is_capped else invert_link(self.link, eta)
                row = score_row(self.distribution, self.alpha, y, mean)
                logs[k] += at_mode - w * row.loss
                scores[k] = w * mean.slope / row.variance * row.error if row.loss < 1e100 else 0
            return
        # One trial's likelihood is odds^y / (1 + odds). That needs no logarithm, and the odds factorize by axis.
        make_room(nodes, bound)
        for k in range(points):
            powers[k] = exp(centre + va * ta[k])
        for j in range(nodes.count // points):
            power = exp(vb * tb[j * points])
            for k in range(points):
                odds = power * powers[k]
                products[j * points + k] *= 1 + odds
                scores[j * points + k] = y - odds / (1 + odds)
        for k in range(nodes.count):
            logs[k] += at_mode + y * (centre + va * ta[k] + vb * tb[k])


cdef class GammaRows(Rows):
    """Under the log link, with the weights over the dispersion, whose log is every row's parameter.

    With r = y / mu the loss is r - 1 - log r. D is the observed information, as in glmmTMB.
    """

    cdef const double[::1] log_y
    cdef object precision

    def __init__(self, y, weights, offset, double dispersion):
        Rows.__init__(self, y, weights, offset)
        self.log_y, self.precision, self.is_observed, self.has_parameter = np.log(y), weights, True, True
        self.set_dispersion(dispersion)

    def set_dispersion(self, double dispersion):
        weights = self.precision / dispersion
        self.weights, self.unit = weights, weights.mean()

    cdef void score(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double log_ratio, error, w
        for i in range(self.n):
            log_ratio, w = self.log_y[i] - self.predictor[i], self.weights[i]
            error = expm1(log_ratio)
            self.losses[i], self.scores[i] = w * (error - log_ratio), w * error
            self.information[i] = self.curvatures[i] = w * (1 + error)
            self.drifts[i] = self.information_slopes[i] = -self.information[i]
            self.loss_slopes[i], self.score_slopes[i] = -self.losses[i], -self.scores[i]

    cdef void add_to(
        self, Nodes* nodes, Py_ssize_t i, double va, double vb, double* scores, double* loss_slopes
    ) noexcept nogil:
        cdef Py_ssize_t k
        cdef double log_ratio, error, w = self.weights[i], at_mode = self.losses[i]
        for k in range(nodes.count):
            log_ratio = min(self.log_y[i] - self.predictor[i] - va * nodes.ta[k] - vb * nodes.tb[k], 300)
            error = expm1(log_ratio)
            scores[k], loss_slopes[k] = w * error, w * (log_ratio - error)
            nodes.logs[k] += at_mode + loss_slopes[k]
