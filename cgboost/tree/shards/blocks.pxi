# On a cluster, gives all shards the same bins, so that their histograms can be added together.
#
# Each shard has already sorted its own rows. The shards pool samples of each column, choose edges
# from those, and cut their orders again at these edges. A block's low and high are then the whole
# table's, and on any one shard its stretch of the order may be empty.

cdef enum:
    SAMPLES_PER_BLOCK = 2


cdef int agree_blocks(SortedTable table) except -1:
    peers, every_column = table.peers, range(table.n_columns)
    lengths = np.array([table.n_sorted(column) for column in every_column], np.int64)
    totals = peers.sum(lengths)
    samples = peers.gather([sample_column(table, column, lengths[column], totals[column])
                            for column in every_column])
    measured = [measure_blocks(table, column, lengths[column],
                               block_edges(table, column, [each[column] for each in samples]))
                for column in every_column]
    counts = peers.sum(np.concatenate([each[0] for each in measured]))
    ranges = peers.max(np.concatenate([each[1] for each in measured]))
    start = 0
    for column in every_column:
        stop = start + len(measured[column][0])
        used = start + np.flatnonzero(counts[start:stop])
        adopt_blocks(table, column, counts[used], ranges[used])
        recode_rows(table, column, lengths[column])
        start = stop
    return 0


cdef inline double sorted_value(SortedTable table, int64_t column, int64_t rank) noexcept nogil:
    return value_at(table.matrix, table.order[table.first_entry[column] + rank] & ROW_BITS, column)


cdef int64_t n_at_most(SortedTable table, int64_t column, int64_t n, double limit) noexcept nogil:
    # Counts the values up to `limit` in a column whose order has length `n`.
    cdef Bisection below = Bisection(0, n)
    while below.n_unknown:
        halve(&below, sorted_value(table, column, midway(&below)) <= limit)
    return below.n_before


cdef object sample_column(SortedTable table, int64_t column, int64_t n, int64_t total):
    # A shard gives evenly spaced values, in proportion to its `n` of the `total`. Each starts at a
    # different phase, so that similar shards do not all give the same quantiles.
    cdef int64_t i, wanted = SAMPLES_PER_BLOCK * table.wanted_blocks[column]
    cdef double phase = (table.peers.rank + 0.5) / table.peers.size
    sample = np.empty(min(ceil_div(wanted * n, max(total, 1)), n))
    cdef double[::1] out = sample
    for i in range(out.shape[0]):
        out[i] = sorted_value(table, column, <int64_t>((i + phase) * n / out.shape[0]))
    return sample


cdef object block_edges(SortedTable table, int64_t column, samples):
    # Returns the greatest value that each block may hold. A value that is chosen twice gets a block
    # to itself, by one more edge just below it. That takes the place of the repeat, so there are at
    # most `wanted` blocks, which is what `plan_blocks` has made room for.
    cdef int64_t edge, wanted = table.wanted_blocks[column]
    if table.n_levels[column]:
        return np.arange(UNSEEN, table.n_levels[column], dtype=np.float64)
    sample = np.sort(np.concatenate(samples))
    ranks = [<int64_t>edge_rank(edge, wanted, len(sample)) for edge in range(1, wanted)]
    edges, repeats = np.unique(sample[ranks] if len(sample) else [], return_counts=True)
    with np.errstate(over="ignore", under="ignore"):
        return np.union1d(edges, np.append(np.nextafter(edges[repeats > 1], -np.inf), np.inf))


cdef tuple measure_blocks(SortedTable table, int64_t column, int64_t n, const double[::1] edges):
    # Returns this shard's count in each block, and its range there. A range is given as
    # (-low, high), so that the shards can merge both ends by a maximum.
    counts, ranges = np.zeros(len(edges), np.int64), np.full((len(edges), 2), -np.inf)
    cdef int64_t[::1] count = counts
    cdef double[:, ::1] ends = ranges
    cdef int64_t i, stop, start = 0
    with nogil:
        for i in range(edges.shape[0]):
            stop = n_at_most(table, column, n, edges[i])
            if stop > start:
                count[i] = stop - start
                ends[i, 0] = -sorted_value(table, column, start)
                ends[i, 1] = sorted_value(table, column, stop - 1)
            start = stop
    return counts, ranges


cdef void adopt_blocks(SortedTable table, int64_t column, const int64_t[::1] counts,
                       const double[:, ::1] ranges) noexcept:
    # For now the blocks get their stretches of the whole table's order, so that every shard finds
    # the same commonest value and pads alike.
    cdef Block* blocks = table.blocks_of(column)
    cdef int64_t i, n = 0
    for i in range(counts.shape[0]):
        blocks[i] = Block(-ranges[i, 0], ranges[i, 1], n, n + counts[i])
        n += counts[i]
    table.n_blocks[column] = counts.shape[0]
    isolate_commonest(table, column, n)
    for i in range(table.n_blocks[column]):
        if blocks[i].start == blocks[i].stop:
            describe_padding(&blocks[i])
        table.is_mixed[table.first_block[column] + i] = blocks[i].low != blocks[i].high


cdef void recode_rows(SortedTable table, int64_t column, int64_t n) noexcept:
    # Gives each block its stretch of this shard's order, and the rows there its code.
    cdef int64_t code, i, first = table.first_entry[column], start = first
    cdef Block* block
    with nogil:
        for code in range(table.n_blocks[column]):
            block = &table.blocks[table.first_block[column] + code]
            block.start, block.stop = start, first + n_at_most(table, column, n, block.high)
            for i in range(block.start, block.stop):
                table.set_code(column, table.order[i] & ROW_BITS, code)
            start = block.stop
