# Adds a finished tree's leaf values to the scores of the table's rows, a stretch of them at a time
# so that it stays in one thread's cache.

cdef inline int64_t score_stretch(Growth growth) noexcept nogil:
    return max(2 * growth.task_rows, 128 * growth.n_nodes)


cdef inline int64_t score_task_rows(Growth growth) noexcept nogil:
    return max(ceil_div(growth.n_rows, 2 * growth.pool.n_threads), growth.task_rows // 2 + 1)


cdef int add_values_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef int64_t size = score_task_rows(<Growth>job)
    return add_values(<Growth>job, &(<Growth>job).scratch[thread], task * size,
                      min((task + 1) * size, (<Growth>job).n_rows))


cdef int add_values(Growth growth, Scratch* scratch, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t* cursors = <int64_t*>reserve(&scratch.rows, growth.n_nodes * sizeof(int64_t))
    cdef const Node* node
    cdef int64_t i, end
    if cursors == NULL:
        return -1
    for i in range(growth.n_nodes):
        node = &growth.nodes[growth.listed[i]]
        if node.left < 0:
            cursors[i] = node.start + first_at_least(&growth.rows[node.start],
                                                     node.stop - node.start, start)
    while start < stop:
        end = min(start + score_stretch(growth), stop)
        for i in range(start, end, 8):  # in order, which is quicker than as the leaves meet them
            prefetch(&growth.scores[i])
        add_to_bag(growth, cursors, end)
        if growth.has_others and add_to_others(growth, scratch, start, end) != 0:
            return -1
        start = end
    return 0


cdef void add_to_bag(Growth growth, int64_t* cursors, int64_t end) noexcept nogil:
    # Moves each leaf's cursor on to its first row from `end`.
    cdef const row_t* rows = &growth.rows[0]
    cdef double* scores = &growth.scores[0]
    cdef const Node* node
    cdef int64_t index, i, stop
    cdef double value
    for index in range(growth.n_nodes):
        node = &growth.nodes[growth.listed[index]]
        if node.left >= 0:
            continue
        i, stop, value = cursors[index], node.stop, growth.leaf_values[index]
        while i < stop and rows[i] < end:
            scores[rows[i]] += value
            i += 1
        cursors[index] = i


cdef int add_to_others(Growth growth, Scratch* scratch, int64_t start, int64_t stop) noexcept nogil:
    # Rows that the tree did not learn from are parted as its own were: codes are smaller than
    # values, and already in cache.
    cdef int64_t* spans = <int64_t*>reserve(&scratch.entries, 2 * growth.n_nodes * sizeof(int64_t))
    cdef int64_t index, i, n, n_staying, large, small, n_others = growth.others.shape[0]
    cdef const Node* node
    cdef row_t* rows
    if spans == NULL:
        return -1
    start = first_at_least(&growth.others[0], n_others, start)
    stop = first_at_least(&growth.others[0], n_others, stop)
    memcpy(&growth.staying[start], &growth.others[0] + start, (stop - start) * sizeof(row_t))
    spans[0], spans[1] = start, stop - start
    for index in range(growth.n_nodes):
        i = growth.listed[index]
        node, rows, n = &growth.nodes[i], &growth.staying[spans[2 * i]], spans[2 * i + 1]
        if node.left < 0:
            add_value(growth, index, rows, n)
            continue
        n_staying = part_rows(growth, node, rows, n, rows, &growth.leaving[start])
        memcpy(rows + n_staying, &growth.leaving[start], (n - n_staying) * sizeof(row_t))
        large = larger_child(growth, node) - growth.nodes
        small = smaller_child(growth, node) - growth.nodes
        spans[2 * large], spans[2 * large + 1] = spans[2 * i], n_staying
        spans[2 * small], spans[2 * small + 1] = spans[2 * i] + n_staying, n - n_staying
    return 0


cdef inline void add_value(Growth growth, int64_t leaf, const row_t* rows,
                           int64_t n) noexcept nogil:
    cdef double* scores = &growth.scores[0]
    cdef double value = growth.leaf_values[leaf]
    cdef int64_t i
    for i in range(n):
        scores[rows[i]] += value
