# Copies trees into the packed layout. Node 0 is a leaf of no tree, where spare lanes wait.

cdef int pack(PackedForest forest, Trees trees) except -1:
    cdef const int32_t[::1] places = choose_slots(forest, trees)
    cdef int64_t tree, n_nodes = 1, n_words = 0
    cdef const TreeView* view
    allocate(forest, trees)
    forest.nodes.forks[0].threshold = UINT64_MAX
    for tree in range(trees.n_trees):
        view = &trees.views[tree]
        forest.roots[tree] = Root(n_nodes, view.depth, view.n_words > 0)
        pack_tree(forest.nodes, view, n_nodes, n_words, &places[0])
        n_nodes += view.n_nodes
        n_words += view.n_words
    forest.n_trees = trees.n_trees
    return 0


cdef inline int32_t slot_of(const TreeNode* node) noexcept:
    return (KINDS * node.feature + CATEGORY * (node.set_words != 0)
            + NAN_LEFT * (node.missing_left != 0))


cdef choose_slots(PackedForest forest, Trees trees):
    # Returns, for each slot, how many used ones come before it.
    counts = np.zeros(KINDS * trees.n_features + 1, np.int32)
    cdef int32_t[::1] follows_used = counts
    cdef int64_t tree, node
    for tree in range(trees.n_trees):
        for node in range(trees.views[tree].n_nodes):
            if trees.views[tree].nodes[node].left >= 0:
                follows_used[slot_of(&trees.views[tree].nodes[node]) + 1] = 1
    places = counts.cumsum(dtype=np.int32)
    forest.slots = np.flatnonzero(counts[1:]).astype(np.int32)
    forest.first_slots = places[::KINDS].copy()
    forest.n_slots = forest.slots.shape[0]
    return places


cdef int allocate(PackedForest forest, Trees trees) except -1:
    cdef Nodes* nodes = &forest.nodes
    cdef int64_t n_nodes = trees.n_nodes + 1
    if max(n_nodes, trees.n_words) >> 32:
        raise MemoryError("a forest must have fewer than 2**32 nodes and words of category sets")
    nodes.forks = <Fork*>calloc(n_nodes, sizeof(Fork))
    nodes.values = <double*>calloc(n_nodes, sizeof(double))
    nodes.set_ranges = <SetRange*>calloc(n_nodes if trees.n_words else 1, sizeof(SetRange))
    nodes.words = <uint32_t*>calloc(trees.n_words + 1, sizeof(uint32_t))
    forest.roots = <Root*>calloc(trees.n_trees + LANES, sizeof(Root))
    if not (nodes.forks and nodes.values and nodes.set_ranges and nodes.words and forest.roots):
        raise MemoryError
    return 0


cdef void pack_tree(Nodes nodes, const TreeView* tree, int64_t root, int64_t first_word,
                    const int32_t* places) noexcept:
    cdef const TreeNode* node
    cdef int64_t index
    if tree.n_words:
        memcpy(nodes.words + first_word, tree.sets, tree.n_words * sizeof(uint32_t))
    for index in range(root, root + tree.n_nodes):
        node = &tree.nodes[index - root]
        nodes.values[index] = node.value
        if node.left < 0:
            nodes.forks[index] = Fork(UINT64_MAX, <uint64_t>index << 32)
            continue
        nodes.forks[index].link = <uint64_t>(root + node.left) << 32 | LANES * places[slot_of(node)]
        # A split on categories keeps the threshold 0. That sends right every key but that of a NaN
        # which goes left, and `step` then turns left those that are in the set.
        if node.set_words:
            nodes.set_ranges[index] = SetRange(first_word + node.set_start, 32 * node.set_words)
        else:
            nodes.forks[index].threshold = key_of(node.threshold, NAN_LEFT)
