# Turns a tree's gradients and hessians into integers.

cdef enum:
    SUM_BITS = 61  # no sum of magnitudes passes 2**61 units
    MIN_WEIGHT_BITS = 11  # nor one unweighted row 2**50, which `round_small` needs
    MAX_REPEAT_BITS = 32  # weights that total more are never taken for repeated rows
    MAX_COUNT_BITS = 25  # of a half cell; more would leave too few for the positive gradients


cdef inline int64_t n_row_tasks(Growth growth) noexcept nogil:
    return ceil_div(growth.n_rows, growth.task_rows)


cdef int choose_units(Growth growth) except -1:
    cdef int64_t task, largest_g = 0, largest_h = 0
    with nogil:
        growth.pool.run(measure_task, <void*>growth, n_row_tasks(growth))
    for task in range(n_row_tasks(growth)):
        largest_g = max(largest_g, growth.largest[task, 0])
        largest_h = max(largest_h, growth.largest[task, 1])
    if growth.is_shard:
        largest_g, largest_h = share_largest(growth, largest_g, largest_h)
    if max(largest_g, largest_h) >= double_bits(INFINITY):
        raise ValueError("the loss gave a gradient or hessian that is NaN or infinite; "
                         "check the loss, and the scale of y, offset and learning_rate")
    # The caps keep the scales, and the penalties once scaled, finite.
    growth.g_exponent = min(unit_exponent(growth, bits_double(largest_g)), 1000)
    growth.h_exponent = min(unit_exponent(growth, bits_double(largest_h)), 600)
    growth.rules.count_bits = 0
    if growth.weight_bits <= MAX_COUNT_BITS and not (
            growth.has_hessian or growth.has_weights or growth.columns.matrix.is_sparse):
        growth.rules.count_bits = (1LL << growth.weight_bits) - 1
    return 0


cdef inline int unit_exponent(Growth growth, double largest) noexcept nogil:
    return SUM_BITS - growth.weight_bits - exponent_above(largest)


cdef int mark_shift_for(int weight_bits, double heaviest) noexcept nogil:
    # What leaves any row's gradient within 128 either way.
    return max(SUM_BITS - weight_bits + exponent_above(nextafter(heaviest, 0)) - 7, 0)


cdef int measure_task(void* job, Py_ssize_t task, int _thread) noexcept nogil:
    measure(<Growth>job, task)
    return 0


cdef void measure(Growth growth, int64_t task) noexcept nogil:
    cdef int64_t start = task * growth.task_rows, n = min(growth.task_rows, growth.n_rows - start)
    growth.largest[task, 0] = largest_bits(&growth.gradient[start], n)
    growth.largest[task, 1] = (largest_bits(&growth.hessian[start], n) if growth.has_hessian
                               else double_bits(1.0))


cdef int64_t largest_bits(const double* values, int64_t n) noexcept nogil:
    # Only the sign-free high half is compared: it holds the exponent, and NaN comes out on top.
    cdef int64_t i
    cdef int32_t largest = 0, high
    for i in range(n):
        high = (<uint64_t>double_bits(values[i]) >> 32) & 0x7FFFFFFF
        largest = max(largest, high)
    return <int64_t>largest << 32


cdef int set_rules(Growth growth, const Cell* total, int64_t squares) except -1:
    cdef Rules* rules = &growth.rules
    cdef double hessian = max(total.h, 1)
    settings = growth.settings
    rules.l1 = ldexp(settings.l1_regularization, growth.g_exponent)
    rules.l2 = min(ldexp(settings.l2_regularization, growth.h_exponent), 1e250)
    rules.min_hessian = max(ldexp(settings.min_hessian_leaf, growth.h_exponent), 1.0)
    rules.min_gain = ldexp(settings.min_gain, 2 * growth.g_exponent - growth.h_exponent)
    rules.category_smoothing = settings.category_smoothing * hessian / growth.total_weight
    # Σg²/Σh is what a split gains by chance for each degree of freedom.
    rules.category_penalty = settings.category_penalty * ldexp(
        squares / hessian, SUM_BITS - growth.weight_bits)
    return 0


cdef void quantise(Growth growth, const row_t* rows, int64_t n, Tally* tally) noexcept nogil:
    # Gives these rows their pairs and marks, and adds them to the tally.
    if growth.has_weights:
        convert(growth, rows, n, &tally.total, True, growth.has_hessian)
    elif growth.has_hessian:
        convert(growth, rows, n, &tally.total, False, True)
    else:
        convert(growth, rows, n, &tally.total, False, False)
    if growth.has_categories:
        tally.squares += sum_squares(growth, rows, n)


cdef inline void convert(Growth growth, const row_t* rows, int64_t n, Cell* sums, bint has_weights,
                         bint has_hessian) noexcept nogil:
    cdef double g_scale = ldexp(1, growth.g_exponent), h_scale = ldexp(1, growth.h_exponent), h
    cdef const double* gradient = &growth.gradient[0]
    cdef const double* hessian = &growth.hessian[0] if has_hessian else NULL
    cdef Mark* marks = &growth.marks[0]
    cdef Strided pairs = growth.pairs
    cdef Cell total = Cell(0, 0, n, 0)
    cdef int64_t i, row, shift = growth.mark_shift, count_bits = growth.rules.count_bits
    # Each repeat of a row has at least one unit of hessian. Under a huge total weight a unit would
    # be much of a hessian, or more than all of it, so only the weighted row has that floor.
    cdef double least = 1.0 if growth.weight_bits <= MAX_REPEAT_BITS else 0.0
    cdef Pair pair
    for i in range(n):
        row = rows[i]
        h = max(hessian[row] * h_scale if has_hessian else h_scale, least if has_weights else 1.0)
        if has_weights:
            pair = Pair(weighted_units(growth, gradient[row] * g_scale, row),
                        max(weighted_units(growth, h, row), 1))
        else:
            pair = Pair(round_small(gradient[row] * g_scale), round_small(h))
        pair_in(pairs, row)[0] = pair
        marks[row] = Mark(ROOT_LABEL, min(pair.g >> shift, 127))
        total.g += pair.g
        total.h += pair.h
        total.positive += positive_part(pair.g, count_bits)
    sums[0] = plus(sums, &total)


cdef inline int64_t weighted_units(Growth growth, double units, int64_t row) noexcept nogil:
    if not growth.has_weights:
        return round_small(units)
    if growth.has_whole_weights:  # rounded first, to equal repeated rows to the bit
        return round_small(units) * <int64_t>growth.weights[row]
    return llrint(units * growth.weights[row])


cdef int64_t sum_squares(Growth growth, const row_t* rows, int64_t n) noexcept nogil:
    # Of the gradients in units, over 2**(SUM_BITS - weight_bits) so that it fits.
    cdef double g_scale = ldexp(1, growth.g_exponent), units
    cdef double shrink = ldexp(1, growth.weight_bits - SUM_BITS)
    cdef int64_t i, total = 0
    for i in range(n):
        units = growth.gradient[rows[i]] * g_scale
        total += weighted_units(growth, units * units * shrink, rows[i])
    return total
