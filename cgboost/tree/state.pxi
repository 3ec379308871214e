# Everything that the phases of a growing tree share.

cdef struct Family:
    int32_t small, large  # `large` is -1 if nothing is found by subtraction
    Cell* parent_sums
    int32_t parent_detail, detail  # the small node is accumulated at the large one's detail
    int64_t first_part, n_parts  # its jobs that accumulated a share of the rows each


cdef struct Tally:  # of some of the root's rows
    Cell total
    int64_t squares


cdef struct Job:
    int32_t owner  # a family or a node
    int64_t start, stop  # rows or columns
    Cell* sums
    int64_t n_staying, staying_at, leaving_at  # of a partition
    Split best  # of a search
    Tally tally  # of enrolment


cdef struct Scratch:  # one for each thread
    Cell* row_cells  # a sweep's rows, ready to add
    Cell* pack_cells  # all zero between uses
    double* cell_costs  # for each column, this tree's work that more cells would add to
    double* refine_costs  # and the work that they would take from
    int32_t* narrow  # four arrays: a column's sums in 32 bits
    float* edges  # and three for what the bound needs at each edge
    int32_t* survivors
    Swing* swings
    int64_t* cell_ends
    uint8_t* is_wanted
    Buffer memory, entries, rows, found, parts


cdef class Growth:
    cdef Columns columns
    cdef Pool pool
    cdef object settings
    cdef Rules rules
    cdef int64_t n_rows, all_rows, n_columns, max_depth, max_leaves, task_rows
    cdef bint is_shard
    cdef int64_t open_rows, sent_rows

    # This tree's units: a gradient of 1 is 2**g_exponent of them.
    cdef int g_exponent, h_exponent, weight_bits
    cdef const double[::1] gradient, hessian, weights
    cdef bint has_hessian, has_weights, has_whole_weights, has_categories, has_bag
    cdef double total_weight
    cdef const row_t[::1] bag
    cdef Strided pairs
    cdef int64_t[:, ::1] largest  # gradient and hessian, for each task of a pass over the rows

    # Each node's rows are ascending, in one stretch of `rows`.
    cdef row_t[::1] rows, staying, leaving
    cdef Mark[::1] marks
    cdef int mark_shift
    cdef Trace[::1] traces  # beside the blocks
    cdef int64_t n_trees

    cdef Node* nodes
    cdef int64_t n_nodes, n_labels
    cdef int64_t* node_counter  # these two point to the trunk's
    cdef int64_t* label_counter
    cdef int32_t[::1] frontier  # nodes with a split not yet made
    cdef int64_t n_frontier
    cdef int32_t[::1] listed  # when the tree is done: its nodes in breadth-first order

    cdef list branch_owners
    cdef void** branches  # NULL if every node is grown here
    cdef int32_t[::1] waiting  # nodes set aside for them
    cdef int64_t n_waiting
    cdef Cell* borrowed_sums  # in a branch: the trunk's, of the subtree's root

    # The batch.
    cdef int64_t max_batch, n_families, n_searched, n_jobs
    cdef int64_t n_root_parts  # the first jobs, if enrolment has already added up the root
    cdef int32_t[::1] batch, searched
    cdef Family* families
    cdef Job* jobs
    cdef Buffer job_memory
    cdef uint8_t[:, ::1] allowed  # these three are (slot, column)
    cdef float[:, ::1] ceilings
    cdef int32_t[:, ::1] hints

    cdef const int8_t[::1] monotone
    cdef const int64_t[::1] first_group  # each column's stretch of `groups`
    cdef const int32_t[::1] groups
    cdef int32_t[::1] splits_held  # for each group, how many of a path's splits are on its columns
    cdef int32_t[::1] deck
    cdef double max_features
    cdef bint has_groups, subtracts

    cdef int n_details
    cdef double[::1] densities, full_densities  # log2 of cells over √rows: now, and at shift 0
    cdef int32_t[::1] max_shifts
    cdef double adaptation, refine_weight
    cdef int32_t[:, ::1] shifts  # these two are (detail, column)
    cdef int64_t[:, ::1] offsets
    cdef int32_t[::1] all_mixed
    cdef Arena arena
    cdef int64_t bytes_in_use, max_bytes_kept, forced_bytes

    cdef Scratch* scratch
    cdef int64_t n_scratch, stride
    cdef double bound_scale, walk_bias

    cdef const double[:] leaf_values
    cdef double[::1] scores
    cdef const row_t[::1] others
    cdef bint has_others

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.n_nodes):
            free(self.nodes[i].sides)
        free_arena(&self.arena)
        for i in range(self.n_scratch):
            free(self.scratch[i].memory.data)
            free(self.scratch[i].entries.data)
            free(self.scratch[i].rows.data)
            free(self.scratch[i].found.data)
            free(self.scratch[i].parts.data)
        free(self.job_memory.data)
        free(self.families)
        free(self.branches)
        if self.node_counter == &self.n_nodes:
            free(self.scratch)
            free(self.nodes)


