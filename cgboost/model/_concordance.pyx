"""Counts the pairs of Harrell's concordance in n log n steps."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t


def count_pairs(const double[::1] times, const uint8_t[::1] events, const int64_t[::1] ranks,
                const double[::1] weights):
    """The weight of the comparable pairs whose risks are in order, and that of all of them.

    The rows run from the latest time back, with the censored rows of a time before its events.
    `ranks` are those of the risks, from 0 up. A pair of equal risks counts half.
    """
    cdef int64_t n = times.shape[0], n_added = 0, row, place
    cdef double[::1] tree = np.zeros(n + 1)  # A Fenwick tree of the weights, by rank.
    cdef double concordant = 0, comparable = 0, outlived = 0, lower
    with nogil:
        for row in range(n):
            if not events[row]:
                continue
            # Every row so far is known to outlive this one, except an event at the same time.
            while not (events[n_added] and times[n_added] == times[row]):
                place = ranks[n_added] + 1
                while place <= n:
                    tree[place] += weights[n_added]
                    place += place & -place
                outlived += weights[n_added]
                n_added += 1
            lower = weight_below(&tree[0], ranks[row]) + weight_below(&tree[0], ranks[row] + 1)
            concordant += weights[row] * lower / 2
            comparable += weights[row] * outlived
    return concordant, comparable


cdef inline double weight_below(const double* tree, int64_t rank) noexcept nogil:
    cdef double total = 0
    while rank:
        total += tree[rank]
        rank &= rank - 1
    return total
