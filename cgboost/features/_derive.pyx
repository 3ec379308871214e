"""The loops that make derived features, the same for a fit, a batch and one row.

A `Step` reads some columns of a block of rows and writes its features. A `Program` runs its steps
side by side. No result depends on the other rows of the block, the threads or the CPU.
"""

import numpy as np

from libc.math cimport NAN, fabs, floor, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport (
    DOUBLE_LANES,
    Doubles,
    ceil_div,
    double_bits,
    random_word,
    take_roots,
)

cdef enum:
    BLOCK = 64  # rows at a time, so that a step's columns stay in the first-level cache
    TASK_BLOCKS = 8


cdef struct Block:
    int64_t start  # the first row
    int64_t n
    double* out  # the step's first feature, at the first row
    int64_t stride  # from one feature to the next


cdef class Step:
    """This base writes nothing, which leaves room for features that are made from text."""

    cdef readonly int64_t width
    cdef const int64_t[::1] columns

    def __init__(self, columns, int64_t width):
        self.columns, self.width = np.array(columns, np.int64), width

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        pass


cdef inline void load(Matrix matrix, int64_t column, Block block, double* values) noexcept nogil:
    cdef int64_t i
    if matrix.is_single or matrix.is_sparse:
        for i in range(block.n):
            values[i] = value_at(matrix, block.start + i, column)
    else:
        for i in range(block.n):
            values[i] = matrix.doubles[block.start + i, column]


cdef class Clipped(Step):
    """It reads each column as clipped to its row of `limits`, which has a low and a high end."""

    cdef const double[:, ::1] limits

    def __init__(self, columns, int64_t width, limits):
        super().__init__(columns, width)
        ends = np.array(limits, np.float64, order="C")
        if ends.shape != (len(columns), 2) or not (ends[:, 0] <= ends[:, 1]).all():
            raise ValueError("limits must have a low and a high end for each column")
        self.limits = ends

    cdef void read(self, Matrix matrix, int64_t j, Block block, double* values) noexcept nogil:
        cdef double low = self.limits[j, 0], high = self.limits[j, 1]
        cdef int64_t i
        load(matrix, self.columns[j], block, values)
        for i in range(block.n):  # NaN fails both tests, and stays
            values[i] = low if values[i] < low else values[i]
            values[i] = high if values[i] > high else values[i]


cdef class Copy(Step):
    def __init__(self, columns):
        super().__init__(columns, len(columns))

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef int64_t j
        for j in range(self.width):
            load(matrix, self.columns[j], block, block.out + j * block.stride)


include "calendar.pxi"
include "arithmetic.pxi"
include "statistics.pxi"
include "series.pxi"
include "scores.pxi"
include "text.pxi"


cdef class Program:
    cdef tuple steps
    cdef const uint64_t[::1] addresses  # of the steps, which the tuple keeps alive
    cdef int64_t n_columns
    cdef readonly int64_t width

    def __init__(self, steps, int64_t n_columns):
        cdef Step step
        self.steps, self.n_columns = tuple(steps), n_columns
        for step in self.steps:
            if not all(0 <= column < n_columns for column in np.asarray(step.columns).tolist()):
                raise ValueError(f"a feature reads a column beyond the {n_columns} that there are")
            self.width += step.width
        self.addresses = np.array([<size_t><void*>step for step in self.steps], np.uint64)

    def run(self, Matrix matrix, Pool pool=None):
        """The features, shaped (features, rows). Without a pool, it keeps the GIL."""
        cdef Run job = Run()
        cdef int64_t task, n_tasks = ceil_div(matrix.n_rows, BLOCK * TASK_BLOCKS)
        if matrix.n_columns != self.n_columns:
            raise ValueError(f"the table has {matrix.n_columns} columns, not {self.n_columns}")
        features = np.empty((self.width, matrix.n_rows))
        job.program, job.matrix, job.out = self, matrix, features
        if pool is None:
            for task in range(n_tasks):
                run_task(<void*>job, task, 0)
        else:
            with nogil:
                pool.run(run_task, <void*>job, n_tasks)
        return features


cdef class Run:
    cdef Program program
    cdef Matrix matrix
    cdef double[:, ::1] out


cdef int run_task(void* job, Py_ssize_t task, int _thread) except -1 nogil:
    cdef int64_t i
    for i in range(TASK_BLOCKS):
        run_block(<Run>job, (task * TASK_BLOCKS + i) * BLOCK)
    return 0


cdef void run_block(Run job, int64_t start) noexcept nogil:
    cdef int64_t i, n_rows = job.matrix.n_rows
    cdef void* step
    if start >= n_rows or not job.program.width:
        return
    cdef Block block = Block(start, min(<int64_t>BLOCK, n_rows - start), &job.out[0, start], n_rows)
    for i in range(job.program.addresses.shape[0]):
        step = <void*><size_t>job.program.addresses[i]
        (<Step>step).run(job.matrix, block)
        block.out += (<Step>step).width * n_rows


cdef object checked(values, tuple shape, str name):
    # The loops check no bounds, and these arrays may come from a file.
    array = np.array(values, np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers of shape {shape}")
    return array
