# Which rows are in which node. This is kept in two ways: each node has a list of its rows, and each
# row has the label of its node.

cdef struct Mark:  # All that a walk needs of a row, small enough to stay in the cache.
    uint8_t label
    int8_t g  # The gradient in units, shifted right by `mark_shift`.


@cython.final
cdef class RowLists:
    cdef row_t[::1] rows  # Each node's rows are ascending, in one stretch of this list.
    cdef row_t[::1] staying, leaving  # A job that divides rows uses its own stretch of these.
    cdef Mark[::1] marks
    # Most walks are for the nodes with ROOT_LABEL. This has their rows' `Mark.g`, and 0 for all
    # other rows. Being half the size, it stays in the cache on tables twice as long.
    cdef int8_t[::1] root_marks

    def __init__(self, SortedTable table):
        # Each has a spare entry, so that an empty stretch at the very end still has an address.
        self.rows = np.empty(table.n_rows + 1, np.uint32)
        self.staying = np.empty(table.n_rows + 1, np.uint32)
        self.leaving = np.empty(table.n_rows + 1, np.uint32)
        self.marks = np.empty(table.n_rows + 1, [("label", "u1"), ("g", "i1")])
        self.root_marks = np.empty(table.n_rows + 1, np.int8)


cdef inline bint are_consecutive(const row_t* rows, int64_t n) noexcept nogil:
    # The rows must be ascending, and there must be at least one.
    return rows[n - 1] - rows[0] == n - 1
