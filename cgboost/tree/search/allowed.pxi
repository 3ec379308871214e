# Chooses the columns that a node may split on: those that interaction constraints allow, and then
# a random sample of those.

cdef void choose_allowed(Growth growth, const Node* node) noexcept nogil:
    cdef uint8_t* allowed = &growth.batch.allowed[node.slot, 0]
    if growth.options.has_groups:
        allow_interacting(growth, node, allowed)
    else:
        memset(allowed, 1, growth.table.n_columns)
    if growth.options.max_features < 1:
        keep_sample(growth, node.key, allowed)
    if growth.table.has_twins:
        drop_twins(growth, allowed)


cdef void drop_twins(Growth growth, uint8_t* allowed) noexcept nogil:
    # Each split on a twin ties with one on the earlier column, which wins. No bound could show that.
    cdef int64_t column, twin
    for column in range(growth.table.n_columns):
        twin = growth.table.twins[column]
        if twin != column and growth.options.monotone[twin] == growth.options.monotone[column]:
            allowed[column] &= not allowed[twin]


cdef void allow_interacting(Growth growth, const Node* node, uint8_t* allowed) noexcept nogil:
    # Allows the columns of every group that holds all the splits on the path to the node.
    cdef const int64_t* first = &growth.options.first_group[0]
    cdef const int32_t* groups = &growth.options.groups[0]
    cdef int32_t* splits_held = &growth.batch.splits_held[0]
    cdef int64_t column, i, depth = node.depth
    memset(splits_held, 0, growth.options.n_groups * sizeof(int32_t))
    while node.parent >= 0:
        node = growth.node(node.parent)
        for i in range(first[node.split.column], first[node.split.column + 1]):
            splits_held[groups[i]] += 1
    for column in range(growth.table.n_columns):
        allowed[column] = False
        for i in range(first[column], first[column + 1]):
            if splits_held[groups[i]] == depth:
                allowed[column] = True
                break


cdef void keep_sample(Growth growth, uint64_t key, uint8_t* allowed) noexcept nogil:
    # Draws without replacement, by the first steps of a Fisher-Yates shuffle.
    cdef int32_t* candidates = &growth.batch.candidates[0]
    cdef int64_t column, i, pick, n = 0
    for column in range(growth.table.n_columns):
        candidates[n] = column  # This is in bounds, since n is never above `column`.
        n += allowed[column]
        allowed[column] = False
    for i in range(min(n, max(1, <int64_t>(growth.options.max_features * n + 0.5)))):
        # Counters 0 and 1 make the children's keys, so the draws start at 2.
        pick = i + (((random_word(key, i + 2) >> 32) * (n - i)) >> 32)
        allowed[candidates[pick]] = True
        candidates[pick] = candidates[i]