cdef int make_scratch(Growth growth) except -1:
    cdef Scratch* scratch
    cdef int64_t stride, pack_cells = 0
    cdef void* memory
    # No column has more cells than its blocks and the missing one. Sizes follow the blocks that
    # were made, never the number of levels or of rows.
    widths = np.asarray(growth.columns.n_blocks) + 1
    growth.stride = stride = 16 * ceil_div(widths.max() + OVERREAD, 16)
    growth.all_mixed = np.ones(stride, np.int32)
    if not growth.columns.matrix.is_sparse:
        # The widest columns that could share a pack, and a joint lane for every two of them.
        pack_cells = np.sort(widths)[-PACK:].sum() + (PACK // 2 << joint_bits(growth.n_rows))
    growth.scratch = <Scratch*>calloc(growth.pool.n_threads, sizeof(Scratch))
    if growth.scratch == NULL:
        raise MemoryError
    growth.n_scratch = growth.pool.n_threads
    for thread in range(growth.n_scratch):
        scratch = &growth.scratch[thread]
        size = carve_scratch(growth, scratch, 0, pack_cells)
        memory = allocate_aligned(size, &scratch.memory.data)
        if memory == NULL:
            raise MemoryError
        carve_scratch(growth, scratch, <size_t>memory, pack_cells)
    return 0


cdef size_t carve_scratch(Growth growth, Scratch* scratch, size_t at, int64_t pack_cells) noexcept:
    # Lays the arrays out from the address `at`, and returns where they end.
    cdef int64_t stride = growth.stride, row_cells = min(growth.n_rows, <int64_t>SWEEP) + BURST
    scratch.pack_cells = <Cell*>carve(&at, pack_cells * sizeof(Cell))
    scratch.row_cells = <Cell*>carve(&at, row_cells * sizeof(Cell))
    scratch.cell_costs = <double*>carve(&at, growth.n_columns * sizeof(double))
    scratch.refine_costs = <double*>carve(&at, growth.n_columns * sizeof(double))
    scratch.narrow = <int32_t*>carve(&at, 4 * stride * sizeof(int32_t))
    scratch.edges = <float*>carve(&at, 3 * stride * sizeof(float))
    scratch.survivors = <int32_t*>carve(&at, stride * sizeof(int32_t))
    scratch.swings = <Swing*>carve(&at, stride * sizeof(Swing))
    scratch.cell_ends = <int64_t*>carve(&at, stride * sizeof(int64_t))
    scratch.is_wanted = <uint8_t*>carve(&at, stride)
    return at


cdef inline void* carve(size_t* at, int64_t size) noexcept:
    cdef size_t start = at[0]
    at[0] += LINE * ceil_div(size, LINE)
    return <void*>start


cdef void* allocate_aligned(size_t size, void** to_free) noexcept nogil:
    # Zeroed. Cells are reached at random, and on small pages many would each miss the TLB.
    cdef size_t alignment = 2 << 20 if size >= 2 << 20 else 64
    cdef char* memory = <char*>calloc(size + alignment, 1)
    to_free[0] = memory
    if memory != NULL:
        memory += -<size_t>memory & (alignment - 1)
        if alignment > 64:
            ask_for_huge_pages(memory, size)
    return memory


cdef inline int64_t fineness(Growth growth) noexcept nogil:
    # With many threads, smaller tasks and larger batches are worth their waste. 1 up to 8 threads.
    return ceil_div(growth.pool.n_threads, 8)


cdef inline int out_of_memory() except -1 nogil:
    with gil:
        raise MemoryError


cdef Job* add_job(Growth growth, int owner, int64_t start, int64_t stop) except NULL nogil:
    cdef Job* job
    if reserve(&growth.job_memory, (growth.n_jobs + 1) * sizeof(Job)) == NULL:
        out_of_memory()
    growth.jobs = <Job*>growth.job_memory.data
    job = &growth.jobs[growth.n_jobs]
    growth.n_jobs += 1
    job.owner, job.start, job.stop = owner, start, stop
    return job
