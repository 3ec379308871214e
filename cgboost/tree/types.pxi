# The imports, constants and records that all the parts share.

import numpy as np

from cgboost.model.tree import NODE, Tree
from cgboost.runtime.peers import ALONE
from cgboost.tree.settings import Tuning, tuning

from libc.math cimport (
    INFINITY,
    NAN,
    cos,
    fabs,
    fabsf,
    frexp,
    isnan,
    ldexp,
    llrint,
    nextafter,
    sqrt,
)
from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint32_t,
    uint64_t,
)
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcpy, memmove, memset

from cgboost.model.node cimport TreeNode
from cgboost.runtime._matrix cimport Matrix, find_entry, first_entry_from, value_at
from cgboost.runtime._pool cimport Pool, Task
from cgboost.runtime.primitives cimport (
    Cell,
    Field,
    Half,
    Lanes,
    Pair,
    Placer,
    any_at_least,
    ask_for_huge_pages,
    atomic_add,
    bits_double,
    bits_float,
    ceil_div,
    double_bits,
    first_at_least,
    float_bits,
    half_add,
    half_load,
    half_of_row,
    half_store,
    lanes_add,
    lanes_load,
    lanes_of_half,
    lanes_of_row,
    lanes_store,
    lanes_subtract,
    lanes_zero,
    lowest_bit,
    narrow_eight,
    part_by_top_bit,
    place_eight,
    positive_part,
    prefetch,
    random_word,
    read_field,
    round_small,
    row_t,
    set_lane,
)

ctypedef int16_t code_t

cdef enum:
    MISSING = -1  # stays itself under a shift, so NaN keeps its own cell at every detail
    UNSEEN = -1  # a categorical column's value for any level that the model has no number for
    MAX_BLOCKS = 32767
    LINE = 64  # of the cache, in bytes
    ROW_BITS = 0x7FFFFFFF  # of an entry of the presorted order
    NO_LABEL = 0
    ROOT_LABEL = 1
    LAST_LABEL = 255
    PACK = 32  # columns whose cells are built together
    GROUP = 8  # lanes added to in one pass
    LOOKAHEAD = 24  # rows between a prefetch and its use; the order is padded by this much
    OVERREAD = 16  # padding after cells, for loops that work eight at a time


cdef struct Entry:
    double value  # or any key with the same order and ties
    row_t row


cdef struct Strided:  # something for each row of the table
    uint8_t* first
    int64_t stride


cdef struct Split:
    double gain
    double threshold  # of a split on categories: the sort key of the last level to go left
    Cell left
    int64_t rank  # rows on the left that are not missing; orders thresholds without knowing them
    int32_t column  # -1 while there is none
    int32_t edge  # the cell that the split follows, or -1 once the threshold is known
    bint missing_left
    bint saw_missing


cdef struct Node:
    Cell total
    Split split
    double score, lower, upper  # the limits are on the leaf value
    int64_t start, stop  # its stretch of the row list
    uint64_t key  # seeds its random choices; depends only on its path
    Cell* sums
    uint8_t* sides  # after a split on categories: a Side for the missing cell, then each block
    int32_t parent, left, depth, detail, label
    int32_t slot  # its row in the batch's tables, or -1 if it is not being searched


cdef struct Mark:  # what a walk needs of a row
    uint8_t label
    int8_t g  # the top byte of its gradient


cdef struct Swing:  # the least and the most that a running sum moves from the start of a cell
    double low, high


cdef struct Trace:
    double span
    int64_t stamp


cdef enum Side:
    ABSENT, LEFT, RIGHT


cdef struct Rules:  # in the tree's units
    double l1, l2, min_hessian, min_gain, category_smoothing, category_penalty
    int64_t min_count
    int64_t count_bits  # a mask: the low bits of a half cell, or 0 if cells are whole
    bint has_limits


cdef struct Buffer:
    void* data
    size_t size


cdef inline void* reserve(Buffer* buffer, size_t size) noexcept nogil:
    # At least `size` bytes with the old contents, or NULL.
    cdef void* grown
    if size > buffer.size or buffer.data == NULL:
        grown = realloc(buffer.data, 2 * size + 64)
        if grown == NULL:
            return NULL
        buffer.data = grown
        buffer.size = 2 * size + 64
    return buffer.data


cdef inline int exponent_above(double x) noexcept nogil:
    # The least e with x < 2**e.
    cdef int exponent
    frexp(x, &exponent)
    return exponent
