# Lists a node's rows in an open cell in the order of their values, so that every threshold between
# them can be tried. There are two ways:
# - A walk goes along the cell's stretch of the presorted order, and keeps the rows that have the
#   node's label. It costs as much as the whole table has rows in the cell, so it suits large nodes.
# - A scan goes through all the node's rows once, keeps those in any wanted cell, and sorts them.
#   It suits small nodes, and is the only way for a node without a label.

cdef enum:  # These are rough costs in cycles.
    WALK_COST = 5  # For each row that a walk passes.
    SCAN_COST = 3  # For each row that a scan passes.
    MISS_COST = 50  # For each cache line of codes that a scan of a long table reads.
    FOUND_COST = 15  # For each row that a scan keeps.
    OPEN_CELL_COST = 100

cdef enum:
    CODES_PER_LINE = LINE // 2
    CACHED_ROWS = 1 << 18  # A column's codes stay in the cache if there are no more.


cdef struct Found:
    row_t row
    int32_t code


cdef struct Collector:
    bint walks
    Entry* entries  # It has room to list and sort the rows of any one of the wanted cells.
    Found* found  # After a scan, the rows in all the wanted cells.
    int64_t n_found


cdef inline const Block* first_block_of(SortedTable table, const Search* search,
                                        int64_t cell) noexcept nogil:
    return &table.blocks[table.first_block[search.column] + (cell << search.shift)]


cdef inline const Block* last_block_of(SortedTable table, const Search* search,
                                       int64_t cell) noexcept nogil:
    cdef int64_t stop = min((cell + 1) << search.shift, table.n_blocks[search.column])
    return &table.blocks[table.first_block[search.column] + stop - 1]


cdef inline bint is_pure(SortedTable table, const Search* search, int64_t cell) noexcept nogil:
    return first_block_of(table, search, cell).low == last_block_of(table, search, cell).high


cdef inline bint has_inner_splits(SortedTable table, const Search* search,
                                  int64_t cell) noexcept nogil:
    return rows_in(search, cell) > 1 and not is_pure(table, search, cell)


cdef inline int64_t rows_walked(SortedTable table, const Search* search,
                                int64_t cell) noexcept nogil:
    return last_block_of(table, search, cell).stop - first_block_of(table, search, cell).start


