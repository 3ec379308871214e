# On a cluster, finishes a search that has so far scored only edges and categories.
#
# All shards have the same sums, so they list the same open cells as requests without a message.
# They screen these together, by adding up their swings. Each then lists its own rows in the cells
# that survive, as runs, and spans.pxi searches those. Here requests are rows of an int32 array.

cdef enum:
    RUN_COST = 60  # Roughly the cycles that it takes to read one row into a run.


cdef int search_shards(Growth growth) except -1:
    cdef Node* node
    cdef int64_t slot
    requests = np.empty((growth.batch.requests.n, 3), np.int32)
    cdef int32_t[:, ::1] listed = requests
    if len(requests):
        memcpy(&listed[0, 0], growth.batch.requests.memory.data, len(requests) * sizeof(Request))
    # One round runs even without requests, since a split at an edge still needs its threshold.
    requests = search_some(growth, screened(growth, requests))
    while len(requests):
        requests = search_some(growth, requests)
    for slot in range(growth.batch.n_searched):
        node = growth.searched_node(slot)
        if node.sides != NULL and not growth.table.n_levels[node.split.column]:
            free(node.sides)  # They belong to a split on categories that has since been beaten.
            node.sides = NULL
    return 0


cdef object search_some(Growth growth, requests):
    # Searches as many requests as fit in memory, and returns those of the rest that are still open.
    now, later = next_requests(growth, requests)
    runs, spans = own_runs(growth, now)
    spans = narrowed(growth, runs, spans)
    ends, is_needed = own_ends(growth)
    if len(spans) or is_needed.any():
        answers = growth.table.peers.gather((runs_within(runs, spans), ends))
        set_thresholds(growth, is_needed, np.max([answer[1] for answer in answers], axis=0))
        search_runs(growth, spans, [answer[0] for answer in answers])
    return still_open(growth, later)


@cython.final
cdef class Answers:
    # What this shard's threads find out about some requests, each in its own place.
    cdef Growth growth
    cdef const int32_t[:, ::1] requests
    cdef double[:, ::1] swings
    cdef uint8_t[::1] walks
    cdef Run[::1] runs
    cdef const int64_t[::1] first_run
    cdef Span[::1] spans

    def __init__(self, Growth growth, requests):
        self.growth, self.requests = growth, requests

    cdef int find(self, Task task) except -1:
        # All shards must choose alike between a walk and a scan, so no job is cut for the threads.
        if self.requests.shape[0]:
            with nogil:
                plan_request_jobs(self.growth, self.request(0), self.requests.shape[0], INT64_MAX)
                self.growth.pool.run(task, <void*>self, self.growth.batch.request_jobs.n)
        return 0

    cdef inline const Request* request(self, int64_t index) noexcept nogil:
        return <const Request*>&self.requests[index, 0]


cdef object screened(Growth growth, requests):
    # Returns the requests that are still open once the shards have added up their swings.
    if len(requests) == 0:
        return requests
    cdef Answers answers = Answers(growth, requests)
    cdef Search search
    cdef Gauge gauge
    cdef int64_t i
    answers.swings, answers.walks = np.empty((len(requests), 2)), np.empty(len(requests), np.uint8)
    answers.find(swings_task)
    cdef double[:, ::1] swings = growth.table.peers.sum(np.asarray(answers.swings))
    for i in range(swings.shape[0]):
        search = search_for(growth, answers.request(i))
        if i == 0 or answers.request(i).node != answers.request(i - 1).node:
            gauge = gauge_for(growth, search.node)
        tighten_by_swing(growth, &search, &gauge, answers.request(i).cell,
                         (<Swing*>&swings[i, 0])[0], answers.walks[i],
                         growth.layout.bounds_of(search.node, search.column))
    return still_open(growth, requests)


cdef int swings_task(void* answers, Py_ssize_t index, int thread) except -1 nogil:
    return own_swings(<Answers>answers, (<Answers>answers).growth, index, thread)


cdef int own_swings(Answers answers, Growth growth, int64_t index, int thread) except -1 nogil:
    cdef const RequestJob* job = growth.batch.request_job(index)
    cdef Scratch* scratch = &growth.scratch[thread]
    cdef const int32_t* cells = cells_of(scratch, job)
    cdef Search search = search_for(growth, job.requests)
    cdef int64_t first = job.requests - answers.request(0)
    cdef Collector collector
    find_rows(growth, scratch, &search, cells, job.n, &collector)
    memset(&answers.walks[first], collector.walks, job.n)
    return measure_swings(growth, scratch, &search, cells, job.n, &collector,
                          <Swing*>&answers.swings[first, 0])


cdef inline float openness(Growth growth, const Request* request) noexcept nogil:
    # Returns the cell's bound over the excess that is needed, or 0 if the cell is no longer open.
    cdef const Node* node = growth.node(request.node)
    cdef Gauge gauge = gauge_for(growth, node)
    cdef float bound = growth.layout.bounds_of(node, request.column)[request.cell]
    cdef float needed = excess_needed(&gauge, node.split.gain)
    return max(bound / needed, 1) if bound >= needed else 0


