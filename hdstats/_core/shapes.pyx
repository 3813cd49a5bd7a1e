"""Penalties as functions P(t; lam) of one magnitude t >= 0."""

from libc.math cimport INFINITY, sqrt


cdef class Shape:
    """A shape that is piecewise quadratic need only define `value` and `piece`.

    `concavity` is the largest -P''. Above that curvature a coordinate's problem has one local minimum.
    """

    cdef double value(self, double t, double lam) noexcept nogil:
        return 0

    cdef Piece piece(self, double t, double lam) noexcept nogil:
        """The interval [lower, upper) around t on which P is one quadratic, with P'(t) and P''(t)."""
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
