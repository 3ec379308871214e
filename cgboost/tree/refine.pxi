# Lists a node's rows in one cell, in the order of their values. There are two ways:
# *walk* the cell's stretch of the presorted order and keep the rows with the node's label, or
# *scan* the node's rows for the wanted cells and sort those. Large nodes walk, small ones scan.

cdef enum:
    SORT_COST = 12  # of one scanned row that is wanted, in rows scanned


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


cdef struct Collector:
    bint walks
    Entry* entries  # room for the fullest cell, twice over


cdef int prepare_cells(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                       int64_t n_cells, Collector* collector) noexcept nogil:
    cdef int64_t i, n_wanted = 0, fullest = 0, n_walked = 0
    cdef int64_t n_rows = search.node.stop - search.node.start
    for i in range(n_cells):
        n_wanted += rows_in(search, cells[i])
        fullest = max(fullest, rows_in(search, cells[i]))
        n_walked += (last_block_of(growth, search, cells[i]).stop
                     - first_block_of(growth, search, cells[i]).start)
    collector.walks = search.node.label != NO_LABEL and (
        growth.walk_cost * n_walked < n_rows + SORT_COST * n_wanted)
    # In cycles, roughly.
    scratch.refine_costs[search.column] += 100 * n_cells + (
        3 * n_walked + 8 * n_wanted if collector.walks
        else 2.5 * n_rows + 40 * n_wanted)
    collector.entries = <Entry*>reserve(&scratch.entries, 2 * (fullest + 1) * sizeof(Entry))
    if collector.entries == NULL:
        return -1
    return 0 if collector.walks else scan_rows(growth, scratch, search, cells, n_cells, n_wanted)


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
        prefetch(&growth.pairs[rows[i]])
        entries[i] = Entry(value_at(growth.columns.matrix, rows[i], search.column), rows[i])
    sort_entries(entries, entries + n, n)


cdef int64_t walk_order(Growth growth, const Search* search, int64_t cell,
                        Entry* entries) noexcept nogil:
    # The count of values passed stands in for the value, which would cost a cache miss to read.
    cdef const row_t* order = &growth.columns.order[0]
    cdef const uint8_t* labels = &growth.labels[0]
    cdef int label = search.node.label
    cdef int64_t i, n = 0, n_values = 0
    cdef row_t row
    for i in range(first_block_of(growth, search, cell).start,
                   last_block_of(growth, search, cell).stop):
        row = order[i] & ROW_BITS
        n_values += order[i] >> 31
        # Every row is written and few are kept, which is faster than a branch. The bits of 2**52
        # plus a count are that sum's own.
        entries[n].value = bits_double(0x4330000000000000LL + n_values)
        entries[n].row = row
        n += labels[row] == label
    for i in range(n):
        prefetch(&growth.pairs[entries[i].row])
    return n


cdef int scan_rows(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                   int64_t n_cells, int64_t n_wanted) noexcept nogil:
    # Leaves the rows of each wanted cell in `scratch.rows`, ending at its `cell_ends`.
    cdef row_t* by_cell = <row_t*>reserve(&scratch.rows, (2 * n_wanted + 1) * sizeof(row_t))
    cdef row_t* found
    cdef uint8_t* is_wanted = scratch.is_wanted + 1  # so that MISSING has a place
    cdef const row_t* rows = &growth.rows[0]
    cdef const code_t* codes
    cdef int64_t i, cell, n = 0, shift = search.shift
    if by_cell == NULL:
        return -1
    found = by_cell + n_wanted
    for i in range(n_cells):
        is_wanted[cells[i]] = True
        scratch.cell_ends[cells[i]] = n
        n += rows_in(search, cells[i])
    n = 0
    if growth.columns.matrix.is_sparse:
        for i in range(search.node.start, search.node.stop):
            found[n] = rows[i]
            n += is_wanted[sparse_code(growth.columns, rows[i], search.column)]
    else:
        codes = &growth.columns.codes_by_column[search.column, 0]
        for i in range(search.node.start, search.node.stop):
            found[n] = rows[i]
            n += is_wanted[<int64_t>codes[rows[i]] >> shift]
    for i in range(n):
        cell = code_at(growth.columns, found[i], search.column) >> shift
        by_cell[scratch.cell_ends[cell]] = found[i]
        scratch.cell_ends[cell] += 1
    for i in range(n_cells):
        is_wanted[cells[i]] = False
    return 0


cdef inline code_t code_at(Columns columns, int64_t row, int64_t column) noexcept nogil:
    if columns.matrix.is_sparse:
        return sparse_code(columns, row, column)
    return columns.codes_by_column[column, row]
