from libc.stdint cimport int16_t


cdef extern from "kernels.h" nogil:
    enum: LANES
    double single_dot(Py_ssize_t n, const float* x, const double* y)
    void single_axpy(Py_ssize_t n, double a, const float* x, double* y)
    void shifted_sums(Py_ssize_t n, const double* x, double shift, const double* weights, double* sums)
    void add_shifted_row(
        Py_ssize_t n, const double* x, const double* shift, double weight, double* first, double* second
    )
    void round_row(Py_ssize_t n, const double* x, const double* centre, const double* unit, int16_t* out)
    void tile_products(Py_ssize_t n, const int16_t* tile, const float* vector, double factor, double* out)
