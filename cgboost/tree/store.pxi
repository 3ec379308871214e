# Memory for nodes' sums. Each allocation holds the cells, then a bound for each of them.

cdef enum:
    MAX_SLAB_BYTES = 64 << 20


cdef inline Cell* sums_of(Growth growth, const Node* node, int64_t column) noexcept nogil:
    return node.sums + growth.offsets[node.detail, column]


cdef inline float* bounds_of(Growth growth, const Node* node, int64_t column) noexcept nogil:
    # Columns are spaced out because bounds are written eight at a time.
    cdef float* bounds = <float*>(node.sums + all_cells_of(growth, node.detail))
    return bounds + growth.offsets[node.detail, column] + 8 * column


cdef inline int64_t bytes_of(Growth growth, int detail) noexcept nogil:
    cdef int64_t n_cells = all_cells_of(growth, detail) + OVERREAD
    cdef int64_t n_bounds = n_cells + 8 * growth.n_columns
    return LINE * ceil_div(n_cells * sizeof(Cell) + n_bounds * sizeof(float), LINE)


cdef Cell* take_sums(Growth growth, int detail) except NULL nogil:
    # A slab leaves the root room to grow, or each tree might need new ones.
    cdef int64_t root = bytes_of(growth, 0)
    cdef void* sums = take_bytes(&growth.arena, bytes_of(growth, detail),
                                 max(min(32 * root, <int64_t>MAX_SLAB_BYTES), 2 * root))
    if sums == NULL:
        out_of_memory()
    growth.bytes_in_use += bytes_of(growth, detail)
    return <Cell*>sums


cdef void return_sums(Growth growth, Cell* sums, int detail) noexcept nogil:
    if sums != NULL and sums != growth.borrowed_sums:
        give_bytes(&growth.arena, sums, bytes_of(growth, detail))
        growth.bytes_in_use -= bytes_of(growth, detail)


cdef void drop_sums(Growth growth, Node* node) noexcept nogil:
    return_sums(growth, node.sums, node.detail)
    node.sums = NULL


cdef void budget_sums(Growth growth) noexcept nogil:
    cdef int64_t root = bytes_of(growth, 0)
    growth.max_bytes_kept = growth.forced_bytes
    if growth.forced_bytes < 0:
        growth.max_bytes_kept = max(10 << 20, 10 * growth.n_rows, 5 * root) * fineness(growth)


cdef int64_t batch_size(Growth growth) noexcept nogil:
    # As many of the newest nodes as leave room for their descendants. Threads that have a family
    # each read each row once, so larger batches scale better.
    cdef int detail = growth.nodes[growth.frontier[growth.n_frontier - 1]].detail
    cdef int64_t n_fitting = growth.max_bytes_kept // (2 * bytes_of(growth, detail))
    return min(max(n_fitting, 1), growth.max_batch, growth.n_frontier)


cdef void forget_nodes(Growth growth) noexcept nogil:
    cdef int64_t i
    for i in range(growth.n_nodes):
        drop_sums(growth, &growth.nodes[i])
        free(growth.nodes[i].sides)
    growth.n_nodes = growth.n_frontier = growth.n_waiting = 0
