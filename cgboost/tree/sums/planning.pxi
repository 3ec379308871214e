# Divides the building of a batch's histograms into tasks.
#
# The usual task is a range of one family's columns. But threads that share a node by columns each
# read all its rows. So when a batch has few nodes and few columns, the rows are first shared out
# instead. Each task then builds a partial histogram, and the column ranges only merge those.

cdef enum:
    TASKS_PER_THREAD = 2
    MAX_TASK_UPDATES = 1 << 27  # This keeps Ctrl-C prompt.
    MIN_TASK_UPDATES = 1 << 13
    CELL_COST = 4  # Summing, subtracting and bounding one cell costs about this many updates.
    # A partial needs `task_rows` rows for each this many cells in a column, to be worth merging.
    PARTIAL_CELLS = 512


cdef inline Node* small_of(Growth growth, int64_t family) noexcept nogil:
    return growth.node(growth.batch.families[family].small)


cdef inline int64_t entries_per_row(SortedTable table) noexcept nogil:
    return max(ceil_div(table.matrix.n_stored, max(table.n_rows, 1)), 1)


cdef inline int64_t least_partial_rows(Growth growth, int coarseness) noexcept nogil:
    cdef int64_t n_cells = growth.layout.all_cells(coarseness) // growth.table.n_columns
    if growth.table.matrix.is_sparse:  # A row has entries in only so many of the columns.
        n_cells = ceil_div(growth.layout.all_cells(0), 4 * entries_per_row(growth.table))
    return ceil_div(n_cells * growth.options.task_rows,
                    PARTIAL_CELLS * min(growth.thread_factor(), 4))


cdef inline int64_t n_column_shares(Growth growth) noexcept nogil:
    # Many threads would make so many partials that merging them took longer than building them. So
    # several tasks build each one, at the price of each reading the rows.
    if growth.table.matrix.is_sparse:
        return 1
    return min(growth.thread_factor(), ceil_div(growth.table.n_columns, PASS_WIDTH))


cdef inline bint merges_apart(Growth growth) noexcept nogil:
    # Whether partials are merged by even shares of their cells, before any column is finished.
    return growth.batch.partials.n > growth.batch.n_families and (
        growth.table.is_shard or growth.table.n_columns < growth.pool.n_threads)


cdef int add_partial(Growth growth, int family, int64_t start, int64_t stop,
                     Cell* sums) except -1 nogil:
    cdef PartialJob* job = <PartialJob*>add_job(&growth.batch.partials, sizeof(PartialJob))
    job[0] = PartialJob(family, start, stop, sums, Tally(Cell(0, 0, 0, 0), 0))
    return 0


cdef int plan_partials(Growth growth) except -1 nogil:
    cdef int64_t n_threads = growth.pool.n_threads, n_tasks = TASKS_PER_THREAD * n_threads
    cdef int64_t i, k, size, length, n_rows = 0, n_families = growth.batch.n_families
    cdef Family* family
    cdef const Node* node
    growth.batch.partials.n = 0
    for i in range(n_families):
        growth.batch.families[i].n_partials = 0
        n_rows += small_of(growth, i).stop - small_of(growth, i).start
    growth.batch.n_shares = n_column_shares(growth)
    size = max(ceil_div(n_rows * growth.batch.n_shares, n_threads if n_families == 1 else n_tasks),
               least_partial_rows(growth, growth.batch.families[0].coarseness))
    if growth.table.is_shard:  # A shard always makes partials, since those are what is sent.
        size = size if n_threads > 1 else n_rows + 1
    elif (n_threads == 1 or n_families >= n_tasks or n_rows + 1 < 2 * size
            or entries_per_row(growth.table) >= PACK * n_tasks or adds_by_column(growth)):
        return 0
    for i in range(n_families):
        family, node = &growth.batch.families[i], small_of(growth, i)
        length = node.stop - node.start
        family.first_partial = growth.batch.partials.n
        family.n_partials = max(ceil_div(length, size), 1)
        for k in range(family.n_partials):
            add_partial(growth, i, node.start + length * k // family.n_partials,
                        node.start + length * (k + 1) // family.n_partials,
                        growth.store.take(family.coarseness))
    return 0


cdef inline int64_t remaining_updates(Growth growth, int64_t index) noexcept nogil:
    # The work that remains for a family once any partials have been built.
    cdef const Family* family = &growth.batch.families[index]
    cdef const Node* node = growth.node(family.small)
    cdef int64_t n_rows = 0 if family.n_partials else node.stop - node.start
    return (n_rows * entries_per_row(growth.table)
            + (CELL_COST + family.n_partials) * growth.layout.all_cells(family.coarseness))


cdef inline int64_t column_at(Growth growth, int64_t share, int64_t n_shares) noexcept nogil:
    # Where one of several even shares of the columns starts. A sparse root's work is by entries.
    cdef Bisection before = Bisection(0, growth.table.n_columns)
    if not adds_by_column(growth) or share == n_shares:
        return growth.table.n_columns * share // n_shares
    while before.n_unknown:
        halve(&before, growth.table.first_entry[midway(&before)]
              < growth.table.matrix.n_stored // n_shares * share)
    return before.n_before


cdef int plan_column_ranges(Growth growth) except -1 nogil:
    cdef int64_t n_columns = growth.table.n_columns, n_families = growth.batch.n_families
    cdef int64_t i, k, n, size = 0, narrowest = ceil_div(PASS_WIDTH // 2, growth.thread_factor())
    cdef RangeJob* job
    for i in range(n_families):
        size += remaining_updates(growth, i)
    if growth.pool.n_threads > 1:
        size //= growth.pool.n_threads * (1 if n_families == 1 else TASKS_PER_THREAD)
    size = min(max(size + 1, <int64_t>MIN_TASK_UPDATES), <int64_t>MAX_TASK_UPDATES)
    growth.batch.ranges.n = 0
    for i in range(n_families):
        n = min(ceil_div(remaining_updates(growth, i), size), ceil_div(n_columns, narrowest))
        for k in range(n):
            job = <RangeJob*>add_job(&growth.batch.ranges, sizeof(RangeJob))
            job[0] = RangeJob(i, column_at(growth, k, n), column_at(growth, k + 1, n))
    return 0
