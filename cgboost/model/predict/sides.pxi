# Makes a block's masks of the rows that go right. A row has bit `row // 32` of byte `row % 32`.

cdef enum:
    SEARCHES = 8


cdef struct Values:  # One column of a block.
    int64_t n
    double numbers[MASK_BITS]
    uint8_t rows[MASK_BITS]
    bint has_fill  # Whether the first number stands for all the rows that the others do not.


cdef struct Link:  # An entry of a sparse block, in the chain of its column's entries.
    int64_t previous
    int64_t row


cdef int find_sides(MaskedForest forest, Matrix matrix, int64_t first, int64_t n_rows,
                    Scratch scratch) except -1 nogil:
    # Returns whether any number is NaN.
    cdef Link* links = NULL
    cdef Values values
    cdef const Column* column
    cdef int64_t index, row
    cdef bint has_gaps = False
    if matrix.is_sparse:
        links = chain_entries(forest, matrix, first, n_rows, scratch.last_entries)
    values.n, values.has_fill = n_rows, matrix.is_sparse
    for row in range(MASK_BITS):
        values.rows[row] = row
    memset(scratch.picks, 0, forest.cuts.shape[0])
    for index in range(forest.n_columns):
        column = &forest.columns[index]
        if matrix.is_sparse:
            read_chain(matrix, first, column, links, scratch.last_entries[column.chain], &values)
        else:
            for row in range(n_rows):
                values.numbers[row] = value_at(matrix, first + row, column.feature)
        if column.n_levels:
            mask_sets(column, &forest.sides[column.start], &values, scratch.masks + column.masks)
        else:
            has_gaps |= mask_cuts(&forest.cuts[column.start], column.size, &values,
                                  scratch.picks + column.start, scratch.masks + column.masks)
    free(links)
    return has_gaps


cdef Link* chain_entries(MaskedForest forest, Matrix matrix, int64_t first, int64_t n_rows,
                         int64_t* last_entries) except NULL nogil:
    cdef int64_t start = matrix.row_starts[first], row, entry, feature, chain
    cdef Link* links = <Link*>malloc((matrix.row_starts[first + n_rows] - start + 1) * sizeof(Link))
    if links == NULL:
        out_of_memory()
    for chain in range(forest.n_columns):
        last_entries[chain] = -1
    for row in range(n_rows):
        for entry in range(matrix.row_starts[first + row], matrix.row_starts[first + row + 1]):
            feature = matrix.entry_columns[entry]
            chain = forest.chains[feature] if feature < forest.chains.shape[0] else -1
            if chain >= 0:
                links[entry - start].previous, links[entry - start].row = last_entries[chain], row
                last_entries[chain] = entry - start
    return links


cdef inline void read_chain(Matrix matrix, int64_t first, const Column* column, const Link* links,
                            int64_t entry, Values* values) noexcept nogil:
    cdef int64_t start = matrix.row_starts[first], n = 1
    values.numbers[0] = matrix.fills[column.feature]
    while entry >= 0:
        values.numbers[n], values.rows[n] = matrix.entry_values[start + entry], links[entry].row
        entry = links[entry].previous
        n += 1
    values.n = n


cdef inline void flip(uint64_t* mask, uint8_t row) noexcept nogil:
    (<uint8_t*>mask)[row % MASK_BYTES] ^= 1 << row // MASK_BYTES


cdef bint mask_cuts(const uint64_t* cuts, int64_t n_cuts, const Values* values, uint8_t* picks,
                    uint64_t* masks) noexcept nogil:
    # A value's rank is the first cut at which it goes right, and it does at all the later ones. So
    # mask k has the rows of the k lowest ranks that the block holds, and a cut picks among those.
    # NaN goes left here. Returns whether there is one.
    cdef uint64_t[MASK_BITS] keys
    cdef uint32_t[MASK_BITS] ranks
    cdef int64_t i, n = values.n, n_masks
    cdef uint64_t n_gaps = 0
    for i in range(n):
        keys[i] = key_of(values.numbers[i])
        n_gaps += keys[i] == 0
    memset(&keys[n], 0, (SEARCHES - 1) * sizeof(uint64_t))
    rank_keys(cuts, n_cuts, keys, n, ranks)
    for i in range(n):
        picks[ranks[i]] = 1
    n_masks = 1 + add_up(picks, n_cuts + 1)
    memset(masks - MASK_WORDS, 0, (1 + n_masks) * MASK_BYTES)
    for i in range(values.has_fill, n):
        flip(masks + MASK_WORDS * picks[ranks[i]], values.rows[i])
    if n_gaps:
        for i in range(values.has_fill, n):
            if keys[i] == 0:
                flip(masks - MASK_WORDS, values.rows[i])
    if values.has_fill:
        add_other_rows(masks + MASK_WORDS * picks[ranks[0]], values)
        if keys[0] == 0:
            add_other_rows(masks - MASK_WORDS, values)
    accumulate(<Words*>masks, n_masks)
    return n_gaps > 0


