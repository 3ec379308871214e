from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

# Returns 0, or -1 when it runs out of memory. `thread` is below the pool's `n_threads`.
ctypedef int (*Task)(void* job, Py_ssize_t index, int thread) noexcept nogil


cdef struct Sleeper:
    PyThread_type_lock alarm
    int64_t asleep


cdef class Pool:
    cdef readonly int n_threads
    # The caller's time in tasks, and the least that it could be with those spread over the threads.
    cdef readonly int64_t task_microseconds, span_microseconds
    cdef bint is_inner
    cdef list workers
    cdef Sleeper* sleepers
    cdef Task task
    cdef void* job
    cdef int64_t n_tasks, unclaimed, unfinished, failed, closing, next_signal_check

    cdef int run(self, Task task, void* job, Py_ssize_t n_tasks) except -1 nogil
