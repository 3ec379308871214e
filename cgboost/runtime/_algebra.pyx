"""The linear algebra that derived features are learned with.

A BLAS adds in an order that depends on the CPU and the threads. Here every sum runs from its first
term to its last, so the results go into a model with the same bits everywhere.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int64_t

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport ceil_div

cdef enum:
    # A tile of the result stays in registers while DEPTH terms are added to each of its entries.
    TILE_ROWS = 4
    TILE_COLUMNS = 8
    DEPTH = 128
    TASK_ROWS = 64


cdef class Product:
    cdef const double[:, :] left, right
    cdef double[:, ::1] result
    cdef bint is_symmetric


def product(left, right, Pool pool):
    """`left @ right`, for float64 matrices in any memory order."""
    return multiply(left, right, False, pool)


def gram(matrix, Pool pool):
    """`matrix.T @ matrix`."""
    upper = np.triu(multiply(matrix.T, matrix, True, pool))
    return upper + np.triu(upper, 1).T


cdef object multiply(left, right, bint is_symmetric, Pool pool):
    cdef Product job = Product()
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"cannot multiply shapes {left.shape} and {right.shape}")
    n_rows, n_columns = left.shape[0], right.shape[1]
    padded = np.zeros((TILE_ROWS * ceil_div(n_rows, TILE_ROWS),
                       TILE_COLUMNS * ceil_div(n_columns, TILE_COLUMNS)))
    job.left, job.right, job.result, job.is_symmetric = left, right, padded, is_symmetric
    with nogil:
        pool.run(product_task, <void*>job, ceil_div(job.left.shape[0], TASK_ROWS))
    return padded[:n_rows, :n_columns]


cdef int product_task(void* job, Py_ssize_t task, int _thread) except -1 nogil:
    cdef int64_t first = 0
    while first < (<Product>job).left.shape[1]:
        add_panel(<Product>job, task * TASK_ROWS, first)
        first += DEPTH
    return 0


cdef void add_panel(Product job, int64_t top, int64_t first) noexcept nogil:
    # Both factors are copied into contiguous panels, with zeros beyond their edges.
    cdef double[TASK_ROWS * DEPTH] left
    cdef double[DEPTH * TILE_COLUMNS] right
    cdef int64_t depth = min(<int64_t>DEPTH, job.left.shape[1] - first)
    cdef int64_t height = min(<int64_t>TASK_ROWS, job.result.shape[0] - top)
    cdef int64_t i, j, k, column = top if job.is_symmetric else 0
    for k in range(depth):
        for i in range(height):
            left[k * TASK_ROWS + i] = (
                job.left[top + i, first + k] if top + i < job.left.shape[0] else 0.0)
    while column < job.result.shape[1]:
        for k in range(depth):
            for j in range(TILE_COLUMNS):
                right[k * TILE_COLUMNS + j] = (
                    job.right[first + k, column + j] if column + j < job.right.shape[1] else 0.0)
        for i in range(height // TILE_ROWS):
            add_tile(&left[i * TILE_ROWS], right, depth, &job.result[top + i * TILE_ROWS, column],
                     job.result.shape[1])
        column += TILE_COLUMNS


cdef inline void add_tile(const double* left, const double* right, int64_t depth, double* result,
                          int64_t stride) noexcept nogil:
    cdef double[TILE_ROWS][TILE_COLUMNS] sums
    cdef int64_t i, j, k
    for i in range(TILE_ROWS):
        for j in range(TILE_COLUMNS):
            sums[i][j] = result[i * stride + j]
    for k in range(depth):
        for i in range(TILE_ROWS):
            for j in range(TILE_COLUMNS):
                sums[i][j] += left[k * TASK_ROWS + i] * right[k * TILE_COLUMNS + j]
    for i in range(TILE_ROWS):
        for j in range(TILE_COLUMNS):
            result[i * stride + j] = sums[i][j]


def solve(matrix, targets):
    """Solves a positive definite system for each column of `targets`, by Cholesky's method.

    A direction that rounding has left without a positive pivot gets 0.
    """
    cdef int64_t n = len(matrix), i, j, k
    cdef double[:, ::1] rows = np.hstack([matrix, targets])
    cdef int64_t width = rows.shape[1]
    cdef double scale
    cdef double* pivot
    cdef double* row
    with nogil:
        for k in range(n):
            pivot = &rows[k, 0]
            scale = 1 / sqrt(pivot[k]) if pivot[k] > 0 else 0.0
            for j in range(k, width):
                pivot[j] *= scale
            for i in range(k + 1, n):
                row, scale = &rows[i, 0], pivot[i]
                for j in range(i, width):
                    row[j] -= scale * pivot[j]
        for k in reversed(range(n)):
            pivot = &rows[k, 0]
            for j in range(n, width):
                pivot[j] = pivot[j] / pivot[k] if pivot[k] > 0 else 0.0
                for i in range(k):
                    rows[i, j] -= rows[i, k] * pivot[j]
    return np.array(rows[:, n:])
