# Caps the gain of every split inside or at the end of each cell, eight cells at a time.
#
# With S = H + 2λ, a = (HL + λ)/S and b = 1 - a, the children's scores add up to
# (G² + (GL - aG)²/(ab))/S, and L1 and limits only lower them. The *excess* (GL - aG)²/(ab) has
# no cancellation to speak of, so single precision with a margin is enough to bound it.

cdef enum:
    NARROW_BITS = 30
    HINT_CELL = 0x7FFF  # a hint is an edge's excess with the cell's number for its low bits


cdef struct Gauge:  # a node's sums in narrow units
    int g_shift, h_shift
    int32_t h, h_margin, min_count, max_count
    float g, g_margin, per_hessian, penalty_share, least_product
    double floor, per_gain  # the excess that a gain needs is (gain - floor) * per_gain


cdef Gauge gauge_for(Growth growth, const Node* node) noexcept nogil:
    cdef const Rules* rules = &growth.rules
    cdef double magnitude = 2 * node.total.positive - node.total.g, g = node.total.g
    cdef double spread = node.total.h + 2 * rules.l2
    cdef double least_share = min((rules.min_hessian + rules.l2) / spread, 0.5)
    cdef Gauge gauge
    gauge.g_shift = max(exponent_above(magnitude) - NARROW_BITS, 0)
    gauge.h_shift = max(exponent_above(node.total.h) - NARROW_BITS, 0)
    gauge.g = node.total.g >> gauge.g_shift
    gauge.h = node.total.h >> gauge.h_shift
    gauge.g_margin = magnitude / (1LL << gauge.g_shift) / (1 << 19)
    gauge.h_margin = 2 if gauge.h_shift else 0
    gauge.min_count = rules.min_count
    gauge.max_count = node.total.count - rules.min_count
    gauge.per_hessian = (1LL << gauge.h_shift) / spread
    gauge.penalty_share = rules.l2 / spread
    gauge.least_product = least_share * (1 - least_share)
    gauge.floor = g * g / spread * (1 + 1e-12) - node.score
    gauge.per_gain = spread / (1LL << gauge.g_shift) / (1LL << gauge.g_shift) * (1 - 1e-5)
    gauge.per_gain /= growth.bound_scale
    return gauge


cdef inline float excess_needed(const Gauge* gauge, double gain) noexcept nogil:
    # Positive, so that cells with no allowed split, whose bound is 0, never pass.
    cdef double needed = (gain - gauge.floor) * gauge.per_gain
    return min(needed, 1e38) if needed > 1e-30 else 1e-30


cdef struct Sieve:  # the same test for one split, without the divisions of its exact gain
    double l2, g_per_hessian, g_margin, needed
    int64_t h, missing_g, missing_h


cdef inline Sieve sieve_for(const Search* search) noexcept nogil:
    cdef const Cell* total = &search.node.total
    cdef double l2 = search.rules.l2, spread = total.h + 2 * l2, g = total.g
    cdef double needed = (search.best.gain + search.node.score - g * g / spread * (1 + 1e-12))
    return Sieve(l2, g / spread, 1e-12 * (2 * total.positive - total.g),
                 needed / spread * (1 - 1e-9) / search.bound_scale, total.h, search.sums[0].g,
                 search.sums[0].h)


cdef inline bint may_pass(const Sieve* sieve, const Cell* through) noexcept nogil:
    return passes(sieve, through.g, through.h) or sieve.missing_h != 0 and passes(
        sieve, through.g - sieve.missing_g, through.h - sieve.missing_h)


cdef inline bint passes(const Sieve* sieve, int64_t g_left, int64_t h_left) noexcept nogil:
    cdef double left = h_left + sieve.l2, right = (sieve.h - h_left) + sieve.l2
    cdef double reach = fabs(g_left - left * sieve.g_per_hessian) + sieve.g_margin
    return reach * reach >= sieve.needed * left * right


