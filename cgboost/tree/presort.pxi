# Sorts each column once, cuts it into blocks and gives each row its codes.

cdef row_t NEW_VALUE = 0x80000000  # set in an entry of the order whose value differs from the last


cdef enum:
    KEYED_ROWS = 512
    MISSING_KEY = 0  # no number's key is this low


cdef struct Block:
    double low, high
    int64_t start, stop  # its stretch of the order


cdef class Columns:
    """A table presorted for tree growth. `n_levels` is 0 for a numeric column.

    A categorical column holds NaN, UNSEEN and whole numbers below `n_levels`. It need not hold
    every level, and each value that it does hold gets one block.
    """

    cdef readonly Matrix matrix
    cdef object peers
    cdef int64_t n_rows, all_rows, n_columns, min_cells
    cdef const int64_t[::1] n_levels
    cdef int64_t[::1] first_entry  # each column's stretch of `order`
    cdef row_t[::1] order  # rows by value, without NaN or a sparse column's fill
    cdef int64_t[::1] wanted_blocks, first_block, n_blocks, fill_code
    cdef Block[::1] blocks
    cdef int32_t[::1] is_mixed  # for each block; apart from `blocks` so that it loads as a vector
    cdef code_t[:, ::1] codes_by_column  # dense
    cdef Strided records, pairs
    cdef int64_t[::1] first_bit  # of each column in a record
    cdef list owned  # the memory of the records and pairs
    cdef code_t[::1] entry_codes  # sparse: beside the matrix's entries
    cdef int64_t[::1] entry_positions  # sparse, while sorting: the entries column by column
    cdef row_t[::1] entry_rows
    cdef uint64_t[:, ::1] sort_space  # while sorting: 20 bytes an item, for each thread

    def __init__(self, Matrix matrix, n_levels, Pool pool, peers=ALONE):
        self.matrix, self.peers, self.all_rows = matrix, peers, peers.sum(matrix.n_rows)
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.n_levels = n_levels.astype(np.int64)
        if matrix.is_sparse:
            lengths = np.bincount(matrix.entry_columns, minlength=self.n_columns)
            self.first_entry = starts_of(lengths)
            self.entry_codes = np.empty(matrix.n_stored, np.int16)
            self.list_entries_by_column()
        else:
            lengths = np.full(self.n_columns, self.all_rows, np.int64)
            self.first_entry = np.arange(self.n_columns + 1, dtype=np.int64) * self.n_rows
            # A sweep reads whole bursts of codes, from any row.
            self.codes_by_column = np.empty((self.n_columns, self.n_rows + BURST), np.int16)
        self.order = np.empty(matrix.n_stored + LOOKAHEAD, np.uint32)
        self.plan_blocks(lengths, n_levels)
        longest = np.diff(self.first_entry).max()
        # Each item needs 8 bytes, 8 spare ones and 4 for its key's low half.
        self.sort_space = np.empty((pool.n_threads, 5 * longest // 2 + 1), np.uint64)
        with nogil:
            if matrix.is_single:
                pool.run(single_keys_task, <void*>self, ceil_div(self.n_rows, KEYED_ROWS))
            pool.run(presort_task, <void*>self, self.n_columns)
        self.entry_positions = self.entry_rows = self.sort_space = None
        if peers.size > 1:
            agree_blocks(self)
        self.check_levels()
        self.owned = []
        make_records(self, pool)

    cdef plan_blocks(self, lengths, n_levels):
        wanted, self.min_cells = tuning.get().n_blocks, Tuning().min_cells
        if wanted is None and self.matrix.is_sparse:
            wanted = np.maximum(np.sqrt(lengths) * 0.7, 4)
        elif wanted is None:
            root = np.sqrt(self.all_rows)  # on long tables, finer cells would outgrow the cache
            wanted = max(min(4 * root, 1000 + root), 64)
        if n_levels.max() >= MAX_BLOCKS:
            raise ValueError(f"a column has {n_levels.max()} levels; the most is {MAX_BLOCKS - 1}")
        # A categorical column wants one block more than it has levels, for UNSEEN.
        wanted = np.where(n_levels > 0, n_levels + 1, np.minimum(wanted, MAX_BLOCKS * 3 // 4))
        self.wanted_blocks = wanted = wanted.astype(np.int64)
        # A column has at most `room` blocks with items: each has at least one, and each but the
        # last uses up one of the `wanted - 1` edges, or else every value has its own. A sparse
        # column's fill adds a block and may part another. `isolate_commonest` adds under 2/15 of
        # the count, as `min_cells` is 16, so a numeric column also stays within MAX_BLOCKS.
        room = np.minimum(wanted, lengths)
        self.first_block = starts_of(room + room // 7 + 3)
        capacity = self.first_block[self.n_columns]
        layout = [("low", "f8"), ("high", "f8"), ("start", "i8"), ("stop", "i8")]
        self.blocks = np.zeros(capacity, layout)
        self.is_mixed = np.zeros(capacity + OVERREAD, np.int32)
        self.n_blocks = np.zeros(self.n_columns, np.int64)
        self.fill_code = np.full(self.n_columns, MISSING, np.int64)

    cdef check_levels(self):
        # A tree's sets have a bit for each level, and nothing checks the bounds as they are filled.
        cdef int64_t column, i, first
        cdef const Block* block
        for column in range(self.n_columns):
            first = self.first_block[column]
            for i in range(self.n_blocks[column] if self.n_levels[column] else 0):
                block = &self.blocks[first + i]
                if not (UNSEEN <= block.low == block.high < self.n_levels[column]
                        and block.low == <int64_t>block.low):
                    raise ValueError(f"column {column} has {self.n_levels[column]} levels, "
                                     f"but holds codes from {block.low} to {block.high}")

    cdef list_entries_by_column(self):
        cdef int64_t[::1] next_entry = np.array(self.first_entry)
        cdef int64_t row, position, column
        self.entry_positions = np.empty(self.matrix.n_stored, np.int64)
        self.entry_rows = np.empty(self.matrix.n_stored, np.uint32)
        with nogil:
            for row in range(self.n_rows):
                for position in range(self.matrix.row_starts[row], self.matrix.row_starts[row + 1]):
                    column = self.matrix.entry_columns[position]
                    self.entry_positions[next_entry[column]] = position
                    self.entry_rows[next_entry[column]] = row
                    next_entry[column] += 1


cdef object starts_of(lengths):
    # Where stretches of these lengths start when laid end to end, and where the last one stops.
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts


# A column's *items* are its rows if it is dense, and its stored entries if it is sparse.

cdef inline double item_value(Columns columns, int64_t column, int64_t item) noexcept nogil:
    if not columns.matrix.is_sparse:
        return value_at(columns.matrix, item, column)
    return columns.matrix.entry_values[columns.entry_positions[columns.first_entry[column] + item]]


cdef inline void set_code(Columns columns, int64_t column, int64_t item,
                          int64_t code) noexcept nogil:
    if columns.matrix.is_sparse:
        columns.entry_codes[columns.entry_positions[columns.first_entry[column] + item]] = code
    else:
        columns.codes_by_column[column, item] = code


cdef inline code_t sparse_code(Columns columns, int64_t row, int64_t column) noexcept nogil:
    cdef int64_t entry = find_entry(columns.matrix, row, column)
    return columns.entry_codes[entry] if entry >= 0 else columns.fill_code[column]


cdef int presort_task(void* job, Py_ssize_t column, int thread) noexcept nogil:
    cdef int64_t n = (<Columns>job).first_entry[column + 1] - (<Columns>job).first_entry[column]
    cdef uint64_t* items = &(<Columns>job).sort_space[thread, 0]
    n = sort_column(<Columns>job, column, n, items, items + n, <uint32_t*>(items + 2 * n))
    cut_blocks(<Columns>job, column, n)
    isolate_commonest(<Columns>job, column, n)
    describe_blocks(<Columns>job, column)
    return 0


cdef int single_keys_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    write_single_keys(<Columns>job, index * KEYED_ROWS,
                      min((index + 1) * KEYED_ROWS, (<Columns>job).n_rows))
    return 0


cdef void write_single_keys(Columns columns, int64_t start, int64_t stop) noexcept nogil:
    # A float32's key fits where its column's order will go, so the table is read only once.
    cdef int64_t column, row
    cdef int32_t bits
    cdef uint32_t* keys
    cdef float value, zero = 0
    for column in range(columns.n_columns):
        keys = &columns.order[columns.first_entry[column]]
        for row in range(start, stop):
            value = columns.matrix.singles[row, column]
            bits = float_bits(value + zero)
            keys[row] = bits ^ (bits >> 31 | NEW_VALUE) if value == value else MISSING_KEY


cdef inline uint64_t sort_key(double value) noexcept nogil:
    # Bits that sort as the numbers do. Adding zero makes -0.0 into 0.0.
    cdef int64_t bits = double_bits(value + 0.0)
    if value != value:
        return MISSING_KEY
    return <uint64_t>(-(bits & 0x7FFFFFFFFFFFFFFFLL) if bits < 0 else bits) ^ (1ULL << 63)


cdef int64_t sort_column(Columns columns, int64_t column, int64_t n_items, uint64_t* items,
                         uint64_t* spare, uint32_t* low_keys) noexcept nogil:
    # Writes the column's order and returns its length. The sort is on the keys' high halves;
    # the low halves matter only among items that tie on those.
    cdef row_t* order = &columns.order[columns.first_entry[column]]
    cdef bint is_single = columns.matrix.is_single
    cdef int64_t i, start = 0, stop, n = 0
    cdef uint32_t any_low = 0
    cdef uint64_t key
    for i in range(n_items):
        key = <uint64_t>order[i] << 32 if is_single else sort_key(item_value(columns, column, i))
        if key == MISSING_KEY:
            set_code(columns, column, i, MISSING)
            continue
        if not is_single:
            low_keys[i] = <uint32_t>key
            any_low |= <uint32_t>key
        items[n] = (key >> 32 << 32) | i
        n += 1
    radix_sort(items, spare, n)
    if not any_low:
        write_order(items, n, order)
        return n
    while start < n:
        stop = start + 1
        while stop < n and items[stop] >> 32 == items[start] >> 32:
            stop += 1
        if stop - start > 1:
            for i in range(start, stop):
                items[i] = (<uint64_t>low_keys[<uint32_t>items[i]] << 32) | <uint32_t>items[i]
            radix_sort(items + start, spare, stop - start)
        write_order(items + start, stop - start, order + start)
        start = stop
    return n


cdef inline void write_order(const uint64_t* items, int64_t n, row_t* order) noexcept nogil:
    cdef int64_t i
    if n:
        order[0] = <row_t>items[0] | NEW_VALUE
    for i in range(1, n):
        order[i] = <row_t>items[i] | (NEW_VALUE if (items[i] ^ items[i - 1]) >> 32 else 0)


cdef inline double edge_rank(int64_t edge, int64_t n_blocks, int64_t n) noexcept nogil:
    # Blocks shrink towards both ends, where a few rows change the gain most.
    return n * (1 - cos(3.141592653589793 * edge / n_blocks)) / 2 if edge < n_blocks else INFINITY


cdef void cut_blocks(Columns columns, int64_t column, int64_t n) noexcept nogil:
    cdef int64_t first = columns.first_entry[column], wanted = columns.wanted_blocks[column]
    cdef const row_t* order = &columns.order[first]
    cdef int64_t i, start = 0, stop, n_passed, edge = 1, n_values = 0, fill_rank = -1
    cdef double next_edge = edge_rank(edge, wanted, n)
    for i in range(n):
        n_values += order[i] >> 31
    if columns.matrix.is_sparse and not isnan(columns.matrix.fills[column]):
        fill_rank = 0
        while fill_rank < n and (item_value(columns, column, order[fill_rank] & ROW_BITS)
                                 < columns.matrix.fills[column]):
            fill_rank += 1
    while start < n:
        if start == fill_rank:
            add_fill_block(columns, column, first + start)
        stop = start + 1
        while stop < n and not order[stop] >> 31:
            stop += 1
        n_passed = 0
        while next_edge <= stop:
            n_passed += 1
            edge += 1
            next_edge = edge_rank(edge, wanted, n)
        if n_passed > 1:  # a heavy value gets a block to itself
            close_block(columns, column, first + start)
        if n_passed or n_values <= wanted or stop == n:
            close_block(columns, column, first + stop)
        start = stop
    if fill_rank == n:
        add_fill_block(columns, column, first + n)


cdef void close_block(Columns columns, int64_t column, int64_t stop,
                      bint may_be_empty=False) noexcept nogil:
    cdef int64_t block = columns.first_block[column] + columns.n_blocks[column]
    cdef int64_t start = columns.first_entry[column]
    if columns.n_blocks[column]:
        start = columns.blocks[block - 1].stop
    if stop > start or may_be_empty:
        columns.blocks[block] = Block(0.0, 0.0, start, stop)
        columns.n_blocks[column] += 1


cdef void add_fill_block(Columns columns, int64_t column, int64_t position) noexcept nogil:
    close_block(columns, column, position)
    columns.fill_code[column] = columns.n_blocks[column]
    close_block(columns, column, position, True)


cdef void isolate_commonest(Columns columns, int64_t column, int64_t n) noexcept nogil:
    # A value that fills much of a column, often 0, would drag all its rows into refinement if it
    # shared a coarse cell. Empty blocks either side give it a cell to itself at every shift.
    cdef Block* blocks = &columns.blocks[columns.first_block[column]]
    cdef int64_t i, heaviest = 0, n_blocks = columns.n_blocks[column], before, width = 1
    cdef Block heavy
    for i in range(n_blocks):
        if blocks[i].stop - blocks[i].start > blocks[heaviest].stop - blocks[heaviest].start:
            heaviest = i
    heavy = blocks[heaviest]  # a column of only NaN has no blocks, but has room for this one
    while 2 * width * columns.min_cells <= n_blocks + 2 * width:
        width *= 2
    if columns.matrix.is_sparse or columns.n_levels[column] or 8 * (heavy.stop - heavy.start) < n:
        return
    before = -heaviest & (width - 1)
    memmove(blocks + heaviest + before + width, blocks + heaviest + 1,
            max(n_blocks - heaviest - 1, 0) * sizeof(Block))
    for i in range(heaviest, heaviest + before):
        blocks[i] = Block(0.0, 0.0, heavy.start, heavy.start)
    blocks[heaviest + before] = heavy
    for i in range(heaviest + before + 1, heaviest + before + width):
        blocks[i] = Block(0.0, 0.0, heavy.stop, heavy.stop)
    columns.n_blocks[column] += before + width - 1


cdef void describe_blocks(Columns columns, int64_t column) noexcept nogil:
    # Notes each block's range and gives its items their code; the order then names rows.
    cdef int64_t code, i, item, first = columns.first_entry[column]
    cdef Block* block
    for code in range(columns.n_blocks[column]):
        block = &columns.blocks[columns.first_block[column] + code]
        if block.start == block.stop:  # a sparse column's fill, or padding
            if columns.matrix.is_sparse:
                block.low = block.high = columns.matrix.fills[column]
            else:  # padding never comes first, as 0 needs no aligning
                block.low = block.high = block[-1].high
            continue
        block.low = item_value(columns, column, columns.order[block.start] & ROW_BITS)
        block.high = item_value(columns, column, columns.order[block.stop - 1] & ROW_BITS)
        columns.is_mixed[columns.first_block[column] + code] = block.low != block.high
        for i in range(block.start, block.stop):
            item = columns.order[i] & ROW_BITS
            set_code(columns, column, item, code)
            if columns.matrix.is_sparse:
                columns.order[i] = (columns.order[i] ^ item) | columns.entry_rows[first + item]


cdef inline int64_t n_sorted(Columns columns, int64_t column) noexcept nogil:
    if columns.n_blocks[column] == 0:
        return 0
    return (columns.blocks[columns.first_block[column] + columns.n_blocks[column] - 1].stop
            - columns.first_entry[column])
