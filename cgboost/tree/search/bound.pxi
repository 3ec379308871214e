# Computes from a histogram alone an upper bound on the gain of every split in each of its bins.
#
# Let G and H be the node's sums, GL and HL the left child's, and λ the L2 penalty. Write
#
#     S = H + 2λ,    a = (HL + λ) / S,    b = 1 - a,    lead = GL - aG,    excess = lead² / (ab).
#
# The children's scores then add up to (G² + excess) / S, and L1 and limits on values only lower
# them. So splits are compared by their excess. That avoids the cancellation in a gain, and single
# precision with the margins of margins.pxi is enough.
#
# Inside a cell the order of the rows is unknown. But the lead can rise by no more than the cell's
# *rise*: its positive gradients, plus the growth of -aG if G is negative. So the lead stays below
# its value at the cell's start plus the rise, and above its value at the end less the rise. And ab
# is concave, so it is least at one of the cell's ends.

cdef enum:
    NARROW_BITS = 30  # A difference of two narrow sums then fits in 32 bits.
    # A hint is the bits of an edge's excess, with the cell's number in place of these low bits.
    # The largest hint therefore names about the best edge.
    HINT_CELL = 0x7FFF


cdef struct Gauge:
    int g_shift, h_shift  # What turns the node's sums into narrow units.
    int32_t h, h_margin
    int32_t min_count, max_count  # The fewest and the most rows that a left child may have.
    float g, g_margin
    float per_hessian, penalty_share  # a = HL * per_hessian + penalty_share
    float least_product  # The least ab that an allowed split can have.
    double floor, per_gain  # The excess that a gain needs is (gain - floor) * per_gain.


cdef inline double gradient_sizes(const Node* node) noexcept nogil:
    # M of margins.pxi.
    return 2 * node.total.positive - node.total.g


cdef inline double penalised_hessian(const Rules* rules, const Node* node) noexcept nogil:
    # S in the formulas above.
    return node.total.h + 2 * rules.l2


cdef inline double g_per_hessian(const Search* search) noexcept nogil:
    # G / S, by which the lead falls for each unit of hessian that goes left.
    return search.node.total.g / penalised_hessian(search.rules, search.node)


cdef inline double gain_floor(const Rules* rules, const Node* node) noexcept nogil:
    # The most that a split with no excess can gain.
    cdef double g = node.total.g
    return g * g / penalised_hessian(rules, node) * (1 + TERM_MARGIN) - node.score


cdef Gauge gauge_for(Growth growth, const Node* node) noexcept nogil:
    cdef const Rules* rules = &growth.gradients.rules
    cdef double sizes = gradient_sizes(node), s = penalised_hessian(rules, node), g_unit
    cdef double least_share = min((rules.min_hessian + rules.l2) / s, 0.5)
    cdef Gauge gauge
    gauge.g_shift = max(exponent_above(sizes) - NARROW_BITS, 0)
    gauge.h_shift = max(exponent_above(node.total.h) - NARROW_BITS, 0)
    g_unit = 1LL << gauge.g_shift
    gauge.g = node.total.g >> gauge.g_shift
    gauge.h = node.total.h >> gauge.h_shift
    gauge.g_margin = sizes / g_unit * LEAD_MARGIN
    gauge.h_margin = HESSIAN_MARGIN if gauge.h_shift else 0
    gauge.min_count = rules.min_count
    gauge.max_count = node.total.count - rules.min_count
    gauge.per_hessian = (1LL << gauge.h_shift) / s
    gauge.penalty_share = rules.l2 / s
    gauge.least_product = least_share * (1 - least_share)
    gauge.floor = gain_floor(rules, node)
    gauge.per_gain = s / g_unit / g_unit * (1 - EXCESS_MARGIN) / growth.options.bound_scale
    return gauge


cdef inline float excess_needed(const Gauge* gauge, double gain) noexcept nogil:
    # The result is kept finite as a float. It is also kept positive, so that a cell with no allowed
    # split, whose bound is 0, is never open. Raising it to 1e-30 closes no other cell. Unless all
    # gradients are 0, when no split gains, M is at least one narrow unit. Rounding leaves at least
    # 2**-23 M of LEAD_MARGIN, and a bound is at least the square of that, which is over 1e-14.
    cdef double needed = (gain - gauge.floor) * gauge.per_gain
    return min(needed, 1e38) if needed > 1e-30 else 1e-30


