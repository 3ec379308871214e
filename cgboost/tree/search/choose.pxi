# Finds the best split of each node in a batch, once its histogram and bounds are ready.
#
# The search keeps the best split so far, and looks only where a bound leaves room to equal it:
# 1. `search_node` skips each column whose ceiling is too low.
# 2. `search_numbers` scores the edges of a column's open cells, which takes only the histogram.
# 3. `search_inside` screens the cells that are still open, and then lists the rows of those that
#    survive and tries every threshold among them.
# 4. `complete_split` works out the winner's threshold, if it lies at an edge.

cdef int choose_splits(Growth growth) except -1 nogil:
    cdef int64_t slot, i, n_jobs
    cdef SearchJob* job
    growth.batch.searches.n, growth.batch.has_requests = 0, uses_requests(growth)
    for slot in range(growth.batch.n_searched):
        n_jobs = n_search_jobs(growth, growth.searched_node(slot))
        for i in range(n_jobs):
            job = <SearchJob*>add_job(&growth.batch.searches, sizeof(SearchJob))
            job.node, job.first_column, job.step = growth.batch.searched[slot], i, n_jobs
    growth.pool.run(search_task, <void*>growth, growth.batch.searches.n)
    for i in range(growth.batch.searches.n):
        if growth.batch.search(i).step > 1:
            merge_search(growth, growth.scratch, growth.batch.search(i))
    if not growth.batch.has_requests:
        return 0
    list_requests(growth)
    if not growth.table.is_shard:
        return search_requests(growth)
    with gil:
        return search_shards(growth)


cdef inline int64_t n_search_jobs(Growth growth, const Node* node) noexcept nogil:
    # A large node's columns are dealt among threads when there are too few nodes to go round.
    cdef int64_t n_threads = growth.pool.n_threads, factor = growth.thread_factor()
    if (n_threads == 1 or node.total.count * factor < growth.options.task_rows
            or growth.layout.has_only_edges):
        return 1
    cdef int64_t n_jobs = n_threads if growth.batch.has_requests else 2 * n_threads * factor
    return min(ceil_div(n_jobs, growth.batch.n_searched), growth.table.n_columns)


cdef int merge_search(Growth growth, Scratch* scratch, const SearchJob* job) except -1 nogil:
    # Gives the node the job's split, if that is the best yet. A node's jobs must come in order.
    cdef Node* node = growth.node(job.node)
    if job.first_column == 0:
        node.split = job.best
    keep_better(node, &job.best)
    # Shards complete a split now, and mend it if a better one turns up.
    if job.first_column + 1 == job.step and (growth.table.is_shard
                                             or not growth.batch.has_requests):
        complete_split(growth, scratch, node)
    return 0


cdef inline void keep_better(Node* node, const Split* found) noexcept nogil:
    if found.column >= 0 and beats(&node.split, found.gain, found.column, found.rank,
                                   found.missing_left):
        node.split = found[0]


cdef int search_task(void* growth, Py_ssize_t index, int thread) except -1 nogil:
    cdef SearchJob* job = (<Growth>growth).batch.search(index)
    cdef Scratch* scratch = &(<Growth>growth).scratch[thread]
    search_node(<Growth>growth, scratch, job)
    if job.step == 1:  # No other job has this node, so it can be finished on this thread.
        merge_search(<Growth>growth, scratch, job)
    return 0


cdef int search_node(Growth growth, Scratch* scratch, SearchJob* job) except -1 nogil:
    # The sooner the best so far is good, the more of the rest it rules out. So every job starts
    # from the node's most promising edge, and the job that has that column searches it first.
    cdef const Node* node = growth.node(job.node)
    cdef const uint8_t* allowed = &growth.batch.allowed[node.slot, 0]
    cdef const float* ceilings = &growth.batch.ceilings[node.slot, 0]
    cdef Gauge gauge = gauge_for(growth, node)
    cdef int likeliest = likeliest_column(growth, node), column, n_columns = growth.table.n_columns
    cdef Search search
    cdef Split best
    best.gain, best.column = growth.gradients.rules.min_gain, -1
    if likeliest >= 0:
        search = search_of(growth, node, likeliest, &best)
        consider_edge(&search, growth.batch.hints[node.slot, likeliest] & HINT_CELL)
        if likeliest % job.step == job.first_column:
            search_numbers(growth, scratch, &search, &gauge)
    column = next_flag(allowed, 0, n_columns)
    while column < n_columns:
        if column != likeliest and (job.step == 1 or column % job.step == job.first_column):
            if growth.table.n_levels[column]:
                search = search_of(growth, node, column, &best)
                search_categories(scratch, &search)
            elif ceilings[column] >= excess_needed(&gauge, best.gain):
                search = search_of(growth, node, column, &best)
                search_numbers(growth, scratch, &search, &gauge)
        column = next_flag(allowed, column + 1, n_columns)
    job.best = best
    return 0


cdef int likeliest_column(Growth growth, const Node* node) noexcept nogil:
    # Returns the numeric column with the largest hint, or -1 if no edge has any excess.
    cdef const uint8_t* allowed = &growth.batch.allowed[node.slot, 0]
    cdef const int32_t* hints = &growth.batch.hints[node.slot, 0]
    cdef int n_columns = growth.table.n_columns, column = next_flag(allowed, 0, n_columns)
    cdef int likeliest = -1
    cdef int32_t best_hint = HINT_CELL
    while column < n_columns:
        if not growth.table.n_levels[column] and hints[column] > best_hint:
            likeliest, best_hint = column, hints[column]
        column = next_flag(allowed, column + 1, n_columns)
    return likeliest


