# Adds a node's dense rows into the cells of one pack. There are two ways to read the rows:
# - A node with few of the table's rows picks each one out, and reads its record.
# - A node with most of them sweeps whole stretches of the table, reading the codes by column. The
#   rows in between count as zeros.
#
# Either way the rows are taken a chunk at a time, and every pass goes over the chunk in turn. So
# the chunk and one pass's cells stay in the cache. The rows' codes are first turned into
# places, and a pass then adds the rows there in bursts. Between bursts it prefetches some of the
# next chunk, slowly enough that the adds hide the cache misses.

cdef enum:
    CHUNK = 1024  # The rows in a chunk that is picked.
    SWEEP = 8192  # The most rows of the table that a swept chunk covers.


cdef struct Chunk:
    const row_t* rows
    int64_t n
    int64_t ahead, ahead_stop  # The stretch of `rows`, past the chunk, that this pass prefetches.


cdef void add_dense_rows(Growth growth, Scratch* scratch, Pack* pack, int64_t start, int64_t stop,
                         int coarseness, Tally* tally) noexcept nogil:
    # Adds a stretch of the row list, and leaves the pack's cells in the scratch. If there is a
    # tally, the rows have no pairs yet, and are quantised and tallied on the way.
    cdef const row_t* rows = &growth.lists.rows[start]
    cdef int64_t n = stop - start
    cdef int i
    if pack.size == 0:
        return
    form_strands(growth, pack, scratch.pack_cells, coarseness, n)
    if tally != NULL or n and is_crowded(growth, n, rows[n - 1] - rows[0]):
        form_passes(growth.table, pack, PASS_WIDTH if has_few_cells(pack) else PASS_WIDTH // 2)
        plan_mirror(pack, n)
        sweep_rows(growth, pack, rows, n, scratch.row_cells, tally)
    else:
        form_passes(growth.table, pack, PASS_WIDTH)
        plan_mirror(pack, n)
        pick_rows(growth, scratch, pack, rows, n)
    fold_mirror(pack)
    for i in range(pack.n_strands):
        if is_joint(&pack.strands[i]):
            spread_joint(growth, pack, &pack.strands[i], coarseness)


cdef inline bint is_crowded(Growth growth, int64_t n_rows, int64_t extent) noexcept nogil:
    # Whether rows that are spread over `extent` rows of the table are quicker to sweep than pick.
    return n_rows > extent * (0.7 if growth.layout.subtracts else 0.5)


cdef inline bint has_few_cells(const Pack* pack) noexcept nogil:
    # Whether the cells of a pass of full width take under 128 KB, and so stay in the L2 cache.
    cdef int64_t pack_bytes = (pack.cells[pack.size - 1] - pack.cells[0]) * sizeof(Cell)
    return pack_bytes * PASS_WIDTH < pack.size << 17


cdef inline Chunk chunk_for(const Pack* pack, int pass_index, const row_t* rows, int64_t n,
                            int64_t n_left) noexcept nogil:
    # Each pass prefetches an equal share of the next chunk. `n_left` includes this chunk's rows.
    cdef int64_t n_next = min(n, n_left - n)
    return Chunk(rows, n, n + n_next * pass_index // pack.n_passes,
                 n + n_next * (pass_index + 1) // pack.n_passes)


cdef inline void fetch_ahead(Growth growth, const Pack* pack, Chunk* chunk, int64_t n,
                             bint with_records) noexcept nogil:
    cdef Strided records = growth.records.codes, pairs = growth.records.pairs
    cdef int64_t i, first, last, stop = min(chunk.ahead + n, chunk.ahead_stop)
    for i in range(chunk.ahead, stop):
        prefetch(pair_in(pairs, chunk.rows[i]))
    # A record that shares its pair's cache line has just been asked for.
    if with_records and pairs.stride == sizeof(Pair):
        first = growth.table.first_bit[pack.columns[0]] // 8
        last = growth.table.first_bit[pack.columns[pack.size - 1] + 1] // 8
        for i in range(chunk.ahead, stop):
            prefetch(records.first + chunk.rows[i] * records.stride + first)
            prefetch(records.first + chunk.rows[i] * records.stride + last)
    chunk.ahead = stop


cdef void pick_rows(Growth growth, Scratch* scratch, const Pack* pack, const row_t* rows,
                    int64_t n) noexcept nogil:
    cdef int64_t size
    cdef int i
    while n:
        size = min(<int64_t>CHUNK, n)
        stage_chunk(growth, scratch, pack, rows, size)
        for i in range(pack.n_passes):
            pick_pass(growth, pack, scratch.row_cells, scratch.places + i * PASS_WIDTH * CHUNK,
                      pack.passes[i].width, chunk_for(pack, i, rows, size, n))
        rows, n = rows + size, n - size


cdef void stage_chunk(Growth growth, Scratch* scratch, const Pack* pack, const row_t* rows,
                      int64_t n) noexcept nogil:
    # Writes the rows as cells, and finds their places for every pass, reading each row only once.
    cdef int64_t i, size, start = 0, count_bits = growth.gradients.rules.count_bits
    cdef Strided pairs = growth.records.pairs
    cdef Cell* row_cells = scratch.row_cells
    cdef const Pass* one_pass
    cdef uint32_t* places
    cdef int k
    while start < n:
        size = min(<int64_t>BURST, n - start)
        for i in range(start, start + size):
            stage_row(row_cells, i, pair_in(pairs, rows[i]), count_bits)
        for k in range(pack.n_passes):
            one_pass, places = &pack.passes[k], scratch.places + (k * CHUNK + start) * PASS_WIDTH
            if growth.layout.subtracts:
                read_records(growth.records.codes, one_pass.placer, rows + start, size, places)
                finish_places(&one_pass.placer, one_pass.width, places)
            else:
                read_columns(growth.table, pack, one_pass, rows + start, size, places)
        start += size


cdef void pick_pass(Growth growth, const Pack* pack, const Cell* row_cells, const uint32_t* places,
                    int width, Chunk chunk) noexcept nogil:
    cdef int64_t size, step = ceil_div((chunk.ahead_stop - chunk.ahead) * BURST, chunk.n), start = 0
    while start < chunk.n:
        if step:
            fetch_ahead(growth, pack, &chunk, step, growth.layout.subtracts)
        size = min(<int64_t>BURST, chunk.n - start)
        add_burst(Burst(row_cells, places + start * PASS_WIDTH, ROW_STEP, STRAND_STEP, size, pack),
                  width)
        row_cells += BURST << pack.word_bits >> 2  # A burst of half cells takes half the room.
        start += size


cdef inline void read_records(Strided records, Placer placer, const row_t* rows, int64_t n,
                              uint32_t* places) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        place_eight(records.first + rows[i] * records.stride, &placer, places + ROW_STEP * i)


cdef void read_columns(SortedTable table, const Pack* pack, const Pass* one_pass, const row_t* rows,
                       int64_t n, uint32_t* places) noexcept nogil:
    # This is for a small sample of the columns, when most of each record would go to waste.
    # The codes are fetched four columns at a time, and turned into places by vectors.
    cdef const code_t* codes[PASS_WIDTH]
    cdef int32_t[PASS_WIDTH] shifts, bases
    cdef int32_t* own = <int32_t*>places
    cdef int64_t i, k, row, at, first = 0
    cdef int word_bits = pack.word_bits
    cdef const Strand* strand
    for k in range(PASS_WIDTH):
        strand = one_pass.strands + min(k, one_pass.width - 1)
        codes[k] = &table.codes_by_column[strand.column, 0]
        shifts[k], bases[k] = strand.shift, strand.base
    while first < one_pass.width:
        for i in range(n):
            row = rows[i]
            for k in range(4):
                own[ROW_STEP * i + STRAND_STEP * (first + k)] = codes[first + k][row]
        first += 4
    # Whole vectors take in places beyond the pass's width or the last row, which are never used.
    for i in range(BURST if ROW_STEP == 1 else n):
        for k in range(PASS_WIDTH):
            at = ROW_STEP * i + STRAND_STEP * k
            places[at] = (<uint32_t>(own[at] >> shifts[k]) << word_bits) + bases[k]


cdef void sweep_rows(Growth growth, const Pack* pack, const row_t* rows, int64_t n,
                     Cell* row_cells, Tally* tally) noexcept nogil:
    cdef Strided pairs = growth.records.pairs
    cdef int64_t i, size, first, extent, start, stop
    cdef int64_t count_bits = growth.gradients.rules.count_bits
    while n:
        first = rows[0]
        size = first_at_least(rows, min(n, <int64_t>SWEEP), first + SWEEP)
        extent = rows[size - 1] + 1 - first
        if size < extent:
            memset(row_cells, 0, extent * sizeof(int64_t) << pack.word_bits)
        stop = 0
        while stop < size:  # New pairs are staged while they are still in the cache.
            start, stop = stop, min(stop + QUANTISED_ROWS, size)
            if tally != NULL:
                quantise(growth, rows + start, stop - start, tally)
            for i in range(start, stop):
                stage_row(row_cells, rows[i] - first, pair_in(pairs, rows[i]), count_bits)
        for i in range(pack.n_passes):
            sweep_pass(growth, pack, &pack.passes[i], chunk_for(pack, i, rows, size, n),
                       row_cells, extent)
        rows, n = rows + size, n - size


cdef void sweep_pass(Growth growth, const Pack* pack, const Pass* one_pass, Chunk chunk,
                     const Cell* row_cells, int64_t extent) noexcept nogil:
    cdef uint32_t[PASS_WIDTH * BURST] places
    cdef int64_t size, step = ceil_div((chunk.ahead_stop - chunk.ahead) * BURST, extent), start = 0
    cdef int k
    while start < extent:
        fetch_ahead(growth, pack, &chunk, step, False)
        for k in range(one_pass.width):
            place_stretch(growth.table, one_pass.strands[k], pack.word_bits, chunk.rows[0] + start,
                          places + k * BURST)
        size = min(<int64_t>BURST, extent - start)
        add_burst(Burst(row_cells, &places[0], 1, BURST, size, pack), one_pass.width)
        row_cells += BURST << pack.word_bits >> 2  # A burst of half cells takes half the room.
        start += size


cdef inline void place_stretch(SortedTable table, Strand strand, int word_bits, int64_t first,
                               uint32_t* places) noexcept nogil:
    # Finds the places of a whole burst of consecutive rows, so that the loops become vectors. The
    # codes are padded for this, and places past the end of the chunk are never used.
    cdef const code_t* codes = &table.codes_by_column[strand.column, first]
    cdef int32_t i, column, mask, up
    prefetch(codes + 4 * BURST)
    if not is_joint(&strand):
        for i in range(BURST):
            places[i] = (<uint32_t>(codes[i] >> strand.shift) << word_bits) + strand.base
        return
    for i in range(BURST):
        places[i] = strand.base
    for column in range(strand.column, strand.stop):
        codes = &table.codes_by_column[column, first]
        mask = (1 << bits_of(table, column, column + 1)) - 1
        up = bits_of(table, strand.column, column) + word_bits
        for i in range(BURST):
            places[i] += (codes[i] & mask) << up