cdef inline float bound_column(Growth growth, Scratch* scratch, const Node* node,
                               const Gauge* gauge, int64_t column, int32_t* hint) noexcept nogil:
    # Fills in the column's bounds and its hint, and returns its ceiling. If it has NaN, the cells
    # are bounded once for each side that NaN can take, and the larger bound counts.
    cdef const Cell* sums = growth.layout.sums_of(node, column)
    cdef float* bounds = growth.layout.bounds_of(node, column)
    cdef int64_t n_cells = growth.layout.n_cells(node.coarseness, column)
    cdef const int32_t* is_mixed = &growth.workspace.all_mixed[0]
    if growth.layout.shifts[node.coarseness, column] == 0:
        is_mixed = &growth.table.is_mixed[growth.table.first_block[column]]
    if n_cells == 2 and not (sums[0].count or is_mixed[0] or is_mixed[1]):
        return bound_two_values(gauge, sums + 1, bounds, hint)
    return bound_in_vectors(gauge, sums, is_mixed, n_cells, scratch, growth.workspace.stride,
                            bounds, hint)


cdef inline float bound_two_values(const Gauge* gauge, const Cell* first, float* bounds,
                                   int32_t* hint) noexcept nogil:
    # The only split is at the first cell's edge. It is bounded just as the vectors would bound it.
    cdef int32_t h = first.h >> gauge.h_shift
    cdef float left = share(gauge, h), bound = 0
    cdef float edge = gauge.g_margin + fabsf(<float><int32_t>(first.g >> gauge.g_shift)
                                             - left * gauge.g)
    if gauge.min_count <= first.count <= gauge.max_count:
        bound = edge * edge / max(left * share(gauge, gauge.h - h), gauge.least_product)
    memset(bounds, 0, VECTOR_WIDTH * sizeof(float))
    bounds[0], hint[0] = bound, float_bits(bound) & ~HINT_CELL
    return bound


cdef float bound_in_vectors(const Gauge* gauge, const Cell* sums, const int32_t* is_mixed,
                            int64_t n_cells, Scratch* scratch, int64_t stride, float* bounds,
                            int32_t* hint) noexcept nogil:
    cdef int32_t* narrow = scratch.narrow
    cdef int32_t largest
    cdef int64_t i = 0
    # The last vector reads on into the next column, which another thread may be writing. That race
    # is tolerated, since `bound_cells` masks out all that comes from beyond the last cell.
    while i <= n_cells:
        narrow_eight(sums + i, gauge.g_shift, gauge.h_shift, narrow + i, narrow + stride + i,
                     narrow + 2 * stride + i, narrow + 3 * stride + i)
        i += VECTOR_WIDTH
    hint[0] = 0
    measure_edges(gauge[0], narrow, stride, n_cells, False, scratch.edges)
    largest = bound_cells(gauge[0], narrow + 2 * stride, scratch.edges, stride, is_mixed, n_cells,
                          False, bounds, hint)
    if sums[0].count:
        measure_edges(gauge[0], narrow, stride, n_cells, True, scratch.edges)
        largest = bound_cells(gauge[0], narrow + 2 * stride, scratch.edges, stride, is_mixed,
                              n_cells, True, bounds, hint)
    return bits_float(largest)


# The next two loops have no branches, so that the compiler turns them into vectors. A condition is
# a mask of all ones or all zeros. Floats that are not negative have the same order as their bits,
# and their maximum is taken as integers, because compilers will vectorise that.

