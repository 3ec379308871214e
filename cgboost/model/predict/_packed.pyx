"""A forest laid out for a few rows or large trees, so that a step down a tree has no branch.

A *slot* is one way of reading a feature: as a number or a category, with NaN going left or right.
A row becomes an unsigned *key* for each slot that the forest uses, ordered as the values are, with
NaN as the least or the greatest. A step is then `left + (key > threshold)`, and a leaf steps to
itself. Eight *lanes* step together so that their loads overlap: eight rows in one tree, or, for a
single row, eight trees.
"""

import numpy as np

from cpython.list cimport PyList_GetItem
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from cgboost.model.predict._trees cimport Trees, TreeView
from cgboost.model.node cimport TreeNode
from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool, out_of_memory
from cgboost.runtime.primitives cimport ceil_div, double_bits, ordered_bits

cdef enum:
    LANES = 8
    NAN_LEFT = 1  # A slot is `KINDS * feature` plus these two flags.
    CATEGORY = 2
    KINDS = 4
    FIRST_STEPS = 8  # After this many steps, and then every LATER_STEPS, lanes at leaves may stop.
    LATER_STEPS = 3
    BLOCK_KEYS = 16384  # The keys of the rows that pass through a tree while it is in the cache.
    MAX_BLOCK_ROWS = 256
    FEW_TREES = 1000  # One row passes this many trees in less time than releasing the GIL takes.


cdef struct SetRange:  # Where a node's set of categories lies in `words`.
    uint32_t first_word
    uint32_t n_bits


cdef struct Root:
    uint32_t node
    int32_t depth
    bint has_sets


cdef struct Fork:  # A step needs both, so they share a cache line.
    uint64_t threshold
    uint64_t link  # The left child in the high half, and the slot's position * LANES in the low.


cdef struct Nodes:
    Fork* forks
    double* values
    SetRange* set_ranges
    uint32_t* words


include "packing.pxi"
include "stepping.pxi"


def are_same(list rounds, list others):
    """Whether the lists hold the very same objects. Every prediction asks, so it must be quick."""
    cdef Py_ssize_t index
    if len(rounds) != len(others):
        return False
    for index in range(len(rounds)):
        if PyList_GetItem(rounds, index) != PyList_GetItem(others, index):
            return False
    return True


cdef class PackedForest:
    """It never changes once made, so any number of threads may use it."""

    cdef Nodes nodes
    cdef Root* roots  # They are padded to whole lanes with trees that stay at node 0.
    cdef const int32_t[::1] slots  # Those that the forest uses, in ascending order.
    cdef const int32_t[::1] first_slots  # Where each feature's slots start, and the last's end.
    cdef int64_t n_trees, n_slots

    def __cinit__(self, Trees trees):
        pack(self, trees)

    def __dealloc__(self):
        free(self.nodes.forks)
        free(self.nodes.values)
        free(self.nodes.set_ranges)
        free(self.nodes.words)
        free(self.roots)

    def add_to_row(self, Matrix matrix, double[::1] scores):
        """Add every tree to the scores of the first row, one for each output."""
        if self.n_trees <= FEW_TREES:
            score_row(self, matrix, 0, &scores[0], scores.shape[0], 1)
        else:
            with nogil:
                score_row(self, matrix, 0, &scores[0], scores.shape[0], 1)

    def add_to_rows(self, Matrix matrix, double[:, ::1] scores, Pool pool):
        """Add every tree to `scores`, shaped (outputs, rows)."""
        cdef Scoring job = Scoring()
        cdef int64_t fitting = BLOCK_KEYS // (LANES * max(self.n_slots, 1))
        job.forest, job.matrix, job.scores = self, matrix, scores
        job.block_rows = min(LANES * max(fitting, 1), <int64_t>MAX_BLOCK_ROWS)
        with nogil:
            pool.run(score_task, <void*>job, ceil_div(matrix.n_rows, job.block_rows))


cdef class Scoring:
    cdef PackedForest forest
    cdef Matrix matrix
    cdef double[:, ::1] scores
    cdef int64_t block_rows


