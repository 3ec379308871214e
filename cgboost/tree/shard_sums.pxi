# On a cluster: adds up the shards' cells, so that each has the whole table's sums and bounds.

cdef enum:
    BYTE_COST = 5  # in cycles, roughly, of sending one
    SHARD_SUMS_BYTES = 256 << 20  # kept; the same for all, since it sets the order of the nodes


cdef int share_cells(Growth growth) except -1:
    # Leaves each family one part, which holds every shard's rows.
    cdef int64_t i, n_cells = 0
    for i in range(growth.n_families):
        n_cells += all_cells_of(growth, growth.families[i].detail)
    cdef int64_t[:, ::1] message = np.empty((n_cells, 4), np.int64)
    n_cells = copy_cells(growth, <Cell*>&message[0, 0], True)
    message = growth.columns.peers.sum(np.asarray(message)[:n_cells])
    copy_cells(growth, <Cell*>&message[0, 0], False)
    return 0


cdef int64_t copy_cells(Growth growth, Cell* message, bint is_outgoing) noexcept nogil:
    cdef int64_t i, column, n, length = 0
    cdef Family* family
    cdef Cell* cells
    for i in range(growth.n_families):
        family = &growth.families[i]
        for column in range(growth.n_columns):
            if not (growth.subtracts or growth.allowed[small_of(growth, i).slot, column]):
                continue
            cells = growth.jobs[family.first_part].sums + growth.offsets[family.detail, column]
            n = n_cells_of(growth, family.detail, column) + 1
            if is_outgoing:
                merge_parts(growth, family, column, cells)
                memcpy(message + length, cells, n * sizeof(Cell))
                growth.scratch[0].cell_costs[column] += BYTE_COST * n * sizeof(Cell)
            else:
                memcpy(cells, message + length, n * sizeof(Cell))
            length += n
        family.n_parts = 1
    return length


cdef tuple share_largest(Growth growth, int64_t gradient, int64_t hessian):
    # Every shard must choose the same units for the tree, and the same cells: so the costs of the
    # last tree go in the same message.
    cdef int64_t[:, ::1] costs = np.zeros((2, growth.n_columns), np.int64)
    cdef int64_t thread, column
    cdef Scratch* scratch
    for thread in range(growth.n_scratch):
        scratch = &growth.scratch[thread]
        for column in range(growth.n_columns):
            costs[0, column] += <int64_t>scratch.cell_costs[column]
            costs[1, column] += <int64_t>scratch.refine_costs[column]
            scratch.cell_costs[column] = scratch.refine_costs[column] = 0
    own = np.asarray(costs), np.array([gradient, hessian], np.int64)
    costs, largest = growth.columns.peers.combine(own, sum_and_max)
    for column in range(growth.n_columns):
        growth.scratch[0].cell_costs[column] = costs[0, column]
        growth.scratch[0].refine_costs[column] = costs[1, column]
    return tuple(largest)


def sum_and_max(a, b):
    return a[0] + b[0], np.maximum(a[1], b[1])
