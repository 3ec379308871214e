# Tightens the bounds of open cells by a quick look at their rows, so that few need exact sorting.
#
# The first bound allows for all of a cell's positive gradients coming before all its negative ones.
# In truth they are mingled, and the lead swings far less. There are three ways to limit the swing:
# - Reuse the trace that an ancestor left.
# - Walk the cell in order, adding up one byte of each row's gradient.
# - After a scan, add the rows up by slices of the cell, within which alone the order is unknown.
#
# A Swing holds a lower and an upper limit on how far a running sum gets from its value at the start
# of the cell. `tighten` needs the swing of the lead, which slices give directly. Traces and walks
# give the swing of the gradients alone, which `swing_of_lead` converts. One Swing differs: the
# `high` from `swing_of_marks` is measured from the cell's end, until `tighten_by_swing` moves it.

cdef enum:
    MAX_SLICE_BITS = 6  # A cell has at most 2**6 slices.


cdef struct Slice:
    double net  # What its rows add to the lead.
    double size  # The sum of the sizes of those steps.


cdef void tighten(const Search* search, const Gauge* gauge, int64_t cell, Swing swing,
                  float* bounds) noexcept nogil:
    # Lowers the cell's bound to what this swing of the lead allows, with NaN on either side.
    cdef Cell before = minus(&search.sums[cell], &search.sums[0])
    cdef int64_t h = search.sums[cell + 1].h - search.sums[cell].h
    cdef double excess = excess_within(search, gauge, &before, h, swing)
    if search.sums[0].count:
        excess = max(excess, excess_within(search, gauge, &search.sums[cell], h, swing))
    bounds[cell] = min(excess, bounds[cell])


cdef inline double excess_within(const Search* search, const Gauge* gauge, const Cell* before,
                                 int64_t h, Swing swing) noexcept nogil:
    # The most excess, in narrow units, in a cell of hessian `h` that follows the sums `before`.
    cdef double l2 = search.rules.l2, per_hessian = 1 / penalised_hessian(search.rules, search.node)
    cdef int64_t after = search.node.total.h - before.h
    cdef double a = (before.h + l2) * per_hessian, lead = before.g - a * search.node.total.g
    cdef double reach = max(lead + swing.high, -lead - swing.low) / (1LL << gauge.g_shift)
    cdef double product = min(a * (after + l2),
                              (before.h + h + l2) * per_hessian * (after - h + l2))
    reach += gauge.g_margin
    return reach * reach / max(product * per_hessian, gauge.least_product)


cdef inline Swing swing_of_lead(const Search* search, const Cell* sums,
                                Swing of_gradients) noexcept nogil:
    # The lead is GL - aG, and across the cell aG moves steadily by `drift`.
    cdef double drift = g_per_hessian(search) * sums.h
    return Swing(of_gradients.low - max(drift, 0), of_gradients.high - min(drift, 0))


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
                           Swing swing, bint is_from_walk, float* bounds) noexcept nogil:
    # Takes a swing from `measure_swings`. A scan's is already the lead's. A walk's is that of the
    # gradients, with its high measured from the cell's end.
    cdef Cell sums = minus(&search.sums[cell + 1], &search.sums[cell])
    if is_from_walk:
        swing.high += sums.g
        leave_trace(growth, search, cell, &sums, swing)
        swing = swing_of_lead(search, &sums, swing)
    tighten(search, gauge, cell, swing, bounds)


cdef int measure_swings(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                        int64_t n_cells, const Collector* collector, Swing* swings) except -1 nogil:
    # Writes a swing for each of the cells. On a cluster it covers this shard's rows. However the
    # shards' rows interleave, the sum of their swings limits that of the whole cell.
    cdef int64_t i
    if not collector.walks:
        return swings_of_found(growth, scratch, search, cells, n_cells, collector, swings)
    for i in range(n_cells):
        if search.node.label == ROOT_LABEL:  # Each call becomes a loop of its own.
            swings[i] = swing_of_marks(growth, search, cells[i], True)
        else:
            swings[i] = swing_of_marks(growth, search, cells[i], False)
    return 0


