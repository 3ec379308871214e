# Turns a tree's gradients and hessians into integers, and starts its root.

cdef enum:
    SUM_BITS = 61  # no sum of magnitudes passes 2**61 units
    MIN_WEIGHT_BITS = 11  # nor one unweighted row 2**50, which `round_small` needs
    SQUARES = 4  # where a row of the tallies, after its Cell, holds the squared gradients


cdef inline int64_t n_row_tasks(Growth growth) noexcept nogil:
    return ceil_div(growth.n_rows, growth.task_rows)


cdef int choose_units(Growth growth) except -1:
    cdef int64_t task, largest_g = 0, largest_h = 0
    with nogil:
        growth.pool.run(measure_task, <void*>growth, n_row_tasks(growth))
    for task in range(n_row_tasks(growth)):
        largest_g = max(largest_g, growth.tallies[task, 0])
        largest_h = max(largest_h, growth.tallies[task, 1])
    if growth.is_shard:
        largest_g, largest_h = growth.columns.peers.max([largest_g, largest_h])
    if max(largest_g, largest_h) >= double_bits(INFINITY):
        raise ValueError("the loss gave a gradient or hessian that is NaN or infinite; "
                         "check the loss, and the scale of y, offset and learning_rate")
    growth.largest_gradient = bits_double(largest_g)
    # The caps keep the scales, and the penalties once scaled, finite.
    growth.g_exponent = min(unit_exponent(growth, growth.largest_gradient), 1000)
    growth.h_exponent = min(unit_exponent(growth, bits_double(largest_h)), 600)
    return 0


cdef inline int unit_exponent(Growth growth, double largest) noexcept nogil:
    return SUM_BITS - growth.weight_bits - exponent_above(largest)


cdef int measure_task(void* job, Py_ssize_t task, int _thread) noexcept nogil:
    measure(<Growth>job, task)
    return 0


cdef void measure(Growth growth, int64_t task) noexcept nogil:
    cdef int64_t start = task * growth.task_rows, n = min(growth.task_rows, growth.n_rows - start)
    growth.tallies[task, 0] = largest_bits(&growth.gradient[start], n)
    growth.tallies[task, 1] = (largest_bits(&growth.hessian[start], n) if growth.has_hessian
                               else double_bits(1.0))


cdef int64_t largest_bits(const double* values, int64_t n) noexcept nogil:
    # Only the sign-free high half is compared: it holds the exponent, and NaN comes out on top.
    cdef int64_t i
    cdef int32_t largest = 0
    for i in range(n):
        largest = max(largest, <int32_t>(<uint64_t>double_bits(values[i]) >> 32) & 0x7FFFFFFF)
    return <int64_t>largest << 32


cdef int quantise(Growth growth, Cell* total) except -1:
    cdef int64_t task, squares = 0
    with nogil:
        growth.pool.run(quantise_task, <void*>growth, n_row_tasks(growth))
    total[0] = Cell(0, 0, 0, 0)
    for task in range(n_row_tasks(growth)):
        total[0] = plus(total, <Cell*>&growth.tallies[task, 0])
        squares += growth.tallies[task, SQUARES]
    if growth.is_shard:
        own = np.array([total.g, total.h, total.count, total.positive, squares])
        total.g, total.h, total.count, total.positive, squares = growth.columns.peers.sum(own)
    set_rules(growth, total, squares)
    return 0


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


cdef int quantise_task(void* job, Py_ssize_t task, int _thread) noexcept nogil:
    cdef int64_t start = task * (<Growth>job).task_rows
    cdef int64_t stop = min(start + (<Growth>job).task_rows, (<Growth>job).n_rows)
    if (<Growth>job).has_weights:
        convert_weighted(<Growth>job, start, stop)
    else:
        convert(<Growth>job, start, stop)
    enrol_rows(<Growth>job, task, start, stop)
    return 0


cdef void convert(Growth growth, int64_t start, int64_t stop) noexcept nogil:
    cdef double g_scale = ldexp(1, growth.g_exponent), h_scale = ldexp(1, growth.h_exponent)
    cdef const double* gradient = &growth.gradient[0]
    cdef const double* hessian
    cdef Pair* pairs = &growth.pairs[0]
    cdef int64_t i, unit = round_small(h_scale)
    if not growth.has_hessian:
        for i in range(start, stop):
            pairs[i].g = round_small(gradient[i] * g_scale)
            pairs[i].h = unit
        return
    hessian = &growth.hessian[0]
    for i in range(start, stop):
        pairs[i].g = round_small(gradient[i] * g_scale)
        pairs[i].h = round_small(max(hessian[i] * h_scale, 1.0))


cdef inline int64_t weighted_units(Growth growth, double units, int64_t row) noexcept nogil:
    if not growth.has_weights:
        return round_small(units)
    if growth.has_whole_weights:  # rounded first, to equal repeated rows to the bit
        return round_small(units) * <int64_t>growth.weights[row]
    return llrint(units * growth.weights[row])


cdef void convert_weighted(Growth growth, int64_t start, int64_t stop) noexcept nogil:
    cdef double g_scale = ldexp(1, growth.g_exponent), h_scale = ldexp(1, growth.h_exponent)
    cdef double hessian
    cdef int64_t i
    for i in range(start, stop):
        hessian = growth.hessian[i] * h_scale if growth.has_hessian else h_scale
        growth.pairs[i].g = weighted_units(growth, growth.gradient[i] * g_scale, i)
        growth.pairs[i].h = max(weighted_units(growth, max(hessian, 1.0), i), 1)


cdef void enrol_rows(Growth growth, int64_t task, int64_t start, int64_t stop) noexcept nogil:
    # Lists and labels the root's rows among these, and tallies them.
    cdef row_t* rows = &growth.rows[0]
    cdef uint8_t* labels = &growth.labels[0]
    cdef const Pair* pairs = &growth.pairs[0]
    cdef Lanes total = lanes_zero()
    cdef int64_t i
    memset(labels + start, NO_LABEL if growth.has_bag else ROOT_LABEL, stop - start)
    if growth.has_bag and growth.bag.shape[0] == 0:  # only a shard's can be empty
        stop = start
    elif growth.has_bag:
        start = first_at_least(&growth.bag[0], growth.bag.shape[0], start)
        stop = first_at_least(&growth.bag[0], growth.bag.shape[0], stop)
        memcpy(rows + start, &growth.bag[0] + start, (stop - start) * sizeof(row_t))
        for i in range(start, stop):
            labels[rows[i]] = ROOT_LABEL
    else:
        for i in range(start, stop):
            rows[i] = i
    for i in range(start, stop):
        total = lanes_add(total, lanes_of_row(pairs + rows[i]))
    lanes_store(<Cell*>&growth.tallies[task, 0], total)
    if growth.has_categories:
        growth.tallies[task, SQUARES] = sum_squares(growth, start, stop)


cdef int64_t sum_squares(Growth growth, int64_t start, int64_t stop) noexcept nogil:
    # Of the gradients in units, over 2**(SUM_BITS - weight_bits) so that it fits.
    cdef double g_scale = ldexp(1, growth.g_exponent), units
    cdef double shrink = ldexp(1, growth.weight_bits - SUM_BITS)
    cdef int64_t i, total = 0
    for i in range(start, stop):
        units = growth.gradient[growth.rows[i]] * g_scale
        total += weighted_units(growth, units * units * shrink, growth.rows[i])
    return total
