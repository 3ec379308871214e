# Everything that the phases of a growing tree share, and the store of nodes' sums.

cdef struct Family:
    int32_t small, large  # `large` is -1 if nothing is found by subtraction
    Cell* parent_sums
    int32_t parent_detail
    int64_t first_part, n_parts  # its jobs that accumulated a share of the rows each


cdef struct Job:
    int32_t owner  # a family or a node
    int64_t start, stop  # rows or columns
    Cell* sums
    int64_t n_left, left_at, right_at  # of a partition
    Split best  # of a search


cdef struct Scratch:  # one for each thread
    Cell* row_cells  # CHUNK rows, ready to add
    code_t* row_codes  # their codes, group by group
    int32_t* narrow  # four arrays: a column's sums in 32 bits
    float* bounds
    int32_t* survivors
    int64_t* cell_ends
    uint8_t* is_wanted
    Buffer memory, entries, rows


cdef struct Stock:  # sums of one detail that no node is using, linked through their first word
    void* first
    int64_t n_cells


cdef class Growth:
    cdef Columns columns
    cdef Pool pool
    cdef object settings
    cdef Rules rules
    cdef int64_t n_rows, n_columns, max_depth, max_leaves, task_rows

    # This tree's units: a gradient of 1 is 2**g_exponent of them.
    cdef int g_exponent, h_exponent, weight_bits
    cdef const double[::1] gradient, hessian, weights
    cdef bint has_hessian, has_weights, has_whole_weights, has_categories, has_bag
    cdef double total_weight, largest_gradient
    cdef const row_t[::1] bag
    cdef Pair[::1] pairs
    cdef int64_t[:, ::1] tallies  # a row for each task of a pass over the rows

    # Each node's rows are ascending, in one stretch of `rows`.
    cdef row_t[::1] rows, left_rows, right_rows
    cdef uint8_t[::1] labels
    cdef int next_label

    cdef Node* nodes
    cdef int64_t n_nodes
    cdef int32_t[::1] frontier  # nodes with a split not yet made
    cdef int64_t n_frontier
    cdef int32_t[::1] listed  # when the tree is done: its nodes in breadth-first order

    # The batch.
    cdef int64_t max_batch, n_families, n_searched, n_jobs
    cdef int32_t[::1] batch, searched
    cdef Family* families
    cdef Job* jobs
    cdef Buffer job_memory
    cdef uint8_t[:, ::1] allowed  # these three are (slot, column)
    cdef float[:, ::1] ceilings
    cdef int32_t[:, ::1] hints

    cdef const int8_t[::1] monotone
    cdef const uint64_t[:, ::1] groups
    cdef uint64_t[::1] open_groups
    cdef int32_t[::1] deck
    cdef double max_features
    cdef bint has_groups, subtracts

    cdef int n_details
    cdef int64_t[::1] detail_rows  # the most rows for which each detail will do
    cdef int32_t[:, ::1] shifts  # these two are (detail, column)
    cdef int64_t[:, ::1] offsets
    cdef int32_t[::1] all_mixed
    cdef Stock[MAX_DETAILS] stocks
    cdef Buffer allocations
    cdef int64_t n_allocations, cells_in_use, max_cells_kept

    cdef Scratch* scratch
    cdef int64_t n_scratch, stride
    cdef double bound_scale, walk_cost

    cdef const double[:] leaf_values
    cdef double[::1] scores

    def __dealloc__(self):
        cdef int64_t i
        forget_nodes(self)
        for i in range(self.n_allocations):
            free((<void**>self.allocations.data)[i])
        for i in range(self.n_scratch):
            free(self.scratch[i].memory.data)
            free(self.scratch[i].entries.data)
            free(self.scratch[i].rows.data)
        free(self.allocations.data)
        free(self.job_memory.data)
        free(self.scratch)
        free(self.families)
        free(self.nodes)


cdef int plan_details(Growth growth, choices) except -1:
    # Each detail halves the cells of the columns that have the most.
    n_blocks = np.asarray(growth.columns.n_blocks)
    is_numeric = np.asarray(growth.columns.n_levels) == 0
    # A sparse column's zero block cannot be walked, so it must stay a cell of its own.
    may_merge = is_numeric & (not growth.columns.matrix.is_sparse)
    most = int(n_blocks.max(where=may_merge, initial=1))
    targets = [most >> d for d in range(MAX_DETAILS) if not d or most >> d >= choices.min_cells]
    excess = np.maximum(n_blocks / np.array(targets)[:, None] / 1.3, 1)
    shifts = np.where(may_merge, np.ceil(np.log2(excess)), 0).astype(np.int32)
    widths = ((n_blocks - 1) >> shifts) + 2
    growth.n_details = len(targets)
    growth.shifts = shifts
    growth.offsets = np.pad(np.cumsum(widths, axis=1), ((0, 0), (1, 0)))
    growth.detail_rows = ((np.array(targets) / choices.cells_per_root_row) ** 2).astype(np.int64)
    for detail in range(growth.n_details):
        growth.stocks[detail].n_cells = growth.offsets[detail, growth.n_columns] + OVERREAD
    growth.stride = 16 * ceil_div(n_blocks.max() + 1 + OVERREAD, 16)
    growth.all_mixed = np.ones(growth.stride, np.int32)
    return 0


