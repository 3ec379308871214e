# What Python calls: it makes the state once, and then grows one tree in each call.

cdef class Grower(Growth):
    """Grows one tree at a time on a presorted table, reusing its memory.

    Growers on one table share some memory and must take turns, unless they are `independent`.
    """

    def __init__(self, SortedTable table, settings, weights, Pool pool, bint independent=False):
        choices = tuning.get()
        cdef Options options = Options(table, settings, choices)
        if table.records is None and not independent:
            table.records = Records(table, pool)
        records = Records(table, pool) if independent else table.records
        shared = (table, records, options, Gradients(table, options, weights), RowLists(table),
                  Nodes(options), Layout(table, options, choices), Traces(table),
                  Workspace(table, pool.n_threads))
        Growth.__init__(self, shared, pool, 0)
        # Best-first growth, and shards that must stay in step, take their nodes in a fixed order.
        if pool.n_threads > 1 and not options.max_leaves and not table.is_shard:
            self.branches = Branches(shared, options, pool.n_threads)

    def grow(self, gradient, hessian, bag, uint64_t key):
        """The best tree for the rows in `bag`, or all rows. No hessian means 1 for every row."""
        cdef Tally root
        self.gradients.take(gradient, hessian, bag, self.table.n_rows)
        choose_units(self)
        with nogil:
            choose_subtraction(self)
            forget_tree(self)
            self.layout.adapt(self.workspace)
            set_budget(self)
            enrol(self)
            tally_root(self, &root)
            grow_tree(self, &root.total, key)
        return export_tree(self)

    def leaves(self):
        """The last tree's leaves, its list of rows, and each leaf's start and stop in that list."""
        table = np.empty((self.nodes.count // 2 + 1, 3), np.int64)
        cdef int64_t[:, ::1] out = table
        cdef int64_t index, n = 0
        cdef const Node* node
        for index in range(self.nodes.count):
            node = self.node(self.nodes.listed[index])
            if node.left < 0:
                out[n, 0], out[n, 1], out[n, 2] = index, node.start, node.stop
                n += 1
        return table[:, 0], np.asarray(self.lists.rows)[: self.node(0).stop], table[:, 1:]

    def add_leaf_values(self, values, others, scores):
        """Add to the score of each row in the last tree's bag, and in `others`, its leaf's value.

        `values` has an entry for each node of that tree.
        """
        LeafAdding(self, values, others, scores).run()
