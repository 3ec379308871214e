# The imports, constants and small records that all the stages share.

import numpy as np

from cgboost.model.tree import NODE, Tree
from cgboost.runtime.peers import ALONE
from cgboost.tree.settings import tuning

cimport cython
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
    INT64_MAX,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memchr, memcpy, memmove, memset

from cgboost.model.node cimport TreeNode
from cgboost.runtime._matrix cimport Matrix, find_entry, first_entry_from, value_at
from cgboost.runtime._pool cimport Pool, Task, out_of_memory
from cgboost.runtime.primitives cimport (
    BURST,
    ROW_STEP,
    STRAND_STEP,
    Bisection,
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
    divide_by_top_bit,
    double_bits,
    finish_places,
    first_at_least,
    float_bits,
    half_add,
    half_load,
    half_of_row,
    half_store,
    halve,
    lanes_add,
    lanes_load,
    lanes_of_half,
    lanes_of_row,
    lanes_store,
    lanes_subtract,
    lanes_zero,
    largest_high_word,
    lowest_bit,
    midway,
    narrow_eight,
    ordered_bits,
    place_eight,
    positive_part,
    prefetch,
    random_word,
    read_field,
    round_small,
    row_t,
    set_field,
)

ctypedef int16_t code_t

cdef enum:
    MISSING = -1  # The code of NaN. A shift leaves it as it is, so NaN always has its own cell.
    UNSEEN = -1  # A categorical column's value for any level that the model has no number for.
    LINE = 64  # The bytes in a cache line.
    VECTOR_WIDTH = 8  # How many 32-bit numbers the primitives of lanes.h take at once.
    # Loops over a column's cells work on whole vectors and look one entry ahead, so they read fewer
    # than this many entries past the end. Arrays are padded by it, and what is read is masked out.
    OVERREAD = 2 * VECTOR_WIDTH


cdef struct Entry:  # A row, or the number of something else, with the key that it is sorted by.
    double value
    row_t row


cdef struct Strided:  # An array with an element for each row, `stride` bytes apart.
    uint8_t* first
    int64_t stride


cdef struct Swing:
    double low, high


cdef struct Rules:  # The settings that a gain depends on, in the tree's units.
    double l1, l2, min_hessian, min_gain, category_smoothing, category_penalty
    int64_t min_count
    int64_t count_bits  # The mask of the count in a half cell, or 0 if cells are whole.
    bint has_limits  # Whether monotone constraints put limits on leaf values.


cdef inline int exponent_above(double x) noexcept nogil:
    # Returns the least e with x < 2**e, or 0 for 0.
    cdef int exponent
    frexp(x, &exponent)
    return exponent


cdef inline int32_t whole_vectors(int32_t n) noexcept nogil:
    return (n + VECTOR_WIDTH - 1) & ~(VECTOR_WIDTH - 1)


cdef object starts_of(lengths):
    # Returns where stretches of these lengths start when laid end to end, and where the last stops.
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


cdef inline int64_t next_flag(const uint8_t* flags, int64_t start, int64_t stop) noexcept nogil:
    # Returns the first position from `start` whose flag is 1, or else `stop`.
    cdef uint64_t eight
    while start + 8 <= stop:
        memcpy(&eight, flags + start, 8)
        if eight:
            return start + (lowest_bit(eight) >> 3)
        start += 8
    while start < stop and not flags[start]:
        start += 1
    return start
