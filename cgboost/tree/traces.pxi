# What refining a cell shows about the same cell in the node's descendants.
#
# Late trees often peel a few rows off one large node at every level, and would refine the same
# cells each time. Walking a cell shows how far its running sum really strays, which is far less
# than its positive gradients allow. Taking rows away can add only their own gradients to that.
# Only the line of larger children from the root keeps traces, so no two threads share one.

cdef inline int64_t trace_of(Growth growth, const Search* search, int64_t cell) noexcept nogil:
    return growth.columns.first_block[search.column] + (cell << search.shift)


cdef inline int64_t trace_stamp(Growth growth, const Search* search) noexcept nogil:
    return 16 * growth.n_trees + search.shift


cdef void leave_trace(Growth growth, const Search* search, int64_t cell, const Entry* entries,
                      int64_t n) noexcept nogil:
    cdef Cell sums = minus(&search.sums[cell + 1], &search.sums[cell])
    cdef const Pair* pairs = &growth.pairs[0]
    cdef int64_t i, running = 0, highest = 0, lowest = 0
    if search.node.label != ROOT_LABEL:
        return
    for i in range(n):
        running += pairs[entries[i].row].g
        highest = max(highest, running)
        lowest = min(lowest, running)
    # With N for the sizes of negative gradients, a descendant's running sum is at most
    # highest + N - its own N, and at least lowest - P + its own P.
    growth.traces[trace_of(growth, search, cell)] = Trace(
        max(highest + sums.positive - sums.g, sums.positive - lowest), trace_stamp(growth, search))


cdef bint trace_rules_out(Growth growth, const Search* search, const Sieve* sieve,
                          int64_t cell) noexcept nogil:
    cdef const Trace* trace = &growth.traces[trace_of(growth, search, cell)]
    cdef Cell sums = minus(&search.sums[cell + 1], &search.sums[cell]), corner
    cdef int k
    if search.node.label != ROOT_LABEL or trace.stamp != trace_stamp(growth, search):
        return False
    for k in range(4):
        corner.h = search.sums[cell + k % 2].h
        corner.g = search.sums[cell].g + (trace.span - (sums.positive - sums.g) if k < 2
                                          else sums.positive - trace.span)
        if may_pass(sieve, &corner):
            return False
    return True
