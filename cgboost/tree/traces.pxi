# What screening a cell shows about the same cell in the node's descendants.
#
# Late trees often peel a few rows off one large node at every level, and would walk the same cells
# each time. But taking rows away can add only their own gradients to a cell's swing.
# Only the line of larger children from the root keeps traces, so no two threads share one.

cdef inline Trace* trace_of(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return &growth.traces[growth.columns.first_block[search.column] + (cell << search.shift)]


cdef inline int64_t trace_stamp(Growth growth, const Search* search) noexcept nogil:
    return 16 * growth.n_trees + search.shift


cdef inline bint has_trace(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return (search.node.label == ROOT_LABEL
            and trace_of(growth, search, cell).stamp == trace_stamp(growth, search))


cdef inline void leave_trace(Growth growth, const Search* search, int64_t cell, const Cell* sums,
                             Swing swing) noexcept nogil:
    # With N for the sizes of negative gradients, a descendant's running sum is at most
    # high + N - its own N, and at least low - P + its own P. The factor covers rounding.
    cdef double span = max(swing.high + (sums.positive - sums.g), sums.positive - swing.low)
    if search.node.label == ROOT_LABEL:
        trace_of(growth, search, cell)[0] = Trace(span * (1 + 1e-12), trace_stamp(growth, search))


cdef inline Swing swing_of_trace(Growth growth, const Search* search, int64_t cell,
                                 const Cell* sums) noexcept nogil:
    cdef double span = trace_of(growth, search, cell).span
    return Swing(sums.positive - span, span - (sums.positive - sums.g))
