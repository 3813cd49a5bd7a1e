from libc.stdint cimport int8_t, int16_t


cdef extern from "kernels.h" nogil:
    enum: LANES
    double single_dot(Py_ssize_t n, const float* x, const double* y)
    void single_axpy(Py_ssize_t n, double a, const float* x, double* y)
    void shifted_sums(Py_ssize_t n, const double* x, double shift, const double* weights, double* sums)
    void add_shifted_row(
        Py_ssize_t n, const double* x, const double* shift, double weight, double* first, double* second
    )
    Py_ssize_t next_above(Py_ssize_t start, Py_ssize_t n, const double* x, double level)
    void scale_rows(Py_ssize_t n, const double* x, double centre, double unit, const double* factors, double* out)
    double round_to_shorts(Py_ssize_t n, const double* x, int16_t* out)
    void combine_shorts(Py_ssize_t n, Py_ssize_t count, const int16_t* columns, const float* factors, float* out)
    void correlate_shorts(Py_ssize_t n, Py_ssize_t count, const int16_t* columns, const float* y, float* out)
    double round_column(Py_ssize_t n, const double* x, double centre, int8_t* high, int8_t* low, double* squares)
    double byte_dot(Py_ssize_t n, const int8_t* x, const int16_t* y)


cdef extern from "panels.h" nogil:
    enum: PANEL_LANES
    void solve_lanes(Py_ssize_t size, const double* L, Py_ssize_t stride, double* x)
    bint has_wide_vectors()
    void add_cross_products(
        Py_ssize_t n, Py_ssize_t rows, Py_ssize_t columns, double factor, const double* A, const double* B, double* C,
        Py_ssize_t stride, bint lower,
    )
