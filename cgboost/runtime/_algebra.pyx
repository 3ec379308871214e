"""The linear algebra that derived features are learned with.

A BLAS adds in an order that depends on the CPU and the threads. Here every sum runs from its first
term to its last, so the results go into a model with the same bits everywhere.
"""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport DOUBLE_LANES, Doubles, ceil_div

cdef enum:
    # A tile of the result stays in registers while DEPTH terms are added to each of its entries.
    TILE_ROWS = 4
    TILE_VECTORS = 2
    TILE_COLUMNS = TILE_VECTORS * DOUBLE_LANES
    DEPTH = 128
    TASK_ROWS = 64
    PANEL = 32  # rows of a factor at a time


cdef enum Form:
    PLAIN
    SYMMETRIC  # Only the upper half is computed.
    TRIANGULAR  # The same, and the right factor is 0 above its diagonal.
    ROOTS  # Each entry becomes the square root of its size.


cdef class Product:
    cdef const double[:, :] left, right
    cdef double[:, ::1] result
    cdef Form form


def product(left, right, Pool pool):
    """`left @ right`, for float64 matrices in any memory order."""
    return multiply(left, right, PLAIN, pool)


def root_of_product(left, right, Pool pool):
    """`sqrt(abs(left @ right))`."""
    return multiply(left, right, ROOTS, pool)


def gram(matrix, Pool pool):
    """`matrix.T @ matrix`."""
    return mirrored(multiply(matrix.T, matrix, SYMMETRIC, pool))


cdef object mirrored(upper):
    result = np.ascontiguousarray(upper)
    cdef double[:, ::1] cells = result
    cdef int64_t i, j, top
    for top in range(0, cells.shape[0], PANEL):  # The rows that are written stay in the cache.
        for j in range(min(top + PANEL, cells.shape[0])):
            for i in range(max(top, j + 1), min(top + PANEL, cells.shape[0])):
                cells[i, j] = cells[j, i]
    return result


