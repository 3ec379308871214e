"""A forest laid out for batches, so that each split decides for a whole block of rows at once.

A *mask* has a bit for each row of a block. A *column* is a feature that is read as a number, or one
that is read as a category, and its *cuts* are its distinct thresholds. For each block, `sides.pxi`
makes the mask of the rows that go right at each cut and at each set of categories. `leaves.pxi`
then combines a tree's masks into the number of each row's leaf, and adds the leaves' values.

The work follows the number of splits and not the depth, so `_packed.pyx` is quicker for a few rows
and for very large trees.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from cgboost.model.predict._trees cimport Trees, TreeView
from cgboost.model.node cimport TreeNode
from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool, out_of_memory
from cgboost.runtime.primitives cimport (
    WORD_LANES,
    Words,
    ceil_div,
    double_bits,
    lowest_bit,
    ordered_bits,
    prefetch,
)

cdef enum:
    MASK_BITS = 256
    MASK_BYTES = 32
    MASK_WORDS = 4
    PARTS = MASK_WORDS // WORD_LANES  # The vectors in a mask.
    BLOCK_ROWS = 248  # A little under MASK_BITS, so that a byte can number a column's masks.
    LOOK_AHEAD = 24  # Splits, between asking for a pick and needing it.
    MOST_LEAVES = 16000  # A `Split` must reach the mask of each with 16 bits.
    MOST_NODES = 1 << 28  # And every other mask with 32.

cdef enum:  # Rough costs in cycles, which choose between the two layouts.
    STEP_COST = 4  # For a row: a step down a tree, or reading a value for that.
    RANK_COST = 24  # For a row: placing a value among its column's cuts.
    SPLIT_COST = 7  # The others are for a block.
    SET_COST = 30
    TREE_COST = 120
    COLUMN_COST = 100


cdef struct Split:  # Loads are what a split costs, so its fields share two words.
    # The low half is its place in `cuts`; a set has place 0, which always picks the first mask. The
    # high half is the word at which its column's masks start, or its set's own mask does.
    uint64_t source
    # Four counts of words, from the lowest 16 bits. Three are in `reached`: for its first leaf, its
    # right side's first, and the one after its last. The fourth goes back from its column's masks
    # to that of the NaNs that go right.
    uint64_t leaves


cdef struct Column:
    int64_t feature
    int64_t n_levels  # Those that its sets cover, or 0 if it is read as a number.
    int64_t start  # In `cuts`, or in `sides`.
    int64_t size  # Its number of cuts, or of sets.
    int64_t masks
    int64_t chain  # The first column of its feature, which stands for both in a sparse block.


cdef struct Scratch:  # One thread's.
    uint64_t* masks
    uint64_t* reached
    uint8_t* picks  # For each cut, which of its column's masks has the rows that go right.
    int64_t* last_entries  # For each chain of a sparse block.


include "masking.pxi"
include "sides.pxi"
include "leaves.pxi"


def are_small(Trees trees):
    """Whether masks can hold these trees, and would pass a full block sooner than stepping."""
    cdef int64_t tree
    for tree in range(trees.n_trees):
        if trees.views[tree].n_nodes >= 2 * MOST_LEAVES:
            return False
    return (0 < trees.n_nodes < MOST_NODES
            and trees.n_nodes // 2 * SPLIT_COST <= sum(trees.depths) * STEP_COST * BLOCK_ROWS)


cdef class MaskedForest:
    """The trees must be small. It never changes once made, so any number of threads may use it."""

    cdef Split[::1] splits  # Tree by tree, with parents first.
    cdef double[::1] values  # Tree by tree, with the leaves from left to right.
    cdef int64_t[::1] first_leaves  # Where each tree's values start, and the last's end.
    cdef Column[::1] columns
    cdef uint64_t[::1] cuts  # Column by column and descending: the least key that goes right.
    cdef uint8_t[::1] sides  # For eight sets at a time and each level: a bit for going right.
    cdef int32_t[::1] chains  # For each feature, its first column or -1.
    cdef int64_t n_trees, n_columns, n_mask_words, most_leaves, n_steps, block_cost

    def __cinit__(self, Trees trees):
        if not are_small(trees):
            raise ValueError("these trees are too large for masks")
        pack(self, trees)

    def is_quicker(self, Matrix matrix):
        """Whether these rows would take longer to step through the trees."""
        cdef int64_t n_values = matrix.n_rows * self.n_columns
        cdef int64_t own = (ceil_div(matrix.n_rows, BLOCK_ROWS) * self.block_cost
                            + min(n_values, matrix.n_stored) * RANK_COST)
        return own < (matrix.n_rows * self.n_steps + n_values) * STEP_COST

    def add_to_rows(self, Matrix matrix, double[:, ::1] scores, Pool pool):
        """Add every tree to `scores`, shaped (outputs, rows)."""
        cdef Scoring job = Scoring()
        job.forest, job.matrix, job.scores = self, matrix, scores
        job.memory = np.empty((pool.n_threads, scratch_words(self)), np.uint64)
        with nogil:
            pool.run(score_task, <void*>job, ceil_div(matrix.n_rows, BLOCK_ROWS))


cdef class Scoring:
    cdef MaskedForest forest
    cdef Matrix matrix
    cdef double[:, ::1] scores
    cdef uint64_t[:, ::1] memory


cdef inline int64_t reached_words(MaskedForest forest) noexcept nogil:
    return MASK_WORDS * (forest.most_leaves + 8)


cdef int64_t scratch_words(MaskedForest forest) noexcept:
    return (MASK_WORDS + forest.n_mask_words + reached_words(forest) + forest.n_columns
            + forest.cuts.shape[0] // 8)


cdef inline Scratch scratch_in(MaskedForest forest, uint64_t* memory) noexcept nogil:
    cdef Scratch scratch
    scratch.masks = memory + (0 - <size_t>memory) % MASK_BYTES // 8  # None straddles a cache line.
    scratch.reached = scratch.masks + forest.n_mask_words
    scratch.last_entries = <int64_t*>(scratch.reached + reached_words(forest))
    scratch.picks = <uint8_t*>(scratch.last_entries + forest.n_columns)
    return scratch


cdef int score_task(void* job, Py_ssize_t index, int thread) except -1 nogil:
    return score_block(<Scoring>job, index * BLOCK_ROWS, thread)


cdef int score_block(Scoring job, int64_t first, int thread) except -1 nogil:
    cdef Scratch scratch = scratch_in(job.forest, &job.memory[thread, 0])
    cdef int64_t n_rows = min(<int64_t>BLOCK_ROWS, job.matrix.n_rows - first)
    cdef int64_t output, n_outputs = job.scores.shape[0]
    cdef bint has_gaps = find_sides(job.forest, job.matrix, first, n_rows, scratch)
    cdef double[BLOCK_ROWS] totals
    for output in range(n_outputs):
        memset(totals, 0, sizeof(totals))
        memcpy(totals, &job.scores[output, first], n_rows * sizeof(double))
        add_trees(job.forest, output, n_outputs, scratch, has_gaps, totals, n_rows)
        memcpy(&job.scores[output, first], totals, n_rows * sizeof(double))
    return 0
