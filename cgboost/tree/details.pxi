# How many cells each column has in a node. More cells cost more to sum and bound, and leave less
# to refine. The balance differs between columns and shifts as the fit goes on, so each tree moves
# it by the work that the last one counted. None of this can change the model.

cdef double FIRST_DENSITY = 1.0, LOWEST_DENSITY = -4.0, HIGHEST_DENSITY = 4.5
cdef double FADE = 0.35  # a node with half the rows has 2**-FADE of the cells, but fewer than rows
cdef double FIRST_SHARD_DENSITY = -1.0  # a cell that must be sent costs more


cdef int start_details(Growth growth, choices) except -1:
    n_blocks = np.maximum(growth.columns.n_blocks, 1)
    # A sparse column's zero block cannot be walked, so it must stay a cell of its own.
    may_merge = (np.asarray(growth.columns.n_levels) == 0) & (not growth.columns.matrix.is_sparse)
    max_shifts = np.maximum(np.log2(n_blocks / choices.min_cells), 0) * may_merge
    growth.max_shifts = max_shifts.astype(np.int32)
    growth.n_details = exponent_above(growth.all_rows) if max_shifts.max() >= 1 else 1
    growth.full_densities = np.log2(n_blocks / np.sqrt(growth.all_rows))
    density = choices.cells_per_root_row
    first = FIRST_SHARD_DENSITY if growth.is_shard else FIRST_DENSITY
    growth.densities = np.full(growth.n_columns, first if density is None else np.log2(density))
    growth.adaptation = 0.4 if density is None else 0
    growth.refine_weight = choices.refine_weight
    growth.shifts = np.zeros((growth.n_details, growth.n_columns), np.int32)
    growth.offsets = np.zeros((growth.n_details, growth.n_columns + 1), np.int64)
    lay_out_cells(growth)
    return 0


cdef void adapt_details(Growth growth) noexcept nogil:
    cdef int64_t column, thread
    cdef double cells, refining
    if growth.adaptation == 0 or growth.n_details == 1:
        return
    for column in range(growth.n_columns):
        cells = refining = 0
        for thread in range(growth.n_scratch):
            cells += growth.scratch[thread].cell_costs[column]
            refining += growth.refine_weight * growth.scratch[thread].refine_costs[column]
            growth.scratch[thread].cell_costs[column] = 0
            growth.scratch[thread].refine_costs[column] = 0
        growth.densities[column] += growth.adaptation * (refining - cells) / (refining + cells + 1)
        growth.densities[column] = min(max(growth.densities[column], LOWEST_DENSITY),
                                       HIGHEST_DENSITY)
    lay_out_cells(growth)


cdef void lay_out_cells(Growth growth) noexcept nogil:
    cdef int64_t detail, column, shift, n_cells
    cdef double surplus, densest = exponent_above(growth.all_rows) / 2.0 - 2
    for detail in range(growth.n_details):
        for column in range(growth.n_columns):
            surplus = growth.full_densities[column] + max(
                detail * FADE - growth.densities[column], detail - densest)
            shift = min(max(<int64_t>surplus, 0), growth.max_shifts[column])
            n_cells = ((growth.columns.n_blocks[column] - 1) >> shift) + 1
            growth.shifts[detail, column] = shift
            growth.offsets[detail, column + 1] = growth.offsets[detail, column] + n_cells + 1


cdef int detail_for(Growth growth, int64_t n_rows) noexcept nogil:
    cdef int detail = 0
    while detail + 1 < growth.n_details and n_rows <= growth.all_rows >> (detail + 1):
        detail += 1
    return detail


cdef inline int64_t n_cells_of(Growth growth, int detail, int64_t column) noexcept nogil:
    # Not counting the missing cell.
    return growth.offsets[detail, column + 1] - growth.offsets[detail, column] - 1


cdef inline int64_t all_cells_of(Growth growth, int detail) noexcept nogil:
    return growth.offsets[detail, growth.n_columns]
