# A grower's settings and tuning, in the form that the kernels read. Nothing changes them later.


@cython.final
cdef class Options:
    cdef double l1, l2, min_hessian, min_gain  # Each tree converts these; see `set_rules`.
    cdef int64_t min_count, max_depth
    cdef int64_t max_leaves  # If this is not 0, the tree grows best leaf first.
    cdef int64_t most_leaves  # No tree can have more, under all the limits together.
    cdef double max_features
    cdef bint has_categories, has_groups, has_limits
    cdef const int8_t[::1] monotone
    cdef const int64_t[::1] first_group  # Where each column's stretch of `groups` starts.
    cdef const int32_t[::1] groups
    cdef int64_t n_groups

    # `Tuning` in settings.py explains these.
    cdef int64_t task_rows, open_rows, sent_rows, cached_cells
    cdef int64_t sums_bytes  # It is -1 if each tree is to choose.
    cdef double bound_scale
    cdef double walk_bias  # What the cost of a walk is multiplied by, when compared with a scan's.

    def __init__(self, SortedTable table, settings, choices):
        self.l1, self.l2 = settings.l1_regularization, settings.l2_regularization
        self.min_hessian, self.min_gain = settings.min_hessian_leaf, settings.min_gain
        self.read_limits(settings, table.all_rows)
        self.read_columns(settings, table)
        self.read_tuning(choices, table)

    cdef read_limits(self, settings, int64_t all_rows):
        # No limit matters beyond the number of rows, and capping them there keeps them in range.
        self.min_count = min(settings.min_samples_leaf, all_rows)
        self.max_depth = min(all_rows if settings.max_depth is None else settings.max_depth,
                             all_rows)
        self.max_leaves = min(settings.max_leaf_nodes or 0, all_rows)
        self.most_leaves = min(all_rows // self.min_count, 1LL << min(self.max_depth, 40),
                               self.max_leaves or all_rows)

    cdef read_columns(self, settings, SortedTable table):
        self.has_categories = np.any(table.n_levels)
        self.max_features = settings.max_features
        self.monotone = (np.zeros(table.n_columns, np.int8) if settings.monotone is None
                         else settings.monotone.astype(np.int8))
        self.has_limits = settings.monotone is not None
        self.has_groups = settings.interactions is not None
        if self.has_groups:
            self.first_group = starts_of(settings.interactions.counts)
            self.groups = settings.interactions.groups
            self.n_groups = settings.interactions.groups.max() + 1

    cdef read_tuning(self, choices, SortedTable table):
        self.task_rows, self.bound_scale = choices.task_rows, choices.bound_scale
        self.cached_cells = choices.cached_cells
        self.open_rows, self.sent_rows = choices.open_rows * table.peers.size, choices.sent_rows
        self.walk_bias = {"cheaper": 1, "walk": 0, "scan": INFINITY}[choices.collect]
        if table.matrix.is_sparse:  # There a scan must search each row's entries for the column.
            self.walk_bias /= 16
        self.sums_bytes = -1 if choices.sums_bytes is None else choices.sums_bytes
        if table.is_shard and self.sums_bytes < 0:
            self.sums_bytes = SHARD_SUMS_BYTES
