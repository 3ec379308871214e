"""Random draws that depend only on a key and a counter, so never on threads or shards."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memmove

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport ceil_div, double_bits, random_word, row_t

cdef enum:
    TASK_ROWS = 4096  # The fewest rows that are worth drawing on a thread of their own.


def derive_key(uint64_t key, *counters):
    for counter in counters:
        key = random_word(key, counter)
    return key


def random_words(uint64_t key, int64_t n):
    """The draws for counters 0 to n - 1."""
    words = np.empty(n, np.uint64)
    cdef uint64_t[::1] out = words
    cdef int64_t i
    with nogil:
        for i in range(n):
            out[i] = random_word(key, i)
    return words


def words_at(uint64_t key, const row_t[::1] counters):
    """The draws for these counters."""
    words = np.empty(counters.shape[0], np.uint64)
    cdef uint64_t[::1] out = words
    cdef int64_t i
    with nogil:
        for i in range(counters.shape[0]):
            out[i] = random_word(key, counters[i])
    return words


cdef class Draw:
    cdef uint64_t key, limit
    cdef const uint8_t[::1] eligible
    cdef const row_t[::1] numbers
    cdef row_t[:, ::1] lists
    cdef int64_t[::1] n_drawn  # One for each task.

    cdef inline int64_t start(self, Py_ssize_t task) noexcept nogil:
        return self.lists.shape[1] * task // self.n_drawn.shape[0]


def sample_rows(uint64_t key, double share, eligible, lists, numbers, Pool pool):
    """Draw each eligible row with probability `share`, and return those drawn and the rest.

    Both are views of `lists`, which is shaped (2, rows). A shard passes its rows' `numbers` in the
    whole table, so that the draw does not depend on how the table was divided.
    """
    cdef Draw draw = Draw()
    cdef int64_t task, start, size, n = 0, n_rows = lists.shape[1]
    cdef int64_t n_tasks = min(ceil_div(n_rows, TASK_ROWS), pool.n_threads)
    draw.key, draw.limit = key, <uint64_t>(share * 2.0 ** 53)
    draw.eligible, draw.numbers, draw.lists = eligible, numbers, lists
    draw.n_drawn = np.empty(n_tasks, np.int64)
    pool.run_steps(draw_task, <void*>draw, n_tasks, n_rows)
    for task in range(n_tasks):
        start, size = draw.start(task), draw.n_drawn[task]
        memmove(&draw.lists[0, n], &draw.lists[0, start], size * sizeof(row_t))
        memmove(&draw.lists[1, start - n], &draw.lists[1, start],
                (draw.start(task + 1) - start - size) * sizeof(row_t))
        n += size
    return lists[0, :n], lists[1, : n_rows - n]


cdef int draw_task(void* draw, Py_ssize_t task, int _thread) except -1 nogil:
    (<Draw>draw).n_drawn[task] = draw_rows(<Draw>draw, (<Draw>draw).start(task),
                                           (<Draw>draw).start(task + 1))
    return 0


cdef int64_t draw_rows(Draw draw, int64_t start, int64_t stop) noexcept nogil:
    # Fills this stretch of both lists from its start, and returns how many rows were drawn.
    cdef const uint8_t* eligible = NULL if draw.eligible is None else &draw.eligible[0]
    cdef const row_t* numbers = NULL if draw.numbers is None else &draw.numbers[0]
    cdef row_t* drawn = &draw.lists[0, start]
    cdef row_t* others = &draw.lists[1, 0]
    cdef uint64_t key = draw.key, limit = draw.limit
    cdef int64_t row, n = 0
    for row in range(start, stop):
        drawn[n] = others[row - n] = row
        n += ((random_word(key, row if numbers == NULL else numbers[row]) >> 11 < limit)
              & (eligible == NULL or eligible[row] != 0))
    return n


def mixed(uint64_t[::1] words, const double[:] values):
    """Stir a number into each word, so that rows with equal numbers end with equal words."""
    cdef int64_t i
    cdef double value
    if words.shape[0] != values.shape[0]:
        raise ValueError(f"{words.shape[0]} words, but {values.shape[0]} values")
    with nogil:
        for i in range(words.shape[0]):
            value = values[i] + 0.0  # which makes -0 into 0
            words[i] = random_word(words[i], double_bits(value) if value == value else -1)
