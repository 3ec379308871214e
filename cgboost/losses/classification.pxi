# Value, gradient and hessian of the classification losses. `y` holds class numbers.
# With one raw score, the log loss also takes any `y` between 0 and 1.

cdef void logistic(Stretch rows) noexcept nogil:
    # There are three loops because the CPU overlaps more rows when their chains of steps are short.
    cdef double[TERMS] odds
    cdef int64_t i
    cdef double y, raw, likelier
    for i in range(rows.n):
        odds[i] = exp_of(max(-fabs(rows.raw[i]), -700.0))
    for i in range(rows.n):
        y, raw = rows.y[i], rows.raw[i]
        rows.value[i] = ((1 - y) if raw > 0 else -y) * raw + log_of_one_plus(odds[i])
    for i in range(rows.n):
        y, raw, likelier = rows.y[i], rows.raw[i], 1 / (1 + odds[i])
        # This is the probability less y, in a form that stays exact when both are near 1.
        rows.gradient[i] = ((1 - y) - y * odds[i] if raw > 0 else (1 - y) * odds[i] - y) * likelier
        rows.hessian[i] = odds[i] * likelier * likelier


cdef void exponential(Stretch rows) noexcept nogil:
    cdef int64_t i
    cdef double sign, loss
    for i in range(rows.n):
        sign = 2 * rows.y[i] - 1
        loss = rate_of(-sign * rows.raw[i])
        rows.value[i] = loss
        rows.gradient[i] = -sign * loss
        rows.hessian[i] = loss


cdef void softmax(Stretch rows, int64_t n_classes, int64_t stride) noexcept nogil:
    # Class k's scores, gradients and hessians are `k * stride` further on.
    cdef double[TERMS] highest, total
    cdef const double* raw
    cdef double* gradient
    cdef double* hessian
    cdef double probability, label
    cdef int64_t i, k
    for i in range(rows.n):
        highest[i], total[i], rows.value[i] = rows.raw[i], 0, 0
    for k in range(1, n_classes):
        raw = rows.raw + k * stride
        for i in range(rows.n):
            highest[i] = max(highest[i], raw[i])
    for k in range(n_classes):
        raw, gradient, label = rows.raw + k * stride, rows.gradient + k * stride, k
        for i in range(rows.n):
            gradient[i] = exp_of(max(raw[i] - highest[i], -700.0))
            total[i] += gradient[i]
            rows.value[i] += (highest[i] - raw[i]) * (1.0 if rows.y[i] == label else 0.0)
    for i in range(rows.n):
        rows.value[i] += log_of(total[i])
        total[i] = 1 / total[i]
    for k in range(n_classes):
        gradient, hessian, label = rows.gradient + k * stride, rows.hessian + k * stride, k
        for i in range(rows.n):
            probability = gradient[i] * total[i]
            gradient[i] = probability - (1.0 if rows.y[i] == label else 0.0)
            hessian[i] = probability * (1 - probability)


cdef void log_loss(Stretch rows) noexcept nogil:
    if rows.n_outputs == 1:
        logistic(rows)
    else:
        softmax(rows, rows.n_outputs, rows.stride)
