# Copies trees into the masked layout. A split's *kind* is twice its feature, plus 1 for a set.

SPLIT = np.dtype([("source", "u8"), ("leaves", "u8")])
COLUMN = np.dtype(
    [(name, "i8") for name in ("feature", "n_levels", "start", "size", "masks", "chain")])


cdef class Sorting:
    """The splits in order of kind."""

    cdef int64_t[::1] ends  # For each kind: where its next split goes, and at last where they end.
    cdef uint32_t[::1] owners  # Their places in `splits`.
    cdef uint64_t[::1] keys  # Of a threshold, complemented; or for a set, the address of its words.
    cdef int32_t[::1] n_words  # Of a set, negated if NaN goes left.


cdef inline uint64_t key_of(double x) noexcept nogil:
    # Keys sort as the numbers do, and NaN's is below all others.
    return ordered_bits(<uint64_t>double_bits(x)) & (0 - <uint64_t>(x == x))


cdef inline int64_t kind_of(const TreeNode* node) noexcept:
    return 2 * <int64_t>node.feature + (node.set_words != 0)


cdef int pack(MaskedForest forest, Trees trees) except -1:
    cdef int64_t tree, n_splits = (trees.n_nodes - trees.n_trees) // 2
    cdef Sorting sorting = Sorting()
    counts = count_kinds(trees)
    sorting.ends = counts.cumsum() - counts
    sorting.owners = np.empty(n_splits, np.uint32)
    sorting.keys = np.empty(n_splits, np.uint64)
    sorting.n_words = np.empty(n_splits if trees.n_words else 0, np.int32)
    forest.n_trees, forest.n_steps = trees.n_trees, sum(trees.depths)
    forest.splits = np.zeros(n_splits + LOOK_AHEAD, SPLIT)
    forest.values = np.empty(n_splits + trees.n_trees)
    forest.first_leaves = np.zeros(trees.n_trees + 1, np.int64)
    cdef int32_t[:, ::1] room = np.empty((3, 2 * MOST_LEAVES), np.int32)
    for tree in range(trees.n_trees):
        pack_tree(forest, sorting, &trees.views[tree], tree, &room[0, 0], &room[1, 0], &room[2, 0])
    forest.block_cost = n_splits * SPLIT_COST + trees.n_trees * TREE_COST
    forest.chains = np.full(trees.n_features, -1, np.int32)
    return pack_columns(forest, sorting, np.flatnonzero(counts))


cdef count_kinds(Trees trees):
    counts = np.zeros(2 * trees.n_features + 1, np.int64)
    cdef int64_t[::1] after_leaves = counts
    cdef const TreeNode* node
    cdef int64_t tree, index
    for tree in range(trees.n_trees):
        for index in range(trees.views[tree].n_nodes):
            node = &trees.views[tree].nodes[index]
            after_leaves[(kind_of(node) + 1) * (node.left >= 0)] += 1
    return counts[1:]


cdef void pack_tree(MaskedForest forest, Sorting sorting, const TreeView* view, int64_t tree,
                    int32_t* parents, int32_t* sizes, int32_t* firsts) noexcept:
    # `sizes` and `firsts` are each node's number of leaves, and the first of them.
    cdef int64_t start = forest.first_leaves[tree], n_splits = 0, index, k, place
    cdef const TreeNode* node
    cdef Split* split
    for index in range(view.n_nodes):
        parents[n_splits], sizes[index] = index, 1
        n_splits += view.nodes[index].left >= 0
    for k in reversed(range(n_splits)):
        node = &view.nodes[parents[k]]
        sizes[parents[k]] = sizes[node.left] + sizes[node.left + 1]
    firsts[0] = 0
    for k in range(n_splits):
        index = parents[k]
        node, split = &view.nodes[index], &forest.splits[start - tree + k]
        firsts[node.left], firsts[node.left + 1] = firsts[index], firsts[index] + sizes[node.left]
        split.leaves = MASK_WORDS * (
            firsts[index] | <uint64_t>firsts[node.left + 1] << 16
            | <uint64_t>(firsts[index] + sizes[index]) << 32
            | <uint64_t>((node.missing_left | node.set_words) == 0) << 48)
        place = sorting.ends[kind_of(node)]
        sorting.ends[kind_of(node)] += 1
        sorting.owners[place] = start - tree + k
        if node.set_words:
            sorting.keys[place] = <size_t>(view.sets + node.set_start)
            sorting.n_words[place] = -node.set_words if node.missing_left else node.set_words
        else:
            sorting.keys[place] = ~key_of(node.threshold)
    for index in range(view.n_nodes):  # A leaf comes after the splits that share its place.
        forest.values[start + firsts[index]] = view.nodes[index].value
    forest.first_leaves[tree + 1] = start + n_splits + 1
    forest.most_leaves = max(forest.most_leaves, n_splits + 1)


