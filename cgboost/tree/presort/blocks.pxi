# Cuts a sorted column into blocks, which are its finest histogram bins. Where the cuts fall changes
# only how long the search takes, and never the model.

cdef enum:
    MIN_PADDED_CELLS = 16  # See `isolate_commonest`.


cdef int plan_blocks(SortedTable table, lengths, n_levels) except -1:
    # Chooses how many blocks to aim for in each column, and makes room for the most that it can
    # get. `lengths` has each column's number of items, over all shards.
    wanted = tuning.get().n_blocks
    if wanted is None and table.matrix.is_sparse:
        wanted = np.maximum(np.sqrt(lengths) * 0.7, 4)
    elif wanted is None:
        root = np.sqrt(table.all_rows)  # On long tables, 4 * root cells would outgrow the cache.
        wanted = max(min(4 * root, 1000 + root), 64)
    if n_levels.max() >= MAX_BLOCKS:
        raise ValueError(f"a column has {n_levels.max()} levels; the most is {MAX_BLOCKS - 1}")
    # A categorical column wants one block more than it has levels, for UNSEEN.
    wanted = np.where(n_levels > 0, n_levels + 1, np.minimum(wanted, MAX_BLOCKS * 3 // 4))
    table.wanted_blocks = wanted = wanted.astype(np.int64)

    # Nothing checks the bounds as blocks are written, so the room must be enough:
    # - At most `filled` blocks have items. Each has at least one. And either every value has its
    #   own block, which needs there to be at most `wanted` values, or each block but the last uses
    #   up at least one of the `wanted - 1` planned edges.
    # - A sparse column's fill adds a block, and may cut another in two.
    # - `isolate_commonest` pads a dense numeric column by less than 2/15, and so less than 1/7.
    # - One more lets a column that has no blocks still have the address of a first one.
    # Since 3/4 * 8/7 is below 1, a padded column also stays within MAX_BLOCKS.
    filled = np.minimum(wanted, lengths)
    table.first_block = starts_of(filled + 2 + filled // 7 + 1)
    capacity = table.first_block[table.n_columns]
    fields = [("low", "f8"), ("high", "f8"), ("start", "i8"), ("stop", "i8")]
    table.blocks = np.zeros(capacity, fields)
    table.is_mixed = np.zeros(capacity + OVERREAD, np.int32)
    table.n_blocks = np.zeros(table.n_columns, np.int64)
    table.fill_code = np.full(table.n_columns, MISSING, np.int64)
    return 0


cdef inline double edge_rank(int64_t edge, int64_t n_blocks, int64_t n) noexcept nogil:
    # Where among `n` sorted items a planned edge falls. Blocks shrink towards both ends, where a
    # few rows change the gain most.
    return n * (1 - cos(3.141592653589793 * edge / n_blocks)) / 2 if edge < n_blocks else INFINITY


cdef void cut_blocks(SortedTable table, int64_t column, int64_t n) noexcept nogil:
    # Ends a block after each value that passes a planned edge. If there are few enough values, each
    # gets a block.
    cdef int64_t first = table.first_entry[column], wanted = table.wanted_blocks[column]
    cdef const row_t* order = &table.order[first]
    cdef int64_t i, start = 0, stop, n_passed, edge = 1, n_values = 0
    cdef int64_t fill_rank = rank_of_fill(table, column, n)
    cdef double next_edge = edge_rank(edge, wanted, n)
    for i in range(n):
        n_values += starts_value(order[i])
    while start < n:
        if n_values > wanted and start != fill_rank:  # No value before the next edge's ends a block.
            stop = <int64_t>min(next_edge, fill_rank if fill_rank > start else n) - 1
            while stop > start and not starts_value(order[stop]):
                stop -= 1
            start = max(start, stop)
        if start == fill_rank:
            add_fill_block(table, column, first + start)
        stop = start + 1
        while stop < n and not starts_value(order[stop]):
            stop += 1
        n_passed = 0
        while next_edge <= stop:
            n_passed += 1
            edge += 1
            next_edge = edge_rank(edge, wanted, n)
        if n_passed > 1:  # A value this common gets a block to itself.
            close_block(table, column, first + start)
        if n_passed or n_values <= wanted or stop == n:
            close_block(table, column, first + stop)
        start = stop
    if fill_rank == n:
        add_fill_block(table, column, first + n)


cdef int64_t rank_of_fill(SortedTable table, int64_t column, int64_t n) noexcept nogil:
    # Returns how many items are below the fill, or -1 if there is no fill or it is NaN.
    cdef const row_t* order = &table.order[table.first_entry[column]]
    cdef int64_t rank = 0
    if not table.matrix.is_sparse or isnan(table.matrix.fills[column]):
        return -1
    while rank < n and (table.item_value(column, order[rank] & ROW_BITS)
                        < table.matrix.fills[column]):
        rank += 1
    return rank


cdef void close_block(SortedTable table, int64_t column, int64_t stop,
                      bint may_be_empty=False) noexcept nogil:
    cdef Block* block = &table.blocks[table.first_block[column] + table.n_blocks[column]]
    cdef int64_t start = (block - 1).stop if table.n_blocks[column] else table.first_entry[column]
    if stop > start or may_be_empty:
        block[0] = Block(0.0, 0.0, start, stop)
        table.n_blocks[column] += 1


cdef void add_fill_block(SortedTable table, int64_t column, int64_t position) noexcept nogil:
    # The absent entries are not in the order, so their block has an empty stretch of it.
    close_block(table, column, position)
    table.fill_code[column] = table.n_blocks[column]
    close_block(table, column, position, True)


cdef void isolate_commonest(SortedTable table, int64_t column, int64_t n) noexcept nogil:
    # A value that fills much of a column, often 0, would drag all its rows into refinement if it
    # shared a cell with other values. So its block is aligned and padded with empty blocks, to a
    # `width` that gives it a cell to itself at every shift that leaves MIN_PADDED_CELLS cells.
    #
    # The loop keeps 15 * width <= n_blocks, unless the width is 1 and nothing is added. Fewer than
    # 2 * width blocks are added, which is the 2/15 that `plan_blocks` allows for.
    cdef Block* blocks = table.blocks_of(column)
    cdef int64_t i, heaviest = 0, n_blocks = table.n_blocks[column], before, width = 1
    cdef Block heavy
    for i in range(n_blocks):
        if blocks[i].stop - blocks[i].start > blocks[heaviest].stop - blocks[heaviest].start:
            heaviest = i
    heavy = blocks[heaviest]
    while 2 * width * (MIN_PADDED_CELLS - 1) <= n_blocks:
        width *= 2
    if table.matrix.is_sparse or table.n_levels[column] or 8 * (heavy.stop - heavy.start) < n:
        return
    before = -heaviest & (width - 1)
    memmove(blocks + heaviest + before + width, blocks + heaviest + 1,
            max(n_blocks - heaviest - 1, 0) * sizeof(Block))
    for i in range(heaviest, heaviest + before):
        blocks[i] = Block(0.0, 0.0, heavy.start, heavy.start)
    blocks[heaviest + before] = heavy
    for i in range(heaviest + before + 1, heaviest + before + width):
        blocks[i] = Block(0.0, 0.0, heavy.stop, heavy.stop)
    table.n_blocks[column] += before + width - 1


cdef inline void describe_padding(Block* block) noexcept nogil:
    # Padding repeats the last value before it, so that the blocks stay sorted. It is never a
    # column's first block, since block 0 needs no aligning.
    block.low = block.high = (block - 1).high


cdef void describe_blocks(SortedTable table, int64_t column) noexcept nogil:
    # Notes each block's range and gives its items their code. In a sparse column's order, it also
    # replaces each item's number by its row.
    cdef int64_t code, i, item, first = table.first_entry[column]
    cdef Block* block
    for code in range(table.n_blocks[column]):
        block = &table.blocks[table.first_block[column] + code]
        if block.start == block.stop:
            if table.matrix.is_sparse:
                block.low = block.high = table.matrix.fills[column]
            else:
                describe_padding(block)
            continue
        block.low = table.item_value(column, table.order[block.start] & ROW_BITS)
        block.high = table.item_value(column, table.order[block.stop - 1] & ROW_BITS)
        table.is_mixed[table.first_block[column] + code] = block.low != block.high
        for i in range(block.start, block.stop):
            item = table.order[i] & ROW_BITS
            table.set_code(column, item, code)
            if table.matrix.is_sparse:
                table.order[i] = (table.order[i] ^ item) | table.entry_rows[first + item]
