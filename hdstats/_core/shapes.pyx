"""Penalties as functions P(t; lam) of one magnitude t >= 0."""

from libc.math cimport INFINITY, exp, pow, sqrt

cdef double SMALLEST = 1e-150


cdef class Shape:
    """A shape that is piecewise quadratic need only define `value` and `piece`.

    `concavity` is the largest -P''. Above that curvature a coordinate's problem has one local minimum.
    Any other shape also defines `prox` and `threshold`, unless it is `local`: descended by its tangents
    alone. A `steep` shape has infinite slope at 0, so that coefficients enter and leave only by jumps.
    """

    cdef double value(self, double t, double lam) noexcept nogil:
        return 0

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        """P'(t), and a second derivative with which a quadratic equals or exceeds P on [lower, upper)."""
        return Piece(-INFINITY, INFINITY, 0, 0)

    cdef double prox(self, double z, double curvature, double lam) noexcept nogil:
        """The global minimizer over t >= 0 of curvature (t - z)^2 / 2 + P(t), for z >= 0."""
        cdef double start = 0, best = 0, lowest = 0, t, objective
        cdef Piece piece
        while start < INFINITY:
            piece = self.piece(start, lam)
            t = piece.upper  # the far end of a concave piece; its near end has been tried
            if curvature + piece.bend > 0:
                t = start + (curvature * (z - start) - piece.slope) / (curvature + piece.bend)
                t = min(max(t, start), piece.upper)
                if t < piece.upper and curvature > self.concavity:
                    return t
            objective = curvature * t * (t / 2 - z) + self.value(t, lam)
            if objective < lowest:
                best, lowest = t, objective
            start = piece.upper
        return best

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        """The largest gradient, curvature * z, at which `prox` gives 0."""
        return self.piece(0, lam).slope

    def evaluate(self, double t, double lam):
        """P(t) and P'(t)."""
        return self.value(t, lam), self.piece(t, lam).slope

    def proximal_step(self, double z, double curvature, double lam):
        """What the solver's coordinate step does to a magnitude z."""
        return self.prox(z, curvature, lam) if curvature * z > self.threshold(curvature, lam) else 0.0


cdef class ElasticNetShape(Shape):
    """lam (linear t + quadratic t^2 / 2): the lasso, ridge and all between."""

    cdef double linear, quadratic

    def __init__(self, double linear, double quadratic):
        self.linear, self.quadratic = linear, quadratic

    cdef double value(self, double t, double lam) noexcept nogil:
        return lam * t * (self.linear + self.quadratic * t / 2)

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        cdef double lower = 0 if self.linear > 0 else -INFINITY
        return Piece(lower, INFINITY, lam * (self.linear + self.quadratic * t), lam * self.quadratic)


cdef class SCADShape(Shape):
    cdef double a

    def __init__(self, double a):
        self.a, self.concavity = a, 1 / (a - 1)

    cdef double value(self, double t, double lam) noexcept nogil:
        if t <= lam:
            return lam * t
        t = min(t, self.a * lam)
        return (2 * self.a * lam * t - t * t - lam * lam) / (2 * (self.a - 1))

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        if t < lam:
            return Piece(0, lam, lam, 0)
        if t < self.a * lam:
            return Piece(lam, self.a * lam, (self.a * lam - t) / (self.a - 1), -1 / (self.a - 1))
        return Piece(self.a * lam, INFINITY, 0, 0)

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        return lam * min(1, sqrt((self.a + 1) * curvature))


cdef class MCPShape(Shape):
    cdef double a

    def __init__(self, double a):
        self.a, self.concavity = a, 1 / a

    cdef double value(self, double t, double lam) noexcept nogil:
        t = min(t, self.a * lam)
        return t * (lam - t / (2 * self.a))

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        if t < self.a * lam:
            return Piece(0, self.a * lam, lam - t / self.a, -1 / self.a)
        return Piece(self.a * lam, INFINITY, 0, 0)

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        return lam * min(1, sqrt(self.a * curvature))


