from libc.math cimport log

cdef enum:
    LARGEST_LOG = 600  # of a product that must not overflow

# A product rule for one subject. Its rows' likelihood at a node, over that at the mode, is exp(logs) / products.
cdef struct Nodes:
    Py_ssize_t count
    Py_ssize_t points  # along the first axis, which varies fastest
    double reach  # the largest node on an axis
    double log_bound  # of the products
    const double* ta
    const double* tb
    double* logs
    double* products
    double* powers  # scratch


cdef class Rows:
    cdef Py_ssize_t n
    cdef bint is_observed, has_parameter
    cdef readonly const double[::1] y, weights, offset
    cdef readonly double[::1] predictor, losses, scores, curvatures, information, drifts
    cdef double[::1] loss_slopes, score_slopes, information_slopes
    cdef readonly double unit
    cdef double saturated

    cdef void score(self) noexcept nogil
    cdef void add_to(
        self, Nodes* nodes, Py_ssize_t i, double va, double vb, double* scores, double* loss_slopes
    ) noexcept nogil


cdef inline void make_room(Nodes* nodes, double bound) noexcept nogil:
    """For factors whose logs are at most `bound`."""
    cdef Py_ssize_t k
    if nodes.log_bound + bound > LARGEST_LOG:
        for k in range(nodes.count):
            nodes.logs[k] -= log(nodes.products[k])
            nodes.products[k] = 1
        nodes.log_bound = 0
    nodes.log_bound += bound
