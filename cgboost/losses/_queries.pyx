"""The ranking losses' loops. Each query is sorted and then worked on in that order by one thread,
so that no sum depends on the order of the rows or on the number of threads."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport bits_double, double_bits

include "../runtime/elementary.pxi"

cdef enum:
    TOP = 32  # Each of LambdaMART's pairs has a row among this many at the top.
    STRIDES = 64  # In a large query, the pairwise loss gives a row twice this many partners.
    SHORT_RUN = 32
    TASK_ROWS = 1024

cdef double CLOSE = 0.01  # Pairs whose scores are nearer than this have about the same weight.


cdef struct Item:  # A row, with the keys that it is sorted by.
    double score
    double level  # Its gain or relevance.
    double share  # Its weight over the mean weight in its query.
    double heading  # The direction in which a line search is moving its score.
    int64_t row


cdef struct Slot:  # The working values of the row at one position.
    double score
    double odds  # exp(score), up to a factor that the whole query shares.
    double gradient
    double hessian


cdef struct Query:
    Item* items
    Slot* slots
    int64_t n
    bint has_odds  # It is false if the scores are too far apart for one such factor.


ctypedef Item Sortable

include "../runtime/merging.pxi"

ctypedef double (*Visit)(Rankings rankings, Query query) noexcept nogil


cdef class Rankings:
    """Query i holds `rows[bounds[i] : bounds[i + 1]]`; `levels` and `shares` line up with `rows`.

    `sort` sets the order that the other methods work in. They give a figure for each query.
    """

    cdef Item* items
    cdef Slot* slots
    cdef object memory
    cdef const int64_t[::1] bounds, tasks
    cdef const double[::1] discounts, scores, headings
    cdef double[::1] gradient, hessian, figures
    cdef int64_t cut
    cdef bint has_headings
    cdef Visit visit
    cdef Pool pool

    def __init__(self, const int64_t[::1] rows, bounds, const double[::1] levels,
                 const double[::1] shares, Pool pool):
        cdef int64_t i, n = rows.shape[0]
        cdef unsigned char[::1] memory = np.empty(n * (sizeof(Item) + sizeof(Slot)) + 1, np.uint8)
        self.memory, self.items = memory, <Item*>&memory[0]
        self.slots = <Slot*>(self.items + n)
        for i in range(n):
            self.items[i] = Item(0, levels[i], shares[i], 0, rows[i])
        self.bounds, self.pool = bounds, pool
        firsts = np.searchsorted(bounds, np.arange(0, n + TASK_ROWS, TASK_ROWS, np.int64))
        self.tasks = np.unique(np.minimum(firsts, len(bounds) - 1)).astype(np.int64)

    def sort(self, scores, headings=None):
        self.scores, self.headings, self.has_headings = scores, headings, headings is not None
        self.run(sort_query)

    def dcg(self, discounts, int64_t cut):
        """The discounted sum of the levels in the first `cut` positions."""
        self.discounts, self.cut = discounts, cut
        return self.run(discounted_gain)

    def lambdas(self, scores, discounts, gradient, hessian):
        """Fill in LambdaMART's derivatives at `scores`."""
        self.scores, self.gradient, self.hessian = scores, gradient, hessian
        self.discounts = discounts
        self.run(lambda_derivatives)

    def pairwise(self, scores, gradient, hessian):
        """Fill in the pairwise loss's derivatives at `scores`, and give the loss."""
        self.scores, self.gradient, self.hessian = scores, gradient, hessian
        return self.run(pairwise_derivatives)

    cdef run(self, Visit visit):
        figures = np.empty(self.bounds.shape[0] - 1)
        self.visit, self.figures = visit, figures
        with nogil:
            self.pool.run(visit_task, <void*>self, self.tasks.shape[0] - 1)
        return figures


cdef int visit_task(void* job, Py_ssize_t task, int _thread) except -1 nogil:
    visit_queries(<Rankings>job, task)
    return 0


cdef void visit_queries(Rankings rankings, int64_t task) noexcept nogil:
    cdef int64_t i, start
    cdef Query query
    for i in range(rankings.tasks[task], rankings.tasks[task + 1]):
        start = rankings.bounds[i]
        query = Query(rankings.items + start, rankings.slots + start,
                      rankings.bounds[i + 1] - start, False)
        rankings.figures[i] = rankings.visit(rankings, query)


# Sorting.

cdef inline bint precedes(const Item* a, const Item* b) noexcept nogil:
    if a.score != b.score:
        return a.score > b.score
    if a.level != b.level:
        return a.level < b.level  # A tie is put in its worst order, so that it pulls hardest.
    if a.share != b.share:
        return a.share > b.share
    return a.heading > b.heading


cdef double sort_query(Rankings rankings, Query query) noexcept nogil:
    cdef int64_t i
    cdef Item* item
    for i in range(query.n):
        item = &query.items[i]
        item.score = rankings.scores[item.row]
        item.heading = rankings.headings[item.row] if rankings.has_headings else 0.0
    # The slots are not in use, and have the room for half of the items that the sort needs.
    merge_sort(query.items, <Item*>query.slots, query.n)
    return 0


cdef inline void sort_short(Item* items, int64_t n) noexcept nogil:
    # An insertion sort is quick here, since the last round's order is nearly right.
    cdef int64_t i, j
    cdef Item item
    for i in range(1, n):
        item, j = items[i], i
        while j > 0 and precedes(&item, &items[j - 1]):
            items[j] = items[j - 1]
            j -= 1
        items[j] = item


# NDCG.

