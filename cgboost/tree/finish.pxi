# Turns the grown nodes into a Tree: it orders them breadth first, converts their values from the
# tree's units, and writes the sets of categories.

cdef object export_tree(Growth growth):
    cdef int64_t[::1] weights = node_weights(growth)
    cdef int32_t[::1] listed = growth.nodes.listed
    table = np.zeros(growth.nodes.count, NODE)
    cdef TreeNode[::1] out = table
    cdef int64_t i, n_listed = 1, n_words = 0
    cdef Node* node
    cdef bint left_is_heavier, swaps
    listed[0] = 0
    for i in range(growth.nodes.count):
        node = growth.node(listed[i])
        describe_node(growth.gradients, node, weights[listed[i]], &out[i])
        if node.left < 0:
            continue
        left_is_heavier = weights[node.left] > weights[node.left + 1]
        if not node.split.saw_missing:
            node.split.missing_left = left_is_heavier
        # Whatever is not in a set goes right, so the child with the other levels is put there.
        swaps = (node.sides != NULL
                 and place_other_levels(growth.table, node, left_is_heavier) == LEFT)
        out[i].missing_left = swaps ^ node.split.missing_left
        out[i].left = n_listed
        listed[n_listed] = node.left + swaps
        listed[n_listed + 1] = node.left + 1 - swaps
        n_listed += 2
        if node.sides != NULL:
            # A set has a bit for each of the model's levels, however few of them this table holds.
            out[i].set_start = n_words
            out[i].set_words = ceil_div(growth.table.n_levels[node.split.column], 32)
            n_words += out[i].set_words
    sets = np.zeros(n_words, np.uint32)
    if n_words:
        write_sets(growth, out, sets)
    return Tree(table, sets)


cdef int place_other_levels(SortedTable table, Node* node, bint left_is_heavier) noexcept nogil:
    # Levels that the node never saw go with its UNSEEN rows, or if it has none, with the heavier
    # child. Returns that side. UNSEEN is the lowest value, so it can only be the first block.
    cdef uint8_t* sides = node.sides
    cdef uint8_t side = LEFT if left_is_heavier else RIGHT
    cdef int64_t i, column = node.split.column
    if table.blocks_of(column)[0].low == UNSEEN and sides[1] != ABSENT:
        side = sides[1]
    for i in range(1, table.n_blocks[column] + 1):
        sides[i] = side if sides[i] == ABSENT else sides[i]
    if sides[0] == ABSENT:
        sides[0] = LEFT if node.split.missing_left else RIGHT
    return side


cdef void describe_node(Gradients gradients, const Node* node, int64_t weight,
                        TreeNode* out) noexcept nogil:
    out.weight = (ldexp(weight, gradients.weight_bits - SUM_BITS) if gradients.has_weights
                  else weight)
    out.count = node.total.count
    out.feature = out.left = -1
    if node.left < 0:
        out.value = ldexp(leaf_value(&gradients.rules, node, node.total.g, node.total.h),
                          gradients.h_exponent - gradients.g_exponent)
    else:
        out.feature = node.split.column
        out.threshold = node.split.threshold if node.sides == NULL else 0.0
        # It is computed again because a split on categories has so far held its discounted gain.
        out.gain = ldexp(split_gain(&gradients.rules, node, &node.split.left, 0),
                         gradients.h_exponent - 2 * gradients.g_exponent)


cdef void write_sets(Growth growth, const TreeNode[::1] out, uint32_t[::1] sets) noexcept:
    cdef const Node* node
    cdef const Block* blocks
    cdef int64_t i, code, level
    cdef int side
    for i in range(growth.nodes.count):
        if out[i].set_words == 0:
            continue
        node = growth.node(growth.nodes.listed[i])
        side = LEFT if growth.nodes.listed[out[i].left] == node.left else RIGHT
        blocks = growth.table.blocks_of(node.split.column)
        for code in range(growth.table.n_blocks[node.split.column]):
            if node.sides[code + 1] == side:  # This is never UNSEEN, which was put on the right.
                level = <int64_t>blocks[code].low
                sets[out[i].set_start + (level >> 5)] |= <uint32_t>1 << (level & 31)


cdef object node_weights(Growth growth):
    # Returns each node's count or, with weights, their sum in fixed point, which is exact in any
    # order. A child's number is above its parent's, so going backwards meets the children first.
    weights = np.zeros(growth.nodes.count, np.int64)
    cdef int64_t[::1] sums = weights
    cdef Gradients gradients = growth.gradients
    cdef const row_t* rows = &growth.lists.rows[0]
    cdef double scale = ldexp(1, SUM_BITS - gradients.weight_bits)
    cdef const Node* node
    cdef int64_t index, i
    if not gradients.has_weights:
        for index in range(growth.nodes.count):
            sums[index] = growth.node(index).total.count
        return weights
    with nogil:
        for index in range(growth.nodes.count - 1, -1, -1):
            node = growth.node(index)
            if node.left >= 0:
                sums[index] = sums[node.left] + sums[node.left + 1]
            else:
                for i in range(node.start, node.stop):
                    sums[index] += max(<int64_t>(gradients.weights[rows[i]] * scale), 1)
    return growth.table.peers.sum(weights)
