# On a cluster: recuts each shard's sorted columns into blocks that all the shards share.
# A block's low and high are then the whole table's, and its stretch of the order may be empty.

cdef enum:
    SAMPLES_PER_BLOCK = 2


cdef int agree_blocks(Columns columns) except -1:
    peers, every_column = columns.peers, range(columns.n_columns)
    lengths = np.array([n_sorted(columns, column) for column in every_column], np.int64)
    totals = peers.sum(lengths)
    samples = peers.gather([sample_column(columns, column, lengths[column], totals[column])
                            for column in every_column])
    surveys = [survey_blocks(columns, column, lengths[column],
                             block_edges(columns, column, [each[column] for each in samples]))
               for column in every_column]
    counts = peers.sum(np.concatenate([survey[0] for survey in surveys]))
    ranges = peers.max(np.concatenate([survey[1] for survey in surveys]))
    start = 0
    for column in every_column:
        stop = start + len(surveys[column][0])
        used = start + np.flatnonzero(counts[start:stop])
        adopt_blocks(columns, column, counts[used], ranges[used])
        fill_blocks(columns, column, lengths[column])
        start = stop
    return 0


cdef inline double sorted_value(Columns columns, int64_t column, int64_t rank) noexcept nogil:
    return value_at(columns.matrix, columns.order[columns.first_entry[column] + rank] & ROW_BITS,
                    column)


cdef int64_t n_at_most(Columns columns, int64_t column, int64_t n, double limit) noexcept nogil:
    cdef int64_t low = 0, middle
    while low < n:
        middle = (low + n) // 2
        if sorted_value(columns, column, middle) <= limit:
            low = middle + 1
        else:
            n = middle
    return low


cdef object sample_column(Columns columns, int64_t column, int64_t n, int64_t total):
    # Evenly spaced, and staggered so that like shards do not all give the same quantiles.
    cdef int64_t i, wanted = SAMPLES_PER_BLOCK * columns.wanted_blocks[column]
    cdef double phase = (columns.peers.rank + 0.5) / columns.peers.size
    sample = np.empty(min(ceil_div(wanted * n, max(total, 1)), n))
    cdef double[::1] out = sample
    for i in range(out.shape[0]):
        out[i] = sorted_value(columns, column, <int64_t>((i + phase) * n / out.shape[0]))
    return sample


cdef object block_edges(Columns columns, int64_t column, samples):
    # The most that each block may hold. There are at most `wanted`, as `plan_blocks` allows for:
    # an edge is added only where two others were the same.
    cdef int64_t edge, wanted = columns.wanted_blocks[column]
    if columns.n_levels[column]:
        return np.arange(UNSEEN, columns.n_levels[column], dtype=np.float64)
    sample = np.sort(np.concatenate(samples))
    ranks = [<int64_t>edge_rank(edge, wanted, len(sample)) for edge in range(1, wanted)]
    edges, repeats = np.unique(sample[ranks] if len(sample) else [], return_counts=True)
    with np.errstate(over="ignore", under="ignore"):  # a heavy value gets a block to itself
        return np.union1d(edges, np.append(np.nextafter(edges[repeats > 1], -np.inf), np.inf))


cdef tuple survey_blocks(Columns columns, int64_t column, int64_t n, const double[::1] edges):
    # This shard's count in each block, and its range as (-low, high) so that both merge by max.
    counts, ranges = np.zeros(len(edges), np.int64), np.full((len(edges), 2), -np.inf)
    cdef int64_t[::1] count = counts
    cdef double[:, ::1] ends = ranges
    cdef int64_t i, stop, start = 0
    with nogil:
        for i in range(edges.shape[0]):
            stop = n_at_most(columns, column, n, edges[i])
            if stop > start:
                count[i] = stop - start
                ends[i, 0] = -sorted_value(columns, column, start)
                ends[i, 1] = sorted_value(columns, column, stop - 1)
            start = stop
    return counts, ranges


cdef void adopt_blocks(Columns columns, int64_t column, const int64_t[::1] counts,
                       const double[:, ::1] ranges) noexcept:
    # Their stretches are for now those of the whole table's order, so every shard pads alike.
    cdef Block* blocks = &columns.blocks[columns.first_block[column]]
    cdef int64_t i, n = 0
    for i in range(counts.shape[0]):
        blocks[i] = Block(-ranges[i, 0], ranges[i, 1], n, n + counts[i])
        n += counts[i]
    columns.n_blocks[column] = counts.shape[0]
    isolate_commonest(columns, column, n)
    for i in range(columns.n_blocks[column]):
        if blocks[i].start == blocks[i].stop:  # padding, which never comes first
            blocks[i].low = blocks[i].high = blocks[i - 1].high
        columns.is_mixed[columns.first_block[column] + i] = blocks[i].low != blocks[i].high


cdef void fill_blocks(Columns columns, int64_t column, int64_t n) noexcept:
    cdef int64_t code, i, first = columns.first_entry[column], start = first
    cdef Block* block
    with nogil:
        for code in range(columns.n_blocks[column]):
            block = &columns.blocks[columns.first_block[column] + code]
            block.start, block.stop = start, first + n_at_most(columns, column, n, block.high)
            for i in range(block.start, block.stop):
                set_code(columns, column, columns.order[i] & ROW_BITS, code)
            start = block.stop
