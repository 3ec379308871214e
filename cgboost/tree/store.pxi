# Memory for nodes' sums. Each allocation holds the cells, then a bound for each of them.

cdef inline Cell* sums_of(Growth growth, const Node* node, int64_t column) noexcept nogil:
    return node.sums + growth.offsets[node.detail, column]


cdef inline float* bounds_of(Growth growth, const Node* node, int64_t column) noexcept nogil:
    # Columns are spaced out because bounds are written eight at a time.
    cdef float* bounds = <float*>(node.sums + all_cells_of(growth, node.detail))
    return bounds + growth.offsets[node.detail, column] + 8 * column


cdef inline int64_t bytes_of(Growth growth, int detail) noexcept nogil:
    return ((all_cells_of(growth, detail) + OVERREAD) * (sizeof(Cell) + sizeof(float))
            + 8 * growth.n_columns * sizeof(float))


cdef Cell* take_sums(Growth growth, int detail) except NULL nogil:
    cdef int size = exponent_above(bytes_of(growth, detail))
    cdef void* sums = growth.stocks[size]
    if sums != NULL:
        growth.stocks[size] = (<void**>sums)[0]
    else:
        if reserve(&growth.allocations, (growth.n_allocations + 1) * sizeof(void*)) != NULL:
            sums = malloc((1ULL << size) + 64)  # on small pages, so the unused end costs nothing
        if sums == NULL:
            out_of_memory()
        (<void**>growth.allocations.data)[growth.n_allocations] = sums
        growth.n_allocations += 1
        sums = <char*>sums + (-<size_t>sums & 63)
    growth.bytes_in_use += bytes_of(growth, detail)
    return <Cell*>sums


cdef void return_sums(Growth growth, Cell* sums, int detail) noexcept nogil:
    cdef int size = exponent_above(bytes_of(growth, detail))
    if sums != NULL:
        (<void**>sums)[0] = growth.stocks[size]
        growth.stocks[size] = sums
        growth.bytes_in_use -= bytes_of(growth, detail)


cdef void drop_sums(Growth growth, Node* node) noexcept nogil:
    return_sums(growth, node.sums, node.detail)
    node.sums = NULL


cdef void budget_sums(Growth growth) noexcept nogil:
    cdef int64_t root = bytes_of(growth, 0)
    growth.max_bytes_kept = growth.forced_bytes
    if growth.forced_bytes < 0:
        growth.max_bytes_kept = max(16 << 20, 12 * growth.n_rows, 5 * root)
    # Each size has its own stock. When the root's size moves on, the old ones would only linger.
    if exponent_above(root) > growth.root_size or exponent_above(root) < growth.root_size - 1:
        free_sums(growth)
        growth.root_size = exponent_above(root)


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
    growth.n_nodes = growth.n_frontier = 0