cdef int score_task(void* job, Py_ssize_t index, int _thread) except -1 nogil:
    return score_block(<Scoring>job, index * (<Scoring>job).block_rows)


cdef int score_block(Scoring job, int64_t first) except -1 nogil:
    cdef int64_t n_rows = min(job.block_rows, job.matrix.n_rows - first), row
    cdef int64_t n_outputs = job.scores.shape[0], stride = job.scores.shape[1]
    cdef double* scores = &job.scores[0, first]
    cdef int64_t n_in_lanes = n_rows - n_rows % LANES
    for row in range(n_in_lanes, n_rows):
        score_row(job.forest, job.matrix, first + row, scores + row, n_outputs, stride)
    if n_in_lanes == 0:
        return 0
    return score_rows(job.forest, job.matrix, first, n_in_lanes, scores, n_outputs, stride)


cdef int score_rows(PackedForest forest, Matrix matrix, int64_t first, int64_t n_rows,
                    double* scores, int64_t n_outputs, int64_t stride) except -1 nogil:
    # `n_rows` is a multiple of LANES. Keys are laid out by eight rows, then by slot, then by lane.
    cdef int64_t n_slots = max(forest.n_slots, 1), row, tree
    cdef uint64_t* keys = <uint64_t*>calloc(n_rows * n_slots, sizeof(uint64_t))
    cdef double* totals
    if keys == NULL:
        out_of_memory()
    for row in range(n_rows):
        if matrix.is_sparse and row % LANES == 0:
            fill_keys(forest, matrix, keys + row * n_slots, LANES)
        read_keys(forest, matrix, first + row,
                  keys + (row - row % LANES) * n_slots + row % LANES, LANES)
    for tree in range(forest.n_trees):
        totals = scores + tree % n_outputs * stride
        if forest.roots[tree].has_sets:
            add_tree(forest.nodes, forest.roots[tree], keys, n_slots, totals, n_rows, True)
        else:
            add_tree(forest.nodes, forest.roots[tree], keys, n_slots, totals, n_rows, False)
    free(keys)
    return 0


cdef inline void add_tree(Nodes nodes, Root root, const uint64_t* keys, int64_t n_slots,
                          double* totals, int64_t n_rows, bint has_sets) noexcept nogil:
    cdef uint64_t[LANES] at
    cdef int64_t lane
    while n_rows > 0:
        for lane in range(LANES):
            at[lane] = step(nodes, root.node, keys + lane, False, has_sets)
        descend(nodes, at, root.depth - 1, keys, False, has_sets)
        for lane in range(LANES):
            totals[lane] += nodes.values[at[lane]]
        keys += LANES * n_slots
        totals += LANES
        n_rows -= LANES


cdef int score_row(PackedForest forest, Matrix matrix, int64_t row, double* scores,
                   int64_t n_outputs, int64_t stride) except -1 nogil:
    cdef uint64_t* keys = <uint64_t*>malloc((forest.n_slots + 1) * sizeof(uint64_t))
    cdef uint64_t[LANES] at
    cdef const Root* roots
    cdef int64_t group, lane, output = 0
    cdef int32_t depth
    cdef bint has_sets
    if keys == NULL:
        out_of_memory()
    if matrix.is_sparse:
        fill_keys(forest, matrix, keys, 1)
    read_keys(forest, matrix, row, keys, 1)
    for group in range(ceil_div(forest.n_trees, LANES)):
        roots, depth, has_sets = forest.roots + group * LANES, 0, False
        for lane in range(LANES):
            at[lane] = roots[lane].node
            depth = max(depth, roots[lane].depth)
            has_sets |= roots[lane].has_sets
        if has_sets:
            descend(forest.nodes, at, depth, keys, True, True)
        else:
            descend(forest.nodes, at, depth, keys, True, False)
        for lane in range(LANES):
            if group * LANES + lane < forest.n_trees:
                scores[output * stride] += forest.nodes.values[at[lane]]
                output = output + 1 if output + 1 < n_outputs else 0
    free(keys)
    return 0
