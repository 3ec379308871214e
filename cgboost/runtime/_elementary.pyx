"""exp and log for arrays whose values go into a model, and so must not depend on the CPU."""

import numpy as np

from libc.stdint cimport int64_t, uint64_t

from cgboost.runtime.primitives cimport bits_double, double_bits

include "elementary.pxi"


def exp(x):
    """Elementwise, with the same bits on every CPU. Arguments are held within ±700."""
    result = np.array(x, np.float64, order="C")
    cdef double[::1] view = result.reshape(-1)
    cdef int64_t i
    for i in range(view.shape[0]):
        view[i] = exp_of(clamp(view[i], 700))
    return result


def log(x):
    """Elementwise, with the same bits on every CPU. Arguments are held above 1e-150."""
    result = np.array(x, np.float64, order="C")
    cdef double[::1] view = result.reshape(-1)
    cdef int64_t i
    for i in range(view.shape[0]):
        view[i] = log_of(max(view[i], 1e-150))
    return result