cdef int find_rows(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                   int64_t n_cells, Collector* collector) except -1 nogil:
    # Sets up the collector for these cells: it chooses the cheaper way, and scans if that is it.
    cdef int64_t i, n_wanted = 0, fullest = 0, n_walked = 0, all_rows = growth.table.all_rows
    cdef int64_t walk_cost, scan_cost, n_rows = search.node.stop - search.node.start
    for i in range(n_cells):
        n_wanted += rows_in(search, cells[i])
        fullest = max(fullest, rows_in(search, cells[i]))
        n_walked += rows_walked(growth.table, search, cells[i])
    if growth.table.is_shard:  # All shards must choose alike, so they use the whole table's counts.
        n_rows = search.node.total.count
        n_walked = n_wanted * all_rows // n_rows
    walk_cost, scan_cost = WALK_COST * n_walked, SCAN_COST * n_rows + FOUND_COST * n_wanted
    if all_rows > CACHED_ROWS:
        scan_cost += MISS_COST * min(n_rows, all_rows // CODES_PER_LINE)
    collector.walks = (search.node.label != NO_LABEL
                       and growth.options.walk_bias * walk_cost < scan_cost)
    scratch.refine_costs[search.column] += OPEN_CELL_COST * n_cells + (
        walk_cost if collector.walks else scan_cost) * growth.table.n_rows / <double>all_rows
    collector.entries = reserve_entries(scratch, fullest + 1)  # A walk writes one past its last.
    if not collector.walks:
        scan_rows(growth, scratch, search, cells, n_cells, n_wanted, collector)
    return 0


cdef int64_t collect(Growth growth, Scratch* scratch, const Search* search,
                     const Collector* collector, int64_t cell, int64_t first) noexcept nogil:
    # Fills the collector's entries with a cell's rows in order, and returns their number. After a
    # scan, `bucket_rows` must have put them in `scratch.rows`, from `first` on.
    cdef Entry* entries = collector.entries
    cdef const row_t* rows
    cdef int64_t i, n
    if collector.walks:
        return walk_order(growth, search, cell, entries)
    rows, n = <row_t*>scratch.rows.data + first, scratch.cell_ends[cell] - first
    for i in range(n):
        entries[i] = Entry(value_at(growth.table.matrix, rows[i], search.column), rows[i])
    merge_sort(entries, entries + n, n)
    return n


cdef int64_t walk_order(Growth growth, const Search* search, int64_t cell,
                        Entry* entries) noexcept nogil:
    # Reading a row's value would cost a cache miss, and only ties matter here. So the number of
    # distinct values passed stands in for it, as the double 2**52 + n, whose low bits are n itself.
    cdef const row_t* order = &growth.table.order[0]
    cdef const Mark* marks = &growth.lists.marks[0]
    cdef Strided pairs = growth.records.pairs
    cdef int label = search.node.label
    cdef int64_t i, n = 0, n_values = 0
    cdef row_t row
    for i in range(first_block_of(growth.table, search, cell).start,
                   last_block_of(growth.table, search, cell).stop):
        # Past the column's end this may be any address, which a prefetch is free to ask for.
        prefetch(marks + (order[i + LOOKAHEAD] & ROW_BITS))
        row = order[i] & ROW_BITS
        n_values += starts_value(order[i])
        # Every row is written and only the node's are kept, which is faster than a branch.
        entries[n].value = bits_double(0x4330000000000000LL + n_values)
        entries[n].row = row
        n += marks[row].label == label
    for i in range(n):
        prefetch(pair_in(pairs, entries[i].row))
    return n


cdef int scan_rows(Growth growth, Scratch* scratch, const Search* search, const int32_t* cells,
                   int64_t n_cells, int64_t n_wanted, Collector* collector) except -1 nogil:
    # `n_wanted` is the node's number of rows in these cells. The sparse loop writes one past them.
    cdef Found* found = <Found*>reserve(&scratch.found, (n_wanted + 1) * sizeof(Found))
    cdef int64_t n, n_rows = search.node.stop - search.node.start
    cdef const uint8_t* is_wanted = scratch.is_wanted + 1  # MISSING, which is -1, may index it.
    want_cells(scratch, cells, n_cells, True)
    if growth.table.matrix.is_sparse:
        n = scan_sparse(growth, search, is_wanted, found)
    elif n_rows * CODES_PER_LINE < growth.table.n_rows:
        # A dense table has its codes twice: by column, and by row in the records. This node has
        # less than one row for each cache line of a column's codes, so each row costs a miss in
        # either copy. The records are then better, since the line that is fetched also holds the
        # row's codes for other columns, which may be scanned next.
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
        scratch.is_wanted[cells[i] + 1] = is_wanted  # The first flag is for MISSING.


cdef int64_t scan_sparse(Growth growth, const Search* search, const uint8_t* is_wanted,
                         Found* found) noexcept nogil:
    # A sparse column's cells never merge blocks, so a code is also the number of its cell.
    cdef code_t[DIVIDED_ROWS] codes
    cdef int64_t i, size, n = 0, start = search.node.start
    while start < search.node.stop:
        size = min(<int64_t>DIVIDED_ROWS, search.node.stop - start)
        sparse_codes(growth.table, search.column, &growth.lists.rows[start], size, codes)
        for i in range(size):
            found[n] = Found(growth.lists.rows[start + i], codes[i])
            n += is_wanted[codes[i]]
        start += size
    return n


cdef inline int64_t scan_codes(Growth growth, const Search* search, const uint8_t* is_wanted,
                               Found* found, bint by_row) noexcept nogil:
    # Hits are noted as bits, 64 rows at a time, so that no load waits on a store or a branch.
    cdef const code_t* codes = &growth.table.codes_by_column[search.column, 0]
    cdef const row_t* rows = &growth.lists.rows[0]
    cdef Strided records = growth.records.codes, pairs = growth.records.pairs
    cdef Field field = field_of(growth.table, search.column, search.column + 1, 0)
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


cdef int bucket_rows(Scratch* scratch, const Search* search, const int32_t* cells, int64_t n_cells,
                     const Collector* collector) except -1 nogil:
    # After a scan, puts the found rows of each of these cells together in `scratch.rows`, and notes
    # where they end in `scratch.cell_ends`. The buckets are in the order of `cells`, and each has
    # room for the cell's count, which on a cluster is that of all shards.
    cdef int64_t i, cell, n = 0
    cdef row_t* by_cell
    if collector.walks or n_cells == 0:
        return 0
    for i in range(n_cells):
        scratch.cell_ends[cells[i]] = n
        n += rows_in(search, cells[i])
    by_cell = <row_t*>reserve(&scratch.rows, n * sizeof(row_t))
    want_cells(scratch, cells, n_cells, True)
    for i in range(collector.n_found):
        cell = collector.found[i].code >> search.shift
        if scratch.is_wanted[cell + 1]:
            by_cell[scratch.cell_ends[cell]] = collector.found[i].row
            scratch.cell_ends[cell] += 1
    want_cells(scratch, cells, n_cells, False)
    return 0


cdef int end_value(Growth growth, Scratch* scratch, const Search* search, int32_t cell,
                   bint is_highest, double* value) except -1 nogil:
    # Finds the highest or the lowest value among the node's rows in the cell. A shard that has
    # none of them gives the infinity that loses to any other shard's value.
    cdef Collector collector
    cdef int64_t i
    cdef double found
    value[0] = -INFINITY if is_highest else INFINITY
    if is_pure(growth.table, search, cell):
        value[0] = first_block_of(growth.table, search, cell).low
    elif search.node.label != NO_LABEL and growth.options.walk_bias < INFINITY:
        walk_to_end(growth, search, cell, is_highest, value)
    else:
        scan_rows(growth, scratch, search, &cell, 1, rows_in(search, cell), &collector)
        for i in range(collector.n_found):
            found = value_at(growth.table.matrix, collector.found[i].row, search.column)
            value[0] = max(value[0], found) if is_highest else min(value[0], found)
    return 0


cdef void walk_to_end(Growth growth, const Search* search, int64_t cell, bint is_highest,
                      double* value) noexcept nogil:
    # Walks in from one end of the cell, and gives the value of the first row with the node's label.
    cdef int64_t i, start = first_block_of(growth.table, search, cell).start
    cdef int64_t n = rows_walked(growth.table, search, cell)
    cdef row_t row
    for i in range(n):
        row = growth.table.order[start + (n - 1 - i if is_highest else i)] & ROW_BITS
        if growth.lists.marks[row].label == search.node.label:
            value[0] = value_at(growth.table.matrix, row, search.column)
            return
