# Rounds a tree's gradients and hessians to 64-bit integers. Their sums are then the same in any
# order, and one histogram can be subtracted from another without error.
#
# The units are powers of two. The total weight is below 2**weight_bits, and the units make every
# unweighted gradient and hessian less than 2**(SUM_BITS - weight_bits) in size. So the sizes of all
# rows add up to about 2**SUM_BITS at most, and twice that still fits.

cdef enum:
    SUM_BITS = 61
    MIN_WEIGHT_BITS = 11  # This keeps an unweighted row below 2**50, as `round_small` needs.
    MAX_REPEAT_BITS = 32  # Weights with a larger total are never taken for repeated rows.
    # A half cell rounds each positive gradient up to a multiple of 2**weight_bits. With more bits
    # than this, too little of the gradient would be left to give a useful bound.
    MAX_COUNT_BITS = 25
    QUANTISED_ROWS = 128  # The rows that are converted together.

# When levels are sorted, each is pulled towards the node by the hessian of this many average rows.
cdef double CATEGORY_SMOOTHING = 20.0
# Each level beyond two costs a split on categories this many times what noise would gain from it.
cdef double CATEGORY_PENALTY = 2.0


@cython.final
cdef class Gradients:
    # These hold for the whole fit.
    cdef const double[::1] weights
    cdef bint has_weights, has_whole_weights
    cdef double total_weight
    cdef int weight_bits, mark_shift

    # These are set for each tree.
    cdef const double[::1] gradient, hessian
    cdef const row_t[::1] bag
    cdef bint has_hessian, has_bag
    cdef int g_exponent, h_exponent  # A gradient of 1 is 2**g_exponent units; likewise a hessian.
    cdef double g_scale, h_scale  # Those powers of two.
    cdef Rules rules
    cdef int64_t[:, ::1] largest  # For each task, the bits of its largest gradient and hessian.

    def __init__(self, SortedTable table, Options options, weights):
        self.weights, self.total_weight = weights.values, weights.total
        self.has_weights, self.has_whole_weights = weights.values is not None, weights.are_whole
        self.weight_bits = max(exponent_above(weights.total), <int>MIN_WEIGHT_BITS)
        # No weighted gradient is above 2**row_bits units in size, and a mark has 7 bits and a sign.
        heaviest = np.max(weights.values, initial=0.0) if self.has_weights else 1.0
        cdef int row_bits = SUM_BITS - self.weight_bits + exponent_above(nextafter(heaviest, 0))
        self.mark_shift = max(row_bits - 7, 0)
        self.rules.min_count = options.min_count
        self.rules.has_limits = options.has_limits
        self.largest = np.zeros((ceil_div(table.n_rows, options.task_rows), 2), np.int64)

    cdef take(self, gradient, hessian, bag, int64_t n_rows):
        if len(gradient) != n_rows or hessian is not None and len(hessian) != n_rows:
            raise ValueError(f"expected a gradient and a hessian for each of {n_rows} rows")
        self.gradient, self.hessian, self.bag = gradient, hessian, bag
        self.has_hessian, self.has_bag = hessian is not None, bag is not None

    cdef set_units(self, int64_t largest_g, int64_t largest_h, bint is_sparse):
        cdef int row_bits = SUM_BITS - self.weight_bits
        if max(largest_g, largest_h) >= double_bits(INFINITY):
            raise ValueError("the loss gave a gradient or hessian that is NaN or infinite; "
                             "check the loss, and the scale of y, offset and learning_rate")
        # The caps keep the scales finite, and also the penalties once they have been scaled.
        self.g_exponent = min(row_bits - exponent_above(bits_double(largest_g)), 1000)
        self.h_exponent = min(row_bits - exponent_above(bits_double(largest_h)), 600)
        self.g_scale, self.h_scale = ldexp(1, self.g_exponent), ldexp(1, self.h_exponent)
        # Cells can be halves if every row has the same hessian. Sparse rows never use them.
        self.rules.count_bits = 0
        if self.weight_bits <= MAX_COUNT_BITS and not (
                self.has_hessian or self.has_weights or is_sparse):
            self.rules.count_bits = (1LL << self.weight_bits) - 1

    cdef void set_rules(self, Options options, const Tally* root) noexcept nogil:
        # Converts the settings to this tree's units. A child needs at least one unit of hessian,
        # so that no score divides by zero.
        cdef Rules* rules = &self.rules
        cdef double hessian = max(root.total.h, 1)
        rules.l1 = ldexp(options.l1, self.g_exponent)
        rules.l2 = min(ldexp(options.l2, self.h_exponent), 1e250)
        rules.min_hessian = max(ldexp(options.min_hessian, self.h_exponent), 1.0)
        rules.min_gain = ldexp(options.min_gain, 2 * self.g_exponent - self.h_exponent)
        rules.category_smoothing = CATEGORY_SMOOTHING * hessian / self.total_weight
        # Σg²/Σh is what a split gains by chance for each degree of freedom.
        rules.category_penalty = CATEGORY_PENALTY * ldexp(root.squares / hessian,
                                                          SUM_BITS - self.weight_bits)

    cdef inline CellForm cell_form(self) noexcept nogil:
        return CellForm(self.rules.count_bits, self.h_exponent)

    cdef inline int64_t weighted_units(self, double units, int64_t row) noexcept nogil:
        if not self.has_weights:
            return round_small(units)
        if self.has_whole_weights:  # Rounding first makes the row equal its repeats to the bit.
            return round_small(units) * <int64_t>self.weights[row]
        return llrint(units * self.weights[row])


