# The innermost loops: each of a node's rows is added to one cell of each column.

cdef enum:
    BURST = 32


cdef struct Burst:  # a few dense rows, ready to add
    const Cell* row_cells
    const uint32_t* places  # row i's for lane k is at i * row_step + k * lane_step
    int row_step, lane_step
    int64_t n
    const Pack* pack


cdef inline void add_burst(Burst burst, int width) noexcept nogil:
    # Each call has a constant width, and so becomes a loop of its own.
    if width == 8:
        add_lanes(burst, 8)
    elif width == 7:
        add_lanes(burst, 7)
    elif width == 6:
        add_lanes(burst, 6)
    elif width == 5:
        add_lanes(burst, 5)
    elif width == 4:
        add_lanes(burst, 4)
    elif width == 3:
        add_lanes(burst, 3)
    elif width == 2:
        add_lanes(burst, 2)
    else:
        add_lanes(burst, 1)


cdef inline void add_lanes(Burst burst, int width) noexcept nogil:
    if burst.pack.word_bits == 1:
        add_halves(burst, <int64_t*>burst.pack.cells[0], width)
    else:
        add_wholes(burst, <int64_t*>burst.pack.cells[0], width)


cdef inline void add_wholes(Burst burst, int64_t* words, int width) noexcept nogil:
    # A row's loads all come before its stores, so the CPU need not guess whether they overlap.
    cdef Lanes[GROUP] sums
    cdef uint64_t[GROUP] at
    cdef Lanes row
    cdef int64_t i, k
    for i in range(burst.n):
        row = lanes_load(burst.row_cells + i)
        for k in range(width):
            at[k] = burst.places[i * burst.row_step + k * burst.lane_step]
            sums[k] = lanes_add(lanes_load(<Cell*>(words + at[k])), row)
        for k in range(width):
            lanes_store(<Cell*>(words + at[k]), sums[k])


cdef inline void add_halves(Burst burst, int64_t* words, int width) noexcept nogil:
    cdef Half[GROUP] sums
    cdef uint64_t[GROUP] at
    cdef Half row
    cdef int64_t i, k
    for i in range(burst.n):
        row = half_load(<Pair*>burst.row_cells + i)
        for k in range(width):
            at[k] = burst.places[i * burst.row_step + k * burst.lane_step]
            sums[k] = half_add(half_load(<Pair*>(words + at[k])), row)
        for k in range(width):
            half_store(<Pair*>(words + at[k]), sums[k])


cdef void add_sparse_rows(Growth growth, const Node* node, int64_t start,
                          int64_t stop) noexcept nogil:
    # Only the stored entries: the cell of a column's fill is what they leave of the node's total.
    cdef const int64_t* offsets = &growth.offsets[0, 0]
    cdef Cell* cells = node.sums + 1
    cdef Lanes row_cell, total = lanes_zero(), rest
    cdef int64_t i, row, entry, column
    memset(node.sums + offsets[start], 0, (offsets[stop] - offsets[start]) * sizeof(Cell))
    for i in range(node.start, node.stop):
        row = growth.rows[i]
        row_cell = lanes_of_row(pair_in(growth.pairs, row))
        total = lanes_add(total, row_cell)
        for entry in range(first_entry_from(growth.columns.matrix, row, start),
                           growth.columns.matrix.row_starts[row + 1]):
            column = growth.columns.matrix.entry_columns[entry]
            if column >= stop:
                break
            add_to_cell(cells + offsets[column] + growth.columns.entry_codes[entry], row_cell)
    for column in range(start, stop):
        rest = total
        for i in range(offsets[column], offsets[column + 1]):
            rest = lanes_subtract(rest, lanes_load(node.sums + i))
        lanes_store(cells + offsets[column] + growth.columns.fill_code[column], rest)
