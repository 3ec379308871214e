# Lists a node's rows in one cell, in the order of their values. There are two ways:
# *walk* the cell's stretch of the presorted order and keep the rows with the node's label, or
# *scan* the node's rows for the wanted cells and sort those. Large nodes walk, small ones scan.

cdef enum:  # in cycles, roughly
    WALK_COST = 5  # for each row
    SCAN_COST = 3
    FOUND_COST = 15
    OPEN_CELL_COST = 100

cdef enum:
    CODES_PER_LINE = 32


cdef inline const Block* first_block_of(Growth growth, const Search* search,
                                        int64_t cell) noexcept nogil:
    return &growth.columns.blocks[growth.columns.first_block[search.column]
                                  + (cell << search.shift)]


cdef inline const Block* last_block_of(Growth growth, const Search* search,
                                       int64_t cell) noexcept nogil:
    cdef int64_t stop = min((cell + 1) << search.shift, growth.columns.n_blocks[search.column])
    return &growth.columns.blocks[growth.columns.first_block[search.column] + stop - 1]


cdef inline bint is_pure(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return first_block_of(growth, search, cell).low == last_block_of(growth, search, cell).high


cdef inline int64_t rows_in(const Search* search, int64_t cell) noexcept nogil:
    return search.sums[cell + 1].count - search.sums[cell].count


cdef inline int64_t rows_walked(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return last_block_of(growth, search, cell).stop - first_block_of(growth, search, cell).start


cdef struct Found:
    row_t row
    int32_t code


cdef struct Collector:
    bint walks
    Entry* entries  # room for the fullest cell, twice over
    Found* found  # by a scan
    int64_t n_found


cdef int find_rows(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                   int64_t n_cells, Collector* collector) noexcept nogil:
    # Chooses between the two ways, and scans if that is the choice.
    cdef int64_t i, n_wanted = 0, fullest = 0, n_walked = 0
    cdef int64_t walk_cost, scan_cost, n_rows = search.node.stop - search.node.start
    for i in range(n_cells):
        n_wanted += rows_in(search, cells[i])
        fullest = max(fullest, rows_in(search, cells[i]))
        n_walked += rows_walked(growth, search, cells[i])
    if growth.is_shard:  # all must choose alike, so they go by the whole table's counts
        n_rows = search.node.total.count
        n_walked = n_wanted * growth.all_rows // n_rows
    walk_cost, scan_cost = WALK_COST * n_walked, SCAN_COST * n_rows + FOUND_COST * n_wanted
    collector.walks = search.node.label != NO_LABEL and growth.walk_bias * walk_cost < scan_cost
    scratch.refine_costs[search.column] += OPEN_CELL_COST * n_cells + (
        walk_cost if collector.walks else scan_cost) * growth.n_rows / <double>growth.all_rows
    collector.entries = <Entry*>reserve(&scratch.entries, 2 * (fullest + 1) * sizeof(Entry))
    if collector.entries == NULL:
        return -1
    return 0 if collector.walks else scan_rows(growth, scratch, search, cells, n_cells, n_wanted,
                                               collector)


cdef int prepare_cells(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                       int64_t n_cells, Collector* collector) noexcept nogil:
    return (find_rows(growth, scratch, search, cells, n_cells, collector)
            or group_rows(scratch, search, cells, n_cells, collector))


cdef int64_t collect(Growth growth, Scratch* scratch, const Search* search,
                     const Collector* collector, int64_t cell) noexcept nogil:
    # Fills the collector's entries for one of the prepared cells, and returns their number.
    cdef int64_t n = rows_in(search, cell)
    if collector.walks:
        return walk_order(growth, search, cell, collector.entries)
    sort_rows(growth, search, <row_t*>scratch.rows.data + scratch.cell_ends[cell] - n, n,
              collector.entries)
    return n


cdef inline void sort_rows(Growth growth, const Search* search, const row_t* rows, int64_t n,
                           Entry* entries) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        entries[i] = Entry(value_at(growth.columns.matrix, rows[i], search.column), rows[i])
    sort_entries(entries, entries + n, n)


cdef int64_t walk_order(Growth growth, const Search* search, int64_t cell,
                        Entry* entries) noexcept nogil:
    # The count of values passed stands in for the value, which would cost a cache miss to read.
    cdef const row_t* order = &growth.columns.order[0]
    cdef const Mark* marks = &growth.marks[0]
    cdef int label = search.node.label
    cdef int64_t i, n = 0, n_values = 0
    cdef row_t row
    for i in range(first_block_of(growth, search, cell).start,
                   last_block_of(growth, search, cell).stop):
        prefetch(marks + (order[i + LOOKAHEAD] & ROW_BITS))
        row = order[i] & ROW_BITS
        n_values += order[i] >> 31
        # Every row is written and few are kept, which is faster than a branch. The bits of 2**52
        # plus a count are that sum's own.
        entries[n].value = bits_double(0x4330000000000000LL + n_values)
        entries[n].row = row
        n += marks[row].label == label
    for i in range(n):
        prefetch(pair_in(growth.pairs, entries[i].row))
    return n


cdef double walk_to_end(Growth growth, const Search* search, int64_t cell,
                        bint is_highest) noexcept nogil:
    # A labelled node's highest or lowest value in the cell. A shard with none gets the opposite.
    cdef int64_t i, start = first_block_of(growth, search, cell).start
    cdef int64_t n = rows_walked(growth, search, cell)
    cdef row_t row
    for i in range(n):
        row = growth.columns.order[start + (n - 1 - i if is_highest else i)] & ROW_BITS
        if growth.marks[row].label == search.node.label:
            return value_at(growth.columns.matrix, row, search.column)
    return -INFINITY if is_highest else INFINITY


cdef int scan_rows(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                   int64_t n_cells, int64_t n_wanted, Collector* collector) noexcept nogil:
    cdef Found* found = <Found*>reserve(&scratch.found, (n_wanted + 1) * sizeof(Found))
    cdef const row_t* rows = &growth.rows[search.node.start]
    cdef int64_t i, n = 0, n_rows = search.node.stop - search.node.start
    cdef const uint8_t* is_wanted = scratch.is_wanted + 1
    if found == NULL:
        return -1
    want_cells(scratch, cells, n_cells, True)
    if growth.columns.matrix.is_sparse:
        for i in range(n_rows):
            found[n] = Found(rows[i], sparse_code(growth.columns, rows[i], search.column))
            n += is_wanted[found[n].code]
    elif n_rows * CODES_PER_LINE < growth.n_rows:
        # Few rows share a cache line of one column, but a row's line serves the next columns too.
        n = scan_codes(growth, search, is_wanted, found, True)
    else:
        n = scan_codes(growth, search, is_wanted, found, False)
    want_cells(scratch, cells, n_cells, False)
    collector.found, collector.n_found = found, n
    return 0


cdef inline void want_cells(Scratch* scratch, const int32_t* cells, int64_t n_cells,
                            bint is_wanted) noexcept nogil:
    cdef int64_t i
    for i in range(n_cells):
        scratch.is_wanted[cells[i] + 1] = is_wanted  # MISSING has the first place


cdef inline int64_t scan_codes(Growth growth, const Search* search, const uint8_t* is_wanted,
                               Found* found, bint by_row) noexcept nogil:
    # Hits are noted as bits, 64 rows at a time, so that no load waits on a store or a branch.
    cdef const code_t* codes = &growth.columns.codes_by_column[search.column, 0]
    cdef const row_t* rows = &growth.rows[0]
    cdef Strided records = growth.columns.records, pairs = growth.pairs
    cdef Field field = field_of(growth.columns, search.column, search.column + 1, 0)
    cdef int64_t start, i, code, n = 0, shift = search.shift
    cdef uint64_t hits
    cdef row_t row
    for start in range(search.node.start, search.node.stop, 64):
        hits = 0
        for i in range(min(start + 64, search.node.stop) - 1, start - 1, -1):
            row = rows[i]
            code = read_field(records.first + row * records.stride, field) if by_row else codes[row]
            hits = 2 * hits + is_wanted[code >> shift]
        while hits:
            row = rows[start + lowest_bit(hits)]
            hits &= hits - 1
            prefetch(pair_in(pairs, row))
            code = read_field(records.first + row * records.stride, field) if by_row else codes[row]
            found[n] = Found(row, code)
            n += 1
    return n


cdef int group_rows(Scratch* scratch, const Search* search, const int32_t* cells, int64_t n_cells,
                    const Collector* collector) noexcept nogil:
    # Leaves the found rows of each of these cells in `scratch.rows`, ending at its `cell_ends`.
    cdef int64_t i, cell, n = 0
    cdef row_t* by_cell
    if collector.walks or n_cells == 0:
        return 0
    for i in range(n_cells):
        scratch.cell_ends[cells[i]] = n
        n += rows_in(search, cells[i])
    by_cell = <row_t*>reserve(&scratch.rows, n * sizeof(row_t))
    if by_cell == NULL:
        return -1
    want_cells(scratch, cells, n_cells, True)
    for i in range(collector.n_found):
        cell = collector.found[i].code >> search.shift
        if scratch.is_wanted[cell + 1]:
            by_cell[scratch.cell_ends[cell]] = collector.found[i].row
            scratch.cell_ends[cell] += 1
    want_cells(scratch, cells, n_cells, False)
    return 0
