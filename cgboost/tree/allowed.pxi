# Which columns a node may split on: interaction constraints, then column sampling.

cdef void mark_allowed(Growth growth, const Node* node) noexcept nogil:
    cdef uint8_t* allowed = &growth.allowed[node.slot, 0]
    if growth.has_groups:
        mark_interacting(growth, node, allowed)
    else:
        memset(allowed, 1, growth.n_columns)
    if growth.max_features < 1:
        keep_sample(growth, node.key, allowed)


cdef void mark_interacting(Growth growth, const Node* node, uint8_t* allowed) noexcept nogil:
    # The columns of every group that holds all the columns on the node's path.
    cdef const int64_t* first = &growth.first_group[0]
    cdef const int32_t* groups = &growth.groups[0]
    cdef int32_t* splits_held = &growth.splits_held[0]
    cdef int64_t column, i, depth = node.depth
    memset(splits_held, 0, growth.splits_held.shape[0] * sizeof(int32_t))
    while node.parent >= 0:
        node = &growth.nodes[node.parent]
        for i in range(first[node.split.column], first[node.split.column + 1]):
            splits_held[groups[i]] += 1
    for column in range(growth.n_columns):
        allowed[column] = False
        for i in range(first[column], first[column + 1]):
            if splits_held[groups[i]] == depth:
                allowed[column] = True
                break


cdef void keep_sample(Growth growth, uint64_t key, uint8_t* allowed) noexcept nogil:
    cdef int64_t column, i, pick, n = 0
    for column in range(growth.n_columns):
        growth.deck[n] = column
        n += allowed[column]
    memset(allowed, 0, growth.n_columns)
    for i in range(min(n, max(1, <int64_t>(growth.max_features * n + 0.5)))):
        # Counters 0 and 1 make the children's keys.
        pick = i + (((random_word(key, i + 2) >> 32) * (n - i)) >> 32)
        allowed[growth.deck[pick]] = True
        growth.deck[pick] = growth.deck[i]
