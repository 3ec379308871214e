# On a cluster, finishes a search that has so far scored only edges and categories.
#
# All shards have the same sums, so they list the same open cells as requests without a message.
# They screen these together, by adding up their swings. Each then lists its own rows in the cells
# that survive, as runs, and spans.pxi searches those. Requests are rows of an int32 array, and
# those for one node and column are always neighbours.

cdef enum:
    RUN_COST = 60  # Roughly the cycles that it takes to read one row into a run.


cdef struct Request:
    int32_t node, column, cell


cdef int search_shards(Growth growth) except -1:
    cdef Node* node
    cdef int64_t slot
    # One round runs even without requests, since a split at an edge still needs its threshold.
    requests = search_some(growth, screened(growth, list_requests(growth)))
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


cdef object list_requests(Growth growth):
    cdef Node* node
    cdef Gauge gauge
    cdef Search search
    cdef float* bounds
    cdef float needed
    cdef int32_t slot, column, cell
    requests = []
    for slot in range(growth.batch.n_searched):
        node = growth.searched_node(slot)
        gauge = gauge_for(growth, node)
        needed = excess_needed(&gauge, node.split.gain)
        for column in range(growth.table.n_columns):
            if (not growth.batch.allowed[slot, column] or growth.table.n_levels[column]
                    or growth.batch.ceilings[slot, column] < needed):
                continue
            search = search_of(growth, node, column, &node.split)
            bounds = growth.layout.bounds_of(node, column)
            for cell in range(search.n_cells):
                if bounds[cell] >= needed:
                    tighten_by_traces(growth, &search, &gauge, &cell, 1, bounds)
                if bounds[cell] >= needed and has_inner_splits(growth.table, &search, cell):
                    requests += growth.batch.searched[slot], column, cell
    return np.array(requests, np.int32).reshape(-1, 3)


cdef object screened(Growth growth, requests):
    # Returns the requests that are still open once the shards have added up their swings.
    if len(requests) == 0:
        return requests
    cdef const int32_t[:, ::1] asked = requests
    cdef const int32_t[::1] cells = requests[:, 2].copy()
    cdef double[:, ::1] swings = np.empty((len(requests), 2))
    cdef uint8_t[::1] walks = np.empty(len(requests), np.uint8)
    cdef int64_t i, n, first = 0
    cdef Collector collector
    cdef Search search
    cdef Gauge gauge
    with nogil:
        while first < asked.shape[0]:
            n, search = n_alike(asked, first), search_for(growth, <Request*>&asked[first, 0])
            find_rows(growth, growth.scratch, &search, &cells[first], n, &collector)
            measure_swings(growth, growth.scratch, &search, &cells[first], n, &collector,
                           <Swing*>&swings[first, 0])
            memset(&walks[first], collector.walks, n)
            first += n
    swings = growth.table.peers.sum(np.asarray(swings))
    for i in range(asked.shape[0]):
        search = search_for(growth, <Request*>&asked[i, 0])
        gauge = gauge_for(growth, search.node)
        tighten_by_swing(growth, &search, &gauge, cells[i], (<Swing*>&swings[i, 0])[0], walks[i],
                         growth.layout.bounds_of(search.node, search.column))
    return still_open(growth, requests)


cdef int64_t n_alike(const int32_t[:, ::1] requests, int64_t first) noexcept nogil:
    # Counts the requests from `first` on that are for the same node and column.
    cdef int64_t stop = first + 1
    while (stop < requests.shape[0] and requests[stop, 0] == requests[first, 0]
           and requests[stop, 1] == requests[first, 1]):
        stop += 1
    return stop - first


cdef inline Search search_for(Growth growth, const Request* request) noexcept nogil:
    cdef Node* node = growth.node(request.node)
    return search_of(growth, node, request.column, &node.split)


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
    # Returns this shard's runs, request after request, and a span for each request. There are no
    # more runs than rows, and a spare one gives the array an address when there are none.
    cdef const int32_t[:, ::1] asked = requests
    cdef const int32_t[::1] cells = requests[:, 2].copy()
    cdef int64_t n_rows = weigh_requests(growth, requests)[1].sum()
    cdef int64_t stop, n_runs = 0, first = 0, n = len(requests)
    runs, spans = np.empty(n_rows + 1, RUN), np.empty(n, SPAN)
    cdef Run[::1] run_view = runs
    cdef Span[::1] span_view = spans
    with nogil:
        while first < n:
            stop = first + n_alike(asked, first)
            n_runs = list_runs(growth, <Request*>&asked[first, 0], &cells[first], stop - first,
                               &run_view[0], n_runs, &span_view[first])
            first = stop
    return runs, spans


cdef int64_t list_runs(Growth growth, const Request* request, const int32_t* cells, int64_t n_cells,
                       Run* runs, int64_t n_runs, Span* spans) except -1 nogil:
    # Adds the runs and spans of some cells of one node and column. Returns the new number of runs.
    cdef Search search = search_for(growth, request)
    cdef Collector collector
    cdef const Cell* sums
    cdef int64_t i, n, first = 0
    find_rows(growth, growth.scratch, &search, cells, n_cells, &collector)
    bucket_rows(growth.scratch, &search, cells, n_cells, &collector)
    for i in range(n_cells):
        n = collect(growth, growth.scratch, &search, &collector, cells[i], first)
        growth.scratch.refine_costs[search.column] += RUN_COST * n
        n = write_runs(growth, &search, collector.entries, n, runs + n_runs)
        sums = search.sums + cells[i]
        spans[i] = Span(request.node, search.column,
                        first_block_of(growth.table, &search, cells[i]).low,
                        last_block_of(growth.table, &search, cells[i]).high, sums[0],
                        minus(sums + 1, sums), n_runs, n_runs + n)
        n_runs += n
        first += rows_in(&search, cells[i])
    return n_runs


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
