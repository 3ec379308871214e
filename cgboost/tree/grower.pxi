# What Python sees: sets up the shared state, and grows one tree a call.

cdef double DIRECT_SHARE = 0.36  # below this share of columns, subtraction costs more than it saves


cdef class Grower(Growth):
    """Grows one tree at a time on presorted columns, reusing its memory."""

    def __init__(self, Columns columns, settings, weights, Pool pool):
        self.node_counter, self.label_counter = &self.n_nodes, &self.n_labels
        self.prepare(columns, settings, pool)
        self.read_weights(weights)
        start_details(self, tuning.get())
        make_scratch(self)
        self.make_row_lists()
        # A tree has one node fewer than twice its leaves.
        self.nodes = <Node*>malloc(2 * self.most_leaves() * sizeof(Node))
        if self.nodes == NULL:
            raise MemoryError
        self.listed = np.empty(2 * self.most_leaves(), np.int32)
        if pool.n_threads > 1 and not self.max_leaves and not self.is_shard:
            self.make_branches()

    cdef prepare(self, Columns columns, settings, Pool pool):
        # All that a branch has of its own.
        self.columns, self.settings, self.pool = columns, settings, pool
        self.n_rows, self.n_columns, self.pairs = columns.n_rows, columns.n_columns, columns.pairs
        self.all_rows, self.is_shard = columns.all_rows, columns.peers.size > 1
        self.read_tuning(tuning.get())
        self.read_settings(settings)
        self.make_batch_tables()

    cdef make_branches(self):
        cdef Grower branch
        self.branches = <void**>malloc(self.pool.n_threads * sizeof(void*))
        if self.branches == NULL:
            raise MemoryError
        self.waiting = np.empty(self.most_leaves(), np.int32)
        self.branch_owners = [Grower.__new__(Grower) for _ in range(self.pool.n_threads)]
        for thread, branch in enumerate(self.branch_owners):
            self.branches[thread] = <void*>branch
            branch.prepare(self.columns, self.settings, Pool(1, is_inner=True))
            branch.node_counter, branch.label_counter = &self.n_nodes, &self.n_labels
            branch.nodes, branch.marks, branch.mark_shift = self.nodes, self.marks, self.mark_shift
            branch.rows, branch.staying, branch.leaving = self.rows, self.staying, self.leaving
            branch.n_details, branch.shifts = self.n_details, self.shifts
            branch.offsets = self.offsets
            branch.scratch, branch.stride = &self.scratch[thread], self.stride
            branch.all_mixed, branch.traces = self.all_mixed, self.traces

    cdef read_weights(self, weights):
        self.has_weights = weights.values is not None
        self.weights, self.total_weight = weights.values, weights.total
        self.has_whole_weights = weights.are_whole
        self.weight_bits = max(exponent_above(weights.total), <int>MIN_WEIGHT_BITS)
        heaviest = np.max(weights.values, initial=0.0) if self.has_weights else 1.0
        self.mark_shift = mark_shift_for(self.weight_bits, heaviest)

    cdef read_tuning(self, choices):
        self.task_rows, self.bound_scale = choices.task_rows, choices.bound_scale
        self.open_rows = choices.open_rows * self.columns.peers.size
        self.sent_rows = choices.sent_rows
        self.walk_bias = {"cheaper": 1, "walk": 0, "scan": INFINITY}[choices.collect]
        if self.columns.matrix.is_sparse:  # a scan must search each row for the column
            self.walk_bias /= 16
        self.forced_bytes = -1 if choices.sums_bytes is None else choices.sums_bytes
        if self.is_shard and self.forced_bytes < 0:
            self.forced_bytes = SHARD_SUMS_BYTES

    cdef read_settings(self, settings):
        self.has_categories = np.any(self.columns.n_levels)
        self.rules.min_count = min(settings.min_samples_leaf, self.all_rows)
        self.max_depth = min(self.all_rows if settings.max_depth is None else settings.max_depth,
                             self.all_rows)
        self.max_leaves = min(settings.max_leaf_nodes or 0, self.all_rows)
        self.max_features = settings.max_features
        self.subtracts = self.max_features > DIRECT_SHARE or self.columns.matrix.is_sparse
        # `keep_sample` writes each column before it knows whether to keep it.
        self.deck = np.empty(self.n_columns + 1, np.int32)
        self.rules.has_limits = settings.monotone is not None
        self.monotone = (settings.monotone.astype(np.int8) if self.rules.has_limits
                         else np.zeros(self.n_columns, np.int8))
        self.has_groups = settings.interactions is not None
        if self.has_groups:
            self.first_group = starts_of(settings.interactions.counts)
            self.groups = settings.interactions.groups
            self.splits_held = np.empty(settings.interactions.groups.max() + 1, np.int32)

    cdef make_row_lists(self):
        # Each has a spare entry, so that it has an address even on a shard with no rows.
        self.rows = np.empty(self.n_rows + 1, np.uint32)
        self.staying = np.empty(self.n_rows + 1, np.uint32)
        self.leaving = np.empty(self.n_rows + 1, np.uint32)
        self.marks = np.empty(self.n_rows + 1, [("label", "u1"), ("g", "i1")])
        self.traces = np.zeros(len(self.columns.blocks), [("span", "f8"), ("stamp", "i8")])
        self.largest = np.zeros((n_row_tasks(self), 2), np.int64)

    cdef int64_t most_leaves(self) noexcept:
        return min(self.all_rows // self.rules.min_count, 1LL << min(self.max_depth, 40),
                   self.max_leaves or self.all_rows)

    cdef make_batch_tables(self):
        # Batches are for sharing out work or messages. Alone, depth first is kinder to the cache.
        self.max_batch = 1
        if not self.max_leaves and (self.pool.n_threads > 1 or self.is_shard):
            self.max_batch = min(ceil_div(self.most_leaves(), 2), ceil_div(1 << 19, self.n_columns),
                                 256)
        # Each node of a batch has two children, and each child may be a family of its own.
        self.families = <Family*>malloc(2 * self.max_batch * sizeof(Family))
        if self.families == NULL:
            raise MemoryError
        self.frontier = np.empty(self.most_leaves(), np.int32)  # its nodes are leaves so far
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
        with nogil:
            forget_nodes(self)
            adapt_details(self)
            budget_sums(self)
            enrol(self)
        total = tally_root(self)
        with nogil:
            start_tree(self, &total, key)
            while self.n_frontier and has_room(self):
                split_batch(self)
                if must_grow_branches(self):
                    grow_branches(self)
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
