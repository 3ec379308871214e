# Finds each row's leaf from a block's masks, and adds the leaves' values in the order of the trees.
#
# Leaves are numbered from left to right, and mask j of `reached` has the rows whose leaf is j or
# later. Each split gives one of those: a row reaches its right side's first leaf if it is beyond
# the split altogether, or reaches the split's first leaf and goes right. A mask's spare bits act as
# rows too, so they also come to some leaf.

cdef enum:
    GROUP = 8  # A row's total stays in a register while it gains so many trees.
    BYTE_LEAVES = 256


cdef void add_trees(MaskedForest forest, int64_t output, int64_t n_outputs, Scratch scratch,
                    bint has_gaps, double* totals, int64_t n_rows) noexcept nogil:
    cdef Words[GROUP * 8 * PARTS] room
    cdef uint8_t* leaves = <uint8_t*>room
    cdef (const double*)[GROUP] values
    cdef int64_t tree = output, n_waiting = 0, start, n_leaves, line
    memset(scratch.reached, 255, MASK_BYTES)
    while tree < forest.n_trees:
        start = forest.first_leaves[tree]
        n_leaves = forest.first_leaves[tree + 1] - start
        for line in range((n_leaves + 7) >> 3):
            prefetch(&forest.values[start + 8 * line])
        memset(scratch.reached + MASK_WORDS * n_leaves, 0, MASK_BYTES)
        if has_gaps:
            pass_splits(&forest.splits[start - tree], n_leaves - 1, scratch, True)
        else:
            pass_splits(&forest.splits[start - tree], n_leaves - 1, scratch, False)
        values[n_waiting] = &forest.values[start]
        if n_leaves > BYTE_LEAVES:
            add_waiting(values, leaves, n_waiting, totals, n_rows)
            number_leaves(<Words*>scratch.reached, n_leaves, room, 16)
            add_large(values[n_waiting], leaves, totals, n_rows)
            n_waiting = 0
        else:
            number_leaves(<Words*>scratch.reached, n_leaves, room + n_waiting * 8 * PARTS, 8)
            n_waiting += 1
            if n_waiting == GROUP:
                add_group(values, leaves, GROUP, totals, n_rows)
                n_waiting = 0
        tree += n_outputs
    add_waiting(values, leaves, n_waiting, totals, n_rows)


cdef inline void pass_splits(const Split* splits, int64_t n_splits, Scratch scratch,
                             bint has_gaps) noexcept nogil:
    cdef const uint64_t* masks
    cdef const Words* right
    cdef const Words* gaps
    cdef const Words* first
    cdef const Words* end
    cdef Words* middle
    cdef uint64_t source, leaves
    cdef int64_t k, part
    for k in range(n_splits):
        prefetch(scratch.picks + <uint32_t>splits[k + LOOK_AHEAD].source)
        source, leaves = splits[k].source, splits[k].leaves
        masks = scratch.masks + (source >> 32)
        right = <const Words*>(masks + MASK_WORDS * <size_t>scratch.picks[<uint32_t>source])
        gaps = <const Words*>(masks - (leaves >> 48)) if has_gaps else right
        first = <const Words*>(scratch.reached + <uint16_t>leaves)
        middle = <Words*>(scratch.reached + (<uint32_t>leaves >> 16))
        end = <const Words*>(scratch.reached + <uint16_t>(leaves >> 32))
        for part in range(PARTS):
            middle[part] = end[part] | (first[part] & (right[part] | gaps[part]))


cdef inline void number_leaves(Words* reached, int64_t n_leaves, Words* numbers,
                               int64_t n_bits) noexcept nogil:
    # Writes the low byte of each row's leaf and, if `n_bits` is 16, then the high ones. From leaf
    # j - 1 to leaf j, a Gray code changes only in j's lowest set bit. So that bit of a row's code
    # is the parity of those masks, and each bit of its number is the parity of the code from there.
    cdef Words[16 * PARTS] bits
    cdef Words none, ones, twos, fours
    cdef const Words* eight
    cdef int64_t part, k, bit
    none = reached[n_leaves * PARTS]
    for k in range(PARTS, 8 * PARTS):
        reached[n_leaves * PARTS + k] = none
    for part in range(PARTS):
        ones = twos = fours = none
        for bit in range(3, n_bits):
            bits[bit * PARTS + part] = none
        for k in range((n_leaves + 7) >> 3):
            eight = reached + 8 * k * PARTS + part
            ones = ones ^ (eight[PARTS] ^ eight[3 * PARTS] ^ eight[5 * PARTS] ^ eight[7 * PARTS])
            twos = twos ^ (eight[2 * PARTS] ^ eight[6 * PARTS])
            fours = fours ^ eight[4 * PARTS]
            if k:
                bit = (3 + lowest_bit(k)) * PARTS + part
                bits[bit] = bits[bit] ^ eight[0]
        bits[part], bits[PARTS + part], bits[2 * PARTS + part] = ones, twos, fours
        for bit in reversed(range(n_bits - 1)):
            bits[bit * PARTS + part] = bits[bit * PARTS + part] ^ bits[(bit + 1) * PARTS + part]
    for k in range(n_bits // 8):
        transpose(bits + 8 * k * PARTS, numbers + 8 * k * PARTS)


cdef inline void add_group(const double** values, const uint8_t* leaves, int64_t n_trees,
                           double* totals, int64_t n_rows) noexcept nogil:
    # It takes eight rows at a time, and four of their leaves with each load.
    cdef double[8] sums
    cdef uint32_t[2] fours
    cdef int64_t _eight, tree, row
    for _eight in range(ceil_div(n_rows, 8)):
        for row in range(8):
            sums[row] = totals[row]
        for tree in range(n_trees):
            memcpy(fours, leaves + tree * MASK_BITS, 8)
            for row in range(8):
                sums[row] += values[tree][fours[row // 4] >> 8 * (row % 4) & 255]
        for row in range(8):
            totals[row] = sums[row]
        totals += 8
        leaves += 8


cdef void add_waiting(const double** values, const uint8_t* leaves, int64_t n_trees,
                      double* totals, int64_t n_rows) noexcept nogil:
    cdef int64_t tree
    for tree in range(n_trees):
        add_group(values + tree, leaves + tree * MASK_BITS, 1, totals, n_rows)


cdef void add_large(const double* values, const uint8_t* leaves, double* totals,
                    int64_t n_rows) noexcept nogil:
    cdef int64_t row
    for row in range(n_rows):
        totals[row] += values[leaves[row] + BYTE_LEAVES * leaves[MASK_BITS + row]]