cdef inline Swing swing_of_marks(Growth growth, const Search* search, int64_t cell,
                                 bint has_root_label) noexcept nogil:
    # Marks stay in the cache where pairs would not. They are rounded down, so any sum of them is at
    # most the true sum. That makes the low safe. It also makes the high safe if that is measured
    # back from the cell's end, as the cell's exact total less a sum of the marks that follow.
    cdef const row_t* order = &growth.table.order[0]
    cdef const int16_t* marks = <const int16_t*>&growth.lists.marks[0]
    cdef const int8_t* root_marks = &growth.lists.root_marks[0]
    cdef double unit = 1LL << growth.gradients.mark_shift
    cdef int64_t i, mark, running = 0, highest = 0, lowest = 0, label = search.node.label
    for i in range(first_block_of(growth.table, search, cell).start,
                   last_block_of(growth.table, search, cell).stop):
        if has_root_label:
            prefetch(root_marks + (order[i + LOOKAHEAD] & ROW_BITS))
            running += root_marks[order[i] & ROW_BITS]
        else:
            prefetch(marks + (order[i + LOOKAHEAD] & ROW_BITS))
            mark = marks[order[i] & ROW_BITS]
            running += (mark >> 8) & -<int64_t>((mark & 255) == label)
        highest = max(highest, running)
        lowest = min(lowest, running)
    return Swing(lowest * unit, (highest - running) * unit)


cdef int swings_of_found(Growth growth, Scratch* scratch, const Search* search,
                         const int32_t* cells, int64_t n_cells, const Collector* collector,
                         Swing* swings) except -1 nogil:
    # A small node's cells each cover many blocks, so the codes that a scan has read put its rows
    # nearly in order at no cost. There are about as many slices as rows, where the blocks allow.
    cdef int bits = min(search.shift, <int>MAX_SLICE_BITS,
                        exponent_above(collector.n_found // n_cells))
    cdef int64_t i, code, n_slices = 1 << bits, shift = search.shift
    cdef Slice* slices = <Slice*>reserve(&scratch.slices, n_cells * n_slices * sizeof(Slice))
    # Numbered along the whole column, a row's slice is `code >> (shift - bits)`, and those of
    # cell c start at c * n_slices. But `slices` has room only for the listed cells, and those of
    # the i-th start at i * n_slices. `moves[c]` is the difference. It borrows `cell_ends`, which
    # is free until `bucket_rows` fills it.
    cdef int64_t* moves = scratch.cell_ends
    cdef Strided pairs = growth.records.pairs
    cdef const Pair* pair
    cdef double ratio = g_per_hessian(search), step
    cdef Slice* own
    memset(slices, 0, n_cells * n_slices * sizeof(Slice))
    for i in range(n_cells):
        moves[cells[i]] = (i - cells[i]) * n_slices
    for i in range(collector.n_found):
        code = collector.found[i].code
        own = slices + (moves[code >> shift] + (code >> (shift - bits)))
        pair = pair_in(pairs, collector.found[i].row)
        step = pair.g - ratio * pair.h
        own.net += step
        own.size += fabs(step)
    for i in range(n_cells):
        swings[i] = swing_of_slices(slices + i * n_slices, n_slices)
    return 0


cdef inline Swing swing_of_slices(const Slice* slices, int64_t n) noexcept nogil:
    # A slice's upward steps add up to (net + size) / 2, and its downward ones to (net - size) / 2.
    cdef double running = 0, high = 0, low = 0
    cdef int64_t i
    for i in range(n):
        high = max(high, running + (slices[i].net + slices[i].size) / 2)
        low = min(low, running + (slices[i].net - slices[i].size) / 2)
        running += slices[i].net
    return Swing(low, high)