cdef int pack_columns(MaskedForest forest, Sorting sorting, kinds) except -1:
    cdef int64_t index, kind, start = 0, stop, n_cuts = 8, n_sides = 0
    cdef Column* column
    keys = np.asarray(sorting.keys)
    forest.n_columns = len(kinds)
    forest.columns = np.zeros(len(kinds), COLUMN)
    forest.cuts = np.zeros(len(keys) + 8 * len(kinds) + 8, np.uint64)
    for index, kind in enumerate(kinds.tolist()):
        column, stop = &forest.columns[index], sorting.ends[kind]
        column.feature, column.masks = kind // 2, forest.n_mask_words
        if forest.chains[column.feature] < 0:
            forest.chains[column.feature] = index
        column.chain = forest.chains[column.feature]
        if kind % 2:
            column.start, column.size = n_sides, stop - start
            column.n_levels = 32 * int(np.abs(sorting.n_words[start:stop]).max())
            n_sides += ceil_div(column.size, 8) * (column.n_levels + 2)
            forest.n_mask_words += MASK_WORDS * 8 * ceil_div(column.size, 8)
            forest.block_cost += column.size * SET_COST
        else:
            column.start = n_cuts
            column.masks += MASK_WORDS  # The mask of its NaNs comes first.
            pack_cuts(forest, sorting, column, start, keys[start:stop].argsort())
            n_cuts += 8 * ceil_div(column.size + 1, 8)
            forest.n_mask_words += MASK_WORDS * (3 + min(column.size, <int64_t>BLOCK_ROWS))
        start = stop
    forest.block_cost += forest.n_columns * COLUMN_COST
    forest.cuts = np.array(forest.cuts[:n_cuts])
    forest.sides = np.full(n_sides, 255, np.uint8)
    for index, kind in enumerate(kinds.tolist()):
        if kind % 2:
            column = &forest.columns[index]
            pack_sets(forest, sorting, column, sorting.ends[kind] - column.size)
    return 0


cdef int pack_cuts(MaskedForest forest, Sorting sorting, Column* column, int64_t start,
                   const Py_ssize_t[::1] order) except -1:
    cdef uint64_t key, last = 0  # No threshold has this key.
    cdef int64_t k, cut = column.start - 1
    for k in range(order.shape[0]):
        key = ~sorting.keys[start + order[k]]
        cut += key != last
        forest.cuts[cut], last = key + 1, key
        forest.splits[sorting.owners[start + order[k]]].source = cut | <uint64_t>column.masks << 32
    column.size = cut + 1 - column.start
    return 0


cdef void pack_sets(MaskedForest forest, Sorting sorting, const Column* column,
                    int64_t start) noexcept:
    # After the levels come any other value, which goes right, and then NaN.
    cdef const uint32_t* words
    cdef uint8_t* sides
    cdef int64_t k, word, n_words
    cdef uint32_t levels
    for k in range(column.size):
        forest.splits[sorting.owners[start + k]].source = (
            <uint64_t>(column.masks + MASK_WORDS * k) << 32)
        sides = &forest.sides[column.start + k // 8 * (column.n_levels + 2)]
        words = <const uint32_t*><size_t>sorting.keys[start + k]
        n_words = sorting.n_words[start + k]
        sides[column.n_levels + 1] ^= (n_words < 0) << k % 8
        for word in range(max(n_words, -n_words)):
            levels = words[word]
            while levels:
                sides[32 * word + lowest_bit(levels)] ^= 1 << k % 8
                levels &= levels - 1