cdef int search_numbers(Growth growth, Scratch* scratch, const Search* search,
                        const Gauge* gauge) except -1 nogil:
    cdef int32_t* cells = scratch.open_cells
    cdef float* bounds = growth.layout.bounds_of(search.node, search.column)
    cdef float needed = excess_needed(gauge, search.best.gain)
    cdef int64_t i, n = list_open(bounds, search.n_cells, needed, cells), n_open = 0
    cdef Sieve sieve = sieve_for(search)
    cdef int32_t cell
    for i in range(n):
        if may_win(&sieve, &search.sums[cells[i] + 1]):
            consider_edge(search, cells[i])
    if growth.batch.has_requests:
        return 0
    needed = excess_needed(gauge, search.best.gain)
    for i in range(n):
        cells[n_open] = cell = cells[i]
        n_open += bounds[cell] >= needed and has_inner_splits(growth.table, search, cell)
    return search_inside(growth, scratch, search, gauge, cells, n_open, bounds)


cdef inline int64_t list_open(const float* bounds, int64_t n_cells, float needed,
                              int32_t* cells) noexcept nogil:
    # Lists the cells whose bounds reach `needed`. Past the last cell, bounds are 0 and never do.
    cdef int32_t cell, first = 0
    cdef int64_t n = 0
    while first < n_cells:
        if any_at_least(bounds + first, needed):
            for cell in range(first, first + VECTOR_WIDTH):
                cells[n] = cell
                n += bounds[cell] >= needed
        first += VECTOR_WIDTH
    return n


cdef int search_inside(Growth growth, Scratch* scratch, const Search* search, const Gauge* gauge,
                       int32_t* cells, int64_t n_cells, float* bounds) except -1 nogil:
    cdef Collector collector
    cdef int64_t i, n, first = 0
    if search.node.label == ROOT_LABEL:
        tighten_by_traces(growth, search, gauge, cells, n_cells, bounds)
        n_cells = keep_open(cells, n_cells, bounds, excess_needed(gauge, search.best.gain))
    if n_cells == 0:
        return 0
    find_rows(growth, scratch, search, cells, n_cells, &collector)
    measure_swings(growth, scratch, search, cells, n_cells, &collector, scratch.swings)
    for i in range(n_cells):
        tighten_by_swing(growth, search, gauge, cells[i], scratch.swings[i], collector.walks,
                         bounds)
    n_cells = keep_open(cells, n_cells, bounds, excess_needed(gauge, search.best.gain))
    bucket_rows(scratch, search, cells, n_cells, &collector)
    for i in range(n_cells):
        if bounds[cells[i]] >= excess_needed(gauge, search.best.gain):
            n = collect(growth, scratch, search, &collector, cells[i], first)
            search_cell(growth, search, cells[i], collector.entries, n)
        first += rows_in(search, cells[i])
    return 0


cdef int64_t keep_open(int32_t* cells, int64_t n_cells, const float* bounds,
                       float needed) noexcept nogil:
    # Drops the cells that are no longer open, and puts the one with the highest bound first.
    cdef int64_t i, n_open = 0
    cdef int32_t cell
    for i in range(n_cells):
        cell = cells[i]
        if bounds[cell] >= needed:
            cells[n_open] = cell
            if bounds[cell] > bounds[cells[0]]:
                cells[0], cells[n_open] = cell, cells[0]
            n_open += 1
    return n_open


cdef void search_cell(Growth growth, const Search* search, int cell, const Entry* entries,
                      int64_t n) noexcept nogil:
    # Tries every threshold between the cell's rows, which `entries` lists in order.
    cdef Cell through = search.sums[cell]
    cdef Strided pairs = growth.records.pairs
    cdef Sieve sieve = sieve_for(search)
    cdef int64_t i, below = -1
    for i in range(n - 1):
        add_row(&through, pair_in(pairs, entries[i].row), search.rules.count_bits)
        if (may_win(&sieve, &through) and entries[i].value != entries[i + 1].value
                and consider(search, &through, -1)):
            below = i
            sieve = sieve_for(search)
    if below >= 0:  # A walk's entries hold no true values, so those are read from the table.
        search.best.threshold = midpoint(
            value_at(growth.table.matrix, entries[below].row, search.column),
            value_at(growth.table.matrix, entries[below + 1].row, search.column))


cdef int complete_split(Growth growth, Scratch* scratch, Node* node) except -1 nogil:
    # Works out what only the winning split needs: the sides of its levels or, if it lies at an
    # edge, the threshold between the node's nearest values on either side.
    cdef Search search
    cdef int32_t below = node.split.edge, above
    cdef double low, high
    if node.split.column < 0 or node.split.edge < 0:
        return 0
    search = search_of(growth, node, node.split.column, &node.split)
    if growth.table.n_levels[search.column]:
        node.sides = list_sides(&search)
        return 0
    above = next_with_rows(&search, below)
    if above == search.n_cells:  # Every number goes left, and NaN goes right.
        node.split.threshold = INFINITY
    elif not growth.table.is_shard:  # There `search_shards` finds the two values.
        end_value(growth, scratch, &search, below, True, &low)
        end_value(growth, scratch, &search, above, False, &high)
        node.split.threshold = midpoint(low, high)
    return 0


cdef inline int32_t next_with_rows(const Search* search, int32_t cell) noexcept nogil:
    cell += 1
    while cell < search.n_cells and rows_in(search, cell) == 0:
        cell += 1
    return cell
