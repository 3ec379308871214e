# Keeps a sparse table's codes twice: by column, to divide a node's rows, and by row, to add them up.

cdef enum:
    SPREAD_ROWS = 8192  # The longest stretch of a column that is written out in full to be read.


cdef int list_entries_by_column(SortedTable table) except -1:
    cdef int64_t[::1] next_entry = np.array(table.first_entry)
    cdef Matrix matrix = table.matrix
    cdef int64_t row, position, column
    # A spare entry gives a column with none the address of a first.
    table.entry_positions = np.empty(matrix.n_stored, np.int64)
    table.entry_rows = np.empty(matrix.n_stored + 1, np.uint32)
    table.entry_codes = np.empty(matrix.n_stored + 1, np.int16)
    with nogil:
        for row in range(table.n_rows):
            for position in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
                column = matrix.entry_columns[position]
                table.entry_positions[next_entry[column]] = position
                table.entry_rows[next_entry[column]] = row
                next_entry[column] += 1
    return 0


cdef int number_cells(SortedTable table) except -1:
    # A sparse column's cells never merge blocks, so every node's histogram is laid out alike.
    cdef int64_t column, i
    table.first_cell = starts_of(np.asarray(table.n_blocks) + 1)
    if table.first_cell[table.n_columns] >> 32:
        raise MemoryError("a histogram of this sparse table would take over 128 GB")
    table.entry_cells = np.empty(table.matrix.n_stored + 1, np.uint32)
    with nogil:
        for column in range(table.n_columns):
            for i in range(table.first_entry[column], table.first_entry[column + 1]):
                table.entry_cells[table.entry_positions[i]] = (table.first_cell[column] + 1
                                                               + table.entry_codes[i])
    return 0


cdef inline int64_t n_entries_of(SortedTable table, int64_t column) noexcept nogil:
    return table.first_entry[column + 1] - table.first_entry[column]


cdef void sparse_codes(SortedTable table, int64_t column, const row_t* rows, int64_t n,
                       code_t* codes) noexcept nogil:
    # Finds the codes of some ascending rows, by the cheapest of three ways.
    cdef code_t fill = table.fill_code[column]
    cdef int64_t i, at, first = rows[0], extent = rows[n - 1] + 1 - first
    cdef int64_t start = table.first_entry[column], length = n_entries_of(table, column)
    cdef int64_t n_before = first_at_least(&table.entry_rows[start], length, first)
    cdef const row_t* entry_rows = &table.entry_rows[start + n_before]
    cdef const code_t* entry_codes = &table.entry_codes[start + n_before]
    cdef int64_t n_entries = first_at_least(entry_rows, min(length - n_before, extent),
                                            first + extent)
    if n_entries * min(extent - n + 2, 32) <= n + SPREAD_ROWS // 64:
        for i in range(n):
            codes[i] = fill
        for i in range(n_entries):
            # A row's position is its distance from the first, less the rows skipped before it.
            at = max(entry_rows[i] - first - (extent - n), 0)
            at += first_at_least(rows + at, min(extent - n, n - 1 - at), entry_rows[i])
            codes[at] = entry_codes[i] if rows[at] == entry_rows[i] else codes[at]
    elif n_entries + extent // 64 <= 16 * n:
        read_spread(entry_rows, entry_codes, n_entries, fill, rows, n, codes)
    else:
        for i in range(n):
            at = find_entry(table.matrix, rows[i], column)
            codes[i] = fill if at < 0 else table.entry_cells[at] - table.first_cell[column] - 1


cdef inline void read_spread(const row_t* entry_rows, const code_t* entry_codes, int64_t n_entries,
                             code_t fill, const row_t* rows, int64_t n,
                             code_t* codes) noexcept nogil:
    # Writes the column out in full, a stretch at a time, and reads the rows' codes from that.
    cdef code_t[SPREAD_ROWS] spread
    cdef int64_t i, stop, start = 0, entry = 0, first = rows[0], last = rows[n - 1]
    while first <= last:
        for i in range(min(<int64_t>SPREAD_ROWS, last + 1 - first)):
            spread[i] = fill
        while entry < n_entries and entry_rows[entry] < first + SPREAD_ROWS:
            spread[entry_rows[entry] - first] = entry_codes[entry]
            entry += 1
        stop = n if last < first + SPREAD_ROWS else first_at_least(rows, n, first + SPREAD_ROWS)
        for i in range(start, stop):
            codes[i] = spread[rows[i] - first]
        start, first = stop, first + SPREAD_ROWS
