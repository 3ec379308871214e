# The state of a growing tree, as the parts that own it. The trunk is one Growth, and each thread's
# branch is another that refers to the same shared parts.

cdef class Growth:
    # The parts that the trunk and its branches share.
    cdef SortedTable table  # presort/table.pxi
    cdef Records records  # presort/records.pxi
    cdef Options options  # options.pxi
    cdef Gradients gradients  # rows/quantise.pxi
    cdef RowLists lists  # rows/lists.pxi
    cdef Nodes nodes  # nodes.pxi
    cdef Layout layout  # sums/layout.pxi
    cdef Traces traces  # search/traces.pxi
    cdef Workspace workspace  # scratch.pxi

    # The parts that each has for itself.
    cdef Pool pool
    cdef Scratch* scratch  # One for each of the pool's threads.
    cdef Frontier frontier  # frontier.pxi
    cdef Batch batch  # batch.pxi
    cdef Store store  # sums/store.pxi
    cdef Branches branches  # branches.pxi. It is None in a branch, or if there are no branches.

    def __init__(self, tuple shared, Pool pool, int first_thread):
        (self.table, self.records, self.options, self.gradients, self.lists, self.nodes,
         self.layout, self.traces, self.workspace) = shared
        self.pool, self.scratch = pool, &self.workspace.scratch[first_thread]
        self.frontier = Frontier(self.options, self.nodes)
        self.batch = Batch(self.table, self.options, pool.n_threads)
        self.store = Store(self.layout)

    cdef inline Node* node(self, int64_t index) noexcept nogil:
        return &self.nodes.at[index]

    cdef inline Node* searched_node(self, int64_t slot) noexcept nogil:
        return self.node(self.batch.searched[slot])

    cdef inline int64_t thread_factor(self) noexcept nogil:
        # With many threads, smaller tasks and larger batches are worth their waste. This factor
        # scales both. It is 1 for up to 8 threads.
        return ceil_div(self.pool.n_threads, 8)
