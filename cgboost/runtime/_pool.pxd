from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

# `thread` is below the pool's `n_threads`, and no two tasks run with the same one at once.
ctypedef int (*Task)(void* job, Py_ssize_t index, int thread) except -1 nogil


cdef int out_of_memory() except -1 nogil


cdef struct Sleeper:
    PyThread_type_lock alarm
    int64_t asleep


cdef class Pool:
    cdef readonly int n_threads
    # For benchmarks: the time that the caller has spent in tasks, and the least that those tasks
    # could take if they were spread over the threads.
    cdef readonly int64_t task_microseconds, span_microseconds
    cdef bint is_inner
    cdef list workers
    cdef Sleeper* sleepers
    cdef Task task
    cdef void* job
    cdef int64_t n_tasks, unclaimed, unfinished, closing, next_signal_check
    cdef object error  # The first exception that a task of this job has raised.

    cdef int run(self, Task task, void* job, Py_ssize_t n_tasks) except -1 nogil
    cdef int run_steps(self, Task task, void* job, Py_ssize_t n_tasks, int64_t n_steps) except -1
