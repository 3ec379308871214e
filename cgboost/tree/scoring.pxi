# Adds a finished tree's leaf values to the scores of the table's rows, a stretch of them at a time
# so that it stays in one thread's cache.

cdef inline int64_t score_task_rows(Growth growth) noexcept nogil:
    return max(2 * growth.task_rows, 128 * growth.n_nodes)


cdef int add_values_task(void* job, Py_ssize_t task, int thread) noexcept nogil:
    cdef int64_t size = score_task_rows(<Growth>job), start = task * size
    add_to_bag(<Growth>job, start, start + size)
    if not (<Growth>job).has_others:
        return 0
    return add_to_others(<Growth>job, &(<Growth>job).scratch[thread], start, start + size)


cdef void add_to_bag(Growth growth, int64_t start, int64_t stop) noexcept nogil:
    cdef const Node* node
    cdef const row_t* rows
    cdef int64_t index, first, n
    for index in range(growth.n_nodes):
        node = &growth.nodes[growth.listed[index]]
        if node.left < 0:
            rows, n = &growth.rows[node.start], node.stop - node.start
            first = first_at_least(rows, n, start)
            add_value(growth, index, rows + first, first_at_least(rows + first, n - first, stop))


cdef int add_to_others(Growth growth, Scratch* scratch, int64_t start, int64_t stop) noexcept nogil:
    # Rows that the tree did not learn from are parted as its own were: codes are smaller than
    # values, and already in cache.
    cdef int64_t* spans = <int64_t*>reserve(&scratch.entries, 2 * growth.n_nodes * sizeof(int64_t))
    cdef int64_t index, i, n, n_left, n_others = growth.others.shape[0]
    cdef const Node* node
    cdef row_t* rows
    if spans == NULL:
        return -1
    start = first_at_least(&growth.others[0], n_others, start)
    stop = first_at_least(&growth.others[0], n_others, stop)
    memcpy(&growth.left_rows[start], &growth.others[0] + start, (stop - start) * sizeof(row_t))
    spans[0], spans[1] = start, stop - start
    for index in range(growth.n_nodes):
        i = growth.listed[index]
        node, rows, n = &growth.nodes[i], &growth.left_rows[spans[2 * i]], spans[2 * i + 1]
        if node.left < 0:
            add_value(growth, index, rows, n)
            continue
        n_left = part_rows(growth, node, rows, n, rows, &growth.right_rows[start]) if n else 0
        memcpy(rows + n_left, &growth.right_rows[start], (n - n_left) * sizeof(row_t))
        spans[2 * node.left], spans[2 * node.left + 1] = spans[2 * i], n_left
        spans[2 * node.left + 2], spans[2 * node.left + 3] = spans[2 * i] + n_left, n - n_left
    return 0


cdef inline void add_value(Growth growth, int64_t leaf, const row_t* rows,
                           int64_t n) noexcept nogil:
    cdef double* scores = &growth.scores[0]
    cdef double value = growth.leaf_values[leaf]
    cdef int64_t i
    for i in range(n):
        scores[rows[i]] += value
