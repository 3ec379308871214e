# Searches inside open cells as a stage of its own, from a list of them all.
#
# Usually one thread searches a whole column of a node, and each split that it finds rules out more
# cells. But one column may have most of a batch's open cells, and many threads would then wait. So
# they first score only the edges, and then share the cells that are still open evenly. Shards work
# from the same list; see shards/search.pxi. The requests for one node and column are neighbours.

cdef enum:
    THREADS_FOR_REQUESTS = 4  # With fewer, whole columns keep them busy enough.


cdef inline bint uses_requests(Growth growth) noexcept nogil:
    cdef int64_t slot, n_rows = 0
    for slot in range(growth.batch.n_searched):
        n_rows = max(n_rows, growth.searched_node(slot).total.count)
    return growth.table.is_shard or (growth.pool.n_threads >= THREADS_FOR_REQUESTS
                                     and n_rows >= 2 * growth.options.task_rows)


cdef int list_requests(Growth growth) except -1 nogil:
    cdef Node* node
    cdef Gauge gauge
    cdef Search search
    cdef int64_t slot, column, n_columns = growth.table.n_columns
    growth.batch.requests.n = 0
    for slot in range(growth.batch.n_searched):
        node = growth.searched_node(slot)
        gauge = gauge_for(growth, node)
        column = next_flag(&growth.batch.allowed[slot, 0], 0, n_columns)
        while column < n_columns:
            if not growth.table.n_levels[column] and (growth.batch.ceilings[slot, column]
                                                      >= excess_needed(&gauge, node.split.gain)):
                search = search_of(growth, node, column, &node.split)
                request_cells(growth, &search, &gauge)
            column = next_flag(&growth.batch.allowed[slot, 0], column + 1, n_columns)
    return 0


cdef int request_cells(Growth growth, const Search* search, const Gauge* gauge) except -1 nogil:
    cdef float* bounds = growth.layout.bounds_of(search.node, search.column)
    cdef float needed = excess_needed(gauge, search.best.gain)
    cdef int32_t* cells = growth.scratch.open_cells
    cdef int64_t i, n = list_open(bounds, search.n_cells, needed, cells)
    cdef Request* request
    if growth.table.is_shard:  # One machine leaves this to its threads.
        tighten_by_traces(growth, search, gauge, cells, n, bounds)
    for i in range(n):
        if bounds[cells[i]] >= needed and has_inner_splits(growth.table, search, cells[i]):
            request = <Request*>add_job(&growth.batch.requests, sizeof(Request))
            request[0] = Request(search.node - growth.nodes.at, search.column, cells[i])
    return 0


cdef inline int64_t n_alike(const Request* requests, int64_t n) noexcept nogil:
    # Counts those of the `n` requests, from the first, that are for the same node and column.
    cdef int64_t i = 1
    while i < n and (requests[i].node == requests.node) & (requests[i].column == requests.column):
        i += 1
    return i


cdef inline Search search_for(Growth growth, const Request* request) noexcept nogil:
    cdef Node* node = growth.node(request.node)
    return search_of(growth, node, request.column, &node.split)


cdef inline int32_t* cells_of(Scratch* scratch, const RequestJob* job) noexcept nogil:
    cdef int64_t i
    for i in range(job.n):
        scratch.open_cells[i] = job.requests[i * job.step].cell
    return scratch.open_cells


cdef int plan_request_jobs(Growth growth, const Request* requests, int64_t n,
                           int64_t most_rows) except -1 nogil:
    # A job has one node and column. If its node can be walked, it passes about `most_rows` at most.
    cdef int64_t size, n_jobs, k
    cdef RequestJob* job
    growth.batch.request_jobs.n = 0
    while n:
        size, n_jobs = n_alike(requests, n), 1
        if growth.node(requests.node).label != NO_LABEL:
            if rows_passed(growth, requests, size, True) > most_rows:
                n_jobs = min(ceil_div(rows_passed(growth, requests, size, False), most_rows), size)
        for k in range(n_jobs):  # The cells that take longest are neighbours, so they are dealt out.
            job = <RequestJob*>add_job(&growth.batch.request_jobs, sizeof(RequestJob))
            job.requests, job.n, job.step = requests + k, ceil_div(size - k, n_jobs), n_jobs
        requests, n = requests + size, n - size
    return 0


cdef inline int64_t rows_passed(Growth growth, const Request* alike, int64_t n,
                                bint may_scan) noexcept nogil:
    # Roughly how many rows a walk over these cells passes, or a scan if that may and passes fewer.
    cdef const Node* node = growth.node(alike.node)
    cdef int64_t n_cells = growth.layout.n_cells(node.coarseness, alike.column)
    cdef int64_t n_walked = n * ceil_div(growth.table.n_sorted(alike.column) + 1, n_cells)
    return min(n_walked, node.total.count) if may_scan else n_walked


cdef int search_requests(Growth growth) except -1 nogil:
    cdef const Request* requests = <Request*>growth.batch.requests.memory.data
    cdef int64_t i = 0, size, n_rows = 0, n = growth.batch.requests.n
    cdef const RequestJob* job
    while i < n:
        size = n_alike(requests + i, n - i)
        n_rows += rows_passed(growth, requests + i, size, True)
        i += size
    plan_request_jobs(growth, requests, n, max(n_rows // (TASKS_PER_THREAD * growth.pool.n_threads),
                                               growth.options.task_rows // 2 + 1))
    growth.pool.run(request_task, <void*>growth, growth.batch.request_jobs.n)
    for i in range(growth.batch.request_jobs.n):
        job = growth.batch.request_job(i)
        keep_better(growth.node(job.requests.node), &job.best)
    return growth.pool.run(complete_task, <void*>growth, growth.batch.n_searched)


cdef int request_task(void* growth, Py_ssize_t index, int thread) except -1 nogil:
    cdef RequestJob* job = (<Growth>growth).batch.request_job(index)
    cdef Scratch* scratch = &(<Growth>growth).scratch[thread]
    cdef Search search = search_for(<Growth>growth, job.requests)
    cdef Gauge gauge = gauge_for(<Growth>growth, search.node)
    job.best, search.best = search.node.split, &job.best
    return search_inside(<Growth>growth, scratch, &search, &gauge, cells_of(scratch, job), job.n,
                         (<Growth>growth).layout.bounds_of(search.node, search.column))


cdef int complete_task(void* growth, Py_ssize_t slot, int thread) except -1 nogil:
    return complete_split(<Growth>growth, &(<Growth>growth).scratch[thread],
                          (<Growth>growth).searched_node(slot))
