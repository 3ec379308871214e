# Remembers what screening found in a cell, so that the node's descendants need not look again.
#
# Late trees often peel a few rows off one large node at every level, and would walk the same cells
# each time. But taking rows away widens a cell's swing by no more than their own gradients. Let P
# be the sum of the cell's positive gradients, and N that of the negative ones' sizes. If the
# running sum of gradients stayed between `low` and `high`, then in a descendant with P' and N' it
# stays between low - (P - P') and high + (N - N'). One number, the larger of high + N and P - low,
# is enough to give both limits.
#
# Only nodes with ROOT_LABEL use traces. They form one line of descent, through each larger child,
# so every trace from this tree is an ancestor's. Threads that share a node take different columns.

cdef struct Trace:
    double width  # The one number described above.
    int64_t stamp  # The tree and the shift that it holds for.


@cython.final
cdef class Traces:
    cdef Trace[::1] at  # One for each block. A cell uses that of its first block.
    cdef int64_t n_trees

    def __init__(self, SortedTable table):
        self.at = np.zeros(len(table.blocks), [("width", "f8"), ("stamp", "i8")])

    cdef inline void forget(self) noexcept nogil:
        self.n_trees += 1

    cdef inline int64_t stamp(self, int shift) noexcept nogil:
        return 16 * self.n_trees + shift  # Codes have 15 bits, so no shift reaches 16.


cdef inline Trace* trace_of(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return &growth.traces.at[growth.table.first_block[search.column] + (cell << search.shift)]


cdef inline bint has_trace(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return (search.node.label == ROOT_LABEL
            and trace_of(growth, search, cell).stamp == growth.traces.stamp(search.shift))


cdef inline void leave_trace(Growth growth, const Search* search, int64_t cell, const Cell* sums,
                             Swing swing) noexcept nogil:
    cdef double width = max(swing.high + (sums.positive - sums.g), sums.positive - swing.low)
    if search.node.label == ROOT_LABEL:
        trace_of(growth, search, cell)[0] = Trace(width * (1 + TERM_MARGIN),
                                                  growth.traces.stamp(search.shift))


cdef inline Swing swing_of_trace(Growth growth, const Search* search, int64_t cell,
                                 const Cell* sums) noexcept nogil:
    cdef double width = trace_of(growth, search, cell).width
    return Swing(sums.positive - width, width - (sums.positive - sums.g))
