# The binned table that all trees of a fit share. Each column is sorted once (order.pxi) and cut
# into blocks, its finest bins (blocks.pxi). Each row then has a code for each column, which a dense
# table keeps both by column and by row (records.pxi). The order is kept too, because the search
# goes back to it for the exact thresholds inside a bin.

cdef enum:
    MAX_BLOCKS = 32767  # Codes are signed 16-bit integers.
    ROW_BITS = 0x7FFFFFFF  # An entry of the order is a row, with NEW_VALUE in the top bit.
    LOOKAHEAD = 48  # A walk prefetches this far along the order, which is padded by as much.

cdef row_t NEW_VALUE = 0x80000000  # It is set where the value differs from the one before.


cdef struct Block:
    double low, high  # Its least and greatest value.
    int64_t start, stop  # Its stretch of the order.


@cython.final
cdef class SortedTable:
    """A table presorted for tree growth. `n_levels` is 0 for a numeric column.

    A categorical column holds NaN, UNSEEN and whole numbers below `n_levels`. It need not hold
    every level, and each value that it does hold gets one block.
    """

    cdef readonly Matrix matrix
    cdef object peers
    cdef bint is_shard
    cdef int64_t n_rows, all_rows, n_columns
    cdef const int64_t[::1] n_levels

    cdef row_t[::1] order  # All the columns' orders, one after another.
    cdef int64_t[::1] first_entry  # Where each column's stretch of `order` starts.

    cdef Block[::1] blocks  # All the columns' blocks, one after another.
    cdef int32_t[::1] is_mixed  # One for each block, kept apart so that it loads as a vector.
    cdef int64_t[::1] wanted_blocks, first_block, n_blocks

    # For each column, an earlier one that puts the rows in just the same order, or itself.
    cdef int64_t[::1] twins
    cdef bint has_twins

    # The codes of a dense table.
    cdef code_t[:, ::1] codes_by_column
    cdef int64_t[::1] first_bit  # Where each column's field starts in a record.

    # The codes of a sparse table.
    cdef row_t[::1] entry_rows  # The entries' rows, column by column, and ascending in each.
    cdef code_t[::1] entry_codes  # Their codes.
    cdef uint32_t[::1] entry_cells  # In the matrix's own order, each entry's cell in a histogram.
    cdef int64_t[::1] first_cell  # Each column's cell for NaN, which its blocks' cells follow.
    cdef int64_t[::1] fill_code  # For each column, the code of its absent entries.

    cdef Records records  # Those of the growers that take turns.

    # These are needed only while sorting.
    cdef int64_t[::1] entry_positions  # A sparse matrix's entries, listed column by column.
    cdef uint64_t[:, ::1] sort_space  # One row for each thread.

    def __init__(self, Matrix matrix, n_levels, Pool pool, peers=ALONE):
        self.matrix, self.peers, self.is_shard = matrix, peers, peers.size > 1
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.all_rows = peers.sum(matrix.n_rows)
        self.n_levels = n_levels.astype(np.int64)
        if matrix.is_sparse:
            lengths = np.bincount(matrix.entry_columns, minlength=self.n_columns)
            self.first_entry = starts_of(lengths)
            list_entries_by_column(self)
        else:
            lengths = np.full(self.n_columns, self.all_rows, np.int64)
            self.first_entry = np.arange(self.n_columns + 1, dtype=np.int64) * self.n_rows
            # A sweep reads a whole burst of codes, and may start one at the last row.
            self.codes_by_column = np.empty((self.n_columns, self.n_rows + BURST), np.int16)
        self.order = np.empty(matrix.n_stored + LOOKAHEAD, np.uint32)
        plan_blocks(self, lengths, n_levels)
        self.sort_and_cut(pool)
        if self.is_shard:
            agree_blocks(self)
        self.check_levels()
        if matrix.is_sparse:
            number_cells(self)
        else:
            lay_out_fields(self)
            self.find_twins()
        self.entry_positions = None

    cdef sort_and_cut(self, Pool pool):
        # `sort_column` needs two and a half words for each item, which is rounded up here.
        longest = np.diff(self.first_entry).max()
        self.sort_space = np.empty((pool.n_threads, 5 * longest // 2 + 1), np.uint64)
        with nogil:
            if self.matrix.is_single:
                pool.run(single_keys_task, <void*>self, ceil_div(self.n_rows, KEYED_ROWS))
            pool.run(presort_task, <void*>self, self.n_columns)
        self.sort_space = None

    cdef find_twins(self):
        # One shard's rows cannot tell. Columns are compared whole only if a sample of them agrees.
        cdef int64_t column, n
        order, first_with_sample = np.asarray(self.order), {}
        self.twins = np.arange(self.n_columns, dtype=np.int64)
        for column in range(0 if self.is_shard else self.n_columns):
            n = 0 if self.n_levels[column] else self.n_sorted(column)
            own = order[self.first_entry[column] :][:n]
            twin = first_with_sample.setdefault((n, own[:: n // 64 + 1].tobytes()), column)
            if n and twin != column and np.array_equal(own, order[self.first_entry[twin] :][:n]):
                self.twins[column], self.has_twins = twin, True

    cdef check_levels(self):
        # A tree's sets have a bit for each level, and nothing checks the bounds as they are filled.
        cdef int64_t column, i
        cdef const Block* block
        for column in range(self.n_columns):
            for i in range(self.n_blocks[column] if self.n_levels[column] else 0):
                block = &self.blocks_of(column)[i]
                if not (UNSEEN <= block.low == block.high < self.n_levels[column]
                        and block.low == <int64_t>block.low):
                    raise ValueError(f"column {column} has {self.n_levels[column]} levels, "
                                     f"but holds codes from {block.low} to {block.high}")

    cdef inline Block* blocks_of(self, int64_t column) noexcept nogil:
        return &self.blocks[self.first_block[column]]

    cdef inline int64_t n_sorted(self, int64_t column) noexcept nogil:
        # The length of the column's order.
        if self.n_blocks[column] == 0:
            return 0
        return self.blocks_of(column)[self.n_blocks[column] - 1].stop - self.first_entry[column]

    cdef inline double item_value(self, int64_t column, int64_t item) noexcept nogil:
        # Items are numbered from 0 in each column. A sparse table knows them only while sorting.
        if not self.matrix.is_sparse:
            return value_at(self.matrix, item, column)
        return self.matrix.entry_values[self.entry_positions[self.first_entry[column] + item]]

    cdef inline void set_code(self, int64_t column, int64_t item, int64_t code) noexcept nogil:
        if self.matrix.is_sparse:
            self.entry_codes[self.first_entry[column] + item] = code
        else:
            self.codes_by_column[column, item] = code


cdef int presort_task(void* table, Py_ssize_t column, int thread) except -1 nogil:
    cdef int64_t n = sort_column(<SortedTable>table, column, thread)
    cut_blocks(<SortedTable>table, column, n)
    isolate_commonest(<SortedTable>table, column, n)
    describe_blocks(<SortedTable>table, column)
    return 0