cdef float bound_column(Growth growth, Scratch* scratch, const Node* node, const Gauge* gauge,
                        int64_t column, int32_t* hint) noexcept nogil:
    # Fills the column's bounds and returns the largest. `hint` names the edge that looks best.
    cdef const Cell* sums = sums_of(growth, node, column)
    cdef int64_t i, n_cells = n_cells_of(growth, node.detail, column), stride = growth.stride
    cdef int32_t* narrow = scratch.narrow
    cdef const int32_t* is_mixed = &growth.all_mixed[0]
    cdef float* bounds = bounds_of(growth, node, column)
    cdef int32_t largest
    if growth.shifts[node.detail, column] == 0:
        is_mixed = &growth.columns.is_mixed[growth.columns.first_block[column]]
    for i in range(0, n_cells + 1, 8):
        narrow_eight(sums + i, gauge.g_shift, gauge.h_shift, narrow + i, narrow + stride + i,
                     narrow + 2 * stride + i, narrow + 3 * stride + i)
    hint[0] = 0
    measure_edges(gauge[0], narrow, stride, n_cells, False, scratch.edges)
    largest = bound_cells(gauge[0], narrow + 2 * stride, scratch.edges, stride, is_mixed, n_cells,
                          False, bounds, hint)
    if sums[0].count:
        measure_edges(gauge[0], narrow, stride, n_cells, True, scratch.edges)
        largest = bound_cells(gauge[0], narrow + 2 * stride, scratch.edges, stride, is_mixed,
                              n_cells, True, bounds, hint)
    return bits_float(largest)


# These two loops have no branches, so that they vectorise. Floats that are not negative order as
# their bits do, and the largest integer is a reduction that compilers accept.

cdef inline void measure_edges(Gauge gauge, const int32_t* g, int64_t stride, int32_t n_cells,
                               bint missing_left, float* leads) noexcept nogil:
    # At each edge: the lead GL - aG, 1/(ab), and the sum of all that has raised the lead so far.
    cdef const int32_t* h = g + stride
    cdef const int32_t* positive = g + 3 * stride
    cdef int32_t i, g_base = 0 if missing_left else g[0], h_base = 0 if missing_left else h[0]
    cdef float left, zero = 0, one = 1, g_if_negative = min(gauge.g, zero)
    for i in range((n_cells + 8) & ~7):
        left = share(&gauge, h[i] - h_base)
        leads[i] = <float>(g[i] - g_base) - left * gauge.g
        leads[stride + i] = one / max(left * share(&gauge, gauge.h - (h[i] - h_base)),
                                      gauge.least_product)
        leads[2 * stride + i] = <float>positive[i] - left * g_if_negative


cdef inline int32_t bound_cells(Gauge gauge, const int32_t* count, const float* leads,
                                int64_t stride, const int32_t* is_mixed, int32_t n_cells,
                                bint missing_left, float* bounds, int32_t* hint) noexcept nogil:
    cdef const float* factors = leads + stride
    cdef const float* rises = leads + 2 * stride
    cdef int32_t base = 0 if missing_left else count[0]
    cdef int32_t too_few = gauge.min_count + base - 1, too_many = gauge.max_count + base
    cdef int32_t i, bits, edge_bits, has_rows, largest = 0, best_edge = hint[0]
    cdef float rise, reach, edge
    for i in range((n_cells + 7) & ~7):
        has_rows = -((i < n_cells) & (count[i + 1] > max(count[i], too_few)))
        rise = rises[i + 1] - rises[i]
        reach = gauge.g_margin + max(leads[i] + rise, rise - leads[i + 1])
        bits = float_bits(reach * reach * max(factors[i], factors[i + 1])) & -(count[i] < too_many)
        edge = gauge.g_margin + fabsf(leads[i + 1])
        edge_bits = float_bits(edge * edge * factors[i + 1])
        edge_bits &= has_rows & -(count[i + 1] <= too_many)
        best_edge = max(best_edge, (edge_bits & ~HINT_CELL) | i)
        bits = max(bits & has_rows & -is_mixed[i], edge_bits)  # a pure cell has only its edge
        if missing_left:
            bits = max(bits, float_bits(bounds[i]))
        bounds[i] = bits_float(bits)
        largest = max(largest, bits)
    hint[0] = best_edge
    return largest


cdef inline float share(const Gauge* gauge, int32_t hessian) noexcept nogil:
    # One side's part of S, rounded down.
    return <float>(hessian - gauge.h_margin) * gauge.per_hessian + gauge.penalty_share
