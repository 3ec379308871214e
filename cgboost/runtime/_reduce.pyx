"""Weighted sums, quantiles and Huber centres of groups of rows. None depends on row order."""

import numpy as np

from libc.math cimport INFINITY, fabs, frexp
from libc.stdlib cimport free, malloc

from cgboost.runtime._pool cimport Pool, Task, out_of_memory
from cgboost.runtime.primitives cimport random_word, row_t

include "totals.pxi"


cdef class Reduction:
    cdef const double[::1] values, weights
    cdef const row_t[::1] rows
    cdef const int64_t[:, :] bounds
    cdef bint has_weights, are_whole, every_row
    cdef double parameter, weight_scale
    cdef double[::1] results
    cdef int64_t[:, ::1] totals  # Only `sums` uses it, for the Total behind each result.

    def __init__(self, values, weights, segments, double parameter=0):
        cdef int exponent
        self.values, self.weights, self.parameter = values, weights.values, parameter
        self.has_weights, self.are_whole = weights.values is not None, weights.are_whole
        if self.has_weights and len(weights.values) != len(values):
            raise ValueError(f"{len(values)} values, but {len(weights.values)} weights")
        frexp(weights.total, &exponent)
        # Scaled weights total less than 2**61. The cap keeps the scale finite for tiny weights.
        self.weight_scale = ldexp(1, min(61 - exponent, 1000))
        self.every_row = segments is None
        if segments is None:
            self.bounds = np.array([[0, len(values)]], np.int64)
        else:
            self.rows, self.bounds = segments

    cdef object run(self, Task task, Pool pool):
        self.results = results = np.zeros(self.bounds.shape[0])
        with nogil:
            pool.run(task, <void*>self, self.bounds.shape[0])
        return results


def sums(values, weights, segments, Pool pool):
    """Each segment's weighted sum, over all shards. The other reductions see only this shard."""
    cdef Reduction job = Reduction(values, weights, segments)
    job.totals = totals = np.empty((job.bounds.shape[0], 4), np.int64)
    results = job.run(sum_task, pool)
    return results if weights.peers.size == 1 else shared_values(totals, weights.peers)


def quantiles(values, double level, weights, segments, Pool pool):
    """The value that minimises each segment's pinball loss, or the middle of a range that does."""
    return Reduction(values, weights, segments, level).run(quantile_task, pool)


def huber_centres(values, double delta, weights, segments, Pool pool):
    """The value that minimises each segment's Huber loss."""
    return Reduction(values, weights, segments, delta).run(huber_task, pool)


cdef inline int64_t row_at(Reduction job, int64_t position) noexcept nogil:
    return position if job.every_row else job.rows[position]


cdef void gather(Reduction job, int64_t start, int64_t n, double* values,
                 double* weights) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        values[i] = job.values[row_at(job, start + i)]
    if job.has_weights:
        for i in range(n):
            weights[i] = job.weights[row_at(job, start + i)]


cdef int sum_task(void* job, Py_ssize_t segment, int _thread) except -1 nogil:
    (<Reduction>job).results[segment] = segment_sum(<Reduction>job, segment)
    return 0


cdef double segment_sum(Reduction job, int64_t segment) noexcept nogil:
    cdef double[TERMS] terms, weights
    cdef Total total = empty_total()
    cdef int64_t n, start = job.bounds[segment, 0]
    while start < job.bounds[segment, 1]:
        n = min(<int64_t>TERMS, job.bounds[segment, 1] - start)
        gather(job, start, n, terms, weights)
        add_terms(&total, terms, &weights[0] if job.has_weights else NULL, job.are_whole, n)
        start += n
    (<Total*>&job.totals[segment, 0])[0] = total
    return total_value(&total)


cdef struct Point:
    double value
    int64_t weight  # It is in fixed point, so that partial sums are exact.


cdef int quantile_task(void* job, Py_ssize_t segment, int _thread) except -1 nogil:
    return segment_quantile(<Reduction>job, segment)


cdef int segment_quantile(Reduction job, int64_t segment) except -1 nogil:
    cdef int64_t start = job.bounds[segment, 0], stop = job.bounds[segment, 1]
    cdef Point* points = <Point*>malloc(2 * (stop - start + 1) * sizeof(Point))
    cdef int64_t i, row, n = 0, total = 0, weight = 1
    if points == NULL:
        out_of_memory()
    for i in range(start, stop):
        row = row_at(job, i)
        if job.has_weights:
            weight = max(<int64_t>(job.weights[row] * job.weight_scale),
                         <int64_t>(job.weights[row] > 0))
        points[n] = Point(job.values[row], weight)
        total += weight
        n += weight > 0
    if n:
        job.results[segment] = select_quantile(points, points + n, n, job.parameter * total)
    free(points)
    return 0


