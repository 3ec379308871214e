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
        self.rules.has_limits = options.settings.monotone is not None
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
        # Cells can be halves if every row has the same hessian. Sparse rows never use them.
        self.rules.count_bits = 0
        if self.weight_bits <= MAX_COUNT_BITS and not (
                self.has_hessian or self.has_weights or is_sparse):
            self.rules.count_bits = (1LL << self.weight_bits) - 1

    cdef set_rules(self, settings, const Tally* root):
        # Converts the settings to this tree's units. A child needs at least one unit of hessian,
        # so that no score divides by zero.
        cdef Rules* rules = &self.rules
        cdef double hessian = max(root.total.h, 1)
        rules.l1 = ldexp(settings.l1_regularization, self.g_exponent)
        rules.l2 = min(ldexp(settings.l2_regularization, self.h_exponent), 1e250)
        rules.min_hessian = max(ldexp(settings.min_hessian_leaf, self.h_exponent), 1.0)
        rules.min_gain = ldexp(settings.min_gain, 2 * self.g_exponent - self.h_exponent)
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
    with nogil:
        growth.pool.run(measure_task, <void*>growth, n_row_tasks(growth))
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
    # Gives these rows their pairs and the root's marks, and adds them to the tally. Each call of
    # `convert` with constant flags becomes a loop of its own.
    cdef Strided pairs = growth.table.pairs
    cdef Mark* marks = &growth.lists.marks[0]
    cdef Cell total
    if growth.gradients.has_weights:
        total = convert(growth.gradients, rows, n, pairs, marks, True, growth.gradients.has_hessian)
    elif growth.gradients.has_hessian:
        total = convert(growth.gradients, rows, n, pairs, marks, False, True)
    else:
        total = convert(growth.gradients, rows, n, pairs, marks, False, False)
    tally.total = plus(&tally.total, &total)
    if growth.options.has_categories:
        tally.squares += sum_squares(growth.gradients, rows, n)


cdef inline Cell convert(Gradients gradients, const row_t* rows, int64_t n, Strided pairs,
                         Mark* marks, bint has_weights, bint has_hessian) noexcept nogil:
    cdef double g_scale = ldexp(1, gradients.g_exponent), h_scale = ldexp(1, gradients.h_exponent)
    cdef const double* gradient = &gradients.gradient[0]
    cdef const double* hessian = &gradients.hessian[0] if has_hessian else NULL
    cdef Cell total = Cell(0, 0, 0, 0)
    cdef int64_t i, row, shift = gradients.mark_shift, count_bits = gradients.rules.count_bits
    # Each repeat of a row has at least one unit of hessian. Under a huge total weight a unit would
    # be much of a hessian, or more than all of it, so only the weighted row has that floor.
    cdef double h, least = 1.0 if gradients.weight_bits <= MAX_REPEAT_BITS else 0.0
    cdef Pair pair
    for i in range(n):
        row = rows[i]
        h = max(hessian[row] * h_scale if has_hessian else h_scale, least if has_weights else 1.0)
        if has_weights:
            pair = Pair(gradients.weighted_units(gradient[row] * g_scale, row),
                        max(gradients.weighted_units(h, row), 1))
        else:
            pair = Pair(round_small(gradient[row] * g_scale), round_small(h))
        pair_in(pairs, row)[0] = pair
        # Rounding can reach 128. Screening needs only that a mark is never too high.
        marks[row] = Mark(ROOT_LABEL, min(pair.g >> shift, 127))
        add_row(&total, &pair, count_bits)
    return total


cdef int64_t sum_squares(Gradients gradients, const row_t* rows, int64_t n) noexcept nogil:
    # Sums the squares of the gradients in units, over 2**(SUM_BITS - weight_bits) so that they fit.
    cdef double g_scale = ldexp(1, gradients.g_exponent), units
    cdef double shrink = ldexp(1, gradients.weight_bits - SUM_BITS)
    cdef int64_t i, total = 0
    for i in range(n):
        units = gradients.gradient[rows[i]] * g_scale
        total += gradients.weighted_units(units * units * shrink, rows[i])
    return total
