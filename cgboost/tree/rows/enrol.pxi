# Starts a tree: it lists the root's rows, quantises them, and finds their totals.
#
# Where pairs are stored beside the records, writing them touches every record, and on a long table
# that mostly waits for memory. There the root's histogram is built in the same pass, so that the
# adds hide the wait.

cdef inline int64_t n_root_rows(Growth growth) noexcept nogil:
    return growth.gradients.bag.shape[0] if growth.gradients.has_bag else growth.table.n_rows


cdef inline int root_coarseness(Growth growth) noexcept nogil:
    return growth.layout.coarseness_for(
        growth.gradients.bag.shape[0] if growth.gradients.has_bag else growth.table.all_rows)


cdef inline bint adds_while_enrolling(Growth growth) noexcept nogil:
    # All columns must be in one pack, so that each row is quantised once. And the root's coarseness
    # must be known, which on a shard with a bag it is not, until the shards add up their counts.
    cdef int64_t n_rows = growth.table.n_rows
    return (growth.records.pairs.stride > <int64_t>sizeof(Pair)
            and growth.layout.subtracts and growth.table.n_columns <= PACK
            and not (growth.table.is_shard and growth.gradients.has_bag)
            and growth.thread_factor() == 1 and n_rows >= 8 * growth.options.task_rows
            and is_crowded(growth, n_root_rows(growth), n_rows))


cdef int enrol(Growth growth) except -1 nogil:
    cdef int64_t k, n_rows = growth.table.n_rows
    cdef int64_t n_jobs = min(n_row_tasks(growth), TASKS_PER_THREAD * growth.pool.n_threads)
    cdef int coarseness = root_coarseness(growth)
    cdef bint adds = adds_while_enrolling(growth)
    if adds:
        n_jobs = max(growth.pool.n_threads, n_rows * growth.table.n_columns // MAX_TASK_UPDATES)
        n_jobs = min(n_jobs, ceil_div(n_rows, least_partial_rows(growth, coarseness)))
    growth.batch.root_is_summed, growth.batch.partials.n = adds, 0
    for k in range(n_jobs):
        add_partial(growth, 0, n_rows * k // n_jobs, n_rows * (k + 1) // n_jobs,
                    growth.store.take(coarseness) if adds else NULL)
    return growth.pool.run(enrol_task, <void*>growth, n_jobs)


cdef int enrol_task(void* growth, Py_ssize_t index, int thread) except -1 nogil:
    enrol_rows(<Growth>growth, &(<Growth>growth).scratch[thread],
               (<Growth>growth).batch.partial(index))
    return 0


cdef void enrol_rows(Growth growth, Scratch* scratch, PartialJob* job) noexcept nogil:
    # The job comes in with a stretch of the table, and goes out with its stretch of the row list.
    cdef row_t* rows = &growth.lists.rows[0]
    cdef int64_t i, start = job.start, stop = job.stop
    if growth.gradients.has_bag:
        memset(&growth.lists.marks[start], NO_LABEL, (stop - start) * sizeof(Mark))
        memset(&growth.lists.root_marks[start], 0, stop - start)
        job.start = position_in_bag(growth.gradients, start)
        job.stop = position_in_bag(growth.gradients, stop)
        if job.stop > job.start:
            memcpy(rows + job.start, &growth.gradients.bag[job.start],
                   (job.stop - job.start) * sizeof(row_t))
    else:
        for i in range(start, stop):
            rows[i] = i
    if job.sums != NULL:
        build_partial(growth, scratch, job, NULL, root_coarseness(growth), &job.tally, 0,
                      growth.table.n_columns)
    else:
        quantise(growth, rows + job.start, job.stop - job.start, &job.tally)


cdef inline int64_t position_in_bag(Gradients gradients, int64_t row) noexcept nogil:
    cdef int64_t n = gradients.bag.shape[0]
    return first_at_least(&gradients.bag[0], n, row) if n else 0  # A shard's bag can be empty.


cdef int tally_root(Growth growth, Tally* root) except -1 nogil:
    # Finds the root's totals over all jobs and shards, and sets the rules, which depend on them.
    cdef int64_t i
    root[0] = Tally(Cell(0, 0, 0, 0), 0)
    for i in range(growth.batch.partials.n):
        root.total = plus(&root.total, &growth.batch.partial(i).tally.total)
        root.squares += growth.batch.partial(i).tally.squares
    if growth.table.is_shard:
        share_tally(growth, root)
    growth.gradients.set_rules(growth.options, root)
    return 0
