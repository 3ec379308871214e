# Sums of floats that do not depend on the order or the grouping of the terms.
#
# Each term is cut into slices of 30 bits at positions that are the same for every term, and the
# slices are added as integers. The top three positions in use are kept: at least 59 bits below the
# largest term. (This is the pre-rounding of Demmel and Nguyen's reproducible summation.)

from libc.math cimport NAN, ldexp
from libc.stdint cimport int64_t

from cgboost.runtime.primitives cimport double_bits, largest_high_word, round_small

cdef enum:
    SLICE = 30
    LOWEST_TOP = -32
    HIGHEST_TOP = 31  # Above this, the constants of `add_slices` would overflow.
    NOT_FINITE = 34  # Only terms above 5e306, infinities and NaN reach this top.
    TERMS = 512  # This many are added at a time, so that they stay in the L1 cache.


cdef struct Total:
    int64_t top  # The first slice counts in units of 2**(SLICE * top).
    int64_t[3] slices


cdef inline Total empty_total() noexcept nogil:
    cdef Total total
    total.top = LOWEST_TOP
    total.slices[0] = total.slices[1] = total.slices[2] = 0
    return total


cdef void raise_top(Total* total, int64_t top) noexcept nogil:
    while total.top < top:
        total.slices[2], total.slices[1], total.slices[0] = total.slices[1], total.slices[0], 0
        total.top += 1


cdef void merge_total(Total* total, Total other) noexcept nogil:
    cdef int k
    raise_top(total, other.top)
    raise_top(&other, total.top)
    for k in range(3):
        total.slices[k] += other.slices[k]


cdef double total_value(const Total* total) noexcept nogil:
    cdef double low = ldexp(total.slices[2], -SLICE) + total.slices[1]
    if total.top >= NOT_FINITE:
        return NAN
    return ldexp(ldexp(low, -SLICE) + total.slices[0], SLICE * total.top)


cdef object shared_values(totals, peers):
    # `totals` has a Total in each row. Gives their values once every shard's are merged in.
    cdef const int64_t[:, :, ::1] parts = np.array(peers.gather(totals))
    cdef double[::1] values = np.empty(parts.shape[1])
    cdef Total total
    cdef int64_t i, shard
    for i in range(parts.shape[1]):
        total = empty_total()
        for shard in range(parts.shape[0]):
            merge_total(&total, (<Total*>&parts[shard, i, 0])[0])
        values[i] = total_value(&total)
    return np.asarray(values)


cdef void add_terms(Total* total, double* terms, const double* weights, bint are_whole,
                    int64_t n) noexcept nogil:
    # Overwrites the terms. Whole weights multiply the slices, to equal repeated terms to the bit.
    cdef int64_t i, top, exponent
    if weights != NULL and are_whole:
        for i in range(n):
            terms[i] = terms[i] if weights[i] > 0 else 0.0
    elif weights != NULL:
        for i in range(n):
            terms[i] = terms[i] * weights[i] if weights[i] > 0 else 0.0
    # The terms are below 2**(exponent - 1022), and must be below half of the next slice's unit.
    # Adding 35 slices and taking them off again makes the division round down.
    exponent = largest_high_word(terms, n) >> 20
    raise_top(total, (exponent - 1022 + 35 * SLICE) // SLICE - 35)
    if total.top >= NOT_FINITE:
        return
    # Terms this large, such as a huge residual squared under a huge weight, are scaled down by
    # whole slices. That leaves their slices as they are.
    top = min(total.top, <int64_t>HIGHEST_TOP)
    if top < total.top:
        for i in range(n):
            terms[i] = ldexp(terms[i], SLICE * (top - total.top))
    if weights != NULL and are_whole:
        add_slices(total, top, terms, weights, n, True)
    else:
        add_slices(total, top, terms, weights, n, False)


cdef inline void add_slices(Total* total, int64_t top, const double* terms, const double* weights,
                            int64_t n, bint multiplies) noexcept nogil:
    # Adding 1.5 * 2**52 units to a term rounds it to whole units, and leaves their number in the
    # low bits of the sum. What the rounding dropped goes on to the next slice.
    cdef double high = ldexp(1.5, 52 + SLICE * top)
    cdef double middle = ldexp(high, -SLICE), low = ldexp(middle, -SLICE), rest, rounded
    cdef int64_t i, repeats = 1, high_sum = 0, middle_sum = 0, low_sum = 0
    for i in range(n):
        if multiplies:
            repeats = round_small(weights[i])
        rounded = terms[i] + high
        high_sum += (double_bits(rounded) - double_bits(high)) * repeats
        rest = terms[i] - (rounded - high)
        rounded = rest + middle
        middle_sum += (double_bits(rounded) - double_bits(middle)) * repeats
        rest -= rounded - middle
        low_sum += (double_bits(rest + low) - double_bits(low)) * repeats
    total.slices[0] += high_sum
    total.slices[1] += middle_sum
    total.slices[2] += low_sum
