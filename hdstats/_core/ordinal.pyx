"""Cumulative link models, P(y <= j) = F(theta_j - eta), for categories coded 0, 1, ... that all occur."""

import numpy as np

from libc.math cimport INFINITY, M_PI, M_SQRT1_2, erfc, exp, expm1, fabs, log, sqrt
from libc.string cimport memcpy, memset

from hdstats._core.loss cimport Loss
from hdstats._core.rows cimport LARGEST_LOG, Nodes, Rows, make_room

cdef enum:
    MAX_STEPS = 200
    FAR = 26  # the normal tail beyond is below 1e-148

# The thresholds around a category. Under the logit its probability is F(a) (1 - F(b)) (1 - exp(b - a)), at the upper
# and lower ones less eta; the last factor does not depend on eta.
cdef struct Category:
    double lower
    double upper
    double gap_loss  # -log of that factor
    double gap_slope  # 1 / (exp(a - b) - 1)

# The loss -log(F(a) - F(b)) of one row. Its score in eta is lower - upper, and it has the cross derivative
# -upper * lower in a and b.
cdef struct Terms:
    double loss
    double upper  # f(a) / p
    double lower  # f(b) / p
    double score
    double upper_cross  # the score's derivative in a. The two add up to the curvature in eta
    double lower_cross
    double upper_drift  # the curvature's derivative in a
    double lower_drift


cdef inline Terms logit_terms(Category category, double eta) noexcept nogil:
    cdef double a = category.upper - eta, b = category.lower - eta, loss = category.gap_loss, e, inverse
    cdef double below_a = 1, above_a = 0, below_b = 0, above_b = 1, product = 1
    if a < INFINITY:
        e = exp(-min(fabs(a), 345))
        inverse, product, loss = 1 / (1 + e), 1 + e, loss + max(-a, 0)
        below_a, above_a = (inverse if a > 0 else e * inverse), (e * inverse if a > 0 else inverse)
    if b > -INFINITY:
        e = exp(-min(fabs(b), 345))
        inverse, product, loss = 1 / (1 + e), product * (1 + e), loss + max(b, 0)
        below_b, above_b = (inverse if b > 0 else e * inverse), (e * inverse if b > 0 else inverse)
    cdef double fa = below_a * above_a, fb = below_b * above_b
    return Terms(
        loss + log(product), above_a + category.gap_slope, below_b + category.gap_slope, below_b - above_a,
        fa, fb, fa * (above_a - below_a), fb * (above_b - below_b),
    )


cdef inline Terms probit_terms(Category category, double eta) noexcept nogil:
    """Beyond FAR from the category, the loss goes on linearly."""
    cdef double near = min(max(eta, category.lower - FAR), category.upper + FAR)
    cdef double a = min(category.upper - near, 1.4 * FAR), b = max(category.lower - near, -1.4 * FAR), p
    cdef bint is_top = category.upper == INFINITY, is_bottom = category.lower == -INFINITY
    if is_top or is_bottom:
        p = erfc((b if is_top else -a) * M_SQRT1_2) / 2
    elif a + b > 0:
        p = (erfc(b * M_SQRT1_2) - erfc(a * M_SQRT1_2)) / 2
    else:
        p = (erfc(-a * M_SQRT1_2) - erfc(-b * M_SQRT1_2)) / 2
    cdef double A = 0 if is_top else exp(-a * a / 2) / (sqrt(2 * M_PI) * p)
    cdef double B = 0 if is_bottom else exp(-b * b / 2) / (sqrt(2 * M_PI) * p)
    cdef double score = B - A, by_a = A * (a - score), by_b = B * (score - b)
    return Terms(
        -log(p) - score * (eta - near), A, B, score, by_a, by_b,
        2 * score * by_a + A * (1 - a * (a + A) + B * b), 2 * score * by_b - B * (1 + b * (B - b) - A * a),
    )


cdef inline Terms row_terms(bint is_logit, Category category, double eta) noexcept nogil:
    return logit_terms(category, eta) if is_logit else probit_terms(category, eta)


