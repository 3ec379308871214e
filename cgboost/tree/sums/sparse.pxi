# Builds the histograms of a sparse table.
#
# The rows that hold a column's fill all go to one child. If the rest are too few for the other
# child, the column has no allowed split in the node or below it. So a node keeps a flag for each
# column that is still live, and its children attend only to those. The other columns' cells hold
# whatever was added to them, and are never read.

cdef enum:
    SHORT_ROW = 12  # With this many entries or fewer, reading them all beats looking for a range.
    IGNORED_CELLS = 16  # They take the entries outside the range. Adds to one alone would queue.


cdef inline bint adds_by_column(Growth growth) noexcept nogil:
    # Whether the batch is a sparse root whose histogram is too large to add rows into.
    return (growth.table.matrix.is_sparse and growth.nodes.count == 1
            and growth.layout.all_cells(0) > growth.options.cached_cells)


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
    cdef uint64_t first_cell = growth.table.first_cell[first_column]
    cdef uint64_t n_cells = growth.table.first_cell[stop_column] - first_cell
    cdef bint has_short_rows = entries_per_row(growth.table) <= SHORT_ROW
    cdef int64_t i, entry, last
    cdef Cell* targets[2]
    cdef Cell[IGNORED_CELLS] ignored
    cdef Lanes row
    memset(ignored, 0, sizeof(ignored))
    for i in range(start, stop):
        if i + 2 * VECTOR_WIDTH < stop:
            prefetch(row_starts + rows[i + 2 * VECTOR_WIDTH])
            prefetch(entry_cells + row_starts[rows[i + VECTOR_WIDTH]])
            prefetch(pair_in(pairs, rows[i + VECTOR_WIDTH]))
        row = lanes_of_row(pair_in(pairs, rows[i]))
        entry, last = row_starts[rows[i]], row_starts[rows[i] + 1]
        if not has_every_column and has_short_rows:
            for entry in range(entry, last):  # An index chooses the cell, since a branch is slow.
                targets[0] = ignored + entry % IGNORED_CELLS
                targets[1] = cells + entry_cells[entry]
                add_to_cell(targets[entry_cells[entry] - first_cell < n_cells], row)
            continue
        if not has_every_column:
            entry = first_entry_from(growth.table.matrix, rows[i], first_column)
            last = first_entry_from(growth.table.matrix, rows[i], stop_column)
        add_entries(cells, entry_cells + entry, last - entry, row)


cdef inline void add_entries(Cell* cells, const uint32_t* places, int64_t n,
                             Lanes row) noexcept nogil:
    # As in adding.pxi, a group's loads all come before its stores.
    cdef Lanes[4] sums
    cdef uint64_t[4] at
    cdef int64_t k
    while n >= 4:
        for k in range(4):
            at[k] = places[k]
            sums[k] = lanes_add(lanes_load(cells + at[k]), row)
        for k in range(4):
            lanes_store(cells + at[k], sums[k])
        places, n = places + 4, n - 4
    for k in range(n & 3):
        add_to_cell(cells + places[k], row)


cdef inline void add_root_column(Growth growth, int64_t column, Cell* cells) noexcept nogil:
    # The root has most of the rows, so it can go along the order and keep its sums in registers.
    cdef const Block* blocks = growth.table.blocks_of(column)
    cdef const row_t* order = &growth.table.order[0]
    cdef const Mark* marks = &growth.lists.marks[0]
    cdef Strided pairs = growth.records.pairs
    cdef bint has_bag = growth.gradients.has_bag
    cdef int64_t code, i, row
    cdef Lanes sums
    prefetch(growth.table.blocks_of(min(column + VECTOR_WIDTH, growth.table.n_columns - 1)))
    lanes_store(cells, lanes_zero())
    for code in range(growth.table.n_blocks[column]):
        sums = lanes_zero()
        for i in range(blocks[code].start, blocks[code].stop):
            prefetch(pair_in(pairs, order[i + LOOKAHEAD] & ROW_BITS))
            row = order[i] & ROW_BITS
            if not has_bag or marks[row].label == ROOT_LABEL:
                sums = lanes_add(sums, lanes_of_row(pair_in(pairs, row)))
        lanes_store(cells + 1 + code, sums)
    if growth.table.n_sorted(column) < n_entries_of(growth.table, column):
        for i in range(growth.table.first_entry[column], growth.table.first_entry[column + 1]):
            row = growth.table.entry_rows[i]
            if growth.table.entry_codes[i] == MISSING and marks[row].label == ROOT_LABEL:
                add_row(cells, pair_in(pairs, row), 0)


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
    cdef bint by_column = adds_by_column(growth)
    cdef int64_t column, start
    cdef uint8_t* small_is_live = live_flags(growth.layout, small)
    memset(small_is_live + job.start, 0, job.stop - job.start)
    for column in range(job.start, job.stop if large == NULL else job.start):
        small_is_live[column] = n_entries_of(growth.table, column) >= small_gauge.min_count
    if family.n_partials:
        added = growth.batch.partial(family.first_partial).sums
    elif not by_column:
        clear_wanted(added, first_cell, wanted, job.start, job.stop)
        add_sparse_rows(growth, added, small.start, small.stop, job.start, job.stop)
    column = next_flag(wanted, job.start, job.stop)
    while column < job.stop:
        if by_column:
            add_root_column(growth, column, added + first_cell[column])
        elif family.n_partials > 1:
            merge_partials(growth, family, column)
        start = first_cell[column]
        # An indicator, which is the commonest kind of column, gets a call without loops.
        if first_cell[column + 1] == start + 3 and growth.table.fill_code[column] == 0:
            cumulate_sparse(small, large, added, start, 3, 0)
        else:
            cumulate_sparse(small, large, added, start, first_cell[column + 1] - start,
                            growth.table.fill_code[column])
        if small.slot >= 0:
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
                                 int64_t n, int64_t fill_code) noexcept nogil:
    # What the entries leave of the node's total belongs to the fill. So the sums before its cell
    # run up from zero, and the rest run down from the total.
    cdef Cell* sums = small.sums + start
    cdef Cell* rest = NULL if large == NULL else large.sums + start
    cdef Lanes running = lanes_zero(), cell
    cdef int64_t i
    added += start
    for i in range(fill_code + 1):
        running = lanes_add(running, lanes_load(added + i))
        lanes_store(sums + i, running)
    running = lanes_load(&small.total)
    for i in range(n - 1, fill_code, -1):
        cell = lanes_load(added + i)
        lanes_store(sums + i, running)
        running = lanes_subtract(running, cell)
    if rest != NULL:
        for i in range(n):
            lanes_store(rest + i, lanes_subtract(lanes_load(rest + i), lanes_load(sums + i)))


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
