"""Shapley values of any model, from its scores for rows that mix a row with a background row.

A *game* is one row against one background row. Its players are the columns in which they differ,
and a coalition is worth the score when its columns are the row's. A design says which coalitions
are scored. Every figure is a sum of differences, so a player that changes no score gets exactly 0.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport ceil_div, double_bits, random_word

cpdef enum Design:
    EVERY  # Every coalition, which is exact.
    CHAIN  # The players join in a random order, and in its reverse.
    PAIRS  # A random coalition and its complement, with every one or two players changed.

cdef enum:
    TASK_ROWS = 256


cdef inline uint64_t bits_of(double value) noexcept nogil:
    return <uint64_t>double_bits(value) if value == value else 1


def count_coalitions(Design design, n_players):
    """For an array of games. Those of EVERY are capped, far beyond what can be scored."""
    if design == EVERY:
        return 2 ** np.minimum(n_players, 40)
    return 2 * np.maximum(n_players - 1, 0) if design == CHAIN else n_players * (n_players + 1) + 2


def find_players(const double[:, ::1] rows, const double[:, ::1] others,
                 const int64_t[::1] owners, int64_t n_columns):
    """Shaped (rows, others, columns). `owners` has the column of each value, or -1 if unused."""
    found = np.zeros((rows.shape[0], others.shape[0], n_columns), np.uint8)
    cdef uint8_t[:, :, ::1] differs = found
    cdef int64_t row, other, at
    for row in range(rows.shape[0]):
        for other in range(others.shape[0]):
            for at in range(owners.shape[0]):
                if owners[at] >= 0 and bits_of(rows[row, at]) != bits_of(others[other, at]):
                    differs[row, other, owners[at]] = 1
    return found


cdef class Games:
    """`games` has each one's row, background row and draw, and `players` its own columns.

    A game's random numbers depend only on its draw and on the values of its two rows.
    """

    cdef Design design
    cdef const double[:, ::1] rows, others
    cdef const int64_t[:, ::1] games
    cdef const int64_t[::1] starts  # Of each game's coalitions, among all of them.
    cdef int32_t[::1] sizes
    cdef int32_t[:, ::1] columns  # Each game's players, in its order.
    cdef int32_t[:, ::1] ranks  # For each value, its player's place in that order.
    cdef int32_t[::1] n_drawn  # Under PAIRS, the first so many players are the coalition.
    cdef double[:, ::1] out
    cdef int64_t first
    cdef readonly int64_t n_coalitions

    def __init__(self, Design design, rows, others, const int64_t[::1] owners, games, players):
        cdef const uint8_t[:, ::1] plays = players
        cdef int32_t[::1] places = np.zeros(plays.shape[1], np.int32)
        cdef int64_t game, at, n, swap
        cdef uint64_t key
        self.design, self.rows, self.others, self.games = design, rows, others, games
        sizes = players.sum(axis=1, dtype=np.int64)
        self.starts = np.append(0, count_coalitions(design, sizes).cumsum())
        self.sizes, self.n_coalitions = sizes.astype(np.int32), self.starts[len(sizes)]
        self.columns = np.zeros(players.shape, np.int32)
        self.ranks = np.zeros((len(sizes), owners.shape[0]), np.int32)
        self.n_drawn = np.zeros(len(sizes), np.int32)
        for game in range(plays.shape[0]):
            key, n = random_word(self.games[game, 1], self.games[game, 2]), 0
            for at in range(owners.shape[0]):
                if owners[at] >= 0:
                    key = random_word(key, bits_of(self.rows[self.games[game, 0], at]))
            for at in range(plays.shape[1]):
                if plays[game, at]:
                    swap = n if design == EVERY else random_word(key, n) % (n + 1)
                    self.columns[game, n] = self.columns[game, swap]
                    self.columns[game, swap] = at
                    n += 1
            self.n_drawn[game] = random_word(key, n) % (n + 1)
            for at in range(n):
                places[self.columns[game, at]] = at
            for at in range(owners.shape[0]):
                if owners[at] >= 0 and plays[game, owners[at]]:
                    self.ranks[game, at] = places[owners[at]]

    def mixed_rows(self, int64_t start, int64_t stop, Pool pool):
        """Those of these coalitions."""
        if not 0 <= start <= stop <= self.n_coalitions:
            raise ValueError("there are no such coalitions")
        rows = np.empty((stop - start, self.rows.shape[1]))
        self.out, self.first = rows, start
        with nogil:
            pool.run(mix_task, <void*>self, ceil_div(stop - start, TASK_ROWS))
        return rows

    cdef void mix(self, int64_t start, int64_t stop) noexcept nogil:
        cdef int64_t index, game = 0, end = self.sizes.shape[0]
        while end - game > 1:
            if self.starts[(game + end) // 2] <= start:
                game = (game + end) // 2
            else:
                end = (game + end) // 2
        for index in range(start, stop):
            while self.starts[game + 1] <= index:
                game += 1
            self.mix_one(game, index - self.starts[game], &self.out[index - self.first, 0])

    cdef inline void mix_one(self, int64_t game, int64_t index, double* out) noexcept nogil:
        cdef const double* sides[2]
        cdef const int32_t* ranks = &self.ranks[game, 0]
        cdef int64_t at, half = (self.starts[game + 1] - self.starts[game]) // 2
        cdef int64_t n_joined, i = -1, j = -1, flip = index >= half
        sides[0] = &self.others[self.games[game, 1], 0]
        sides[1] = &self.rows[self.games[game, 0], 0]
        if self.design == EVERY:
            for at in range(self.rows.shape[1]):
                out[at] = sides[(index >> ranks[at]) & 1][at]
            return
        index -= flip * half
        n_joined = index + 1 if self.design == CHAIN else self.n_drawn[game]
        if self.design == PAIRS and index < half - 1:
            i = <int64_t>((1 + sqrt(<double>(1 + 8 * index))) / 2)
            j = index - pair_index(i, 0)
        for at in range(self.rows.shape[1]):
            out[at] = sides[flip ^ (ranks[at] < n_joined) ^ (ranks[at] == i or ranks[at] == j)][at]

    def values(self, const double[:, ::1] scores, const double[:, ::1] row_scores,
               const double[:, ::1] other_scores, int64_t n_axes):
        """Each game's, with one axis of columns or two. Scores are shaped (outputs, rows)."""
        cdef int64_t game, output, n_columns = self.columns.shape[1]
        cdef const double* worths
        cdef double* into
        cdef double[::1] weights = np.empty(n_columns + 1)
        if scores.shape[1] <= self.n_coalitions:
            raise ValueError("every coalition needs a score, and there must be one to spare")
        found = np.zeros((self.sizes.shape[0], scores.shape[0], n_columns ** int(n_axes)))
        cdef double[:, :, ::1] out = found
        with nogil:
            for game in range(out.shape[0]):
                for output in range(out.shape[1]):
                    worths, into = &scores[output, self.starts[game]], &out[game, output, 0]
                    if self.design == CHAIN:
                        self.add_chain(game, worths, other_scores[output, self.games[game, 1]],
                                       row_scores[output, self.games[game, 0]], into)
                    elif self.design == PAIRS:
                        self.add_pairs(game, worths, into)
                    else:
                        self.add_every(game, worths, n_axes, &weights[0], into)
        return found

    cdef void add_chain(self, int64_t game, const double* worths, double nobody, double everybody,
                        double* out) noexcept nogil:
        cdef int64_t i, n = self.sizes[game]
        cdef double rising = nobody, falling = everybody, up, down
        for i in range(n):
            up = worths[i] if i < n - 1 else everybody
            down = worths[n - 1 + i] if i < n - 1 else nobody
            out[self.columns[game, i]] = ((up - rising) + (falling - down)) / 2
            rising, falling = up, down

    cdef void add_pairs(self, int64_t game, const double* worths, double* out) noexcept nogil:
        cdef int64_t i, j, side, n = self.sizes[game], half = pair_index(n + 1, 0) + 1
        cdef const double* own
        cdef double joint
        for i in range(n):
            for j in range(i):
                joint = 0
                for side in range(2):
                    own = worths + side * half
                    joint += (own[pair_index(i, j)] - own[pair_index(n, i)]) - (
                        own[pair_index(n, j)] - own[half - 1])
                if (i < self.n_drawn[game]) != (j < self.n_drawn[game]):
                    joint = -joint
                self.set_pair(game, i, j, joint / 4, out)

    cdef void add_every(self, int64_t game, const double* worths, int64_t n_axes, double* weights,
                        double* out) noexcept nogil:
        cdef int64_t i, j, a, b, rest, n = self.sizes[game], n_others = n - n_axes
        cdef double total
        if n_others < 0:
            return
        weights[0] = 1.0 / (n_others + 1)  # Shapley's, by the number of others in the coalition.
        for i in range(n_others):
            weights[i + 1] = weights[i] * (i + 1) / (n_others - i)
        for i in range(n):
            for j in range(i if n_axes == 2 else 1):
                a, b, total = <int64_t>1 << i, (<int64_t>1 << j) * (n_axes - 1), 0
                for rest in range(<int64_t>1 << n):
                    if not rest & (a | b):
                        total += weights[count_ones(rest)] * (
                            (worths[rest | a | b] - worths[rest | b])
                            - (worths[rest | a] - worths[rest] if b else 0.0))
                if n_axes == 2:
                    self.set_pair(game, i, j, total / 2, out)
                else:
                    out[self.columns[game, i]] = total

    cdef inline void set_pair(self, int64_t game, int64_t i, int64_t j, double value,
                              double* out) noexcept nogil:
        i, j = self.columns[game, i], self.columns[game, j]
        out[i * self.columns.shape[1] + j] = out[j * self.columns.shape[1] + i] = value


cdef inline int64_t pair_index(int64_t i, int64_t j) noexcept nogil:
    # For j < i. A player's pair with the one after the last stands for that player alone.
    return i * (i - 1) // 2 + j


cdef inline int64_t count_ones(int64_t word) noexcept nogil:
    cdef int64_t count = 0
    while word:
        word &= word - 1
        count += 1
    return count


cdef int mix_task(void* job, Py_ssize_t task, int _thread) except -1 nogil:
    cdef int64_t start = task * TASK_ROWS, stop = min(start + TASK_ROWS, (<Games>job).out.shape[0])
    (<Games>job).mix((<Games>job).first + start, (<Games>job).first + stop)
    return 0
