# A second copy of a dense table's codes, row by row, each in as few bits as it needs.
#
# Fetching a node's rows costs a cache miss for each line that a row touches. So where a row's
# codes and its pair fit one line, they share it. Whichever tree is growing owns the pairs.

cdef enum:
    PACKED_ROWS = 256  # at a time


cdef int make_records(Columns columns, Pool pool) except -1:
    cdef int64_t code_bytes = 0, stride, n_rows = columns.n_rows + 1
    if not columns.matrix.is_sparse:
        lay_out_fields(columns)
        code_bytes = 4 * ceil_div(columns.first_bit[columns.n_columns], 32)
    if 0 < code_bytes <= LINE - sizeof(Pair):
        stride = 1 << exponent_above(code_bytes + sizeof(Pair) - 1)
        columns.records = aligned_rows(columns, n_rows, stride)
        columns.pairs = Strided(columns.records.first + stride - sizeof(Pair), stride)
    else:
        columns.records = aligned_rows(columns, n_rows, code_bytes)
        columns.pairs = aligned_rows(columns, n_rows, sizeof(Pair))
    if code_bytes:
        with nogil:
            pool.run(pack_task, <void*>columns, ceil_div(columns.n_rows, 8 * PACKED_ROWS))
    return 0


cdef int lay_out_fields(Columns columns) except -1:
    cdef int64_t column, width
    columns.first_bit = np.zeros(columns.n_columns + 1, np.int64)
    for column in range(columns.n_columns):
        width = max(exponent_above(columns.n_blocks[column] - 1), 1)
        columns.first_bit[column + 1] = (columns.first_bit[column] + width
                                         + has_missing(columns, column))  # a sign bit
    return 0


cdef inline bint has_missing(Columns columns, int64_t column) noexcept nogil:
    return n_sorted(columns, column) < columns.n_rows


cdef Strided aligned_rows(Columns columns, int64_t n_rows, int64_t stride) except *:
    cdef uint8_t[::1] memory = np.empty(n_rows * stride + 2 * LINE, np.uint8)
    columns.owned.append(memory)
    return Strided(&memory[0] + (-<size_t>&memory[0] & (LINE - 1)), stride)


cdef inline Pair* pair_in(Strided pairs, int64_t row) noexcept nogil:
    return <Pair*>(pairs.first + row * pairs.stride)


cdef inline int64_t bits_of(Columns columns, int64_t first, int64_t stop) noexcept nogil:
    return columns.first_bit[stop] - columns.first_bit[first]


cdef inline Field field_of(Columns columns, int64_t first, int64_t stop, int shift) noexcept nogil:
    # Reads the codes of these columns as one number, and shifts it. Only one may have a sign.
    cdef int64_t bit = columns.first_bit[first], width = bits_of(columns, first, stop)
    cdef bint is_signed = stop == first + 1 and has_missing(columns, first)
    return Field(bit >> 3, 32 - (bit & 7) - width, 32 - width + shift,
                 -1 if is_signed else (1 << (width - shift)) - 1)


cdef int pack_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    cdef int64_t start = 8 * PACKED_ROWS * index
    cdef int64_t stop = min(start + 8 * PACKED_ROWS, (<Columns>job).n_rows)
    while start < stop:
        pack_rows(<Columns>job, start, min(<int64_t>PACKED_ROWS, stop - start))
        start += PACKED_ROWS
    return 0


cdef void pack_rows(Columns columns, int64_t start, int64_t n) noexcept nogil:
    cdef uint64_t[PACKED_ROWS] pending
    cdef uint8_t* word = columns.records.first + start * columns.records.stride
    cdef int64_t column, i, width, n_pending = 0, stride = columns.records.stride
    cdef const code_t* codes
    memset(pending, 0, sizeof(pending))
    for column in range(columns.n_columns):
        codes = &columns.codes_by_column[column, start]
        width = bits_of(columns, column, column + 1)
        for i in range(n):
            pending[i] |= <uint64_t>(codes[i] & ((1 << width) - 1)) << n_pending
        n_pending += width
        while n_pending >= 32 or n_pending > 0 and column + 1 == columns.n_columns:
            for i in range(n):
                (<uint32_t*>(word + i * stride))[0] = <uint32_t>pending[i]
                pending[i] >>= 32
            word += 4
            n_pending -= 32