cdef int make_scratch(Growth growth) except -1:
    cdef Scratch* scratch
    cdef int64_t stride = growth.stride, code_bytes = PACK * (CHUNK + 8) * sizeof(code_t)
    growth.scratch = <Scratch*>calloc(growth.pool.n_threads, sizeof(Scratch))
    if growth.scratch == NULL:
        raise MemoryError
    growth.n_scratch = growth.pool.n_threads
    for thread in range(growth.n_scratch):
        scratch = &growth.scratch[thread]
        scratch.memory.data = calloc(64 + CHUNK * sizeof(Cell) + code_bytes + 33 * stride, 1)
        if scratch.memory.data == NULL:
            raise MemoryError
        scratch.row_cells = <Cell*>on_cache_line(scratch.memory.data)
        scratch.row_codes = <code_t*>(scratch.row_cells + CHUNK)
        scratch.cell_ends = <int64_t*>(<char*>scratch.row_codes + code_bytes)
        scratch.narrow = <int32_t*>(scratch.cell_ends + stride)
        scratch.survivors = scratch.narrow + 4 * stride
        scratch.bounds = <float*>(scratch.survivors + stride)
        scratch.is_wanted = <uint8_t*>(scratch.bounds + stride)
    return 0


cdef inline void* on_cache_line(void* memory) noexcept nogil:
    return <char*>memory + (-<size_t>memory & 63)


cdef inline int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError


cdef inline Cell* sums_of(Growth growth, const Node* node, int64_t column) noexcept nogil:
    return node.sums + growth.offsets[node.detail, column]


cdef inline int64_t n_cells_of(Growth growth, int detail, int64_t column) noexcept nogil:
    # Not counting the missing cell.
    return growth.offsets[detail, column + 1] - growth.offsets[detail, column] - 1


cdef int detail_for(Growth growth, int64_t n_rows) noexcept nogil:
    cdef int detail = 0
    while detail + 1 < growth.n_details and n_rows <= growth.detail_rows[detail + 1]:
        detail += 1
    return detail


cdef Cell* take_sums(Growth growth, int detail) except NULL nogil:
    cdef Stock* stock = &growth.stocks[detail]
    cdef void* sums = stock.first
    if sums != NULL:
        stock.first = (<void**>sums)[0]
    else:
        if reserve(&growth.allocations, (growth.n_allocations + 1) * sizeof(void*)) != NULL:
            sums = calloc(stock.n_cells * sizeof(Cell) + 64, 1)
        if sums == NULL:
            out_of_memory()
        (<void**>growth.allocations.data)[growth.n_allocations] = sums
        growth.n_allocations += 1
        sums = on_cache_line(sums)
    growth.cells_in_use += stock.n_cells
    return <Cell*>sums


cdef void return_sums(Growth growth, Cell* sums, int detail) noexcept nogil:
    if sums != NULL:
        (<void**>sums)[0] = growth.stocks[detail].first
        growth.stocks[detail].first = sums
        growth.cells_in_use -= growth.stocks[detail].n_cells


cdef void drop_sums(Growth growth, Node* node) noexcept nogil:
    return_sums(growth, node.sums, node.detail)
    node.sums = NULL


cdef void forget_nodes(Growth growth) noexcept nogil:
    cdef int64_t i
    for i in range(growth.n_nodes):
        drop_sums(growth, &growth.nodes[i])
        free(growth.nodes[i].sides)
    growth.n_nodes = growth.n_frontier = 0


cdef Job* add_job(Growth growth, int owner, int64_t start, int64_t stop) except NULL nogil:
    cdef Job* job
    if reserve(&growth.job_memory, (growth.n_jobs + 1) * sizeof(Job)) == NULL:
        out_of_memory()
    growth.jobs = <Job*>growth.job_memory.data
    job = &growth.jobs[growth.n_jobs]
    growth.n_jobs += 1
    job.owner, job.start, job.stop = owner, start, stop
    return job