cdef tuple weigh_requests(Growth growth, const int32_t[:, ::1] requests):
    # Returns each request's openness, and its number of rows over all shards.
    cdef float[::1] how_open = np.empty(requests.shape[0], np.float32)
    cdef int64_t[::1] sizes = np.empty(requests.shape[0], np.int64)
    cdef Search search
    cdef int64_t i
    for i in range(requests.shape[0]):
        search = search_for(growth, <Request*>&requests[i, 0])
        how_open[i] = openness(growth, <Request*>&requests[i, 0])
        sizes[i] = rows_in(&search, requests[i, 2])
    return np.asarray(how_open), np.asarray(sizes)


cdef object still_open(Growth growth, requests):
    return requests[weigh_requests(growth, requests)[0] > 0]


cdef tuple next_requests(Growth growth, requests):
    # Returns the most open requests that fit in memory, and the rest, which those may yet rule out.
    how_open, sizes = weigh_requests(growth, requests)
    order = np.argsort(-how_open, kind="stable")
    fits = np.empty(len(order), bool)
    fits[order] = np.cumsum(sizes[order]) - sizes[order] < growth.options.open_rows
    return requests[fits], requests[~fits]


cdef tuple own_runs(Growth growth, requests):
    # Returns this shard's runs and a span for each request, which has room for a run for each of
    # its rows. A spare run gives the array an address when there are none.
    cdef Answers answers = Answers(growth, requests)
    answers.first_run = first_run = starts_of(weigh_requests(growth, requests)[1])
    answers.runs = runs = growth.batch.messages.take_runs(first_run[len(requests)] + 1)
    answers.spans = spans = np.empty(len(requests), SPAN)
    answers.find(runs_task)
    return runs, spans


cdef int runs_task(void* answers, Py_ssize_t index, int thread) except -1 nogil:
    return list_runs(<Answers>answers, (<Answers>answers).growth, index, thread)


cdef int list_runs(Answers answers, Growth growth, int64_t index, int thread) except -1 nogil:
    cdef const RequestJob* job = growth.batch.request_job(index)
    cdef Scratch* scratch = &growth.scratch[thread]
    cdef const int32_t* cells = cells_of(scratch, job)
    cdef Search search = search_for(growth, job.requests)
    cdef int64_t i, n, first = 0, place = job.requests - answers.request(0)
    cdef int64_t start = answers.first_run[place]
    cdef Collector collector
    cdef const Cell* sums
    find_rows(growth, scratch, &search, cells, job.n, &collector)
    bucket_rows(scratch, &search, cells, job.n, &collector)
    for i in range(job.n):
        n = collect(growth, scratch, &search, &collector, cells[i], first)
        scratch.refine_costs[search.column] += RUN_COST * n
        n = write_runs(growth, &search, collector.entries, n, &answers.runs[start])
        sums = search.sums + cells[i]
        answers.spans[place + i] = Span(job.requests.node, search.column,
                                        first_block_of(growth.table, &search, cells[i]).low,
                                        last_block_of(growth.table, &search, cells[i]).high,
                                        sums[0], minus(sums + 1, sums), start, start + n)
        start += n
        first += rows_in(&search, cells[i])
    return 0


cdef int64_t write_runs(Growth growth, const Search* search, const Entry* entries, int64_t n,
                        Run* runs) noexcept nogil:
    # Sums the sorted rows that share each value, and returns the number of runs.
    cdef int64_t i, last = -1
    for i in range(n):  # The values are read in a loop of their own, so the cache misses overlap.
        runs[i].value = value_at(growth.table.matrix, entries[i].row, search.column)
    for i in range(n):
        if i == 0 or entries[i].value != entries[i - 1].value:
            last += 1
            runs[last].value = runs[i].value
            lanes_store(&runs[last].sums, lanes_zero())
        add_row(&runs[last].sums, pair_in(growth.records.pairs, entries[i].row),
                search.rules.count_bits)
    return last + 1


cdef tuple own_ends(Growth growth):
    # A best split that lies at an edge has no threshold yet. For each such node, this finds the
    # shard's highest value below the edge, and the negative of its lowest value above, so that both
    # merge by a maximum. It returns those, and a flag for each slot that needs them.
    cdef double[:, ::1] ends = np.full((growth.batch.n_searched, 2), -np.inf)
    cdef uint8_t[::1] is_needed = np.zeros(growth.batch.n_searched, np.uint8)
    cdef Node* node
    cdef Search search
    cdef int64_t slot
    with nogil:
        for slot in range(growth.batch.n_searched):
            node = growth.searched_node(slot)
            if node.split.column < 0 or not isnan(node.split.threshold):
                continue
            search = search_of(growth, node, node.split.column, &node.split)
            is_needed[slot] = True
            end_value(growth, growth.scratch, &search, node.split.edge, True, &ends[slot, 0])
            end_value(growth, growth.scratch, &search, next_with_rows(&search, node.split.edge),
                      False, &ends[slot, 1])
            ends[slot, 1] = -ends[slot, 1]
    return np.asarray(ends), np.asarray(is_needed)


cdef void set_thresholds(Growth growth, const uint8_t[::1] is_needed,
                         const double[:, ::1] ends) noexcept:
    cdef int64_t slot
    for slot in range(growth.batch.n_searched):
        if is_needed[slot]:
            growth.searched_node(slot).split.threshold = midpoint(ends[slot, 0], -ends[slot, 1])
