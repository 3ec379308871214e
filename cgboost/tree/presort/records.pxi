# Makes a second, row-major copy of a dense table's codes, with each in as few bits as it needs.
#
# Fetching a node's rows costs a cache miss for each line that a row touches. So where a row's
# record and its pair fit in one line, they are stored together.

cdef enum:
    RECORD_ROWS = 256  # The rows whose records are written together.
    RECORD_TASK_ROWS = 8 * RECORD_ROWS


@cython.final
cdef class Records:
    # The pairs belong to the tree that is growing, so trees that grow at once need a copy each.
    cdef SortedTable table  # It is set only while the codes are written.
    cdef Strided codes, pairs  # A sparse table has only pairs.
    cdef list owned

    def __init__(self, SortedTable table, Pool pool):
        cdef int64_t code_bytes = 0, stride
        self.table, self.owned = table, []
        if not table.matrix.is_sparse:
            code_bytes = 4 * ceil_div(table.first_bit[table.n_columns], 32)
        if 0 < code_bytes <= LINE - <int64_t>sizeof(Pair):
            stride = 1 << exponent_above(code_bytes + sizeof(Pair) - 1)  # No row straddles lines.
            self.codes = self.aligned_rows(stride)
            self.pairs = Strided(self.codes.first + stride - sizeof(Pair), stride)
        else:
            self.codes = self.aligned_rows(code_bytes)
            self.pairs = self.aligned_rows(sizeof(Pair))
        if code_bytes:
            with nogil:
                pool.run(records_task, <void*>self, ceil_div(table.n_rows, RECORD_TASK_ROWS))
        self.table = None

    cdef Strided aligned_rows(self, int64_t stride) except *:
        # One spare line allows for the alignment, and one for `place_eight`, which reads 16 bytes
        # from any byte of a record. A spare row gives a shard with no rows a first pair's address.
        cdef uint8_t[::1] memory = np.empty((self.table.n_rows + 1) * stride + 2 * LINE, np.uint8)
        self.owned.append(memory)
        return Strided(&memory[0] + (-<size_t>&memory[0] & (LINE - 1)), stride)


cdef int lay_out_fields(SortedTable table) except -1:
    # A field has at most 15 bits, and a sign bit if the column has NaN, since MISSING is -1.
    cdef int64_t column, width
    table.first_bit = np.zeros(table.n_columns + 1, np.int64)
    for column in range(table.n_columns):
        width = max(exponent_above(table.n_blocks[column] - 1), 1) + has_missing(table, column)
        table.first_bit[column + 1] = table.first_bit[column] + width
    return 0


cdef inline bint has_missing(SortedTable table, int64_t column) noexcept nogil:
    return table.n_sorted(column) < table.n_rows


cdef inline Pair* pair_in(Strided pairs, int64_t row) noexcept nogil:
    return <Pair*>(pairs.first + row * pairs.stride)


cdef inline int64_t bits_of(SortedTable table, int64_t first, int64_t stop) noexcept nogil:
    # The width of the fields of the columns from `first` to before `stop`.
    return table.first_bit[stop] - table.first_bit[first]


cdef inline Field field_of(SortedTable table, int64_t first, int64_t stop,
                           int shift) noexcept nogil:
    # Says how to read the codes of these columns as one number, shifted right by `shift`. The
    # number has a sign only if it is a single column's code.
    cdef int64_t bit = table.first_bit[first], width = bits_of(table, first, stop)
    cdef bint is_signed = stop == first + 1 and has_missing(table, first)
    return Field(bit >> 3, 32 - (bit & 7) - width, 32 - width + shift,
                 -1 if is_signed else (1 << (width - shift)) - 1)


cdef int records_task(void* records, Py_ssize_t index, int _thread) except -1 nogil:
    cdef int64_t start = RECORD_TASK_ROWS * index
    cdef int64_t stop = min(start + RECORD_TASK_ROWS, (<Records>records).table.n_rows)
    while start < stop:
        write_records((<Records>records).table, (<Records>records).codes, start,
                      min(<int64_t>RECORD_ROWS, stop - start))
        start += RECORD_ROWS
    return 0


cdef void write_records(SortedTable table, Strided records, int64_t start,
                        int64_t n) noexcept nogil:
    # Each row's bits collect in `pending`, and are written out 32 at a time.
    cdef uint64_t[RECORD_ROWS] pending
    cdef uint8_t* word = records.first + start * records.stride
    cdef int64_t column, i, width, n_pending = 0, stride = records.stride
    cdef const code_t* codes
    memset(pending, 0, sizeof(pending))
    for column in range(table.n_columns):
        codes = &table.codes_by_column[column, start]
        width = bits_of(table, column, column + 1)
        for i in range(n):
            pending[i] |= <uint64_t>(codes[i] & ((1 << width) - 1)) << n_pending
        n_pending += width
        while n_pending >= 32 or n_pending > 0 and column + 1 == table.n_columns:
            for i in range(n):
                (<uint32_t*>(word + i * stride))[0] = <uint32_t>pending[i]
                pending[i] >>= 32
            word += 4
            n_pending -= 32
