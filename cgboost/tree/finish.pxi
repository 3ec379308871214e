# Turns the grown nodes into a Tree.

cdef object export_tree(Growth growth):
    cdef int64_t[::1] weights = node_weights(growth)
    table = np.zeros(growth.n_nodes, NODE)
    cdef TreeNode[::1] out = table
    cdef int64_t i, n_listed = 1, n_words = 0
    cdef Node* node
    cdef bint left_is_heavier, swaps
    growth.listed[0] = 0
    for i in range(growth.n_nodes):
        node = &growth.nodes[growth.listed[i]]
        describe_node(growth, node, weights[growth.listed[i]], &out[i])
        if node.left < 0:
            continue
        left_is_heavier = weights[node.left] > weights[node.left + 1]
        if not node.split.saw_missing:
            node.split.missing_left = left_is_heavier
        # Whatever is not in a set goes right, so the child with the other levels is put there.
        swaps = node.sides != NULL and place_other_levels(growth, node, left_is_heavier) == LEFT
        out[i].missing_left = swaps ^ node.split.missing_left
        out[i].left = n_listed
        growth.listed[n_listed] = node.left + swaps
        growth.listed[n_listed + 1] = node.left + 1 - swaps
        n_listed += 2
        if node.sides != NULL:
            # A bit for each of the model's levels, however few of them this table holds.
            out[i].set_start = n_words
            out[i].set_words = ceil_div(growth.columns.n_levels[node.split.column], 32)
            n_words += out[i].set_words
    sets = np.zeros(n_words, np.uint32)
    if n_words:
        write_sets(growth, out, sets)
    return Tree(table, sets)


cdef int place_other_levels(Growth growth, Node* node, bint left_is_heavier) noexcept nogil:
    # Levels that the node never saw go with its UNSEEN rows, or if it has none, with the heavier
    # child. Returns that side. UNSEEN is the lowest value, so it can only be the first block.
    cdef uint8_t* sides = node.sides
    cdef uint8_t side = LEFT if left_is_heavier else RIGHT
    cdef int64_t i, column = node.split.column
    cdef const Block* lowest = &growth.columns.blocks[growth.columns.first_block[column]]
    if lowest.low == UNSEEN and sides[1] != ABSENT:
        side = sides[1]
    for i in range(1, growth.columns.n_blocks[column] + 1):
        sides[i] = side if sides[i] == ABSENT else sides[i]
    if sides[0] == ABSENT:
        sides[0] = LEFT if node.split.missing_left else RIGHT
    return side


cdef void describe_node(Growth growth, const Node* node, int64_t weight,
                        TreeNode* out) noexcept nogil:
    out.weight = ldexp(weight, growth.weight_bits - SUM_BITS) if growth.has_weights else weight
    out.count = node.total.count
    out.feature = out.left = -1
    if node.left < 0:
        out.value = ldexp(leaf_value(&growth.rules, node, node.total.g, node.total.h),
                          growth.h_exponent - growth.g_exponent)
    else:
        out.feature = node.split.column
        out.threshold = node.split.threshold if node.sides == NULL else 0.0
        out.gain = ldexp(split_gain(&growth.rules, node, &node.split.left, 0),
                         growth.h_exponent - 2 * growth.g_exponent)


cdef void write_sets(Growth growth, const TreeNode[::1] out, uint32_t[::1] sets) noexcept:
    cdef const Node* node
    cdef int64_t i, code, level, first
    cdef int side
    for i in range(growth.n_nodes):
        if out[i].set_words == 0:
            continue
        node = &growth.nodes[growth.listed[i]]
        side = LEFT if growth.listed[out[i].left] == node.left else RIGHT
        first = growth.columns.first_block[node.split.column]
        for code in range(growth.columns.n_blocks[node.split.column]):
            if node.sides[code + 1] == side:  # never UNSEEN, which has no bit and goes right
                level = <int64_t>growth.columns.blocks[first + code].low
                sets[out[i].set_start + (level >> 5)] |= <uint32_t>1 << (level & 31)


cdef object node_weights(Growth growth):
    # Counts, or with weights their sums in fixed point.
    weights = np.zeros(growth.n_nodes, np.int64)
    cdef int64_t[::1] view = weights
    cdef double scale = ldexp(1, SUM_BITS - growth.weight_bits)
    cdef const Node* node
    cdef int64_t index, i
    with nogil:
        for index in range(growth.n_nodes - 1, -1, -1):
            node = &growth.nodes[index]
            if not growth.has_weights:
                view[index] = node.total.count
            elif node.left >= 0:
                view[index] = view[node.left] + view[node.left + 1]
            else:
                for i in range(node.start, node.stop):
                    view[index] += max(<int64_t>(growth.weights[growth.rows[i]] * scale), 1)
    return growth.columns.peers.sum(weights) if growth.has_weights else weights
