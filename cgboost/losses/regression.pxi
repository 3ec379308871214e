# Value, gradient and hessian of the regression losses, for a stretch of rows.

cdef inline double rate_of(double score) noexcept nogil:
    # The limit keeps products with any target up to 1e150 finite.
    return exp_of(clamp(score, 350))


cdef void squared_error(Stretch rows) noexcept nogil:
    cdef int64_t i
    cdef double error
    for i in range(rows.n):
        error = rows.raw[i] - rows.y[i]
        rows.gradient[i] = error
        rows.value[i] = error * error / 2


cdef void pinball(Stretch rows, double over, double under) noexcept nogil:
    # Costs `over` for each unit that the score is too high, and `under` for each too low.
    cdef int64_t i
    cdef double error, slope
    for i in range(rows.n):
        error = rows.raw[i] - rows.y[i]
        slope = over if error > 0 else -under if error < 0 else 0.0
        rows.gradient[i] = slope
        rows.value[i] = error * slope


cdef void absolute_error(Stretch rows) noexcept nogil:
    pinball(rows, 1, 1)


cdef void quantile(Stretch rows) noexcept nogil:
    pinball(rows, 1 - rows.parameter, rows.parameter)


cdef void huber(Stretch rows) noexcept nogil:
    cdef int64_t i
    cdef double error, slope
    for i in range(rows.n):
        error = rows.raw[i] - rows.y[i]
        slope = clamp(error, rows.parameter)
        rows.gradient[i] = slope
        rows.value[i] = slope * (error - slope / 2)


cdef void poisson(Stretch rows) noexcept nogil:
    cdef int64_t i
    cdef double mean, y, raw
    for i in range(rows.n):
        y, raw = rows.y[i], rows.raw[i]
        mean = rate_of(raw)
        rows.value[i] = mean - y * clamp(raw, 1e100)
        rows.gradient[i] = mean - y
        rows.hessian[i] = mean


cdef void gamma(Stretch rows) noexcept nogil:
    cdef int64_t i
    cdef double ratio, raw
    for i in range(rows.n):
        raw = rows.raw[i]
        ratio = rows.y[i] * rate_of(-raw)
        rows.value[i] = ratio + raw
        rows.gradient[i] = 1 - ratio
        rows.hessian[i] = ratio


cdef void tweedie(Stretch rows) noexcept nogil:
    cdef double low = 1 - rows.parameter, high = 2 - rows.parameter
    cdef double per_low = 1 / low, per_high = 1 / high
    cdef double observed, expected
    cdef int64_t i
    for i in range(rows.n):
        observed = rows.y[i] * rate_of(low * rows.raw[i])
        expected = rate_of(high * rows.raw[i])
        rows.value[i] = expected * per_high - observed * per_low
        rows.gradient[i] = expected - observed
        rows.hessian[i] = high * expected - low * observed
