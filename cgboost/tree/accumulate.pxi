# Builds the sums of a batch of families and bounds each column while its cells are in cache.

cdef enum:
    TASKS_PER_THREAD = 2
    MAX_TASK_UPDATES = 1 << 27  # keeps Ctrl-C prompt
    MIN_TASK_UPDATES = 1 << 13
    CELL_COST = 4  # in updates: summing, subtracting and bounding one cell
    PART_CELLS = 512  # of a column, for each task's rows; with more, merging parts costs too much


cdef int accumulate(Growth growth) except -1 nogil:
    cdef int64_t i, n_parts
    if growth.n_root_parts:
        growth.families[0].first_part, growth.families[0].n_parts = 0, growth.n_root_parts
        growth.n_root_parts = 0
    else:
        growth.n_jobs = 0
        plan_parts(growth)
        if growth.n_jobs:
            growth.pool.run(part_task, <void*>growth, growth.n_jobs)
    n_parts = growth.n_jobs
    if growth.is_shard:
        with gil:
            share_cells(growth)
    plan_stripes(growth)
    growth.pool.run(stripe_task, <void*>growth, growth.n_jobs - n_parts)
    for i in range(n_parts):
        return_sums(growth, growth.jobs[i].sums, growth.families[growth.jobs[i].owner].detail)
    return 0


cdef inline Node* small_of(Growth growth, int64_t family) noexcept nogil:
    return &growth.nodes[growth.families[family].small]


cdef inline int64_t least_part(Growth growth, int detail) noexcept nogil:
    cdef int64_t n_cells = all_cells_of(growth, detail) // growth.n_columns
    return ceil_div(n_cells * growth.task_rows, PART_CELLS * min(fineness(growth), 2))


