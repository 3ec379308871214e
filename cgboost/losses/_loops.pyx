"""The built-in losses' loops over rows. The summed loss does not depend on the rows' order."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport uint64_t

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport bits_double, ceil_div

include "../runtime/totals.pxi"


cdef struct Stretch:  # Up to TERMS consecutive rows. A loss reads y and raw, and writes the rest.
    const double* y
    const double* raw
    double* value
    double* gradient
    double* hessian
    int64_t n
    double parameter  # the loss's one option, if it has one
    int64_t n_outputs
    int64_t stride  # from one output's scores, gradients and hessians to the next one's


ctypedef void (*Loop)(Stretch rows) noexcept nogil

include "../runtime/elementary.pxi"
include "regression.pxi"
include "classification.pxi"


cdef Loop loop_for(str name) except NULL:
    if name == "squared_error":
        return squared_error
    if name == "absolute_error":
        return absolute_error
    if name == "quantile":
        return quantile
    if name == "huber":
        return huber
    if name == "poisson":
        return poisson
    if name == "gamma":
        return gamma
    if name == "tweedie":
        return tweedie
    if name == "log_loss":
        return log_loss
    if name == "exponential":
        return exponential
    raise ValueError(f"the {name} loss has no compiled loop")


cdef enum:
    TASK_ROWS = 4 * TERMS


cdef class Evaluation:
    cdef Loop loop
    cdef double parameter
    cdef const double[::1] y, weights
    cdef const double[:, ::1] raw
    cdef double[:, ::1] gradient, hessian
    cdef double[::1] values
    cdef bint has_weights, are_whole, has_hessian, wants_values
    cdef int64_t[:, ::1] totals  # Each thread's Total, in a row too long to share a cache line.


def evaluate(name, double parameter, y, raw, weights, gradient, hessian, Pool pool, values=None):
    """Fill `gradient` and `hessian`, shaped like `raw` (outputs, rows); return the summed loss."""
    cdef Evaluation job = Evaluation()
    cdef Total total = empty_total()
    job.loop, job.parameter, job.y, job.raw = loop_for(name), parameter, y, raw
    job.gradient, job.hessian, job.has_hessian = gradient, hessian, hessian is not None
    job.weights, job.has_weights = weights.values, weights.values is not None
    job.are_whole, job.values, job.wants_values = weights.are_whole, values, values is not None
    if raw.shape[1] != len(y) or gradient.shape != raw.shape:
        raise ValueError(f"y has {len(y)} rows, but the raw scores have {raw.shape[1]}")
    job.totals = np.empty((pool.n_threads, 16), np.int64)
    for thread in range(pool.n_threads):
        (<Total*>&job.totals[thread, 0])[0] = total
    pool.run_steps(evaluate_task, <void*>job, ceil_div(job.y.shape[0], TASK_ROWS), raw.size)
    for thread in range(pool.n_threads):
        merge_total(&total, (<Total*>&job.totals[thread, 0])[0])
    if weights.peers.size > 1:
        (<Total*>&job.totals[0, 0])[0] = total
        return float(shared_values(np.asarray(job.totals)[:1, :4], weights.peers)[0])
    return total_value(&total)


cdef int evaluate_task(void* job, Py_ssize_t task, int thread) except -1 nogil:
    cdef int64_t start = task * TASK_ROWS
    cdef int64_t stop = min(start + TASK_ROWS, (<Evaluation>job).y.shape[0])
    while start < stop:
        evaluate_rows(<Evaluation>job, start, min(<int64_t>TERMS, stop - start), thread)
        start += TERMS
    return 0


cdef void evaluate_rows(Evaluation job, int64_t start, int64_t n, int thread) noexcept nogil:
    cdef double[TERMS] values
    cdef int64_t i
    cdef double* hessian = &job.hessian[0, start] if job.has_hessian else NULL
    cdef Stretch rows = Stretch(&job.y[start], &job.raw[0, start], &values[0],
                                &job.gradient[0, start], hessian, n,
                                job.parameter, job.raw.shape[0], job.raw.shape[1])
    job.loop(rows)
    if job.wants_values:
        for i in range(n):
            job.values[start + i] = values[i]
    add_terms(<Total*>&job.totals[thread, 0], values,
              &job.weights[start] if job.has_weights else NULL, job.are_whole, n)