cdef bint divide(const double* thresholds, Category[::1] categories) noexcept nogil:
    """False unless the thresholds increase."""
    cdef Py_ssize_t j, last = categories.shape[0] - 1
    cdef double lower, upper
    for j in range(last + 1):
        lower, upper = (thresholds[j - 1] if j else -INFINITY), (thresholds[j] if j < last else INFINITY)
        if not upper > lower:
            return False
        categories[j] = Category(lower, upper, -log(-expm1(lower - upper)), 1 / expm1(upper - lower))
    return True


def _categories(Py_ssize_t count):
    return np.zeros(count, [(name, float) for name in ("lower", "upper", "gap_loss", "gap_slope")])


def row_derivatives(str link, const double[::1] y, const double[::1] eta, const double[::1] thresholds):
    """Each row's loss; its slopes in the upper and lower thresholds, as f / p; and its score's slopes in them."""
    result = np.empty((5, y.shape[0]))
    cdef double[:, ::1] out = result
    cdef Category[::1] categories = _categories(thresholds.shape[0] + 1)
    cdef bint is_logit = link == "logit"
    cdef Terms terms
    cdef Py_ssize_t i
    if not divide(&thresholds[0], categories):
        return np.full_like(result, np.nan)
    for i in range(y.shape[0]):
        terms = row_terms(is_logit, categories[<Py_ssize_t>y[i]], eta[i])
        out[0, i], out[1, i], out[2, i] = terms.loss, terms.upper, terms.lower
        out[3, i], out[4, i] = terms.upper_cross, terms.lower_cross
    return result