cdef double discounted_gain(Rankings rankings, Query query) noexcept nogil:
    # Rows with the same score each count as their mean gain.
    cdef int64_t start = 0, stop, cut = min(rankings.cut, query.n)
    cdef double total = 0, gain, discount
    while start < cut:
        gain, discount, stop = query.items[start].level, rankings.discounts[start], start + 1
        while stop < query.n and query.items[stop].score == query.items[start].score:
            gain += query.items[stop].level
            discount += rankings.discounts[stop] if stop < cut else 0.0
            stop += 1
        total += gain / (stop - start) * discount
        start = stop
    return total


# What both losses share.

cdef inline void load_scores(Rankings rankings, Query* query) noexcept nogil:
    cdef int64_t i
    cdef double score, first = rankings.scores[query.items[0].row], reach = 0
    for i in range(query.n):
        score = rankings.scores[query.items[i].row]
        query.slots[i] = Slot(score, exp_of(clamp(score - first, 300)), 0, 0)
        reach = max(reach, fabs(score - first))
    query.has_odds = reach <= 300


cdef struct Chances:  # The probabilities that a pair's first row, and its second, is on top.
    double first
    double second


cdef inline Chances chances_of(const Query* query, int64_t i, int64_t j) noexcept nogil:
    cdef double first = query.slots[i].odds, second = query.slots[j].odds, scale
    if not query.has_odds:
        first, second = exp_of(clamp(query.slots[i].score - query.slots[j].score, 300)), 1
    scale = 1 / (first + second)
    return Chances(first * scale, second * scale)


cdef inline double add_pair(const Query* query, int64_t i, int64_t j, Chances chances,
                            double stake, Slot* sums) noexcept nogil:
    # `stake` is the pair's weight, negative if j is the better row. Row i's terms go to `sums`.
    # One of the two products is zero. A branch to skip it would be mispredicted half the time.
    cdef double size = fabs(stake)
    cdef double pull = 0.5 * ((stake + size) * chances.second + (stake - size) * chances.first)
    cdef double curvature = size * chances.first * chances.second
    sums.gradient -= pull * query.items[j].share
    sums.hessian += curvature * query.items[j].share
    query.slots[j].gradient += pull * query.items[i].share
    query.slots[j].hessian += curvature * query.items[i].share
    return pull


cdef void store_derivatives(Rankings rankings, const Query* query, double factor) noexcept nogil:
    # Rows that the sort cannot tell apart get their mean, whichever of them came first.
    cdef int64_t start = 0, stop, i
    cdef double gradient, hessian, scale
    while start < query.n:
        gradient, hessian, stop = query.slots[start].gradient, query.slots[start].hessian, start + 1
        while stop < query.n and not precedes(&query.items[start], &query.items[stop]):
            gradient += query.slots[stop].gradient
            hessian += query.slots[stop].hessian
            stop += 1
        scale = factor / (stop - start)
        for i in range(start, stop):
            rankings.gradient[query.items[i].row] = gradient * scale
            rankings.hessian[query.items[i].row] = hessian * scale
        start = stop


# LambdaMART.

cdef double lambda_derivatives(Rankings rankings, Query query) noexcept nogil:
    # A pair's stake is the NDCG that swapping it would change, over the gap between its scores.
    cdef const double* discounts = &rankings.discounts[0]
    cdef const Item* items = query.items
    cdef int64_t i, j
    cdef double stake, pull, total = 0
    cdef Slot sums
    load_scores(rankings, &query)
    for i in range(min(<int64_t>TOP, query.n)):
        sums = query.slots[i]
        for j in range(i + 1, query.n):
            stake = (items[i].level - items[j].level) * (discounts[i] - discounts[j])
            stake /= CLOSE + (items[i].score - items[j].score)
            pull = add_pair(&query, i, j, chances_of(&query, i, j), stake, &sums)
            total += fabs(pull) * (items[i].share * items[j].share)
        query.slots[i] = sums
    store_derivatives(rankings, &query, levelling(2 * total))
    return 0


cdef inline double levelling(double pull) noexcept nogil:
    # Scales a query's total pull to log2(1 + pull), so that a few queries cannot drown the rest.
    pull = max(pull, 1e-100)
    return (log_of(1 + pull) if pull > 1 else log_of_one_plus(pull)) * 1.4426950408889634 / pull


# The pairwise logistic loss.

cdef inline double compare(const Query* query, int64_t i, int64_t j) noexcept nogil:
    # Adds the pair's derivatives and returns its loss.
    cdef const Item* items = query.items
    cdef double sign = (items[i].level > items[j].level) - (items[i].level < items[j].level)
    if sign == 0:
        return 0
    cdef Chances chances = chances_of(query, i, j)
    cdef double shortfall = max(sign * (query.slots[j].score - query.slots[i].score), 0.0)
    cdef double odds = min(chances.first, chances.second) / max(chances.first, chances.second)
    add_pair(query, i, j, chances, sign, &query.slots[i])
    return (shortfall + log_of_one_plus(odds)) * (items[i].share * items[j].share)


cdef double pairwise_derivatives(Rankings rankings, Query query) noexcept nogil:
    cdef int64_t i, j, k, stride, n = query.n
    cdef double total = 0, factor = 1.0 / n
    load_scores(rankings, &query)
    if n <= 2 * STRIDES + 1:
        for i in range(n):
            for j in range(i + 1, n):
                total += compare(&query, i, j)
    else:
        # Partners evenly spaced around the ranking stand for all of it.
        factor *= (n - 1) / (2.0 * STRIDES)
        for k in range(STRIDES):
            stride = 1 + (2 * k + 1) * (n - 1) // (4 * STRIDES)
            for i in range(n):
                total += compare(&query, i, i + stride if i + stride < n else i + stride - n)
    store_derivatives(rankings, &query, factor)
    return total * factor
