# Finds each node's best split, looking only where the bound leaves room for one.

cdef int choose_splits(Growth growth) except -1 nogil:
    cdef int64_t i, k, n_shares
    cdef Node* node
    cdef Split* found
    growth.n_jobs = 0
    for i in range(growth.n_searched):
        n_shares = search_shares(growth, &growth.nodes[growth.searched[i]])
        for k in range(n_shares):
            add_job(growth, growth.searched[i], k, n_shares)
    growth.pool.run(search_task, <void*>growth, growth.n_jobs)
    for i in range(growth.n_jobs):
        node, found = &growth.nodes[growth.jobs[i].owner], &growth.jobs[i].best
        if growth.jobs[i].stop == 1:
            continue
        if growth.jobs[i].start == 0 or found.column >= 0 and beats(
                &node.split, found.gain, found.column, found.rank, found.missing_left):
            node.split = found[0]
        if growth.jobs[i].start + 1 == growth.jobs[i].stop:
            if settle(growth, &growth.scratch[0], node) != 0:
                out_of_memory()
    return 0


cdef inline int64_t search_shares(Growth growth, const Node* node) noexcept nogil:
    # A large node's columns are dealt among threads when there are too few nodes to go round.
    if growth.pool.n_threads == 1 or node.total.count * fineness(growth) < growth.task_rows:
        return 1
    return min(ceil_div(2 * growth.pool.n_threads * fineness(growth), growth.n_searched),
               growth.n_columns)


cdef int search_task(void* job, Py_ssize_t index, int thread) noexcept nogil:
    return search_node(<Growth>job, &(<Growth>job).scratch[thread], &(<Growth>job).jobs[index])


cdef inline Search search_of(Growth growth, const Node* node, int column,
                             Split* best) noexcept nogil:
    return Search(&growth.rules, node, sums_of(growth, node, column), best,
                  n_cells_of(growth, node.detail, column), column,
                  growth.shifts[node.detail, column], growth.monotone[column], growth.bound_scale)


cdef int search_node(Growth growth, Scratch* scratch, Job* job) noexcept nogil:
    # Searches every `job.stop`-th column from `job.start`. The likeliest goes first, because
    # the sooner the best is good, the more of the rest it rules out.
    cdef Node* node = &growth.nodes[job.owner]
    cdef Gauge gauge = gauge_for(growth, node)
    cdef int likeliest = likeliest_column(growth, node), column = job.start, failed = 0
    cdef Search search
    cdef Split best
    best.gain, best.column = growth.rules.min_gain, -1
    if likeliest >= 0:
        search = search_of(growth, node, likeliest, &best)
        consider_edge(&search, growth.hints[node.slot, likeliest] & HINT_CELL)
        if likeliest % job.stop == job.start:
            failed |= search_numbers(growth, scratch, &search, &gauge)
    while column < growth.n_columns:
        if growth.allowed[node.slot, column] and column != likeliest:
            if growth.columns.n_levels[column]:
                search = search_of(growth, node, column, &best)
                failed |= search_categories(scratch, &search)
            elif growth.ceilings[node.slot, column] >= excess_needed(&gauge, best.gain):
                search = search_of(growth, node, column, &best)
                failed |= search_numbers(growth, scratch, &search, &gauge)
        column += job.stop
    if job.stop > 1:
        job.best = best
        return failed
    node.split = best
    return failed | settle(growth, scratch, node)


cdef int likeliest_column(Growth growth, const Node* node) noexcept nogil:
    cdef int column, likeliest = -1
    cdef int32_t best_hint = HINT_CELL
    for column in range(growth.n_columns):
        if (growth.allowed[node.slot, column] and not growth.columns.n_levels[column]
                and growth.hints[node.slot, column] > best_hint):
            likeliest, best_hint = column, growth.hints[node.slot, column]
    return likeliest


cdef inline void consider_edge(const Search* search, int cell) noexcept nogil:
    consider(search, &search.sums[cell + 1], cell)


cdef int search_numbers(Growth growth, Scratch* scratch, const Search* search,
                        const Gauge* gauge) noexcept nogil:
    cdef int32_t* cells = scratch.survivors
    cdef const float* bounds = bounds_of(growth, search.node, search.column)
    cdef float needed = excess_needed(gauge, search.best.gain)
    cdef Sieve sieve = sieve_for(search)
    cdef int64_t i, n = 0, n_open = 0
    cdef int32_t cell
    for i in range(0, search.n_cells, 8):
        if any_at_least(bounds + i, needed):
            for cell in range(i, i + 8):  # those past the end have a bound of 0
                cells[n] = cell
                n += bounds[cell] >= needed
    for i in range(n):
        if may_pass(&sieve, &search.sums[cells[i] + 1]):
            consider_edge(search, cells[i])
    if growth.is_shard:  # `search_shards` looks inside the cells
        return 0
    needed = excess_needed(gauge, search.best.gain)
    for i in range(n):
        cells[n_open] = cell = cells[i]
        n_open += (bounds[cell] >= needed and rows_in(search, cell) > 1
                   and not is_pure(growth, search, cell))
    return search_inside(growth, scratch, search, gauge, cells, n_open)


