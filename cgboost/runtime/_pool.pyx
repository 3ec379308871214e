"""A thread pool that lives for one fit or one prediction.

The caller works too and waits only for tasks that another thread has begun, so a job ends even if
no worker gets a core. Idle threads offer their core to others for a moment, then sleep.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdlib cimport calloc, free

from cgboost.runtime.primitives cimport (
    atomic_add,
    atomic_read,
    atomic_replace,
    atomic_swap,
    vector_level,
    microseconds,
    yield_core,
)

cdef enum:
    BUSY_MICROSECONDS = 30  # After this, a waiting thread offers its core, which is slow to return.
    SPIN_MICROSECONDS = 300  # After this it sleeps. The Python between two trees takes less.
    SIGNAL_MICROSECONDS = 100000  # The time between checks for Ctrl-C.
    BRIEF_STEPS = 8192  # Of a few nanoseconds each. Waking a thread takes about as long.

# A Task whose exception stays pending, since there can be no `try` without the GIL.
ctypedef int (*UncheckedTask)(void* job, Py_ssize_t index, int thread) noexcept nogil


cdef int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError


def instruction_sets():
    """Those that this CPU runs, from the narrowest to the widest."""
    return ["baseline"] + ["avx2", "avx512"][:vector_level()]


cdef class Pool:
    """An inner pool runs within another's task, and leaves Ctrl-C to that one."""

    def __cinit__(self, int n_threads, bint is_inner=False):
        self.n_threads, self.is_inner = max(n_threads, 1), is_inner
        self.workers = []
        self.next_signal_check = microseconds() + SIGNAL_MICROSECONDS
        self.sleepers = <Sleeper*>calloc(self.n_threads, sizeof(Sleeper))
        if self.sleepers == NULL:
            raise MemoryError
        for thread in range(self.n_threads):
            self.sleepers[thread].alarm = PyThread_allocate_lock()
            if self.sleepers[thread].alarm == NULL:
                raise MemoryError
            PyThread_acquire_lock(self.sleepers[thread].alarm, WAIT_LOCK)

    def __dealloc__(self):
        if self.sleepers != NULL:
            for thread in range(self.n_threads):
                if self.sleepers[thread].alarm != NULL:
                    PyThread_free_lock(self.sleepers[thread].alarm)
        free(self.sleepers)

    def __enter__(self):
        try:
            for thread in range(1, self.n_threads):
                from threading import Thread  # Here, it keeps the package's import light.

                worker = Thread(target=self._serve, args=(thread,), daemon=True)
                worker.start()
                self.workers.append(worker)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error):
        atomic_swap(&self.closing, 1)
        wake_workers(self, self.n_threads)
        while self.workers:
            self.workers.pop().join()

    def _serve(self, int thread):
        with nogil:
            while not atomic_read(&self.closing):
                if not run_next(self, thread):
                    wait(self, thread)

    cdef int run(self, Task task, void* job, Py_ssize_t n_tasks) except -1 nogil:
        """Call `task` for each index below `n_tasks`. Ctrl-C is noticed between tasks.

        If any task raises, the first exception is raised here once all the tasks have ended.
        """
        self.task = task
        self.job = job
        self.n_tasks = n_tasks
        self.unfinished = n_tasks
        atomic_swap(&self.unclaimed, n_tasks)
        wake_workers(self, n_tasks - 1)
        if self.is_inner:
            while run_next(self, 0):
                pass
        else:
            run_and_watch(self)
        wait_for_tasks(self)
        return 0 if self.error is None else raise_error(self)

    cdef int run_steps(self, Task task, void* job, Py_ssize_t n_tasks, int64_t n_steps) except -1:
        """Like `run`, for a caller that holds the GIL, and tasks that take so many steps in all.

        A brief job for one thread keeps the GIL, since getting it back could take longer.
        """
        cdef Py_ssize_t index
        if n_steps > BRIEF_STEPS or min(self.n_threads, n_tasks) > 1:
            with nogil:
                return self.run(task, job, n_tasks)
        for index in range(n_tasks):
            task(job, index, 0)
        return 0


cdef int run_and_watch(Pool pool) except -1 nogil:
    cdef int64_t started = microseconds(), last = started, longest = 0, now
    while run_next(pool, 0):
        now = microseconds()
        longest, last = max(longest, now - last), now
        if now > pool.next_signal_check:
            check_signals(pool)
    pool.task_microseconds += last - started
    pool.span_microseconds += max(longest, (last - started) // pool.n_threads)
    return 0


cdef bint run_next(Pool pool, int thread) noexcept nogil:
    cdef int64_t unclaimed = atomic_read(&pool.unclaimed)
    while unclaimed > 0 and not atomic_replace(&pool.unclaimed, unclaimed, unclaimed - 1):
        unclaimed = atomic_read(&pool.unclaimed)
    if unclaimed <= 0:
        return False
    # The job is read after the claim: it cannot change while a claimed task is unfinished.
    if (<UncheckedTask>pool.task)(pool.job, pool.n_tasks - unclaimed, thread) == -1:
        keep_error(pool)
    if atomic_add(&pool.unfinished, -1) == 0:
        wake(&pool.sleepers[0])
    return True


cdef void keep_error(Pool pool) noexcept with gil:
    # Moves the exception that is pending on this thread to the pool, for the caller's thread.
    try:
        pass_on_error()
    except BaseException as error:
        if pool.error is None:
            pool.error = error


cdef int pass_on_error() except -1:
    return -1


cdef int raise_error(Pool pool) except -1 with gil:
    error, pool.error = pool.error, None
    raise error


cdef int check_signals(Pool pool) except -1 with gil:
    try:
        PyErr_CheckSignals()
    except BaseException:
        atomic_add(&pool.unfinished, -atomic_swap(&pool.unclaimed, 0))
        with nogil:
            wait_for_tasks(pool)
        pool.error = None
        raise
    pool.next_signal_check = microseconds() + SIGNAL_MICROSECONDS
    return 0


cdef void wait_for_tasks(Pool pool) noexcept nogil:
    while not is_needed(pool, 0):
        wait(pool, 0)


cdef inline bint is_needed(Pool pool, int thread) noexcept nogil:
    if thread == 0:
        return atomic_read(&pool.unfinished) == 0
    return atomic_read(&pool.unclaimed) > 0 or atomic_read(&pool.closing)


cdef void wait(Pool pool, int thread) noexcept nogil:
    cdef Sleeper* sleeper = &pool.sleepers[thread]
    cdef int64_t started = microseconds()
    cdef int _spin
    while microseconds() < started + SPIN_MICROSECONDS:
        for _spin in range(1000):
            if is_needed(pool, thread):
                return
        if microseconds() > started + BUSY_MICROSECONDS:
            yield_core()
    atomic_swap(&sleeper.asleep, 1)
    # Work may have come before the flag was set. The thread then tries to take the flag back. If a
    # waker has cleared it first, that one releases the lock, and the release must be consumed.
    if not is_needed(pool, thread) or not atomic_swap(&sleeper.asleep, 0):
        PyThread_acquire_lock(sleeper.alarm, WAIT_LOCK)


cdef inline void wake(Sleeper* sleeper) noexcept nogil:
    if atomic_read(&sleeper.asleep) and atomic_swap(&sleeper.asleep, 0):
        PyThread_release_lock(sleeper.alarm)


cdef void wake_workers(Pool pool, int64_t n_wanted) noexcept nogil:
    cdef int64_t thread
    for thread in range(1, min(pool.n_threads, n_wanted + 1)):
        wake(&pool.sleepers[thread])