cdef class OrdinalLoss(Loss):
    """The mean loss at the best thresholds for eta, which are kept relative to its weighted mean.

    With the rows' curvatures W, the tridiagonal Hessian T of the thresholds and the cross derivatives C, of which a
    row has two, the curvature is the Schur complement W - C T^-1 C'.
    """

    cdef bint is_logit
    cdef Py_ssize_t m  # thresholds
    cdef const double[::1] offset, first
    cdef const Py_ssize_t[::1] codes
    cdef Category[::1] categories
    # Those by threshold are padded at both ends, so that category j lies between entries j and j + 1.
    cdef double[::1] cuts, start, step, gradient, work
    cdef double[:, ::1] cross, frozen_cross, band, frozen_band

    def __init__(self, y, weights, offset, str link, thresholds):
        Loss.__init__(self, y, weights)
        self.quadratic, self.is_logit, self.m = False, link == "logit", len(thresholds)
        self.offset, self.first, self.codes = offset, np.pad(thresholds, 1), y.astype(np.intp)
        self.categories, self.cuts = _categories(self.m + 1), np.pad(thresholds, 1)
        self.start, self.step, self.gradient, self.work = np.zeros((4, self.m + 2))
        self.cross, self.frozen_cross = np.zeros((2, self.n, 2))
        self.band, self.frozen_band = np.zeros((2, self.m + 2, 2))

    @property
    def thresholds(self):
        return np.array(self.cuts[1:self.m + 1])

    def at(self, const double[::1] eta):
        cdef double[::1] residual = np.empty(self.n)
        return self.evaluate(&eta[0], &residual[0])

    cdef double score(self, const double* eta, double centre, double* residual) noexcept nogil:
        """The total loss at the present thresholds, with its negative gradient in them and T = L D L' in `band`."""
        cdef Py_ssize_t i, j
        cdef double total = 0, w, both, pivot
        cdef Terms terms
        if not divide(&self.cuts[1], self.categories):
            return INFINITY
        memset(&self.gradient[0], 0, (self.m + 2) * sizeof(double))
        memset(&self.band[0, 0], 0, 2 * (self.m + 2) * sizeof(double))
        for i in range(self.n):
            j, w = self.codes[i], self.weights[i]
            terms = row_terms(self.is_logit, self.categories[j], eta[i] - centre + self.offset[i])
            total, residual[i] = total + w * terms.loss, w * terms.score
            self.cross[i, 0], self.cross[i, 1] = w * terms.lower_cross, w * terms.upper_cross
            both = self.categories[j].gap_slope
            both = w * (both * (1 + both) if self.is_logit else terms.upper * terms.lower)
            self.gradient[j] -= w * terms.lower
            self.gradient[j + 1] += w * terms.upper
            self.band[j, 0] += self.cross[i, 0] + both
            self.band[j + 1, 0] += self.cross[i, 1] + both
            self.band[j + 1, 1] -= both
        for j in range(1, self.m + 1):
            pivot = self.band[j, 0]
            if j > 1:
                self.band[j, 1] /= self.band[j - 1, 0]
                pivot -= self.band[j, 1] * self.band[j, 1] * self.band[j - 1, 0]
            self.band[j, 0] = max(pivot, 1e-14 * self.band[j, 0] + 1e-30)
        return total

    cdef void solve(self, const double[:, ::1] band, double* x) noexcept nogil:
        """x = T^-1 x"""
        cdef Py_ssize_t j
        x[0] = x[self.m + 1] = 0
        for j in range(2, self.m + 1):
            x[j] -= band[j, 1] * x[j - 1]
        for j in range(self.m, 0, -1):
            x[j] = x[j] / band[j, 0] - band[j + 1, 1] * x[j + 1]

    cdef double evaluate(self, const double* eta, double* residual) noexcept nogil:
        """Newton's method from the last thresholds. Its last step is so short that it can be taken to first order."""
        cdef Py_ssize_t i, j
        cdef double centre = 0, squares = 0, value, before, length, gain, fraction, size
        for i in range(self.n):
            centre += self.weights[i] * eta[i]
        centre /= self.n
        value = self.score(eta, centre, residual)
        for _ in range(MAX_STEPS):
            if not value < 1e100:
                break
            memcpy(&self.step[0], &self.gradient[0], (self.m + 2) * sizeof(double))
            self.solve(self.band, &self.step[0])
            length, gain = 0, 0
            for j in range(1, self.m + 1):
                length, gain = max(length, fabs(self.step[j])), gain + self.step[j] * self.gradient[j]
            if gain < 1e-24 * self.n and length > 1e-7:  # a threshold between separated categories may lie anywhere
                memset(&self.step[0], 0, (self.m + 2) * sizeof(double))
                length = 0
            if length <= 1e-7:
                for j in range(1, self.m + 1):
                    self.cuts[j] += self.step[j]
                for i in range(self.n):
                    j = self.codes[i]
                    residual[i] += self.cross[i, 0] * self.step[j] + self.cross[i, 1] * self.step[j + 1]
                    size = self.weights[i] + fabs(residual[i])
                    size += (self.cross[i, 0] + self.cross[i, 1]) * (fabs(eta[i]) + fabs(self.offset[i]))
                    squares += size * size
                self.value_size, self.residual_size = 4 * (1 + value / self.n), sqrt(squares / self.n)
                return (value - gain / 2) / self.n
            memcpy(&self.start[0], &self.cuts[0], (self.m + 2) * sizeof(double))
            before, fraction = value, min(1, 8 / length)
            while True:
                for j in range(1, self.m + 1):
                    self.cuts[j] = self.start[j] + fraction * self.step[j]
                value = self.score(eta, centre, residual)
                if value <= before + 1e-12 * (before + 1) or not fraction > 1e-40:
                    break
                fraction /= 2
        memcpy(&self.cuts[0], &self.first[0], (self.m + 2) * sizeof(double))
        memset(residual, 0, self.n * sizeof(double))
        return INFINITY

    cdef void freeze_curvature(self) noexcept nogil:
        memcpy(&self.frozen_cross[0, 0], &self.cross[0, 0], 2 * self.n * sizeof(double))
        memcpy(&self.frozen_band[0, 0], &self.band[0, 0], 2 * (self.m + 2) * sizeof(double))

    cdef void apply_curvature(self, const double* x, double* out) noexcept nogil:
        cdef const double* cross = &self.frozen_cross[0, 0]
        cdef const Py_ssize_t* codes = &self.codes[0]
        cdef double* work = &self.work[0]
        cdef Py_ssize_t i
        memset(work, 0, (self.m + 2) * sizeof(double))
        for i in range(self.n):
            work[codes[i]] += cross[2 * i] * x[i]
            work[codes[i] + 1] += cross[2 * i + 1] * x[i]
        self.solve(self.frozen_band, work)
        for i in range(self.n):
            out[i] = cross[2 * i] * (x[i] - work[codes[i]]) + cross[2 * i + 1] * (x[i] - work[codes[i] + 1])


