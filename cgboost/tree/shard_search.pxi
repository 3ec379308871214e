# On a cluster: finishes a search that has scored only the edges. Every shard lists the same *open*
# cells, whose bounds reach the best so far, and collects its own rows in them.

cdef enum:
    RUN_COST = 60  # in cycles, roughly, to read one


cdef struct Request:  # a cell of a node. Requests for one node and column are neighbours.
    int32_t node, column, cell


cdef int search_shards(Growth growth) except -1:
    cdef Node* node
    cdef int64_t i
    requests = search_some(growth, screened(growth, list_open_cells(growth)))
    while len(requests):
        requests = search_some(growth, requests)
    for i in range(growth.n_searched):
        node = &growth.nodes[growth.searched[i]]
        if node.sides != NULL and not growth.columns.n_levels[node.split.column]:
            free(node.sides)  # of a split on categories that has since been beaten
            node.sides = NULL
    return 0


cdef object search_some(Growth growth, requests):
    # Returns the requests that are left.
    now, later = next_requests(growth, requests)
    runs, spans = own_runs(growth, now)
    spans = narrowed(growth, runs, spans)
    ends, is_needed = own_ends(growth)
    if len(spans) or is_needed.any():
        answers = growth.columns.peers.gather((runs_within(runs, spans), ends))
        set_thresholds(growth, is_needed, np.max([answer[1] for answer in answers], axis=0))
        search_runs(growth, spans, [answer[0] for answer in answers])
    return still_open(growth, later)


cdef object still_open(Growth growth, requests):
    return requests[weigh_requests(growth, requests)[0] > 0]


cdef object screened(Growth growth, requests):
    # Those that stay open once the shards have added up their swings.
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
            if (find_rows(growth, growth.scratch, &search, &cells[first], n, &collector)
                    or measure_swings(growth, growth.scratch, &search, &cells[first], n, &collector,
                                      <Swing*>&swings[first, 0])):
                out_of_memory()
            memset(&walks[first], collector.walks, n)
            first += n
    swings = growth.columns.peers.sum(np.asarray(swings))
    for i in range(asked.shape[0]):
        search = search_for(growth, <Request*>&asked[i, 0])
        gauge = gauge_for(growth, search.node)
        tighten_by_swing(growth, &search, &gauge, cells[i], (<Swing*>&swings[i, 0])[0], walks[i],
                         bounds_of(growth, search.node, search.column))
    return still_open(growth, requests)


cdef int64_t n_alike(const int32_t[:, ::1] requests, int64_t first) noexcept nogil:
    # How many from `first` are for its node and column.
    cdef int64_t stop = first + 1
    while (stop < requests.shape[0] and requests[stop, 0] == requests[first, 0]
           and requests[stop, 1] == requests[first, 1]):
        stop += 1
    return stop - first


cdef inline Search search_for(Growth growth, const Request* request) noexcept nogil:
    cdef Node* node = &growth.nodes[request.node]
    return search_of(growth, node, request.column, &node.split)


cdef inline float lead_of(Growth growth, const Request* request) noexcept nogil:
    # The cell's bound over what it needs. It is open from 1.
    cdef const Node* node = &growth.nodes[request.node]
    cdef Gauge gauge = gauge_for(growth, node)
    cdef float bound = bounds_of(growth, node, request.column)[request.cell]
    cdef float needed = excess_needed(&gauge, node.split.gain)
    return max(bound / needed, 1) if bound >= needed else 0


cdef object list_open_cells(Growth growth):
    cdef Node* node
    cdef Gauge gauge
    cdef Search search
    cdef float* bounds
    cdef float needed
    cdef int32_t slot, column, cell
    requests = []
    for slot in range(growth.n_searched):
        node = &growth.nodes[growth.searched[slot]]
        gauge = gauge_for(growth, node)
        needed = excess_needed(&gauge, node.split.gain)
        for column in range(growth.n_columns):
            if (not growth.allowed[slot, column] or growth.columns.n_levels[column]
                    or growth.ceilings[slot, column] < needed):
                continue
            search = search_of(growth, node, column, &node.split)
            bounds = bounds_of(growth, node, column)
            for cell in range(search.n_cells):
                if bounds[cell] >= needed:
                    tighten_by_traces(growth, &search, &gauge, &cell, 1, bounds)
                if (bounds[cell] >= needed and rows_in(&search, cell) > 1
                        and not is_pure(growth, &search, cell)):
                    requests += growth.searched[slot], column, cell
    return np.array(requests, np.int32).reshape(-1, 3)