cdef inline void rank_keys(const uint64_t* cuts, int64_t n_cuts, const uint64_t* keys, int64_t n,
                           uint32_t* ranks) noexcept nogil:
    # Several binary searches step together, so that their loads overlap.
    cdef uint64_t[SEARCHES] found
    cdef const uint64_t* middles
    cdef uint64_t half, n_open
    cdef int64_t _group, i
    for _group in range(ceil_div(n, SEARCHES)):
        n_open = n_cuts + 1
        for i in range(SEARCHES):
            found[i] = 0
        while n_open > 1:
            half = n_open >> 1
            middles = cuts + half - 1
            for i in range(SEARCHES):
                found[i] += half & (0 - <uint64_t>(keys[i] < middles[found[i]]))
            n_open -= half
        for i in range(SEARCHES):
            ranks[i] = found[i]
        keys += SEARCHES
        ranks += SEARCHES


cdef inline int64_t add_up(uint8_t* flags, int64_t n) noexcept nogil:
    # Turns flags into their running totals, and returns the last. One product adds up the eight
    # bytes of a little-endian word, since no total overflows a byte.
    cdef uint64_t word, total = 0, ones = 0x0101010101010101ULL
    cdef int64_t i
    for i in range(ceil_div(n, 8)):
        memcpy(&word, flags + 8 * i, 8)
        word *= ones
        word, total = word + total * ones, total + (word >> 56)
        memcpy(flags + 8 * i, &word, 8)
    return total


cdef inline void add_other_rows(uint64_t* mask, const Values* values) noexcept nogil:
    cdef int64_t i
    for i in range(MASK_WORDS):
        mask[i] = ~mask[i]
    for i in range(1, values.n):
        flip(mask, values.rows[i])


cdef inline void accumulate(Words* masks, int64_t n_masks) noexcept nogil:
    cdef Words so_far
    cdef int64_t part, k
    for part in range(PARTS):
        so_far = masks[part]
        for k in range(1, n_masks):
            so_far = so_far | masks[k * PARTS + part]
            masks[k * PARTS + part] = so_far


cdef void mask_sets(const Column* column, const uint8_t* sides, const Values* values,
                    uint64_t* masks) noexcept nogil:
    cdef uint32_t[MASK_BITS] levels
    cdef uint32_t other = level_of(values.numbers[0], column.n_levels)
    cdef int64_t i, _group
    for i in range(MASK_BITS):
        levels[i] = other
    for i in range(values.has_fill, values.n):
        levels[values.rows[i]] = level_of(values.numbers[i], column.n_levels)
    for _group in range(ceil_div(column.size, 8)):
        for i in range(MASK_BITS):
            (<uint8_t*>masks)[i] = sides[levels[i]]
        transpose(<Words*>masks, <Words*>masks)
        sides += column.n_levels + 2
        masks += 8 * MASK_WORDS


cdef inline uint32_t level_of(double x, int64_t n_levels) noexcept nogil:
    return <int64_t>x if 0 <= x < n_levels else n_levels + (x != x)


cdef inline void transpose(const Words* source, Words* target) noexcept nogil:
    # Turns a byte for each row into a mask for each of its eight bits, or those back into bytes.
    cdef Words[8] x
    cdef int64_t part, k
    for part in range(PARTS):
        for k in range(8):
            x[k] = source[k * PARTS + part]
        for k in range(4):
            trade_bits(&x[2 * k], &x[2 * k + 1], 1, 0x5555555555555555ULL)
        for k in range(4):
            trade_bits(&x[k + (k & 2)], &x[k + (k & 2) + 2], 2, 0x3333333333333333ULL)
        for k in range(4):
            trade_bits(&x[k], &x[k + 4], 4, 0x0F0F0F0F0F0F0F0FULL)
        for k in range(8):
            target[k * PARTS + part] = x[k]


cdef inline void trade_bits(Words* a, Words* b, int shift, uint64_t low) noexcept nogil:
    cdef Words differences = ((a[0] >> shift) ^ b[0]) & low
    a[0] = a[0] ^ (differences << shift)
    b[0] = b[0] ^ differences
