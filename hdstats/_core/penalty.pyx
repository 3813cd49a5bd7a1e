"""What the solver needs of a penalty."""

from hdstats._core.working_set cimport WorkingSet


cdef class Penalty:
    """A penalty at level `lam` on blocks of columns, which enter the working set together.

    Block b holds the columns members[starts[b]:starts[b + 1]], and is unpenalized if its weight is 0.
    Its `gain` bounds its `pull` on a residual of root mean square 1. A `cautious` non-convex penalty
    does not jump between local minima, because the quadratic model has proved wrong that far away.
    """

    cdef int attach(self, WorkingSet working) except -1:
        self.working = working
        return 0

    cdef void measure(self, Py_ssize_t block) noexcept nogil:
        """Bring a block of the working set up to date with the loss's metric."""

    cdef double pull(self, Py_ssize_t block, const double* gradient) noexcept nogil:
        """The size of a block's part of a gradient (by column), on the penalty's scale."""
        return 0

    cdef double threshold(self, Py_ssize_t block) noexcept nogil:
        """The pull up to which a block stays at 0."""
        return 0

    cdef double value(self) noexcept nogil:
        return 0

    cdef double violation(self) noexcept nogil:
        """The worst breach of the optimality conditions in the working set, beyond rounding error."""
        return 0

    cdef int predict(self, double negligible) except -1 nogil:
        """Follow the solution to a new level without changing its support, if that is cheap."""
        return 0

    cdef int descend(self, double negligible) except -1 nogil:
        """One round of descent on the quadratic model. A negligible violation does not free a zero."""
        return 0
