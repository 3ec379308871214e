"""Random draws that depend only on a key and a counter, so never on threads or shards."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint64_t

from cgboost.runtime.primitives cimport double_bits, random_word, row_t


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


def sample_rows(uint64_t key, double share, const uint8_t[::1] eligible, lists,
                const row_t[::1] numbers=None):
    """Draw each eligible row with probability `share`, and return those drawn and the rest.

    Both are views of `lists`, which is shaped (2, rows). A shard passes its rows' `numbers` in the
    whole table, so that the draw does not depend on how the table was divided.
    """
    cdef row_t[:, ::1] out = lists
    cdef uint64_t limit = <uint64_t>(share * 2.0 ** 53)
    cdef bint everyone = eligible is None, is_shard = numbers is not None
    cdef int64_t row, n = 0, n_rows = out.shape[1]
    with nogil:
        for row in range(n_rows):
            out[0, n] = row
            out[1, row - n] = row
            n += ((random_word(key, numbers[row] if is_shard else row) >> 11 < limit)
                  & (everyone or eligible[row] != 0))
    return lists[0, :n], lists[1, : n_rows - n]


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
