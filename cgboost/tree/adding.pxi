# The innermost loops: each of a node's rows is added to one cell of each column.
#
# Dense rows go a chunk at a time. They are first gathered, which takes the cache misses and turns
# codes into places; then one pass adds to each group of columns, whose cells stay in cache.

cdef enum:
    WORDS = 4  # places count 8-byte words, which an address can scale by for nothing


cdef struct Pack:  # columns that are gathered together
    int32_t[PACK] columns
    Cell* cells[PACK]  # each column's, not yet cumulative; the missing one is first
    int size


cdef struct Group:
    int32_t[GROUP] shifts, bases  # a code's place is WORDS * (code >> shift) + base
    int first, width


cdef void add_dense_rows(Growth growth, Scratch* scratch, const Pack* pack, int64_t start,
                         int64_t stop, int detail) noexcept nogil:
    cdef Group[PACK_GROUPS] groups
    cdef int64_t i, n, n_groups = form_groups(growth, pack, detail, groups)
    while start < stop and n_groups:
        n = min(<int64_t>CHUNK, stop - start)
        if growth.subtracts:
            gather_adjacent(growth, scratch[0], pack, groups, n_groups, &growth.rows[start], n)
        else:
            gather_scattered(growth, scratch[0], pack, groups, n_groups, &growth.rows[start], n)
        for i in range(n_groups):
            add_group(scratch.row_cells, places_of(scratch, i), n, <int64_t*>pack.cells[0],
                      groups[i].width)
        start += n


cdef int form_groups(Growth growth, const Pack* pack, int detail, Group* groups) noexcept nogil:
    # Of equal widths: a narrow pass would wait on its own stores whenever a code repeats.
    cdef int n_groups = ceil_div(pack.size, GROUP), i, k
    cdef Group* group
    memset(groups, 0, n_groups * sizeof(Group))
    for i in range(n_groups):
        group = &groups[i]
        group.first = pack.size * i // n_groups
        group.width = pack.size * (i + 1) // n_groups - group.first
        for k in range(group.width):
            group.shifts[k] = growth.shifts[detail, pack.columns[group.first + k]]
            group.bases[k] = WORDS * (pack.cells[group.first + k] + 1 - pack.cells[0])
    return n_groups


cdef inline uint32_t* places_of(const Scratch* scratch, int64_t group) noexcept nogil:
    return scratch.row_places + group * GROUP * (CHUNK + 8)  # staggered across the cache's sets


cdef void gather_adjacent(Growth growth, Scratch scratch, const Pack* pack, const Group* groups,
                          int64_t n_groups, const row_t* rows, int64_t n) noexcept nogil:
    cdef const code_t* codes = &growth.columns.codes_by_row[0, pack.columns[0]]
    cdef const Pair* pairs = &growth.pairs[0]
    cdef int64_t width = growth.n_columns, last = pack.size - 1, i, k, ahead
    cdef const code_t* row_codes
    for i in range(n):
        ahead = rows[i + LOOKAHEAD]
        prefetch(codes + ahead * width)
        prefetch(codes + ahead * width + last)
        prefetch(pairs + ahead)
        row_codes = codes + rows[i] * width
        lanes_store(scratch.row_cells + i, lanes_of_row(pairs + rows[i]))
        for k in range(PACK_GROUPS):
            if k < n_groups:
                place_eight(row_codes + groups[k].first, groups[k].shifts, groups[k].bases,
                            places_of(&scratch, k) + GROUP * i)


cdef void gather_scattered(Growth growth, Scratch scratch, const Pack* pack, const Group* groups,
                           int64_t n_groups, const row_t* rows, int64_t n) noexcept nogil:
    cdef const Pair* pairs = &growth.pairs[0]
    cdef const code_t* codes
    cdef uint32_t* places
    cdef int64_t i, k, lane
    cdef int32_t shift, base
    for i in range(n):
        prefetch(pairs + rows[i + LOOKAHEAD])
        lanes_store(scratch.row_cells + i, lanes_of_row(pairs + rows[i]))
    for k in range(n_groups):
        for lane in range(groups[k].width):
            codes = &growth.columns.codes_by_column[pack.columns[groups[k].first + lane], 0]
            places = places_of(&scratch, k) + lane
            shift, base = groups[k].shifts[lane], groups[k].bases[lane]
            for i in range(n):
                places[GROUP * i] = WORDS * (codes[rows[i]] >> shift) + base


cdef void add_group(const Cell* row_cells, const uint32_t* places, int64_t n, int64_t* words,
                    int width) noexcept nogil:
    # Each call has a constant width, and so becomes a loop of its own.
    if width == 8:
        add_columns(row_cells, places, n, words, 8)
    elif width == 7:
        add_columns(row_cells, places, n, words, 7)
    elif width == 6:
        add_columns(row_cells, places, n, words, 6)
    elif width == 5:
        add_columns(row_cells, places, n, words, 5)
    elif width == 4:
        add_columns(row_cells, places, n, words, 4)
    elif width == 3:
        add_columns(row_cells, places, n, words, 3)
    elif width == 2:
        add_columns(row_cells, places, n, words, 2)
    else:
        add_columns(row_cells, places, n, words, 1)


cdef inline void add_columns(const Cell* row_cells, const uint32_t* places, int64_t n,
                             int64_t* words, int width) noexcept nogil:
    # A row's loads all come before its stores, so the CPU need not guess whether they overlap.
    cdef Lanes[GROUP] sums
    cdef uint64_t[GROUP] at
    cdef Lanes row
    cdef int64_t i, k
    for i in range(n):
        row = lanes_load(row_cells + i)
        for k in range(width):
            at[k] = places[GROUP * i + k]
            sums[k] = lanes_add(lanes_load(<Cell*>(words + at[k])), row)
        for k in range(width):
            lanes_store(<Cell*>(words + at[k]), sums[k])


cdef void add_sparse_rows(Growth growth, const Node* node, int64_t start,
                          int64_t stop) noexcept nogil:
    # Only the non-zero entries: a column's zero cell is what they leave of the node's total.
    cdef const int64_t* offsets = &growth.offsets[0, 0]
    cdef Cell* cells = node.sums + 1
    cdef Lanes row_cell, total = lanes_zero(), rest
    cdef Cell* cell
    cdef int64_t i, row, entry, column
    memset(node.sums + offsets[start], 0, (offsets[stop] - offsets[start]) * sizeof(Cell))
    for i in range(node.start, node.stop):
        row = growth.rows[i]
        row_cell = lanes_of_row(&growth.pairs[row])
        total = lanes_add(total, row_cell)
        for entry in range(first_entry_from(growth.columns.matrix, row, start),
                           growth.columns.matrix.row_starts[row + 1]):
            column = growth.columns.matrix.entry_columns[entry]
            if column >= stop:
                break
            cell = cells + offsets[column] + growth.columns.entry_codes[entry]
            lanes_store(cell, lanes_add(lanes_load(cell), row_cell))
    for column in range(start, stop):
        rest = total
        for i in range(offsets[column], offsets[column + 1]):
            rest = lanes_subtract(rest, lanes_load(node.sums + i))
        lanes_store(cells + offsets[column] + growth.columns.zero_code[column], rest)
