"""The linear algebra that derived features are learned with.

A BLAS adds in an order that depends on the CPU and the threads. Here every sum runs from its first
term to its last, so the results go into a model with the same bits everywhere.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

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


cdef class Product:
    cdef const double[:, :] left, right
    cdef double[:, ::1] result
    cdef bint is_symmetric


def product(left, right, Pool pool):
    """`left @ right`, for float64 matrices in any memory order."""
    return multiply(left, right, False, pool)


def gram(matrix, Pool pool):
    """`matrix.T @ matrix`."""
    result = np.ascontiguousarray(multiply(matrix.T, matrix, True, pool))
    cdef double[:, ::1] cells = result
    cdef int64_t i, j
    for i in range(cells.shape[0]):
        for j in range(i):
            cells[i, j] = cells[j, i]
    return result


cdef object multiply(left, right, bint is_symmetric, Pool pool):
    cdef Product job = Product()
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    n_rows, n_columns = left.shape[0], right.shape[1]
    padded = np.zeros((TILE_ROWS * ceil_div(n_rows, TILE_ROWS),
                       TILE_COLUMNS * ceil_div(n_columns, TILE_COLUMNS)))
    job.left, job.right, job.result, job.is_symmetric = left, right, padded, is_symmetric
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
    cdef int64_t tile, row, column = top if job.is_symmetric else 0
    for tile in range(n_tiles):
        row = top + tile * TILE_ROWS
        copy_strip(<const char*>&job.left[row, first], job.left.strides[1], job.left.strides[0],
                   depth, job.left.shape[0] - row, TILE_ROWS, &left[tile * TILE_ROWS * DEPTH])
    while column < job.result.shape[1]:
        copy_strip(<const char*>&job.right[first, column], job.right.strides[0],
                   job.right.strides[1], depth, job.right.shape[1] - column, TILE_COLUMNS,
                   <double*>right)
        for tile in range(n_tiles):
            row = top + tile * TILE_ROWS
            if not job.is_symmetric or row < column + TILE_COLUMNS:
                add_tile(&left[tile * TILE_ROWS * DEPTH], right, depth, &job.result[row, column],
                         job.result.shape[1])
        column += TILE_COLUMNS


cdef inline void copy_strip(const char* source, int64_t along, int64_t across, int64_t depth,
                            int64_t n_left, int64_t width, double* strip) noexcept nogil:
    # Makes a factor's terms for one tile contiguous, with zeros beyond the factor's edge.
    cdef int64_t k, j
    if n_left >= width and across == sizeof(double):
        for k in range(depth):
            memcpy(strip + k * width, source + k * along, width * sizeof(double))
        return
    for k in range(depth):
        for j in range(width):
            strip[k * width + j] = (
                (<const double*>(source + k * along + j * across))[0] if j < n_left else 0.0)


cdef inline void add_tile(const double* left, const Doubles* right, int64_t depth, double* result,
                          int64_t stride) noexcept nogil:
    cdef Doubles[TILE_ROWS][TILE_VECTORS] sums
    cdef int64_t i, j, k
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            sums[i][j] = (<Doubles*>(result + i * stride))[j]
    for k in range(depth):
        for i in range(TILE_ROWS):
            for j in range(TILE_VECTORS):
                sums[i][j] = sums[i][j] + right[k * TILE_VECTORS + j] * left[k * TILE_ROWS + i]
    for i in range(TILE_ROWS):
        for j in range(TILE_VECTORS):
            (<Doubles*>(result + i * stride))[j] = sums[i][j]


def whiten(matrix, targets, Pool pool):
    """Cholesky's upper factor of a positive definite matrix, beside `targets` over its transpose.

    A direction that rounding has left without a positive pivot gets 0.
    """
    work, n = np.hstack([matrix, targets]), len(matrix)
    for top in range(0, n, PANEL):
        stop = min(top + PANEL, n)
        if top:
            work[top:stop, top:] -= multiply(work[:top, top:stop].T, work[:top, top:], False, pool)
        factor_panel(work, top, stop)
    return work


cdef void factor_panel(double[:, ::1] rows, int64_t top, int64_t stop) noexcept:
    cdef int64_t i, j, k, width = rows.shape[1]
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
    return gram(whiten(matrix, np.eye(len(matrix)), pool)[:, len(matrix):], pool)