cdef tuple weigh_requests(Growth growth, const int32_t[:, ::1] requests):
    cdef float[::1] leads = np.empty(requests.shape[0], np.float32)
    cdef int64_t[::1] sizes = np.empty(requests.shape[0], np.int64)
    cdef Search search
    cdef int64_t i
    for i in range(requests.shape[0]):
        search = search_for(growth, <Request*>&requests[i, 0])
        leads[i] = lead_of(growth, <Request*>&requests[i, 0])
        sizes[i] = rows_in(&search, requests[i, 2])
    return np.asarray(leads), np.asarray(sizes)


cdef tuple next_requests(Growth growth, requests):
    # The likeliest that fit in memory, and the rest, which those may yet rule out.
    leads, sizes = weigh_requests(growth, requests)
    order = np.argsort(-leads, kind="stable")
    fits = np.empty(len(order), bool)
    fits[order] = np.cumsum(sizes[order]) - sizes[order] < growth.open_rows
    return requests[fits], requests[~fits]


cdef tuple own_runs(Growth growth, requests):
    # This shard's runs, request after request, and a span for each request.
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
    # For some cells of one node and column. Returns the new number of runs.
    cdef Search search = search_for(growth, request)
    cdef Collector collector
    cdef const Cell* sums
    cdef int64_t i, n, passed = 0
    if prepare_cells(growth, growth.scratch, &search, cells, n_cells, &collector) != 0:
        out_of_memory()
    for i in range(n_cells):
        n = collect_own(growth, &search, &collector, cells[i], passed)
        growth.scratch.refine_costs[search.column] += RUN_COST * n
        n = write_runs(growth, search.column, collector.entries, n, runs + n_runs)
        sums = search.sums + cells[i]
        spans[i] = Span(request.node, search.column, first_block_of(growth, &search, cells[i]).low,
                        last_block_of(growth, &search, cells[i]).high, sums[0],
                        minus(sums + 1, sums), n_runs, n_runs + n)
        n_runs += n
        passed += rows_in(&search, cells[i])
    return n_runs


cdef int64_t write_runs(Growth growth, int column, const Entry* entries, int64_t n,
                        Run* runs) noexcept nogil:
    cdef int64_t i, last = -1
    cdef const Pair* pair
    cdef Cell row
    for i in range(n):  # in a loop of its own, so that the cache misses overlap
        runs[i].value = value_at(growth.columns.matrix, entries[i].row, column)
    for i in range(n):
        if i == 0 or entries[i].value != entries[i - 1].value:
            last += 1
            runs[last].value = runs[i].value
            lanes_store(&runs[last].sums, lanes_zero())
        pair = pair_in(growth.pairs, entries[i].row)
        row = Cell(pair.g, pair.h, 1, positive_part(pair.g, growth.rules.count_bits))
        runs[last].sums = plus(&runs[last].sums, &row)
    return last + 1


cdef int64_t collect_own(Growth growth, const Search* search, const Collector* collector,
                         int64_t cell, int64_t passed) noexcept nogil:
    # As `collect`. A scan leaves room for every shard's rows, `passed` of them in earlier cells.
    cdef int64_t n
    if collector.walks:
        return walk_order(growth, search, cell, collector.entries)
    n = growth.scratch.cell_ends[cell] - passed
    sort_rows(growth, search, <row_t*>growth.scratch.rows.data + passed, n, collector.entries)
    return n


cdef tuple own_ends(Growth growth):
    # For each node whose best is an edge between numbers: this shard's highest value below the
    # edge, and the negative of its lowest above. And which nodes those are.
    cdef double[:, ::1] ends = np.full((growth.n_searched, 2), -np.inf)
    cdef uint8_t[::1] is_needed = np.zeros(growth.n_searched, np.uint8)
    cdef Node* node
    cdef Search search
    cdef int64_t slot
    with nogil:
        for slot in range(growth.n_searched):
            node = &growth.nodes[growth.searched[slot]]
            if node.split.column < 0 or node.split.threshold == node.split.threshold:
                continue
            search = search_of(growth, node, node.split.column, &node.split)
            is_needed[slot] = True
            if (end_value(growth, growth.scratch, &search, node.split.edge, True, &ends[slot, 0])
                    or end_value(growth, growth.scratch, &search,
                                 next_filled(&search, node.split.edge), False, &ends[slot, 1])):
                out_of_memory()
            ends[slot, 1] = -ends[slot, 1]
    return np.asarray(ends), np.asarray(is_needed)


cdef void set_thresholds(Growth growth, const uint8_t[::1] is_needed,
                         const double[:, ::1] ends) noexcept:
    cdef int64_t slot
    for slot in range(growth.n_searched):
        if is_needed[slot]:
            growth.nodes[growth.searched[slot]].split.threshold = midpoint(ends[slot, 0],
                                                                           -ends[slot, 1])