cdef class OrdinalRows(Rows):
    """A row's parameter is its upper threshold. D is the observed information, as in R's ordinal."""

    cdef bint is_logit
    cdef Category[::1] categories

    def __init__(self, y, weights, offset, str link, thresholds):
        Rows.__init__(self, y, weights, offset)
        self.is_logit, self.is_observed, self.has_parameter = link == "logit", True, True
        self.categories = _categories(len(thresholds) + 1)
        self.set_thresholds(thresholds)

    def set_thresholds(self, const double[::1] thresholds):
        """Unless they increase, the loss is infinite."""
        self.saturated = 0 if divide(&thresholds[0], self.categories) else -INFINITY

    cdef void score(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double w
        cdef Terms terms
        for i in range(self.n):
            w, terms = self.weights[i], row_terms(self.is_logit, self.categories[<int>self.y[i]], self.predictor[i])
            self.losses[i], self.scores[i] = w * terms.loss, w * terms.score
            self.information[i] = self.curvatures[i] = w * max(terms.upper_cross + terms.lower_cross, 0)
            self.drifts[i] = -w * (terms.upper_drift + terms.lower_drift)
            self.loss_slopes[i], self.score_slopes[i] = -w * terms.upper, w * terms.upper_cross
            self.information_slopes[i] = w * terms.upper_drift

    cdef void add_to(
        self, Nodes* nodes, Py_ssize_t i, double va, double vb, double* scores, double* loss_slopes
    ) noexcept nogil:
        cdef Category category = self.categories[<int>self.y[i]]
        cdef Py_ssize_t j, k, points = nodes.points
        cdef double w = self.weights[i], centre = self.predictor[i], at_mode = self.losses[i]
        cdef double a = category.upper - centre, b = category.lower - centre, high, low, above, below, inverse
        cdef double bound = max(-a, 0) + max(b, 0) + (fabs(va) + fabs(vb)) * nodes.reach + 2
        cdef double* logs = nodes.logs
        cdef double* products = nodes.products
        cdef double* powers = nodes.powers
        cdef Terms terms
        if not self.is_logit or w != 1 or bound > LARGEST_LOG:
            for k in range(nodes.count):
                terms = row_terms(self.is_logit, category, centre + va * nodes.ta[k] + vb * nodes.tb[k])
                logs[k] += at_mode - w * terms.loss
                scores[k], loss_slopes[k] = w * terms.score, -w * terms.upper
            return
        # F(a) (1 - F(b)) needs no logarithm, and the odds factorize by axis. The nodes are symmetric about 0.
        make_room(nodes, bound)
        for k in range(points):
            powers[k] = exp(va * nodes.ta[k])
        for j in range(nodes.count // points):
            high, low = exp(vb * nodes.tb[j * points] - a), exp(b - vb * nodes.tb[j * points])
            for k in range(points):
                above, below = 1 + high * powers[k], 1 + low * powers[points - 1 - k]
                inverse = 1 / (above * below)
                products[j * points + k] *= above * below
                scores[j * points + k] = (below - above) * inverse
                loss_slopes[j * points + k] = (1 - above) * below * inverse - category.gap_slope
        for k in range(nodes.count):
            logs[k] += at_mode - category.gap_loss
