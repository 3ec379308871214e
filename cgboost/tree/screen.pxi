# Tightens the bounds of open cells by a quick look at their rows, so that few need sorting.
#
# A cell's box allows for all its positive gradients coming first. The *lead* GL - aG really
# wanders far less, and it is enough to know roughly how far.

cdef enum:
    MAX_PART_BITS = 6


cdef struct Part:  # of a cell: what its rows add to the lead, and the sizes of those steps
    double net, size


cdef inline double g_per_hessian(const Search* search) noexcept nogil:
    return search.node.total.g / (search.node.total.h + 2 * search.rules.l2)


cdef void tighten(const Search* search, const Gauge* gauge, int64_t cell, Swing swing,
                  float* bounds) noexcept nogil:
    cdef Cell before = minus(&search.sums[cell], &search.sums[0])
    cdef int64_t h = search.sums[cell + 1].h - search.sums[cell].h
    cdef double excess = excess_within(search, gauge, &before, h, swing)
    if search.sums[0].count:
        excess = max(excess, excess_within(search, gauge, &search.sums[cell], h, swing))
    bounds[cell] = min(excess, bounds[cell])


cdef inline double excess_within(const Search* search, const Gauge* gauge, const Cell* before,
                                 int64_t h, Swing swing) noexcept nogil:
    cdef double l2 = search.rules.l2, per_hessian = 1 / (search.node.total.h + 2 * l2)
    cdef int64_t after = search.node.total.h - before.h
    cdef double share = (before.h + l2) * per_hessian, lead = before.g - share * search.node.total.g
    cdef double reach = max(lead + swing.high, -lead - swing.low) / (1LL << gauge.g_shift)
    cdef double product = min(share * (after + l2),
                              (before.h + h + l2) * per_hessian * (after - h + l2))
    reach += gauge.g_margin
    return reach * reach / max(product * per_hessian, gauge.least_product)


cdef void tighten_by_traces(Growth growth, const Search* search, const Gauge* gauge,
                            const int32_t* cells, int64_t n_cells, float* bounds) noexcept nogil:
    cdef Cell sums
    cdef int64_t i
    for i in range(n_cells):
        if has_trace(growth, search, cells[i]):
            sums = minus(&search.sums[cells[i] + 1], &search.sums[cells[i]])
            tighten(search, gauge, cells[i],
                    swing_of_lead(search, &sums, swing_of_trace(growth, search, cells[i], &sums)),
                    bounds)


cdef void tighten_by_swing(Growth growth, const Search* search, const Gauge* gauge, int64_t cell,
                           Swing swing, bint is_of_marks, float* bounds) noexcept nogil:
    cdef Cell sums = minus(&search.sums[cell + 1], &search.sums[cell])
    if is_of_marks:
        swing.high += sums.g
        leave_trace(growth, search, cell, &sums, swing)
        swing = swing_of_lead(search, &sums, swing)
    tighten(search, gauge, cell, swing, bounds)


cdef inline Swing swing_of_lead(const Search* search, const Cell* sums,
                                Swing of_gradients) noexcept nogil:
    cdef double pull = g_per_hessian(search) * sums.h
    return Swing(of_gradients.low - max(pull, 0), of_gradients.high - min(pull, 0))


cdef int measure_swings(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                        int64_t n_cells, const Collector* collector, Swing* swings) noexcept nogil:
    # Of this shard's rows. However shards' rows interleave, their swings add up to a limit.
    cdef int64_t i
    if not collector.walks:
        return swings_of_found(growth, scratch, search, cells, n_cells, collector, swings)
    for i in range(n_cells):
        swings[i] = swing_of_marks(growth, search, cells[i])
    return 0


cdef Swing swing_of_marks(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    # Walks the cell with the gradients' top bytes, which stay in cache when the pairs would not.
    # Those are rounded down, so the high is safe only when measured back from the cell's end.
    cdef const row_t* order = &growth.columns.order[0]
    cdef const Mark* marks = &growth.marks[0]
    cdef double unit = 1LL << growth.mark_shift
    cdef int64_t i, running = 0, highest = 0, lowest = 0, label = search.node.label
    cdef const Mark* mark
    for i in range(first_block_of(growth, search, cell).start,
                   last_block_of(growth, search, cell).stop):
        prefetch(marks + (order[i + LOOKAHEAD] & ROW_BITS))
        mark = marks + (order[i] & ROW_BITS)
        running += mark.g & -<int64_t>(mark.label == label)
        highest = max(highest, running)
        lowest = min(lowest, running)
    return Swing(lowest * unit, (highest - running) * unit)


cdef int swings_of_found(Growth growth, Scratch* scratch, const Search* search,
                         const int32_t* cells, int64_t n_cells, const Collector* collector,
                         Swing* swings) noexcept nogil:
    # Codes are finer than a small node's cells, so they put its rows nearly in order for nothing.
    cdef int bits = min(search.shift, <int>MAX_PART_BITS,
                        exponent_above(collector.n_found // n_cells))
    cdef int64_t i, code, n_parts = 1 << bits, shift = search.shift
    cdef Part* parts = <Part*>reserve(&scratch.parts, n_cells * n_parts * sizeof(Part))
    cdef Strided pairs = growth.pairs
    cdef const Pair* pair
    cdef double ratio = g_per_hessian(search), step
    cdef Part* part
    if parts == NULL:
        return -1
    memset(parts, 0, n_cells * n_parts * sizeof(Part))
    for i in range(n_cells):
        scratch.cell_ends[cells[i]] = (i - cells[i]) * n_parts
    for i in range(collector.n_found):
        code = collector.found[i].code
        part = parts + scratch.cell_ends[code >> shift] + (code >> (shift - bits))
        pair = pair_in(pairs, collector.found[i].row)
        step = pair.g - ratio * pair.h
        part.net += step
        part.size += fabs(step)
    for i in range(n_cells):
        swings[i] = swing_of_parts(parts + i * n_parts, n_parts)
    return 0


cdef inline Swing swing_of_parts(const Part* parts, int64_t n) noexcept nogil:
    cdef double running = 0, high = 0, low = 0
    cdef int64_t i
    for i in range(n):
        high = max(high, running + (parts[i].net + parts[i].size) / 2)
        low = min(low, running + (parts[i].net - parts[i].size) / 2)
        running += parts[i].net
    return Swing(low, high)