cdef object multiply(left, right, Form form, Pool pool):
    cdef Product job = Product()
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    n_rows, n_columns = left.shape[0], right.shape[1]
    if left.shape[1] == 0:
        return np.zeros((n_rows, n_columns))
    padded = np.empty((TILE_ROWS * ceil_div(n_rows, TILE_ROWS),
                       TILE_COLUMNS * ceil_div(n_columns, TILE_COLUMNS)))
    job.left, job.right, job.result, job.form = left, right, padded, form
    pool.run_steps(product_task, <void*>job, ceil_div(job.left.shape[0], TASK_ROWS),
                   padded.size * left.shape[1] // (TILE_ROWS * TILE_COLUMNS))
    return padded[:n_rows, :n_columns]


cdef int product_task(void* job, Py_ssize_t task, int _thread) except -1 nogil:
    cdef int64_t first = 0
    while first < (<Product>job).left.shape[1]:
        add_panel(<Product>job, task * TASK_ROWS, first)
        first += DEPTH
    return 0


cdef void add_panel(Product job, int64_t top, int64_t first) noexcept nogil:
    cdef double[TASK_ROWS * DEPTH] left
    cdef Doubles[DEPTH * TILE_VECTORS] right
    cdef int64_t depth = min(<int64_t>DEPTH, job.left.shape[1] - first)
    cdef int64_t n_tiles = min(<int64_t>TASK_ROWS, job.result.shape[0] - top) // TILE_ROWS
    cdef bint is_half = job.form == SYMMETRIC or job.form == TRIANGULAR
    cdef bint takes_roots = job.form == ROOTS and first + depth == job.left.shape[1]
    cdef int64_t tile, row, column = top if is_half else 0, n_zeros = 0
    if job.form == TRIANGULAR and first + depth <= top:
        return
    for tile in range(n_tiles):
        row = top + tile * TILE_ROWS
        copy_strip(<const char*>&job.left[row, first], job.left.strides[1], job.left.strides[0],
                   depth, job.left.shape[0] - row, TILE_ROWS, &left[tile * TILE_ROWS * DEPTH])
    while column < job.result.shape[1]:
        if job.form == TRIANGULAR:
            n_zeros = max(column - first, 0)
        if n_zeros >= depth:
            return
        copy_strip(<const char*>&job.right[first + n_zeros, column], job.right.strides[0],
                   job.right.strides[1], depth - n_zeros, job.right.shape[1] - column,
                   TILE_COLUMNS, <double*>right)
        for tile in range(n_tiles):
            row = top + tile * TILE_ROWS
            if not is_half or row < column + TILE_COLUMNS:
                add_tile(&left[(tile * DEPTH + n_zeros) * TILE_ROWS], right, depth - n_zeros,
                         &job.result[row, column], job.result.shape[1],
                         first <= (column if job.form == TRIANGULAR else 0), takes_roots)
        column += TILE_COLUMNS


cdef inline void copy_strip(const char* source, int64_t along, int64_t across, int64_t depth,
                            int64_t n_left, int64_t width, double* strip) noexcept nogil:
    # Makes a factor's terms for one tile contiguous, with zeros beyond the factor's edge.
    cdef int64_t k, j
    if n_left >= width and across == sizeof(double):
        for k in range(depth):
            memcpy(strip + k * width, source + k * along, width * sizeof(double))
        return
    if n_left < width:
        memset(strip, 0, depth * width * sizeof(double))
        for j in range(n_left):
            for k in range(depth):
                strip[k * width + j] = (<const double*>(source + k * along + j * across))[0]
        return
    for k in range(depth):
        for j in range(width):
            strip[k * width + j] = (<const double*>(source + k * along + j * across))[0]


cdef inline void add_tile(const double* left, const Doubles* right, int64_t depth, double* result,
                          int64_t stride, bint is_first, bint takes_roots) noexcept nogil:
    cdef Doubles[TILE_ROWS][TILE_VECTORS] sums
    cdef int64_t i, j, k
    for i in range(TILE_ROWS):
        if is_first:
            memset(result + i * stride, 0, TILE_COLUMNS * sizeof(double))
        for j in range(TILE_VECTORS):
            sums[i][j] = (<Doubles*>(result + i * stride))[j]
    for k in range(depth):
        for i in range(TILE_ROWS):
            for j in range(TILE_VECTORS):
                sums[i][j] = sums[i][j] + right[k * TILE_VECTORS + j] * left[k * TILE_ROWS + i]
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            (<Doubles*>(result + i * stride))[j] = sums[i][j]
        for j in range(TILE_COLUMNS if takes_roots else 0):
            result[i * stride + j] = sqrt(fabs(result[i * stride + j]))


def whiten(matrix, targets, Pool pool):
    """Cholesky's upper factor of a positive definite matrix, beside `targets` over its transpose.

    A direction that rounding has left without a positive pivot gets 0.
    """
    return factored(np.hstack([matrix, targets]), False, pool)


cdef object factored(work, bint are_lower, Pool pool):
    # Targets that `are_lower` are 0 above their diagonal, and stay so.
    n = len(work)
    for top in range(0, n, PANEL):
        stop = min(top + PANEL, n)
        own = work[:, :n + stop] if are_lower else work
        if top:
            own[top:stop, top:] -= multiply(own[:top, top:stop].T, own[:top, top:], PLAIN, pool)
        factor_panel(work, top, stop, own.shape[1])
    return work


cdef void factor_panel(double[:, ::1] rows, int64_t top, int64_t stop, int64_t width) noexcept:
    cdef int64_t i, j, k
    cdef double scale
    cdef double* pivot
    cdef double* row
    with nogil:
        for k in range(top, stop):
            pivot = &rows[k, 0]
            scale = 1 / sqrt(pivot[k]) if pivot[k] > 0 else 0.0
            for j in range(k, width):
                pivot[j] *= scale
            for i in range(k + 1, stop):
                row, scale = &rows[i, 0], pivot[i]
                for j in range(i, width):
                    row[j] -= scale * pivot[j]


def solve(matrix, targets, Pool pool):
    """Solves a positive definite system for each column of `targets`."""
    cdef int64_t n = len(matrix), i, j, k
    work = whiten(matrix, targets, pool)
    solution = np.array(work[:, n:].T, order="C")
    cdef const double[:, ::1] rows = work
    cdef double[:, ::1] columns = solution
    cdef double rest
    with nogil:
        for j in range(columns.shape[0]):
            for k in reversed(range(n)):
                rest = columns[j, k]
                for i in range(k + 1, n):
                    rest -= rows[k, i] * columns[j, i]
                columns[j, k] = rest / rows[k, k] if rows[k, k] > 0 else 0.0
    return np.ascontiguousarray(solution.T)


def inverse(matrix, Pool pool):
    lower = factored(np.hstack([matrix, np.eye(len(matrix))]), True, pool)[:, len(matrix):]
    return mirrored(multiply(lower.T, lower, TRIANGULAR, pool))
