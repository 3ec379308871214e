# Takes a node's dense rows a chunk at a time, with one pass for each group, whose cells stay in
# cache. A pass works in bursts: it turns a few rows' codes into places, then adds the rows there.
# Meanwhile it asks for the next chunk's rows, slowly enough that the adds hide their cache misses.

cdef enum:
    CHUNK = 1024
    SWEEP = 8192  # the chunk of a node that has most of the table's rows


cdef struct Chunk:
    const row_t* rows
    int64_t n
    int64_t ahead, ahead_stop  # the stretch of `rows`, past the chunk, that a pass asks for


cdef void add_dense_rows(Growth growth, Scratch* scratch, Pack* pack, int64_t start, int64_t stop,
                         int detail, Tally* fresh) noexcept nogil:
    # Leaves the pack's cells in the scratch. With `fresh`, the rows are quantised on the way.
    cdef const row_t* rows = &growth.rows[start]
    cdef int64_t n = stop - start
    cdef int i
    if pack.size == 0:
        return
    form_lanes(growth, pack, scratch.pack_cells, detail, n)
    if fresh != NULL or n and is_crowded(growth, n, rows[n - 1] - rows[0]):
        form_groups(growth, pack, GROUP if has_few_cells(pack) else GROUP // 2)
        sweep_rows(growth, pack, rows, n, scratch.row_cells, fresh)
    else:
        form_groups(growth, pack, GROUP)
        pick_rows(growth, pack, rows, n)
    for i in range(pack.n_lanes):
        if is_joint(&pack.lanes[i]):
            spread_joint(growth, pack, &pack.lanes[i], detail)


cdef inline bint is_crowded(Growth growth, int64_t n_rows, int64_t span) noexcept nogil:
    # Whether it is quicker to add zeros for the rows between these than to pick these out.
    return n_rows > span * (0.7 if growth.subtracts else 0.4)


cdef inline bint has_few_cells(const Pack* pack) noexcept nogil:
    # Whether a full group's would stay in the second-level cache.
    return (pack.cells[pack.size - 1] - pack.cells[0]) * GROUP * sizeof(Cell) < pack.size << 17


cdef inline Chunk chunk_for(const Pack* pack, int group, const row_t* rows, int64_t n,
                            int64_t n_left) noexcept nogil:
    cdef int64_t n_next = min(n, n_left - n)
    return Chunk(rows, n, n + n_next * group // pack.n_groups,
                 n + n_next * (group + 1) // pack.n_groups)


cdef void pick_rows(Growth growth, const Pack* pack, const row_t* rows, int64_t n) noexcept nogil:
    cdef int64_t size
    cdef int i
    while n:
        size = min(<int64_t>CHUNK, n)
        for i in range(pack.n_groups):
            pick_group(growth, pack, &pack.groups[i], chunk_for(pack, i, rows, size, n))
        rows, n = rows + size, n - size


cdef void pick_group(Growth growth, const Pack* pack, const Group* group,
                     Chunk chunk) noexcept nogil:
    cdef Cell[BURST] row_cells
    cdef uint32_t[BURST * GROUP] places
    cdef int64_t size, step = ceil_div((chunk.ahead_stop - chunk.ahead) * BURST, chunk.n), start = 0
    while start < chunk.n:
        fetch_ahead(growth, pack, &chunk, step, growth.subtracts)
        size = min(<int64_t>BURST, chunk.n - start)
        if growth.subtracts:
            read_records(growth, group.placer, chunk.rows + start, size, row_cells, places)
        else:
            read_columns(growth, pack, group, chunk.rows + start, size, row_cells, places)
        add_burst(Burst(&row_cells[0], &places[0], GROUP, 1, size, pack), group.width)
        start += size


cdef inline void fetch_ahead(Growth growth, const Pack* pack, Chunk* chunk, int64_t n,
                             bint with_codes) noexcept nogil:
    cdef Strided records = growth.columns.records, pairs = growth.pairs
    cdef int64_t i, first, last, stop = min(chunk.ahead + n, chunk.ahead_stop)
    for i in range(chunk.ahead, stop):
        prefetch(pair_in(pairs, chunk.rows[i]))
    if with_codes and pairs.stride == sizeof(Pair):  # else they share the pair's line
        first = growth.columns.first_bit[pack.columns[0]] // 8
        last = growth.columns.first_bit[pack.columns[pack.size - 1] + 1] // 8
        for i in range(chunk.ahead, stop):
            prefetch(records.first + chunk.rows[i] * records.stride + first)
            prefetch(records.first + chunk.rows[i] * records.stride + last)
    chunk.ahead = stop


cdef inline void read_records(Growth growth, Placer placer, const row_t* rows, int64_t n,
                              Cell* row_cells, uint32_t* places) noexcept nogil:
    cdef Strided records = growth.columns.records, pairs = growth.pairs
    cdef int64_t i, row, count_bits = growth.rules.count_bits
    for i in range(n):
        row = rows[i]
        stage_row(row_cells, i, pair_in(pairs, row), count_bits)
        place_eight(records.first + row * records.stride, &placer, places + GROUP * i)


cdef void read_columns(Growth growth, const Pack* pack, const Group* group, const row_t* rows,
                       int64_t n, Cell* row_cells, uint32_t* places) noexcept nogil:
    # For a sample of the columns, when most of a record would go to waste.
    cdef const code_t* codes
    cdef int64_t i, k
    cdef int32_t words = 1 << pack.word_bits
    cdef Lane lane
    for i in range(n):
        stage_row(row_cells, i, pair_in(growth.pairs, rows[i]), growth.rules.count_bits)
    for k in range(group.width):
        lane = group.lanes[k]
        codes = &growth.columns.codes_by_column[lane.column, 0]
        for i in range(n):
            places[GROUP * i + k] = (codes[rows[i]] >> lane.shift) * words + lane.base


cdef void sweep_rows(Growth growth, const Pack* pack, const row_t* rows, int64_t n,
                     Cell* row_cells, Tally* fresh) noexcept nogil:
    # Takes stretches of the table whole, so that the columns' codes load as vectors.
    cdef Strided pairs = growth.pairs
    cdef int64_t i, size, first, length, count_bits = growth.rules.count_bits
    while n:
        first = rows[0]
        size = first_at_least(rows, min(n, <int64_t>SWEEP), first + SWEEP)
        length = rows[size - 1] + 1 - first
        if fresh != NULL:
            quantise(growth, rows, size, fresh)
        if size < length:
            memset(row_cells, 0, length * sizeof(Cell))
        for i in range(size):
            stage_row(row_cells, rows[i] - first, pair_in(pairs, rows[i]), count_bits)
        for i in range(pack.n_groups):
            sweep_group(growth, pack, &pack.groups[i], chunk_for(pack, i, rows, size, n), row_cells,
                        length)
        rows, n = rows + size, n - size


cdef void sweep_group(Growth growth, const Pack* pack, const Group* group, Chunk chunk,
                      const Cell* row_cells, int64_t length) noexcept nogil:
    cdef uint32_t[GROUP * BURST] places
    cdef int64_t size, step = ceil_div((chunk.ahead_stop - chunk.ahead) * BURST, length), start = 0
    cdef int k
    while start < length:
        fetch_ahead(growth, pack, &chunk, step, False)
        for k in range(group.width):
            place_stretch(growth.columns, group.lanes[k], pack.word_bits, chunk.rows[0] + start,
                          places + k * BURST)
        size = min(<int64_t>BURST, length - start)
        add_burst(Burst(row_cells, &places[0], 1, BURST, size, pack), group.width)
        row_cells += BURST << pack.word_bits >> 2
        start += size


cdef inline void place_stretch(Columns columns, Lane lane, int word_bits, int64_t first,
                               uint32_t* places) noexcept nogil:
    # Always a whole burst; the codes are padded for it.
    cdef const code_t* codes = &columns.codes_by_column[lane.column, first]
    cdef int32_t i, column, mask, up
    prefetch(codes + 4 * BURST)
    if not is_joint(&lane):
        for i in range(BURST):
            places[i] = (<uint32_t>(codes[i] >> lane.shift) << word_bits) + lane.base
        return
    for i in range(BURST):
        places[i] = lane.base
    for column in range(lane.column, lane.stop):
        codes = &columns.codes_by_column[column, first]
        mask = (1 << bits_of(columns, column, column + 1)) - 1
        up = bits_of(columns, lane.column, column) + word_bits
        for i in range(BURST):
            places[i] += (codes[i] & mask) << up