cdef inline int64_t n_row_tasks(Growth growth) noexcept nogil:
    return ceil_div(growth.table.n_rows, growth.options.task_rows)


cdef int choose_units(Growth growth) except -1:
    cdef int64_t task, largest_g = 0, largest_h = 0
    growth.pool.run_steps(measure_task, <void*>growth, n_row_tasks(growth),
                          growth.table.n_rows // VECTOR_WIDTH)
    for task in range(n_row_tasks(growth)):
        largest_g = max(largest_g, growth.gradients.largest[task, 0])
        largest_h = max(largest_h, growth.gradients.largest[task, 1])
    if growth.table.is_shard:
        largest_g, largest_h = share_largest(growth, largest_g, largest_h)
    growth.gradients.set_units(largest_g, largest_h, growth.table.matrix.is_sparse)
    return 0


cdef int measure_task(void* growth, Py_ssize_t task, int _thread) except -1 nogil:
    cdef int64_t size = (<Growth>growth).options.task_rows, start = task * size
    measure((<Growth>growth).gradients, task, start,
            min(size, (<Growth>growth).table.n_rows - start))
    return 0


cdef void measure(Gradients gradients, int64_t task, int64_t start, int64_t n) noexcept nogil:
    gradients.largest[task, 0] = <int64_t>largest_high_word(&gradients.gradient[start], n) << 32
    gradients.largest[task, 1] = double_bits(1.0)
    if gradients.has_hessian:
        gradients.largest[task, 1] = <int64_t>largest_high_word(&gradients.hessian[start], n) << 32


cdef void quantise(Growth growth, const row_t* rows, int64_t n, Tally* tally) noexcept nogil:
    # Gives these rows their pairs and the root's marks, and adds them to the tally. A few rows at a
    # time go through several short loops, most of which become vectors.
    cdef int64_t[QUANTISED_ROWS] g, h
    cdef int64_t size, start = 0
    while start < n:
        size = min(<int64_t>QUANTISED_ROWS, n - start)
        to_units(growth.gradients, rows + start, size, g, h)
        add_to_total(&tally.total, g, h, size, growth.gradients.rules.count_bits)
        write_pairs(growth, rows + start, size, g, h)
        start += size
    if growth.options.has_categories:
        tally.squares += sum_squares(growth.gradients, rows, n)


cdef inline const double* gathered(const double* values, const row_t* rows, int64_t n,
                                   double* spare) noexcept nogil:
    cdef int64_t i
    if are_consecutive(rows, n):
        return values + rows[0]
    for i in range(n):
        spare[i] = values[rows[i]]
    return spare


cdef inline void to_units(Gradients gradients, const row_t* rows, int64_t n, int64_t* g,
                          int64_t* h) noexcept nogil:
    cdef double[QUANTISED_ROWS] spare
    cdef double g_scale = gradients.g_scale, h_scale = gradients.h_scale
    cdef const double* values = gathered(&gradients.gradient[0], rows, n, spare)
    # Each repeat of a row has at least one unit of hessian. Under a huge total weight a unit would
    # be much of a hessian, or more than all of it, so only the weighted row has that floor.
    cdef double units, least = 1.0 if gradients.weight_bits <= MAX_REPEAT_BITS else 0.0
    cdef int64_t i
    if gradients.has_weights:
        for i in range(n):
            units = gradients.hessian[rows[i]] * h_scale if gradients.has_hessian else h_scale
            g[i] = gradients.weighted_units(values[i] * g_scale, rows[i])
            h[i] = max(gradients.weighted_units(max(units, least), rows[i]), 1)
        return
    for i in range(n):
        g[i], h[i] = round_small(values[i] * g_scale), round_small(max(h_scale, 1.0))
    if gradients.has_hessian:
        values = gathered(&gradients.hessian[0], rows, n, spare)
        for i in range(n):
            h[i] = round_small(max(values[i] * h_scale, 1.0))


cdef inline void add_to_total(Cell* total, const int64_t* g, const int64_t* h, int64_t n,
                              int64_t count_bits) noexcept nogil:
    cdef Cell sums = total[0]
    cdef int64_t i
    for i in range(n):
        sums.g += g[i]
        sums.h += h[i]
        sums.positive += positive_part(g[i], count_bits)
    sums.count += n
    total[0] = sums


cdef inline void write_pairs(Growth growth, const row_t* rows, int64_t n, const int64_t* g,
                             const int64_t* h) noexcept nogil:
    cdef uint16_t[QUANTISED_ROWS] new_marks  # Each has a Mark's two bytes.
    cdef Mark* marks = &growth.lists.marks[0]
    cdef int8_t* root_marks = &growth.lists.root_marks[0]
    cdef Strided pairs = growth.records.pairs
    cdef int64_t i, row, first = rows[0], shift = growth.gradients.mark_shift
    cdef int16_t top
    for i in range(n):
        # Only an unsigned shift has vectors, so the gradient is first made positive. Rounding can
        # reach 128, but screening needs only that a mark is never too high.
        top = <int16_t>((<uint64_t>g[i] + (<uint64_t>128 << shift)) >> shift)
        new_marks[i] = (min(top, <int16_t>255) ^ 128) << 8 | ROOT_LABEL
    if are_consecutive(rows, n):
        memcpy(marks + first, new_marks, n * sizeof(Mark))
        for i in range(n):
            root_marks[first + i] = <int8_t>(new_marks[i] >> 8)
        for i in range(n):
            pair_in(pairs, first + i)[0] = Pair(g[i], h[i])
        return
    for i in range(n):
        row = rows[i]
        memcpy(marks + row, new_marks + i, sizeof(Mark))
        root_marks[row] = <int8_t>(new_marks[i] >> 8)
        pair_in(pairs, row)[0] = Pair(g[i], h[i])


cdef int64_t sum_squares(Gradients gradients, const row_t* rows, int64_t n) noexcept nogil:
    # Sums the squares of the gradients in units, over 2**(SUM_BITS - weight_bits) so that they fit.
    cdef double g_scale = gradients.g_scale, units
    cdef double shrink = ldexp(1, gradients.weight_bits - SUM_BITS)
    cdef int64_t i, total = 0
    for i in range(n):
        units = gradients.gradient[rows[i]] * g_scale
        total += gradients.weighted_units(units * units * shrink, rows[i])
    return total
