# Turns a row's values into keys, and steps from node to node with them.

cdef inline uint64_t key_of(double x, int32_t slot) noexcept nogil:
    # A category's key is its code plus one, so that 0 is left for a NaN that goes left.
    cdef uint64_t key = ordered_bits(<uint64_t>double_bits(x))
    cdef uint64_t nan_key = <uint64_t>(slot & NAN_LEFT) - 1
    if slot & CATEGORY:
        key = <uint64_t>(<int64_t>x + 1) if 0 <= x < 4294967296.0 else UINT64_MAX
    return key if x == x else nan_key


cdef inline void fill_keys(PackedForest forest, Matrix matrix, uint64_t* keys,
                           int64_t n_lanes) noexcept nogil:
    # Gives each lane the keys of a sparse row that has no entries.
    cdef int64_t place, lane
    cdef uint64_t key
    for place in range(forest.n_slots):
        key = key_of(matrix.fills[<uint32_t>forest.slots[place] // KINDS], forest.slots[place])
        for lane in range(n_lanes):
            keys[place * n_lanes + lane] = key


cdef inline void read_keys(PackedForest forest, Matrix matrix, int64_t row, uint64_t* keys,
                           int64_t stride) noexcept nogil:
    # A sparse row writes only the keys of its entries, over those that `fill_keys` left.
    cdef int64_t place, entry, feature
    cdef int32_t slot
    if not matrix.is_sparse:
        for place in range(forest.n_slots):
            slot = forest.slots[place]
            keys[place * stride] = key_of(value_at(matrix, row, <uint32_t>slot // KINDS), slot)
        return
    for entry in range(matrix.row_starts[row], matrix.row_starts[row + 1]):
        feature = matrix.entry_columns[entry]
        if feature + 1 < forest.first_slots.shape[0]:
            for place in range(forest.first_slots[feature], forest.first_slots[feature + 1]):
                keys[place * stride] = key_of(matrix.entry_values[entry], forest.slots[place])


cdef inline uint64_t is_in_set(Nodes nodes, uint64_t node, uint64_t key) noexcept nogil:
    # To avoid a branch, a key outside the set reads its first word and ignores it. A split on a
    # number has a set of no bits, so every key is outside.
    cdef SetRange own = nodes.set_ranges[node]
    cdef uint64_t is_inside = key - 1 < own.n_bits
    cdef uint64_t level = (key - 1) & (0 - is_inside)
    return is_inside & (nodes.words[own.first_word + (level >> 5)] >> (level & 31))


cdef inline uint64_t step(Nodes nodes, uint64_t node, const uint64_t* keys, bint is_one_row,
                          bint has_sets) noexcept nogil:
    # The last two arguments are constants at each call, so the tests on them cost nothing.
    cdef uint64_t link = nodes.forks[node].link
    cdef uint64_t key = keys[<uint32_t>link // LANES if is_one_row else <uint32_t>link]
    cdef uint64_t goes_right = key > nodes.forks[node].threshold
    if has_sets:
        goes_right &= ~is_in_set(nodes, node, key)
    return (link >> 32) + goes_right


cdef inline void descend(Nodes nodes, uint64_t* at, int32_t depth, const uint64_t* keys,
                         bint is_one_row, bint has_sets) noexcept nogil:
    # Takes each lane to its leaf, which is at most `depth` steps away.
    cdef int32_t next_look = depth - FIRST_STEPS
    cdef int64_t lane
    cdef uint64_t moving
    while depth > 0:
        for lane in range(LANES):
            at[lane] = step(nodes, at[lane], keys if is_one_row else keys + lane, is_one_row,
                            has_sets)
        depth -= 1
        if depth == next_look:
            next_look, moving = depth - LATER_STEPS, 0
            for lane in range(LANES):
                moving |= (nodes.forks[at[lane]].link >> 32) ^ at[lane]
            if not moving:
                return