cdef int search_inside(Growth growth, Scratch* scratch, const Search* search, const Gauge* gauge,
                       int32_t* cells, int64_t n_cells) noexcept nogil:
    cdef float* bounds = bounds_of(growth, search.node, search.column)
    cdef Collector collector
    cdef int64_t i, n
    if search.node.label == ROOT_LABEL:
        tighten_by_traces(growth, search, gauge, cells, n_cells, bounds)
        n_cells = keep_open(cells, n_cells, bounds, excess_needed(gauge, search.best.gain))
    if n_cells == 0:
        return 0
    if (find_rows(growth, scratch, search, cells, n_cells, &collector)
            or measure_swings(growth, scratch, search, cells, n_cells, &collector, scratch.swings)):
        return -1
    for i in range(n_cells):
        tighten_by_swing(growth, search, gauge, cells[i], scratch.swings[i], collector.walks,
                         bounds)
    n_cells = keep_open(cells, n_cells, bounds, excess_needed(gauge, search.best.gain))
    if group_rows(scratch, search, cells, n_cells, &collector):
        return -1
    for i in range(n_cells):
        if bounds[cells[i]] >= excess_needed(gauge, search.best.gain):
            n = collect(growth, scratch, search, &collector, cells[i])
            search_cell(growth, search, cells[i], collector.entries, n)
    return 0


cdef int64_t keep_open(int32_t* cells, int64_t n_cells, const float* bounds,
                       float needed) noexcept nogil:
    # With the likeliest first.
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
    cdef int64_t below = best_cut(search, search.sums[cell], entries, n, growth.pairs)
    if below >= 0:
        search.best.threshold = midpoint(
            value_at(growth.columns.matrix, entries[below].row, search.column),
            value_at(growth.columns.matrix, entries[below + 1].row, search.column))


cdef int64_t best_cut(const Search* search, Cell through, const Entry* entries, int64_t n,
                      Strided pairs) noexcept nogil:
    # Tries every cut among the entries. If one is the new best, returns the last entry below it.
    cdef Sieve sieve = sieve_for(search)
    cdef int64_t i, below = -1
    cdef const Pair* pair
    for i in range(n - 1):
        pair = pair_in(pairs, entries[i].row)
        through.g += pair.g
        through.h += pair.h
        through.count += 1
        through.positive += positive_part(pair.g, search.rules.count_bits)
        if (may_pass(&sieve, &through) and entries[i].value != entries[i + 1].value
                and consider(search, &through, -1)):
            below = i
            sieve = sieve_for(search)
    return below


cdef inline double midpoint(double below, double above) noexcept nogil:
    cdef double middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0


cdef int settle(Growth growth, Scratch* scratch, Node* node) noexcept nogil:
    # Works out what the winning split left open: its levels, or the values either side of its edge.
    cdef Search search
    cdef int32_t below = node.split.edge, above
    cdef double low, high
    if node.split.column < 0 or node.split.edge < 0:
        return 0
    search = search_of(growth, node, node.split.column, &node.split)
    if growth.columns.n_levels[search.column]:
        node.sides = list_sides(&search)
        return -1 if node.sides == NULL else 0
    above = next_filled(&search, below)
    if above == search.n_cells:  # every number goes left, and NaN right
        node.split.threshold = INFINITY
        return 0
    if growth.is_shard:  # `search_shards` finds the two values
        return 0
    if (end_value(growth, scratch, &search, below, True, &low) != 0
            or end_value(growth, scratch, &search, above, False, &high) != 0):
        return -1
    node.split.threshold = midpoint(low, high)
    return 0


cdef inline int32_t next_filled(const Search* search, int32_t cell) noexcept nogil:
    cell += 1
    while cell < search.n_cells and rows_in(search, cell) == 0:
        cell += 1
    return cell


cdef int end_value(Growth growth, Scratch* scratch, const Search* search, int32_t cell,
                   bint is_highest, double* value) noexcept nogil:
    # Of the node's rows in the cell; on a cluster, of this shard's.
    cdef Collector collector
    cdef int64_t i
    cdef double found
    if is_pure(growth, search, cell):
        value[0] = first_block_of(growth, search, cell).low
    elif search.node.label != NO_LABEL and growth.walk_bias < INFINITY:
        value[0] = walk_to_end(growth, search, cell, is_highest)
    elif scan_rows(growth, scratch, search, &cell, 1, rows_in(search, cell), &collector) != 0:
        return -1
    else:
        value[0] = -INFINITY if is_highest else INFINITY
        for i in range(collector.n_found):
            found = value_at(growth.columns.matrix, collector.found[i].row, search.column)
            value[0] = max(value[0], found) if is_highest else min(value[0], found)
    return 0