cdef double select_quantile(Point* points, Point* spare, int64_t n, double wanted) noexcept nogil:
    # Finds by quickselect the value at which the running weight reaches `wanted`. Every point is
    # written to both sides and kept by at most one, which needs no branch.
    cdef double pivot, next_above = INFINITY
    cdef int64_t i, n_below, n_above, below, through, passed = 0
    cdef Point point
    while True:
        pivot = choose_pivot(points, n)
        n_below = n_above = 0
        below = through = passed
        for i in range(n):
            point = points[i]
            points[n_below] = point
            spare[n_above] = point
            n_below += point.value < pivot
            n_above += point.value > pivot
            below += point.weight & -<int64_t>(point.value < pivot)
            through += point.weight & -<int64_t>(point.value <= pivot)
        if n_below and below >= wanted:
            n, next_above = n_below, pivot
        elif n_above and through < wanted:
            points, spare, n, passed = spare, points, n_above, through
        else:
            break
    if through != wanted:
        return pivot
    for i in range(n_above):
        next_above = min(next_above, spare[i].value)
    return pivot if next_above == INFINITY else pivot / 2 + next_above / 2


cdef inline double choose_pivot(const Point* points, int64_t n) noexcept nogil:
    cdef double a = points[((random_word(n, 0) >> 32) * n) >> 32].value
    cdef double b = points[((random_word(n, 1) >> 32) * n) >> 32].value
    cdef double c = points[((random_word(n, 2) >> 32) * n) >> 32].value
    return max(min(a, b), min(max(a, b), c))


cdef int huber_task(void* job, Py_ssize_t segment, int _thread) except -1 nogil:
    cdef int64_t start = (<Reduction>job).bounds[segment, 0]
    cdef int64_t n = (<Reduction>job).bounds[segment, 1] - start
    cdef double* values = <double*>malloc(2 * (n + 1) * sizeof(double))
    if values == NULL:
        out_of_memory()
    gather(<Reduction>job, start, n, values, values + n)
    (<Reduction>job).results[segment] = huber_centre(<Reduction>job, values, values + n, n)
    free(values)
    return 0


cdef double huber_centre(Reduction job, const double* values, const double* weights,
                         int64_t n) noexcept nogil:
    # Finds the zero of the pull, which is the sum of the clipped residuals. That is piecewise
    # linear, so Newton's method ends exactly once it is on the right piece. Where the pull is flat
    # the steps double, and a step that would leave the known bracket bisects it instead.
    cdef double centre = 0, low = -INFINITY, high = INFINITY, reach = job.parameter
    cdef double pull, inliers, step
    cdef int _attempt
    for _attempt in range(4000):
        pull = huber_pull(job, values, weights, n, centre, &inliers)
        step = pull / inliers if inliers > 0 else reach if pull > 0 else -reach
        if not fabs(pull) > 0 or inliers > 0 and fabs(step) <= 1e-12 * job.parameter:
            break
        low, high = (centre, high) if pull > 0 else (low, centre)
        reach *= 2
        if not low < centre + step < high and high - low < INFINITY:
            step = (low / 2 + high / 2) - centre
        if centre + step == centre and high - low < INFINITY:
            break
        centre += step
    return centre


cdef double huber_pull(Reduction job, const double* values, const double* weights, int64_t n,
                       double centre, double* inliers) noexcept nogil:
    cdef double[TERMS] clipped, inside
    cdef Total pull = empty_total(), count = empty_total()
    cdef double delta = job.parameter
    cdef int64_t i, size, start = 0, n_inside = 0
    while start < n:
        size = min(<int64_t>TERMS, n - start)
        for i in range(size):
            clipped[i] = min(max(values[start + i] - centre, -delta), delta)
            n_inside += fabs(clipped[i]) < delta
        if job.has_weights:
            for i in range(size):
                inside[i] = 1.0 if fabs(clipped[i]) < delta else 0.0
            add_terms(&count, inside, weights + start, job.are_whole, size)
        add_terms(&pull, clipped, weights + start if job.has_weights else NULL, job.are_whole, size)
        start += size
    inliers[0] = total_value(&count) if job.has_weights else n_inside
    return total_value(&pull)
