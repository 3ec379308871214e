# Builds the histograms of a batch. In each family the smaller node's rows are added up, and the
# larger node's sums are the parent's less those. Each column is then made cumulative and bounded
# at once, while its cells are still in the cache.

cdef int accumulate(Growth growth) except -1 nogil:
    cdef const PartialJob* partial
    cdef int64_t i
    if growth.batch.root_is_summed:
        growth.batch.families[0].first_partial = 0
        growth.batch.families[0].n_partials = growth.batch.partials.n
        growth.batch.root_is_summed = False
    else:
        plan_partials(growth)
        if growth.batch.partials.n:
            growth.pool.run(partial_task, <void*>growth,
                            growth.batch.partials.n * growth.batch.n_shares)
    if merges_apart(growth):
        merge_all_partials(growth)
    if growth.table.is_shard:
        with gil:
            share_cells(growth)
    plan_column_ranges(growth)
    growth.pool.run(column_range_task, <void*>growth, growth.batch.ranges.n)
    for i in range(growth.batch.partials.n):
        partial = growth.batch.partial(i)
        growth.store.give_back(partial.sums, growth.batch.families[partial.family].coarseness)
    return 0


cdef int partial_task(void* growth, Py_ssize_t index, int thread) except -1 nogil:
    cdef int64_t n_shares = (<Growth>growth).batch.n_shares, share = index % n_shares
    cdef int64_t n_columns = (<Growth>growth).table.n_columns
    cdef const PartialJob* job = (<Growth>growth).batch.partial(index // n_shares)
    build_partial(<Growth>growth, &(<Growth>growth).scratch[thread], job,
                  small_of(<Growth>growth, job.family),
                  (<Growth>growth).batch.families[job.family].coarseness, NULL,
                  n_columns * share // n_shares, n_columns * (share + 1) // n_shares)
    return 0


cdef void build_partial(Growth growth, Scratch* scratch, const PartialJob* job, const Node* node,
                        int coarseness, Tally* tally, int64_t column, int64_t stop) noexcept nogil:
    # Leaves whole cells, not yet cumulative, in `job.sums`, for the columns from `column` to before
    # `stop`. Enrolment passes a tally and no node.
    cdef int64_t i, k
    cdef CellForm form = growth.gradients.cell_form()
    cdef Cell* cells
    cdef Pack pack
    if growth.table.matrix.is_sparse:
        memset(job.sums, 0, growth.layout.all_cells(coarseness) * sizeof(Cell))
        add_sparse_rows(growth, job.sums, job.start, job.stop, column, stop)
        return
    while column < stop:
        column = next_pack(growth, node, column, stop, &pack)
        add_dense_rows(growth, scratch, &pack, job.start, job.stop, coarseness, tally)
        for i in range(pack.size):
            cells = job.sums + growth.layout.offsets[coarseness, pack.columns[i]]
            for k in range(growth.layout.n_cells(coarseness, pack.columns[i]) + 1):
                lanes_store(cells + k, take_cell(pack.cells[i], k, form))


cdef int merge_all_partials(Growth growth) except -1 nogil:
    cdef int64_t i
    growth.pool.run(merge_task, <void*>growth, growth.pool.n_threads)
    for i in range(growth.batch.n_families):
        growth.batch.families[i].n_partials = min(growth.batch.families[i].n_partials, 1)
    return 0


cdef int merge_task(void* growth, Py_ssize_t index, int _thread) except -1 nogil:
    # Each task takes its share of every family's cells.
    cdef int64_t i, n_cells, n_tasks = (<Growth>growth).pool.n_threads
    cdef const Family* family
    for i in range((<Growth>growth).batch.n_families):
        family = &(<Growth>growth).batch.families[i]
        n_cells = (<Growth>growth).layout.all_cells(family.coarseness)
        merge_cells((<Growth>growth).batch, family, n_cells * index // n_tasks,
                    n_cells * (index + 1) // n_tasks)
    return 0


cdef int column_range_task(void* growth, Py_ssize_t index, int thread) except -1 nogil:
    # The jobs are taken from the end of the list, whose rows were the last to be touched.
    cdef int64_t last = (<Growth>growth).batch.ranges.n - 1
    cdef const RangeJob* job = (<Growth>growth).batch.column_range(last - index)
    if (<Growth>growth).table.matrix.is_sparse:
        build_sparse_range(<Growth>growth, &(<Growth>growth).scratch[thread], job)
    else:
        build_column_range(<Growth>growth, &(<Growth>growth).scratch[thread], job)
    return 0


cdef void build_column_range(Growth growth, Scratch* scratch, const RangeJob* job) noexcept nogil:
    cdef const Family* family = &growth.batch.families[job.family]
    cdef const Node* small = growth.node(family.small)
    cdef const Node* large = growth.node(family.large) if family.large >= 0 else NULL
    cdef Gauge small_gauge = gauge_for(growth, small)
    cdef Gauge large_gauge = gauge_for(growth, large) if large != NULL else small_gauge
    cdef CellForm form = growth.gradients.cell_form()
    cdef int64_t i, column, next_column = job.start
    cdef Cell* added = NULL  # Cells that already hold all the rows, if there are any.
    cdef Pack pack
    if family.n_partials:
        added, form.count_bits = growth.batch.partial(family.first_partial).sums, 0
    while next_column < job.stop:
        next_column = next_pack(growth, small, next_column, job.stop, &pack)
        if added == NULL:
            add_dense_rows(growth, scratch, &pack, small.start, small.stop, family.coarseness, NULL)
        for i in range(pack.size):
            column = pack.columns[i]
            if added != NULL:
                pack.cells[i] = added + growth.layout.offsets[family.coarseness, column]
                merge_partials(growth, family, column)
            if form.count_bits:  # Each call becomes loops of its own.
                cumulate(growth.layout, family, small, large, column, pack.cells[i], form)
            else:
                cumulate(growth.layout, family, small, large, column, pack.cells[i], CellForm(0, 0))
            scratch.cell_costs[column] += cell_cost(growth.layout, family, small, column)
            note_ceiling(growth, scratch, small, &small_gauge, column)
            if large != NULL:
                note_ceiling(growth, scratch, large, &large_gauge, column)


cdef inline void merge_partials(Growth growth, const Family* family,
                                int64_t column) noexcept nogil:
    merge_cells(growth.batch, family, growth.layout.offsets[family.coarseness, column],
                growth.layout.offsets[family.coarseness, column + 1])


cdef inline void merge_cells(Batch batch, const Family* family, int64_t start,
                             int64_t stop) noexcept nogil:
    # Adds these cells of all the later partials to those of the first.
    cdef const Cell* more
    cdef Cell* cells
    cdef int64_t k, i
    for k in range(1, family.n_partials):
        cells = batch.partial(family.first_partial).sums
        more = batch.partial(family.first_partial + k).sums
        for i in range(start, stop):
            add_to_cell(cells + i, lanes_load(more + i))


cdef inline void cumulate(Layout layout, const Family* family, const Node* small_node,
                          const Node* large_node, int64_t column, Cell* cells,
                          CellForm form) noexcept nogil:
    # One loop clears the added cells and writes both nodes' cumulative sums. Such sums are made
    # coarser just by leaving entries out. So a finer parent is read at every 2**skip-th entry, and
    # each entry of a coarser small node is written 2**merge times, of which the last counts.
    cdef Cell* small = layout.sums_of(small_node, column)
    cdef int64_t shift = layout.shifts[family.coarseness, column]
    cdef int64_t merge = layout.shifts[small_node.coarseness, column] - shift, skip
    cdef int64_t i, n_cells = layout.n_cells(family.coarseness, column)
    cdef Lanes running = lanes_zero(), whole
    cdef const Cell* parent
    cdef Cell* large
    if large_node == NULL:
        for i in range(n_cells + 1):
            running = lanes_add(running, take_cell(cells, i, form))
            lanes_store(small + i, running)
        return
    parent = family.parent_sums + layout.offsets[family.parent_coarseness, column]
    large = layout.sums_of(large_node, column)
    skip = shift - layout.shifts[family.parent_coarseness, column]
    # The last cell may cover fewer blocks than the others, so its entry is found apart.
    whole = lanes_load(parent + layout.n_cells(family.parent_coarseness, column))
    for i in range(n_cells):
        running = lanes_add(running, take_cell(cells, i, form))
        lanes_store(small + 1 + ((i - 1) >> merge), running)
        lanes_store(large + i, lanes_subtract(lanes_load(parent + (i << skip)), running))
    running = lanes_add(running, take_cell(cells, n_cells, form))
    lanes_store(small + 1 + ((n_cells - 1) >> merge), running)
    lanes_store(large + n_cells, lanes_subtract(whole, running))


cdef inline double cell_cost(Layout layout, const Family* family, const Node* small,
                             int64_t column) noexcept nogil:
    # Roughly the cycles that the column's cells have cost this family. Beyond 128 cells a column,
    # a pass outgrows the L1 cache, and adding each row is slower too.
    cdef int64_t n_cells = layout.n_cells(family.coarseness, column)
    cdef double cost = 7 * n_cells + 4 * layout.n_cells(small.coarseness, column)
    return cost + 0.6 * (small.stop - small.start) if n_cells > 128 else cost


cdef inline void note_ceiling(Growth growth, Scratch* scratch, const Node* node, const Gauge* gauge,
                              int64_t column) noexcept nogil:
    # Bounds a numeric column that is to be searched, and notes its ceiling and hint.
    if (node.slot < 0 or not growth.batch.allowed[node.slot, column]
            or growth.table.n_levels[column]):
        return
    growth.batch.ceilings[node.slot, column] = bound_column(
        growth, scratch, node, gauge, column, &growth.batch.hints[node.slot, column])
