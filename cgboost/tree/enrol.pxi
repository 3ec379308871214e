# Lists the root's rows and quantises them.
#
# Writing the pairs touches every record, and on a long table waits for memory. There the root's
# cells are added up in the same pass, and the adds hide the wait.

cdef inline int64_t n_root_rows(Growth growth) noexcept nogil:
    return growth.bag.shape[0] if growth.has_bag else growth.n_rows


cdef inline int root_detail(Growth growth) noexcept nogil:
    return detail_for(growth, growth.bag.shape[0] if growth.has_bag else growth.all_rows)


cdef inline bint adds_while_enrolling(Growth growth) noexcept nogil:
    # The root's cells depend on its count, which a shard with a bag does not know yet.
    return (growth.pairs.stride > sizeof(Pair) and growth.subtracts and growth.n_columns <= PACK
            and growth.n_rows >= 8 * growth.task_rows and not (growth.is_shard and growth.has_bag)
            and is_crowded(growth, n_root_rows(growth), growth.n_rows))


cdef int enrol(Growth growth) except -1 nogil:
    cdef int64_t k, n_jobs = min(n_row_tasks(growth), TASKS_PER_THREAD * growth.pool.n_threads)
    cdef int detail = root_detail(growth)
    cdef Job* job
    growth.n_jobs = growth.n_root_parts = 0
    if adds_while_enrolling(growth):
        n_jobs = max(growth.pool.n_threads, growth.n_rows * growth.n_columns // MAX_TASK_UPDATES)
        n_jobs = min(n_jobs, ceil_div(growth.n_rows, least_part(growth, detail)))
        growth.n_root_parts = n_jobs
    for k in range(n_jobs):
        job = add_job(growth, 0, growth.n_rows * k // n_jobs, growth.n_rows * (k + 1) // n_jobs)
        job.sums = take_sums(growth, detail) if growth.n_root_parts else NULL
    return growth.pool.run(enrol_task, <void*>growth, n_jobs)


cdef int enrol_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    enrol_rows(<Growth>job, &(<Growth>job).scratch[thread], &(<Growth>job).jobs[index])
    return 0


cdef void enrol_rows(Growth growth, Scratch* scratch, Job* job) noexcept nogil:
    # The job's stretch of the table becomes its stretch of the row list.
    cdef row_t* rows = &growth.rows[0]
    cdef int64_t i, start = job.start, stop = job.stop
    if growth.has_bag:
        memset(&growth.marks[start], NO_LABEL, (stop - start) * sizeof(Mark))
        job.start, job.stop = place_in_bag(growth, start), place_in_bag(growth, stop)
        if job.stop > job.start:
            memcpy(rows + job.start, &growth.bag[job.start], (job.stop - job.start) * sizeof(row_t))
    else:
        for i in range(start, stop):
            rows[i] = i
    job.tally = Tally(Cell(0, 0, 0, 0), 0)
    if job.sums != NULL:
        accumulate_part(growth, scratch, job, NULL, root_detail(growth), &job.tally)
    else:
        quantise(growth, rows + job.start, job.stop - job.start, &job.tally)


cdef inline int64_t place_in_bag(Growth growth, int64_t row) noexcept nogil:
    # Only a shard's bag can be empty.
    return first_at_least(&growth.bag[0], growth.bag.shape[0], row) if growth.bag.shape[0] else 0


cdef Cell tally_root(Growth growth) except *:
    # Also sets the rules, which are in this tree's units.
    cdef Cell total = Cell(0, 0, 0, 0)
    cdef int64_t i, squares = 0
    for i in range(growth.n_jobs):
        total = plus(&total, &growth.jobs[i].tally.total)
        squares += growth.jobs[i].tally.squares
    if growth.is_shard:
        own = np.array([total.g, total.h, total.count, total.positive, squares], np.int64)
        total.g, total.h, total.count, total.positive, squares = growth.columns.peers.sum(own)
    set_rules(growth, &total, squares)
    return total