cdef inline void measure_edges(Gauge gauge, const int32_t* g, int64_t stride, int32_t n_cells,
                               bint missing_left, float* leads) noexcept nogil:
    # Writes three arrays, `stride` apart, whose entry i is for the edge before cell i: the lead,
    # 1 / (ab), and the running total of the cells' rises.
    cdef const int32_t* h = g + stride
    cdef const int32_t* positive = g + 3 * stride
    cdef int32_t i, g_base = 0 if missing_left else g[0], h_base = 0 if missing_left else h[0]
    cdef float left, zero = 0, one = 1, g_if_negative = min(gauge.g, zero)
    for i in range(whole_vectors(n_cells + 1)):
        left = share(&gauge, h[i] - h_base)
        leads[i] = <float>(g[i] - g_base) - left * gauge.g
        leads[stride + i] = one / max(left * share(&gauge, gauge.h - (h[i] - h_base)),
                                      gauge.least_product)
        leads[2 * stride + i] = <float>positive[i] - left * g_if_negative


cdef inline int32_t bound_cells(Gauge gauge, const int32_t* count, const float* leads,
                                int64_t stride, const int32_t* is_mixed, int32_t n_cells,
                                bint missing_left, float* bounds, int32_t* hint) noexcept nogil:
    # Writes each cell's bound, and 0 for the rest of the last vector. Returns the largest, as bits.
    cdef const float* factors = leads + stride
    cdef const float* rises = leads + 2 * stride
    cdef int32_t base = 0 if missing_left else count[0]
    cdef int32_t too_few = gauge.min_count + base - 1, too_many = gauge.max_count + base
    cdef int32_t i, bits, edge_bits, has_rows, largest = 0, best_edge = hint[0]
    cdef float rise, reach, edge
    for i in range(whole_vectors(n_cells)):
        # The cell must hold rows, and with them the left child must have enough.
        has_rows = -((i < n_cells) & (count[i + 1] > max(count[i], too_few)))
        # This bounds the splits inside the cell. `reach` is the largest size of the lead there.
        rise = rises[i + 1] - rises[i]
        reach = gauge.g_margin + max(leads[i] + rise, rise - leads[i + 1])
        bits = float_bits(reach * reach * max(factors[i], factors[i + 1])) & -(count[i] < too_many)
        # This bounds the split at its edge, which is the only one that a pure cell has.
        edge = gauge.g_margin + fabsf(leads[i + 1])
        edge_bits = float_bits(edge * edge * factors[i + 1])
        edge_bits &= has_rows & -(count[i + 1] <= too_many)
        best_edge = max(best_edge, (edge_bits & ~HINT_CELL) | i)
        bits = max(bits & has_rows & -is_mixed[i], edge_bits)
        if missing_left:
            bits = max(bits, float_bits(bounds[i]))
        bounds[i] = bits_float(bits)
        largest = max(largest, bits)
    hint[0] = best_edge
    return largest


cdef inline float share(const Gauge* gauge, int32_t hessian) noexcept nogil:
    # Returns a or b for a child with this narrow hessian, erring low.
    return <float>(hessian - gauge.h_margin) * gauge.per_hessian + gauge.penalty_share


# The same test for a single threshold, whose sums are known. It works in double precision on the
# full sums, and saves most thresholds the divisions of an exact gain.

cdef struct Sieve:
    double l2, g_per_hessian, g_margin
    double needed  # The excess that would equal the best so far, over S².
    int64_t h, missing_g, missing_h


cdef inline Sieve sieve_for(const Search* search) noexcept nogil:
    cdef const Node* node = search.node
    cdef double needed = ((search.best.gain - gain_floor(search.rules, node))
                          / penalised_hessian(search.rules, node))
    return Sieve(search.rules.l2, g_per_hessian(search), TERM_MARGIN * gradient_sizes(node),
                 needed * (1 - SCORE_MARGIN) / search.bound_scale, node.total.h, search.sums[0].g,
                 search.sums[0].h)


cdef inline bint may_win(const Sieve* sieve, const Cell* through) noexcept nogil:
    # `through` is as in `consider`, so NaN is tried first on the left and then on the right.
    return reaches(sieve, through.g, through.h) or sieve.missing_h != 0 and reaches(
        sieve, through.g - sieve.missing_g, through.h - sieve.missing_h)


cdef inline bint reaches(const Sieve* sieve, int64_t g_left, int64_t h_left) noexcept nogil:
    cdef double left = h_left + sieve.l2, right = (sieve.h - h_left) + sieve.l2
    cdef double reach = fabs(g_left - left * sieve.g_per_hessian) + sieve.g_margin
    return reach * reach >= sieve.needed * left * right
