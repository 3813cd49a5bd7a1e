# One row of a generalized linear model.

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, log, log1p, sqrt


cdef enum Distribution:
    GAUSSIAN, BINOMIAL, POISSON, GAMMA, NEGATIVE_BINOMIAL

cdef enum Link:
    IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, INVERSE, SQRT

cdef extern from *:
    const double TINY "1e-150"  # keeps the means of separated rows off the edge of their range

cdef struct Mean:
    double mu
    double rest  # 1 - mu, without cancellation
    double slope  # d mu / d eta

cdef struct Row:
    double loss  # negative log-likelihood at dispersion 1, up to a term in y alone
    double error  # y - mu
    double variance


cdef inline Mean invert_link(Link link, double eta) noexcept nogil:
    cdef double e, mu
    if link == LOGIT:
        e = max(exp(-fabs(eta)), TINY)
        mu = 1 / (1 + e)
        return Mean(mu, e * mu, e * mu * mu) if eta >= 0 else Mean(e * mu, mu, e * mu * mu)
    if link == LOG:
        mu = max(exp(eta), TINY)
        return Mean(mu, 1 - mu, mu)
    if link == PROBIT:
        eta = min(max(eta, -26), 26)
        e = exp(-eta * eta / 2) / sqrt(2 * M_PI)
        return Mean(erfc(-eta * M_SQRT1_2) / 2, erfc(eta * M_SQRT1_2) / 2, e)
    if link == CLOGLOG:
        e = min(max(exp(eta), TINY), 345)
        return Mean(-expm1(-e), exp(-e), e * exp(-e))
    if link == INVERSE:
        return Mean(1 / eta, 1 - 1 / eta, -1 / (eta * eta))
    if link == SQRT:
        return Mean(eta * fabs(eta), 1 - eta * eta, 2 * eta)
    return Mean(eta, 1 - eta, 1)


cdef inline Row score_row(Distribution distribution, double alpha, double y, Mean mean) noexcept nogil:
    """The loss is infinite where the mean is out of range."""
    cdef double mu = mean.mu, loss = 0
    if distribution == GAUSSIAN:
        return Row((y - mu) * (y - mu) / 2, y - mu, 1)
    if not 0 < mu < INFINITY or (distribution == BINOMIAL and mean.rest <= 0):
        return Row(INFINITY, 0, 1)
    if distribution == BINOMIAL:
        if y > 0:
            loss -= y * log(mu)
        if y < 1:
            loss -= (1 - y) * log(mean.rest)
        return Row(loss, y * mean.rest - (1 - y) * mu, mu * mean.rest)
    if distribution == GAMMA:
        return Row(y / mu + log(mu), y - mu, mu * mu)
    if y > 0:
        loss = -y * log(mu)
    if alpha == 0:
        return Row(loss + mu, y - mu, mu)
    return Row(loss + (y + 1 / alpha) * log1p(alpha * mu), y - mu, mu * (1 + alpha * mu))


cdef inline double saturated_loss(
    Distribution distribution, double alpha, Py_ssize_t n, const double* y, const double* weights
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += weights[i] * score_row(distribution, alpha, y[i], Mean(y[i] or TINY, (1 - y[i]) or TINY, 1)).loss
    return total
