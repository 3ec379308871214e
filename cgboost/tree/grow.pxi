# The grower: sets up the shared state, and runs the phases over batches of nodes.

cdef double DIRECT_SHARE = 0.36  # below this share of columns, subtraction costs more than it saves


cdef class Grower(Growth):
    """Grows one tree at a time on presorted columns, reusing its memory."""

    def __init__(self, Columns columns, settings, weights, Pool pool):
        self.columns, self.settings, self.pool = columns, settings, pool
        self.n_rows, self.n_columns = columns.n_rows, columns.n_columns
        self.all_rows, self.is_shard = columns.all_rows, columns.peers.size > 1
        self.has_categories = np.any(columns.n_levels)
        self.has_weights = weights.values is not None
        self.weights, self.total_weight = weights.values, weights.total
        self.has_whole_weights = weights.are_whole
        self.weight_bits = max(exponent_above(weights.total), <int>MIN_WEIGHT_BITS)
        choices = tuning.get()
        self.task_rows, self.bound_scale = choices.task_rows, choices.bound_scale
        self.open_rows, self.sent_rows = choices.open_rows * columns.peers.size, choices.sent_rows
        self.walk_cost = {"cheaper": 1.5, "walk": 0, "scan": INFINITY}[choices.collect]
        if columns.matrix.is_sparse:  # a scan must search each row for the column
            self.walk_cost /= 16
        self.forced_bytes = -1 if choices.sums_bytes is None else choices.sums_bytes
        if self.is_shard and self.forced_bytes < 0:
            self.forced_bytes = SHARD_SUMS_BYTES
        self.read_settings(settings)
        start_details(self, choices)
        make_scratch(self)
        self.make_row_lists()
        self.make_batch_tables()

    cdef read_settings(self, settings):
        self.rules.min_count = min(settings.min_samples_leaf, self.all_rows)
        self.max_depth = min(self.all_rows if settings.max_depth is None else settings.max_depth,
                             self.all_rows)
        self.max_leaves = min(settings.max_leaf_nodes or 0, self.all_rows)
        self.max_features = settings.max_features
        self.subtracts = self.max_features > DIRECT_SHARE or self.columns.matrix.is_sparse
        self.deck = np.empty(self.n_columns + 1, np.int32)
        self.rules.has_limits = settings.monotone is not None
        self.monotone = (settings.monotone.astype(np.int8) if self.rules.has_limits
                         else np.zeros(self.n_columns, np.int8))
        self.has_groups = settings.interactions is not None
        if self.has_groups:
            bits = np.packbits(settings.interactions, axis=1)
            padded = np.pad(bits, ((0, 0), (0, 8 - bits.shape[1] % 8)))
            self.groups = np.ascontiguousarray(padded).view(np.uint64)
            self.open_groups = np.empty(self.groups.shape[1], np.uint64)

    cdef make_row_lists(self):
        # Each has a spare entry, so that it has an address even on a shard with no rows.
        self.pairs = np.empty(self.n_rows + 1, [("g", "i8"), ("h", "i8")])
        self.rows = np.zeros(self.n_rows + LOOKAHEAD, np.uint32)
        self.left_rows = np.empty(self.n_rows + 1, np.uint32)
        self.right_rows = np.empty(self.n_rows + 1, np.uint32)
        self.labels = np.empty(self.n_rows + 1, np.uint8)
        self.traces = np.zeros(len(self.columns.blocks), [("span", "i8"), ("stamp", "i8")])
        self.tallies = np.zeros((n_row_tasks(self), 8), np.int64)

    cdef make_batch_tables(self):
        cdef int64_t most_leaves = min(self.all_rows // self.rules.min_count,
                                       1LL << min(self.max_depth, 40))
        if self.max_leaves:
            most_leaves = min(most_leaves, self.max_leaves)
        self.max_batch = 1 if self.max_leaves else min(
            ceil_div(most_leaves, 2), ceil_div(1 << 19, self.n_columns), 256)
        self.nodes = <Node*>malloc(2 * most_leaves * sizeof(Node))
        self.families = <Family*>malloc(2 * self.max_batch * sizeof(Family))
        if self.nodes == NULL or self.families == NULL:
            raise MemoryError
        self.frontier = np.empty(most_leaves, np.int32)
        self.listed = np.empty(2 * most_leaves, np.int32)
        self.batch = np.empty(self.max_batch, np.int32)
        self.searched = np.empty(2 * self.max_batch, np.int32)
        self.allowed = np.empty((2 * self.max_batch, self.n_columns), np.uint8)
        self.ceilings = np.empty((2 * self.max_batch, self.n_columns), np.float32)
        self.hints = np.empty((2 * self.max_batch, self.n_columns), np.int32)

    def grow(self, gradient, hessian, bag, uint64_t key):
        """The best tree for the rows in `bag`, or all rows. No hessian means 1 for every row."""
        cdef Cell total
        if len(gradient) != self.n_rows or hessian is not None and len(hessian) != self.n_rows:
            raise ValueError(f"expected a gradient and a hessian for each of {self.n_rows} rows")
        self.gradient, self.hessian, self.bag = gradient, hessian, bag
        self.has_hessian, self.has_bag = hessian is not None, bag is not None
        choose_units(self)
        quantise(self, &total)
        if self.is_shard:
            share_costs(self)
        with nogil:
            start_tree(self, &total, self.bag.shape[0] if self.has_bag else self.n_rows, key)
            while self.n_frontier and has_room(self):
                split_batch(self)
        return export_tree(self)

    def leaves(self):
        """The last tree's leaves, its list of rows, and each leaf's start and stop in that list."""
        table = np.empty((self.n_nodes // 2 + 1, 3), np.int64)
        cdef int64_t[:, ::1] out = table
        cdef int64_t index, n = 0
        cdef const Node* node
        for index in range(self.n_nodes):
            node = &self.nodes[self.listed[index]]
            if node.left < 0:
                out[n, 0], out[n, 1], out[n, 2] = index, node.start, node.stop
                n += 1
        return table[:, 0], np.asarray(self.rows)[: self.nodes[0].stop], table[:, 1:]

    def add_leaf_values(self, values, others, scores):
        """Add its leaf's entry in `values` to the score of each of the last tree's rows, and
        of `others`."""
        self.leaf_values, self.others, self.scores = values, others, scores
        self.has_others = others is not None and len(others) > 0
        with nogil:
            self.pool.run(add_values_task, <void*>self,
                          ceil_div(self.n_rows, score_task_rows(self)))


cdef int start_tree(Growth growth, const Cell* total, int64_t n_rows, uint64_t key) except -1 nogil:
    cdef Node* root
    forget_nodes(growth)
    adapt_details(growth)
    budget_sums(growth)
    root = add_node(growth, total[0], -1, key, -INFINITY, INFINITY)
    root.start, root.stop, root.label = 0, n_rows, ROOT_LABEL
    growth.next_label = ROOT_LABEL + 1
    growth.n_trees += 1
    growth.n_families = growth.n_searched = 0
    if may_split(growth, root):
        add_family(growth, 0, -1, NULL)
    return search_batch(growth)


cdef Node* add_node(Growth growth, Cell total, int parent, uint64_t key, double lower,
                    double upper) noexcept nogil:
    cdef Node* node = &growth.nodes[growth.n_nodes]
    growth.n_nodes += 1
    memset(node, 0, sizeof(Node))
    node.total, node.parent, node.key, node.lower, node.upper = total, parent, key, lower, upper
    node.left = node.slot = node.split.column = -1
    node.score = leaf_score(&growth.rules, node, total.g, total.h)
    if parent >= 0:
        node.depth = growth.nodes[parent].depth + 1
        node.start = node.stop = growth.nodes[parent].start
    return node


cdef inline bint has_room(Growth growth) noexcept nogil:
    return not growth.max_leaves or growth.n_nodes < 2 * growth.max_leaves - 1


cdef inline bint may_split(Growth growth, const Node* node) noexcept nogil:
    return (node.depth < growth.max_depth
            and has_room(growth)
            and node.total.count >= 2 * growth.rules.min_count
            and node.total.h >= 2 * growth.rules.min_hessian
            and (node.total.positive != 0 or node.total.g != 0))


cdef int split_batch(Growth growth) except -1 nogil:
    # Growth by level gives the same tree in any order, so it takes the newest nodes, a few at a
    # time: that caps the sums that must be kept.
    cdef int64_t i, n_parents = batch_size(growth)
    for i in range(n_parents):
        growth.batch[i] = pop_frontier(growth)
        add_children(growth, growth.batch[i])
    partition(growth, n_parents)
    growth.n_families = growth.n_searched = 0
    for i in range(n_parents):
        plan_children(growth, &growth.nodes[growth.batch[i]])
    search_batch(growth)
    for i in range(n_parents):
        drop_sums(growth, &growth.nodes[growth.batch[i]])
    return 0


cdef void add_children(Growth growth, int index) noexcept nogil:
    cdef Node* node = &growth.nodes[index]
    cdef Cell left = node.split.left, right = minus(&node.total, &node.split.left)
    cdef int direction = growth.monotone[node.split.column] * (node.split.threshold < INFINITY)
    # Under a monotone split, the children's descendants stay on their sides of this value.
    cdef double middle = (leaf_value(&growth.rules, node, left.g, left.h) / 2
                          + leaf_value(&growth.rules, node, right.g, right.h) / 2)
    node.left = growth.n_nodes
    add_node(growth, left, index, random_word(node.key, 0),
             middle if direction < 0 else node.lower, middle if direction > 0 else node.upper)
    add_node(growth, right, index, random_word(node.key, 1),
             middle if direction > 0 else node.lower, middle if direction < 0 else node.upper)
    label_children(growth, node)


cdef inline int smaller_child(Growth growth, const Node* node) noexcept nogil:
    return node.left + (2 * node.split.left.count > node.total.count)


cdef inline int larger_child(Growth growth, const Node* node) noexcept nogil:
    return 2 * node.left + 1 - smaller_child(growth, node)


cdef void label_children(Growth growth, const Node* node) noexcept nogil:
    # The larger child inherits the label, so only the smaller one's rows need writing.
    cdef Node* small = &growth.nodes[smaller_child(growth, node)]
    cdef Node* large = &growth.nodes[larger_child(growth, node)]
    if node.label == NO_LABEL or not may_split(growth, large):
        return
    large.label = node.label
    if growth.next_label <= LAST_LABEL and may_split(growth, small):
        small.label = growth.next_label
        growth.next_label += 1


cdef int plan_children(Growth growth, Node* parent) except -1 nogil:
    cdef int small = smaller_child(growth, parent), large = larger_child(growth, parent)
    if parent.sums != NULL and may_split(growth, &growth.nodes[large]):
        return add_family(growth, small, large, parent)
    if may_split(growth, &growth.nodes[large]):
        add_family(growth, large, -1, NULL)
    if may_split(growth, &growth.nodes[small]):
        add_family(growth, small, -1, NULL)
    return 0


cdef int add_family(Growth growth, int small, int large, Node* parent) except -1 nogil:
    cdef Family* family = &growth.families[growth.n_families]
    cdef int detail = detail_for(growth, growth.nodes[small].total.count)
    growth.n_families += 1
    family.small, family.large, family.detail = small, large, detail
    enlist(growth, small, detail, take_sums(growth, detail))
    if large < 0:
        return 0
    family.detail = detail_for(growth, growth.nodes[large].total.count)
    family.parent_sums, family.parent_detail = parent.sums, parent.detail
    if family.detail == parent.detail:  # the subtraction can be done in place
        enlist(growth, large, family.detail, parent.sums)
        parent.sums = NULL
    else:
        enlist(growth, large, family.detail, take_sums(growth, family.detail))
    return 0


cdef void enlist(Growth growth, int index, int detail, Cell* sums) noexcept nogil:
    cdef Node* node = &growth.nodes[index]
    node.detail, node.sums = detail, sums
    if may_split(growth, node):
        node.slot = growth.n_searched
        growth.searched[node.slot] = index
        growth.n_searched += 1
        mark_allowed(growth, node)


cdef int search_batch(Growth growth) except -1 nogil:
    cdef int64_t i
    if growth.n_families == 0:
        return 0
    accumulate(growth)
    choose_splits(growth)
    if growth.is_shard:
        with gil:
            search_shards(growth)
    for i in range(growth.n_families):
        file_node(growth, growth.families[i].small)
        if growth.families[i].large >= 0:
            file_node(growth, growth.families[i].large)
    return 0


cdef void file_node(Growth growth, int index) noexcept nogil:
    # Sums are kept, room permitting, only if the node's children will be searched.
    cdef Node* node = &growth.nodes[index]
    if node.split.column >= 0:
        push_frontier(growth, index)
    if (node.split.column < 0 or node.depth + 1 >= growth.max_depth or not growth.subtracts
            or growth.bytes_in_use > growth.max_bytes_kept):
        drop_sums(growth, node)


# The frontier is a stack for growth by level, and a heap for growth best leaf first.

cdef inline bint is_before(Growth growth, int a, int b) noexcept nogil:
    cdef double gain_a = growth.nodes[a].split.gain, gain_b = growth.nodes[b].split.gain
    return gain_a > gain_b or gain_a == gain_b and a < b


cdef void push_frontier(Growth growth, int index) noexcept nogil:
    cdef int64_t at = growth.n_frontier
    growth.n_frontier += 1
    while growth.max_leaves and at and is_before(growth, index, growth.frontier[(at - 1) // 2]):
        growth.frontier[at] = growth.frontier[(at - 1) // 2]
        at = (at - 1) // 2
    growth.frontier[at] = index


cdef int pop_frontier(Growth growth) noexcept nogil:
    cdef int64_t n = growth.n_frontier - 1, at = 0, child = 1
    cdef int first = growth.frontier[0], last = growth.frontier[n]
    growth.n_frontier = n
    if not growth.max_leaves:
        return last
    while child < n:
        child += child + 1 < n and is_before(growth, growth.frontier[child + 1],
                                             growth.frontier[child])
        if not is_before(growth, growth.frontier[child], last):
            break
        growth.frontier[at] = growth.frontier[child]
        at, child = child, 2 * child + 1
    growth.frontier[at] = last
    return first
