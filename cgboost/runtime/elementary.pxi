# exp and log from adds, multiplies and divides alone: they vectorise, and unlike libm's they give
# the same bits on every CPU. Both are good to about two units in the last place.

cdef enum:
    MANTISSA_BITS = 52


cdef inline double clamp(double x, double limit) noexcept nogil:
    return min(max(x, -limit), limit)


cdef inline double exp_of(double x) noexcept nogil:
    # It needs |x| <= 700. With x = k ln 2 + r, the result is 2**k times a series in the small r.
    # ln 2 is taken in two parts, so that the first product is exact.
    cdef double shifted = x * 1.4426950408889634 + 6755399441055744.0
    cdef double k = shifted - 6755399441055744.0
    cdef double r = (x - k * 0.693145751953125) - k * 1.4286068203094173e-06
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double low = (1 / 2.0 + r * (1 / 6.0)) + r2 * (1 / 24.0 + r * (1 / 120.0))
    cdef double middle = (1 / 720.0 + r * (1 / 5040.0)) + r2 * (1 / 40320.0 + r * (1 / 362880.0))
    cdef double high = (1 / 3628800.0 + r * (1 / 39916800.0)) + r2 * (1 / 479001600.0)
    cdef double series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return series * bits_double((<uint64_t>double_bits(shifted) + 1023) << MANTISSA_BITS)


cdef inline double log_of_ratio(double s) noexcept nogil:
    # Returns log((1 + s) / (1 - s)), for |s| <= 0.172.
    cdef double z = s * s, z2 = z * z, z4 = z2 * z2
    cdef double low = (1 / 3.0 + z * (1 / 5.0)) + z2 * (1 / 7.0 + z * (1 / 9.0))
    cdef double high = (1 / 11.0 + z * (1 / 13.0)) + z2 * (1 / 15.0 + z * (1 / 17.0))
    return 2 * (s + s * z * (low + z4 * (high + z4 * (1 / 19.0))))


cdef inline double log_of(double x) noexcept nogil:
    # It needs a normal x > 0, which it writes as 2**k m with m between √½ and √2.
    cdef uint64_t biased = <uint64_t>(double_bits(x) + 0x00095F619980C433LL) >> MANTISSA_BITS
    cdef double m = bits_double(double_bits(x) - ((biased - 1023) << MANTISSA_BITS))
    cdef double k = bits_double(biased + 0x4330000000000000LL) - (4503599627370496.0 + 1023)
    return k * 0.6931471805599453 + log_of_ratio((m - 1) / (m + 1))


cdef inline double log_of_one_plus(double x) noexcept nogil:
    # It needs 0 <= x <= 1. It never forms 1 + x, which would lose the precision of a tiny x.
    cdef double halved = 1.0 if x > 0.41421356 else 0.0
    return halved * 0.6931471805599453 + log_of_ratio((x - halved) / (x + (2 + halved)))
