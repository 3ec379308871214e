# Builds the histograms of a sparse table.
#
# The rows that hold a column's fill all go to one child. If the rest are too few for the other
# child, the column has no allowed split in the node or below it. So a node keeps a flag for each
# column that is still live, and its children attend only to those. The other columns' cells hold
# whatever was added to them, and are never read.

cdef inline uint8_t* live_flags(Layout layout, const Node* node) noexcept nogil:
    return <uint8_t*>layout.bounds_of(node, layout.table.n_columns)


cdef void add_sparse_rows(Growth growth, Cell* cells, int64_t start, int64_t stop,
                          int64_t first_column, int64_t stop_column) noexcept nogil:
    # Adds the entries that a stretch of the row list has in a range of columns.
    cdef const uint32_t* entry_cells = &growth.table.entry_cells[0]
    cdef const int64_t* row_starts = &growth.table.matrix.row_starts[0]
    cdef const row_t* rows = &growth.lists.rows[0]
    cdef Strided pairs = growth.records.pairs
    cdef bint has_every_column = stop_column - first_column == growth.table.n_columns
    cdef bint is_scattered = stop > start and not is_crowded(growth, stop - start,
                                                             rows[stop - 1] - rows[start])
    cdef int64_t i, entry, last
    cdef Lanes row
    for i in range(start, stop):
        if is_scattered and i + 2 * VECTOR_WIDTH < stop:
            prefetch(row_starts + rows[i + 2 * VECTOR_WIDTH])
            prefetch(entry_cells + row_starts[rows[i + VECTOR_WIDTH]])
            prefetch(pair_in(pairs, rows[i + VECTOR_WIDTH]))
        row = lanes_of_row(pair_in(pairs, rows[i]))
        entry, last = row_starts[rows[i]], row_starts[rows[i] + 1]
        if not has_every_column:
            entry = first_entry_from(growth.table.matrix, rows[i], first_column)
            last = first_entry_from(growth.table.matrix, rows[i], stop_column)
        for entry in range(entry, last):
            prefetch(cells + entry_cells[entry + LOOKAHEAD])
            add_to_cell(cells + entry_cells[entry], row)


cdef void build_sparse_range(Growth growth, Scratch* scratch, const RangeJob* job) noexcept nogil:
    cdef const Family* family = &growth.batch.families[job.family]
    cdef const Node* small = growth.node(family.small)
    cdef const Node* large = growth.node(family.large) if family.large >= 0 else NULL
    cdef Gauge small_gauge = gauge_for(growth, small)
    cdef Gauge large_gauge = gauge_for(growth, large) if large != NULL else small_gauge
    # The large node has taken over its parent's memory, and with it the parent's flags.
    cdef const uint8_t* wanted = live_flags(growth.layout, small if large == NULL else large)
    cdef const int64_t* first_cell = &growth.table.first_cell[0]
    cdef Cell* added = small.sums
    cdef int64_t column
    memset(live_flags(growth.layout, small) + job.start, large == NULL, job.stop - job.start)
    if family.n_partials:
        added = growth.batch.partial(family.first_partial).sums
    else:
        clear_wanted(added, first_cell, wanted, job.start, job.stop)
        add_sparse_rows(growth, added, small.start, small.stop, job.start, job.stop)
    column = next_flag(wanted, job.start, job.stop)
    while column < job.stop:
        if family.n_partials > 1:
            merge_partials(growth, family, column)
        cumulate_sparse(small, large, added, first_cell[column], first_cell[column + 1],
                        growth.table.fill_code[column])
        note_if_live(growth, scratch, small, &small_gauge, column)
        if large != NULL:
            note_if_live(growth, scratch, large, &large_gauge, column)
        column = next_flag(wanted, column + 1, job.stop)
    allow_only_live(growth, small, job)
    if large != NULL:
        allow_only_live(growth, large, job)


cdef inline void clear_wanted(Cell* cells, const int64_t* first_cell, const uint8_t* wanted,
                              int64_t start, int64_t stop) noexcept nogil:
    # Wanted columns that are near each other are cleared together, with those between them.
    cdef int64_t first = next_flag(wanted, start, stop), last = first, following
    while first < stop:
        following = next_flag(wanted, last + 1, stop)
        if following == stop or first_cell[following] - first_cell[last + 1] > 2 * VECTOR_WIDTH:
            memset(cells + first_cell[first], 0,
                   (first_cell[last + 1] - first_cell[first]) * sizeof(Cell))
            first = following
        last = following


cdef inline void cumulate_sparse(const Node* small, const Node* large, Cell* added, int64_t start,
                                 int64_t stop, int64_t fill_code) noexcept nogil:
    # What the entries leave of the node's total belongs to the fill. So the sums before its cell
    # run up from zero, and the rest run down from the total.
    cdef int64_t i, fill = start + 1 + fill_code
    cdef Cell* sums = small.sums
    cdef Lanes running = lanes_zero(), cell
    for i in range(start, fill):
        running = lanes_add(running, lanes_load(added + i))
        lanes_store(sums + i, running)
    running = lanes_load(&small.total)
    for i in range(stop - 1, fill - 1, -1):
        cell = lanes_load(added + i)
        lanes_store(sums + i, running)
        running = lanes_subtract(running, cell)
    for i in range(start, stop if large != NULL else start):
        lanes_store(large.sums + i, lanes_subtract(lanes_load(large.sums + i),
                                                   lanes_load(sums + i)))


cdef inline void note_if_live(Growth growth, Scratch* scratch, const Node* node, const Gauge* gauge,
                              int64_t column) noexcept nogil:
    cdef const Cell* sums = node.sums + growth.table.first_cell[column]
    cdef int64_t code = growth.table.fill_code[column]
    cdef int64_t n_filled = sums[code + 1].count - (0 if code == MISSING else sums[code].count)
    cdef bint is_live = node.total.count - n_filled >= growth.gradients.rules.min_count
    live_flags(growth.layout, node)[column] = is_live
    if is_live:
        note_ceiling(growth, scratch, node, gauge, column)


cdef inline void allow_only_live(Growth growth, const Node* node,
                                 const RangeJob* job) noexcept nogil:
    cdef const uint8_t* is_live = live_flags(growth.layout, node)
    cdef uint8_t* allowed
    cdef int64_t column
    if node.slot >= 0:
        allowed = &growth.batch.allowed[node.slot, 0]
        for column in range(job.start, job.stop):
            allowed[column] &= is_live[column]