cdef int plan_parts(Growth growth) except -1 nogil:
    # Threads that share a long, narrow node by rows read each row once; by columns, each would.
    cdef int64_t n_tasks = TASKS_PER_THREAD * growth.pool.n_threads, n_rows = 0, i, k, size, length
    cdef Family* family
    cdef Node* node
    for i in range(growth.n_families):
        growth.families[i].n_parts = 0
        n_rows += small_of(growth, i).stop - small_of(growth, i).start
    size = max(ceil_div(n_rows, growth.pool.n_threads if growth.n_families == 1 else n_tasks),
               least_part(growth, growth.families[0].detail))
    if growth.is_shard:  # always in parts, since those are what the shards add up
        size = size if growth.pool.n_threads > 1 else n_rows + 1
    elif (growth.pool.n_threads == 1 or growth.columns.matrix.is_sparse
            or growth.n_columns >= PACK * n_tasks or growth.n_families >= n_tasks
            or n_rows + 1 < 2 * size):
        return 0
    for i in range(growth.n_families):
        family, node = &growth.families[i], small_of(growth, i)
        length = node.stop - node.start
        family.first_part, family.n_parts = growth.n_jobs, max(ceil_div(length, size), 1)
        for k in range(family.n_parts):
            add_job(growth, i, node.start + length * k // family.n_parts,
                    node.start + length * (k + 1) // family.n_parts)
            growth.jobs[growth.n_jobs - 1].sums = take_sums(growth, family.detail)
    return 0


cdef inline int64_t stripe_work(Growth growth, int64_t family) noexcept nogil:
    cdef const Node* node = small_of(growth, family)
    cdef int64_t per_row = ceil_div(growth.columns.matrix.n_stored, max(growth.n_rows, 1))
    cdef int64_t n_parts = growth.families[family].n_parts
    cdef int64_t n_rows = 0 if n_parts else node.stop - node.start
    return (n_rows * per_row
            + (CELL_COST + n_parts) * all_cells_of(growth, growth.families[family].detail))


cdef int plan_stripes(Growth growth) except -1 nogil:
    cdef int64_t n_columns = growth.n_columns, i, k, n, size = 0
    cdef int64_t narrowest = ceil_div(GROUP // 2, fineness(growth))
    for i in range(growth.n_families):
        size += stripe_work(growth, i)
    if growth.pool.n_threads > 1:
        size //= growth.pool.n_threads * (1 if growth.n_families == 1 else TASKS_PER_THREAD)
    size = min(max(size + 1, <int64_t>MIN_TASK_UPDATES), <int64_t>MAX_TASK_UPDATES)
    for i in range(growth.n_families):
        n = min(ceil_div(stripe_work(growth, i), size), ceil_div(n_columns, narrowest))
        for k in range(n):
            add_job(growth, i, n_columns * k // n, n_columns * (k + 1) // n)
    return 0


cdef int part_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Job* part = &(<Growth>job).jobs[index]
    cdef int detail = (<Growth>job).families[part.owner].detail
    accumulate_part(<Growth>job, &(<Growth>job).scratch[thread], part,
                    small_of(<Growth>job, part.owner), detail, NULL)
    return 0


cdef void accumulate_part(Growth growth, Scratch* scratch, const Job* job, const Node* node,
                          int detail, Tally* fresh) noexcept nogil:
    cdef int64_t i, k, column = 0
    cdef Form form = Form(growth.rules.count_bits, growth.h_exponent)
    cdef Cell* cells
    cdef Pack pack
    while column < growth.n_columns:
        column = next_pack(growth, node, column, growth.n_columns, &pack)
        add_dense_rows(growth, scratch, &pack, job.start, job.stop, detail, fresh)
        for i in range(pack.size):
            cells = job.sums + growth.offsets[detail, pack.columns[i]]
            for k in range(n_cells_of(growth, detail, pack.columns[i]) + 1):
                lanes_store(cells + k, take_cell(pack.cells[i], k, form))


cdef inline void place_pack(Growth growth, Pack* pack, Cell* sums, int detail) noexcept nogil:
    cdef int i
    for i in range(pack.size):
        pack.cells[i] = sums + growth.offsets[detail, pack.columns[i]]


cdef int stripe_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    # Stripes follow the parts in the list of jobs, and are taken from the end.
    accumulate_stripe(<Growth>job, &(<Growth>job).scratch[thread],
                      &(<Growth>job).jobs[(<Growth>job).n_jobs - 1 - index])
    return 0


cdef void accumulate_stripe(Growth growth, Scratch* scratch, const Job* job) noexcept nogil:
    cdef const Family* family = &growth.families[job.owner]
    cdef const Node* small = &growth.nodes[family.small]
    cdef const Node* large = &growth.nodes[family.large] if family.large >= 0 else NULL
    cdef Gauge small_gauge = gauge_for(growth, small)
    cdef Gauge large_gauge = gauge_for(growth, large) if large != NULL else small_gauge
    cdef int64_t i, column, next_column = job.start
    cdef Pack pack
    if growth.columns.matrix.is_sparse:
        add_sparse_rows(growth, small, job.start, job.stop)
    while next_column < job.stop:
        next_column = next_pack(growth, small, next_column, job.stop, &pack)
        if growth.columns.matrix.is_sparse:
            place_pack(growth, &pack, small.sums, family.detail)
        elif family.n_parts:
            place_pack(growth, &pack, growth.jobs[family.first_part].sums, family.detail)
        else:
            add_dense_rows(growth, scratch, &pack, small.start, small.stop, family.detail, NULL)
        for i in range(pack.size):
            column = pack.columns[i]
            merge_parts(growth, family, column, pack.cells[i])
            cumulate(growth, family, column, pack.cells[i])
            count_cells(growth, scratch, family, column)
            survey(growth, scratch, small, &small_gauge, column)
            if large != NULL:
                survey(growth, scratch, large, &large_gauge, column)


cdef inline void count_cells(Growth growth, Scratch* scratch, const Family* family,
                             int64_t column) noexcept nogil:
    # In cycles, roughly. Adding a row slows once a group's cells outgrow the first-level cache.
    cdef const Node* small = &growth.nodes[family.small]
    cdef int64_t n_cells = n_cells_of(growth, family.detail, column)
    scratch.cell_costs[column] += 7 * n_cells + 4 * n_cells_of(growth, small.detail, column)
    if n_cells > 128:
        scratch.cell_costs[column] += 0.6 * (small.stop - small.start)


cdef inline void merge_parts(Growth growth, const Family* family, int64_t column,
                             Cell* cells) noexcept nogil:
    cdef const Cell* part
    cdef int64_t k, i
    for k in range(1, family.n_parts):
        part = growth.jobs[family.first_part + k].sums + growth.offsets[family.detail, column]
        for i in range(n_cells_of(growth, family.detail, column) + 1):
            add_to_cell(cells + i, lanes_load(part + i))


cdef inline void cumulate(Growth growth, const Family* family, int64_t column,
                          Cell* cells) noexcept nogil:
    # One pass clears the cells and writes both children's sums. Cumulative sums coarsen by
    # skipping entries, so the parent may have more detail than these cells, and the small one less.
    cdef const Node* node = &growth.nodes[family.small]
    cdef Cell* small = sums_of(growth, node, column)
    cdef int64_t shift = growth.shifts[family.detail, column]
    cdef int64_t merge = growth.shifts[node.detail, column] - shift, skip
    cdef int64_t i, n_cells = n_cells_of(growth, family.detail, column)
    cdef Lanes running = lanes_zero(), whole
    cdef const Cell* parent
    cdef Cell* large
    cdef Form form = Form(0 if family.n_parts else growth.rules.count_bits, growth.h_exponent)
    if family.large < 0:
        for i in range(n_cells + 1):
            running = lanes_add(running, take_cell(cells, i, form))
            lanes_store(small + i, running)
        return
    parent = family.parent_sums + growth.offsets[family.parent_detail, column]
    large = sums_of(growth, &growth.nodes[family.large], column)
    skip = shift - growth.shifts[family.parent_detail, column]
    whole = lanes_load(parent + n_cells_of(growth, family.parent_detail, column))
    for i in range(n_cells):
        running = lanes_add(running, take_cell(cells, i, form))
        lanes_store(small + 1 + ((i - 1) >> merge), running)
        lanes_store(large + i, lanes_subtract(lanes_load(parent + (i << skip)), running))
    running = lanes_add(running, take_cell(cells, n_cells, form))
    lanes_store(small + 1 + ((n_cells - 1) >> merge), running)
    lanes_store(large + n_cells, lanes_subtract(whole, running))


cdef inline void survey(Growth growth, Scratch* scratch, const Node* node, const Gauge* gauge,
                        int64_t column) noexcept nogil:
    # Notes the most that the column could gain, for the search to come.
    if node.slot < 0 or not growth.allowed[node.slot, column] or growth.columns.n_levels[column]:
        return
    if growth.columns.matrix.is_sparse and is_nearly_all_fill(growth, node, column):
        growth.allowed[node.slot, column] = False
        return
    growth.ceilings[node.slot, column] = bound_column(growth, scratch, node, gauge, column,
                                                      &growth.hints[node.slot, column])


cdef inline bint is_nearly_all_fill(Growth growth, const Node* node, int64_t column) noexcept nogil:
    cdef const Cell* sums = sums_of(growth, node, column)
    cdef int64_t code = growth.columns.fill_code[column]
    cdef int64_t n_filled = sums[code + 1].count - (0 if code == MISSING else sums[code].count)
    return node.total.count - n_filled < growth.rules.min_count
