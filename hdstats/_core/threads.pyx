cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    #define omp_get_max_threads() 1
    #endif
    """
    int omp_get_max_threads()


def available_threads():
    """How many threads OpenMP offers: 1 in a build without it."""
    return omp_get_max_threads()