cdef class L0Shape(Shape):
    """lam where t is not 0."""

    def __init__(self):
        self.concavity, self.steep = INFINITY, True

    cdef double value(self, double t, double lam) noexcept nogil:
        return lam if t > 0 else 0

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        return Piece(0, INFINITY, 0 if t > 0 else INFINITY, 0)

    cdef double prox(self, double z, double curvature, double lam) noexcept nogil:
        return z if curvature * z > self.threshold(curvature, lam) else 0

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        return sqrt(2 * curvature * lam)


cdef class SICAShape(Shape):
    """lam (a + 1) t / (a + t / unit)"""

    cdef double height, knee

    def __init__(self, double a, double unit):
        self.height, self.knee, self.concavity = (a + 1) * unit, a * unit, INFINITY

    cdef double value(self, double t, double lam) noexcept nogil:
        return lam * self.height * t / (self.knee + t)

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        return Piece(0, INFINITY, lam * self.height * self.knee / ((self.knee + t) * (self.knee + t)), 0)

    cdef double prox(self, double z, double curvature, double lam) noexcept nogil:
        # The objective's derivative is convex, so that Newton's method falls from z to its largest root.
        cdef double slope, step, t = z
        if not curvature * z > self.threshold(curvature, lam):
            return 0
        for _ in range(100):
            slope = self.piece(t, lam).slope
            step = (curvature * (t - z) + slope) / (curvature - 2 * slope / (self.knee + t))
            if not step > 1e-16 * t:
                break
            t -= step
        return max(t, 0)

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        if 2 * lam * self.height <= curvature * self.knee * self.knee:
            return lam * self.height / self.knee
        return sqrt(2 * curvature * lam * self.height) - curvature * self.knee / 2


cdef class BridgeShape(Shape):
    """lam t^q, for 0 < q < 2 other than 1."""

    cdef double q

    def __init__(self, double q):
        self.q, self.steep, self.concavity = q, q < 1, INFINITY if q < 1 else 0

    cdef double value(self, double t, double lam) noexcept nogil:
        return lam * pow(t, self.q)

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        cdef double slope = lam * self.q * pow(t, self.q - 1)
        if self.steep:
            return Piece(0, INFINITY, slope, 0)
        # Newton's quadratic, where it is close enough to P to be sure of descent.
        return Piece(t / 2, INFINITY, slope, (self.q - 1) * slope / t if t > 0 else 0)

    cdef double prox(self, double z, double curvature, double lam) noexcept nogil:
        # In u = log t the objective's derivative is convex, so that Newton's method falls to its largest root.
        cdef double slope, step, t = z
        if not curvature * z > self.threshold(curvature, lam):
            return 0
        if not self.steep:
            t = min(z, pow(curvature * z / (lam * self.q), 1 / (self.q - 1)))
        for _ in range(100):
            slope = lam * self.q * pow(t, self.q - 1)
            step = (curvature * (t - z) + slope) / (curvature * t + (self.q - 1) * slope)
            if not step > 1e-16:
                break
            t *= exp(-step)
        return t

    cdef double threshold(self, double curvature, double lam) noexcept nogil:
        if not self.steep:  # nothing is 0 but by underflow
            return lam * self.q * pow(SMALLEST, self.q - 1)
        cdef double jump = pow(2 * lam * (1 - self.q) / curvature, 1 / (2 - self.q))
        return curvature * jump * (2 - self.q) / (2 - 2 * self.q)


cdef class PythonShape(Shape):
    """A concave P, given as two Python functions of (t, lam). The solver follows its tangents downhill."""

    cdef object value_function, slope_function

    def __init__(self, value, slope):
        self.value_function, self.slope_function, self.concavity = value, slope, INFINITY
        self.local = True

    cdef double value(self, double t, double lam) noexcept nogil:
        with gil:
            return self.value_function(t, lam)

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        with gil:
            return Piece(0, INFINITY, self.slope_function(t, lam), 0)
