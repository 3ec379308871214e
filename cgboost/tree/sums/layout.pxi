# Chooses how many bins each column has in a node's histogram, and where they lie in it.
#
# More cells cost more to add up and bound, but leave fewer rows to refine. The best balance differs
# between columns, and moves as the fit goes on. So the stages count the work of both kinds for each
# column, and before each tree a column's density takes a step towards evening them out. None of
# this can change the model.

cdef double FIRST_DENSITY = 1.0, LOWEST_DENSITY = -4.0, HIGHEST_DENSITY = 4.5
cdef double FIRST_SHARD_DENSITY = -1.0  # A cell costs more when it must be sent to other shards.
cdef double DENSITY_STEP = 0.4  # The most that a density moves from one tree to the next.
cdef double REFINE_WEIGHT = 4.0  # Refinement falls about this much faster than the cells rise.
cdef double DIRECT_SHARE = 0.36  # of the columns, up to which a first tree does not subtract
cdef double FADE = 0.35  # A node with half the rows has 2**-FADE times the cells.


@cython.final
cdef class Layout:
    cdef SortedTable table
    cdef int n_coarsenesses
    cdef bint has_only_edges  # Whether all cells are numeric and pure, so a search is brief.
    # These two are indexed by coarseness and column. An offset is where a column's cell for NaN
    # lies in a node's sums.
    cdef int32_t[:, ::1] shifts
    cdef int64_t[:, ::1] offsets

    cdef bint subtracts, chooses_subtraction  # See subtraction.pxi.
    cdef bint adapts
    cdef double[::1] densities  # What each column aims for.
    cdef double[::1] full_densities  # What it would have with a cell for every block.
    cdef int32_t[::1] max_shifts

    def __init__(self, SortedTable table, Options options, choices):
        self.table, self.subtracts = table, True
        if options.max_features < 1 and not table.matrix.is_sparse:
            self.chooses_subtraction = choices.subtracts is None and not table.is_shard
            self.subtracts = (options.max_features > DIRECT_SHARE if choices.subtracts is None
                              else choices.subtracts)
        n_blocks = np.maximum(table.n_blocks, 1)
        # Each level needs a cell of its own. So does a sparse column's fill, because its rows are
        # not in the order, and a walk would miss them if they shared a cell with other values.
        may_merge = (np.asarray(table.n_levels) == 0) & (not table.matrix.is_sparse)
        max_shifts = np.maximum(np.log2(n_blocks / choices.min_cells), 0) * may_merge
        self.max_shifts = max_shifts.astype(np.int32)
        self.n_coarsenesses = exponent_above(table.all_rows) if max_shifts.max() >= 1 else 1
        self.has_only_edges = not (max_shifts.max() >= 1 or np.any(table.is_mixed)
                                   or np.any(table.n_levels))
        self.full_densities = np.log2(n_blocks / np.sqrt(table.all_rows))
        self.adapts = choices.cells_per_root_row is None
        first = FIRST_SHARD_DENSITY if table.is_shard else FIRST_DENSITY
        self.densities = np.full(table.n_columns,
                                 first if self.adapts else np.log2(choices.cells_per_root_row))
        self.shifts = np.zeros((self.n_coarsenesses, table.n_columns), np.int32)
        self.offsets = np.zeros((self.n_coarsenesses, table.n_columns + 1), np.int64)
        self.lay_out()

    cdef void adapt(self, Workspace workspace) noexcept nogil:
        # Uses up the costs that the last tree counted. No node may hold sums when this is called.
        cdef int64_t column, thread
        cdef double cells, refining, density
        if not self.adapts or self.n_coarsenesses == 1:
            return
        for column in range(self.table.n_columns):
            cells = refining = 0
            for thread in range(workspace.n_threads):
                cells += workspace.scratch[thread].cell_costs[column]
                refining += REFINE_WEIGHT * workspace.scratch[thread].refine_costs[column]
                workspace.scratch[thread].cell_costs[column] = 0
                workspace.scratch[thread].refine_costs[column] = 0
            density = self.densities[column]
            density += DENSITY_STEP * (refining - cells) / (refining + cells + 1)
            self.densities[column] = min(max(density, LOWEST_DENSITY), HIGHEST_DENSITY)
        self.lay_out()

    cdef void lay_out(self) noexcept nogil:
        # The surplus is log2 of a column's blocks over the cells that it should have, and its whole
        # part is the shift. With N rows in the table, the cells aimed for are the fewer of:
        # - sqrt(N) * 2**(density - coarseness * FADE), which is what the density asks for;
        # - sqrt(N) * 2**(densest - coarseness), which is about a quarter of N / 2**coarseness, the
        #   most rows that such a node has. This keeps a small node from having many empty cells.
        # Both fall as the coarseness rises. So a shift never falls, and a child's cells are unions
        # of its parent's.
        cdef int64_t coarseness, column, shift, n_cells
        cdef double surplus, densest = exponent_above(self.table.all_rows) / 2.0 - 2
        for coarseness in range(self.n_coarsenesses):
            for column in range(self.table.n_columns):
                surplus = self.full_densities[column] + max(
                    coarseness * FADE - self.densities[column], coarseness - densest)
                shift = min(max(<int64_t>surplus, 0), self.max_shifts[column])
                n_cells = ((self.table.n_blocks[column] - 1) >> shift) + 1
                self.shifts[coarseness, column] = shift
                self.offsets[coarseness, column + 1] = (self.offsets[coarseness, column]
                                                        + n_cells + 1)

    cdef int coarseness_for(self, int64_t n_rows) noexcept nogil:
        cdef int coarseness = 0
        while (coarseness + 1 < self.n_coarsenesses
               and n_rows <= self.table.all_rows >> (coarseness + 1)):
            coarseness += 1
        return coarseness

    cdef inline int64_t n_cells(self, int coarseness, int64_t column) noexcept nogil:
        # This does not count the cell for NaN.
        return self.offsets[coarseness, column + 1] - self.offsets[coarseness, column] - 1

    cdef inline int64_t all_cells(self, int coarseness) noexcept nogil:
        return self.offsets[coarseness, self.offsets.shape[1] - 1]

    cdef inline Cell* sums_of(self, const Node* node, int64_t column) noexcept nogil:
        return node.sums + self.offsets[node.coarseness, column]

    cdef inline float* bounds_of(self, const Node* node, int64_t column) noexcept nogil:
        # A node's bounds follow its sums. They are written in whole vectors, so a vector's gap
        # after each column keeps one thread from writing over another's column.
        cdef float* bounds = <float*>(node.sums + self.all_cells(node.coarseness))
        return bounds + self.offsets[node.coarseness, column] + VECTOR_WIDTH * column
