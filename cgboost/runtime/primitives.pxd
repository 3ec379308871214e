# The C headers as Cython sees them, and the small inline helpers that every kernel shares.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

ctypedef uint32_t row_t


cdef extern from "machine.h" nogil:
    int64_t atomic_read(int64_t* word)
    int64_t atomic_swap(int64_t* word, int64_t value)
    int64_t atomic_add(int64_t* word, int64_t step)
    bint atomic_replace(int64_t* word, int64_t expected, int64_t value)
    void yield_core()
    void prefetch(const void* address)
    void ask_for_huge_pages(void* memory, size_t size)
    int lowest_bit(uint64_t word)
    int vector_level()
    int64_t microseconds()


cdef extern from "vectors.h" nogil:
    # Cython takes these for plain numbers, and so hands their operators to the C compiler.
    ctypedef double Doubles
    ctypedef uint64_t Words

    enum:
        DOUBLE_LANES
        WORD_LANES

    void take_roots(Doubles* x)


cdef extern from "lanes.h" nogil:
    ctypedef struct Pair:
        int64_t g
        int64_t h

    ctypedef struct Cell:
        int64_t g
        int64_t h
        int64_t count
        int64_t positive

    ctypedef struct Field:
        int32_t byte
        int32_t up
        int32_t down
        int32_t mask

    ctypedef struct Placer:
        pass

    ctypedef struct Lanes:
        pass

    ctypedef struct Half:
        pass

    enum:
        BURST
        ROW_STEP
        STRAND_STEP

    int64_t positive_part(int64_t g, int64_t low)
    Half half_load(const Pair* cell)
    void half_store(Pair* cell, Half x)
    Half half_add(Half a, Half b)
    Half half_of_row(const Pair* row, int64_t low)
    Lanes lanes_of_half(const Pair* cell, int64_t low, int h_shift)
    int64_t double_bits(double x)
    double bits_double(int64_t bits)
    int32_t float_bits(float x)
    float bits_float(int32_t bits)
    Lanes lanes_zero()
    Lanes lanes_load(const Cell* cell)
    void lanes_store(Cell* cell, Lanes x)
    Lanes lanes_add(Lanes a, Lanes b)
    Lanes lanes_subtract(Lanes a, Lanes b)
    Lanes lanes_of_row(const Pair* row)
    void narrow_eight(const Cell* cells, int g_shift, int h_shift, int32_t* g, int32_t* h,
                      int32_t* count, int32_t* positive)
    int32_t read_field(const uint8_t* record, Field field)
    void set_field(Placer* placer, int lane, Field field, int scale, int32_t base)
    void place_eight(const uint8_t* record, const Placer* placer, uint32_t* places)
    void finish_places(const Placer* placer, int width, uint32_t* places)
    bint any_at_least(const float* eight, float least)
    int64_t divide_by_top_bit(const uint8_t* flags, const row_t* rows, int64_t n, row_t* set,
                              row_t* clear)


cdef inline int64_t round_small(double x) noexcept nogil:
    # Rounds to the nearest integer, with ties to even, for |x| < 2**51. Adding 1.5 * 2**52 leaves
    # that integer in the low bits. Unlike a cast, this vectorises.
    return double_bits(x + 6755399441055744.0) - double_bits(6755399441055744.0)


cdef inline int64_t ceil_div(int64_t total, int64_t size) noexcept nogil:
    return (total + size - 1) // size


ctypedef fused word_t:
    uint32_t
    uint64_t


cdef inline word_t ordered_bits(word_t bits) noexcept nogil:
    # Turns the bits of a float or a double into an integer that sorts as the numbers do: it sets
    # the top bit of a positive one, and negates a negative one. Both zeros give the same, and no
    # number gives 0 or the largest integer. Low bits that are zero stay zero, which lets the
    # presort skip them.
    cdef int top = 8 * sizeof(word_t) - 1
    cdef word_t if_negative = 0 - (bits >> top)
    return (bits ^ (if_negative | <word_t>1 << top)) - if_negative


cdef inline int32_t largest_high_word(const double* values, int64_t n) noexcept nogil:
    # Returns the high 32 bits of the largest magnitude, which hold its exponent. NaN counts as
    # larger than infinity. Unlike a maximum of floats, this vectorises.
    cdef int64_t i
    cdef int32_t largest = 0, high
    for i in range(n):
        high = (<uint64_t>double_bits(values[i]) >> 32) & 0x7FFFFFFF
        largest = max(largest, high)
    return largest


# A binary search for how many items of a sorted list come before some point. The caller tests the
# item at `midway` and passes the answer to `halve`, until no item is unknown.

cdef struct Bisection:
    int64_t n_before, n_unknown


cdef inline int64_t midway(const Bisection* search) noexcept nogil:
    return search.n_before + (search.n_unknown >> 1)


cdef inline void halve(Bisection* search, bint is_before) noexcept nogil:
    cdef int64_t half = search.n_unknown >> 1
    search.n_before += (search.n_unknown - half) & -<int64_t>is_before  # A branch would be a guess.
    search.n_unknown = half


cdef inline int64_t first_at_least(const row_t* rows, int64_t n, int64_t row) noexcept nogil:
    cdef Bisection search
    search.n_before, search.n_unknown = 0, n
    while search.n_unknown > 0:
        halve(&search, rows[midway(&search)] < row)
    return search.n_before


cdef inline uint64_t random_word(uint64_t key, uint64_t counter) noexcept nogil:
    # This is SplitMix64. A draw depends on the key and counter alone, never on who asks first.
    cdef uint64_t x = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)
