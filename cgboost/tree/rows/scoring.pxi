# Adds a finished tree's leaf values to the scores of the training rows, without predicting them
# anew: each leaf already has a list of its rows. Each task owns a range of the table, and takes it
# a stretch at a time, so that the scores stay in the cache while every leaf adds to them.

@cython.final
cdef class LeafAdding:
    cdef Growth growth
    cdef const double[:] values  # One for each node, in the finished tree's order.
    cdef const row_t[::1] others
    cdef bint has_others
    cdef double[::1] scores
    cdef int64_t task_rows

    def __init__(self, Growth growth, values, others, scores):
        self.growth, self.values, self.others, self.scores = growth, values, others, scores
        self.has_others = others is not None and len(others) > 0
        self.task_rows = max(ceil_div(growth.table.n_rows, 2 * growth.pool.n_threads),
                             growth.options.task_rows // 2 + 1)

    def run(self):
        cdef int64_t n_rows = self.growth.table.n_rows
        self.growth.pool.run_steps(add_values_task, <void*>self, ceil_div(n_rows, self.task_rows),
                                   n_rows)


cdef int add_values_task(void* adding, Py_ssize_t task, int thread) except -1 nogil:
    return add_values(<LeafAdding>adding, (<LeafAdding>adding).growth, task, thread)


cdef int add_values(LeafAdding adding, Growth growth, int64_t task, int thread) except -1 nogil:
    cdef Scratch* scratch = &growth.scratch[thread]
    cdef int64_t i, end, start = task * adding.task_rows, n_nodes = growth.nodes.count
    cdef int64_t stop = min(start + adding.task_rows, growth.table.n_rows)
    # Every node is visited for each stretch, so a large tree needs long stretches.
    cdef int64_t stretch = max(2 * growth.options.task_rows, 128 * n_nodes)
    # Each leaf has a cursor, which is the position in the row list of its next row.
    cdef int64_t* cursors = <int64_t*>reserve(&scratch.rows, n_nodes * sizeof(int64_t))
    cdef const Node* node
    for i in range(n_nodes):
        node = growth.node(growth.nodes.listed[i])
        if node.left < 0:
            cursors[i] = node.start + first_at_least(&growth.lists.rows[node.start],
                                                     node.stop - node.start, start)
    while start < stop:
        end = min(start + stretch, stop)
        # Fetching each cache line in order is quicker than fetching them as the leaves need them.
        for i in range(start, end, 8):
            prefetch(&adding.scores[i])
        add_to_bag(adding, growth.nodes, &growth.lists.rows[0], cursors, end)
        if adding.has_others:
            add_to_others(adding, growth, scratch, start, end)
        start = end
    return 0


cdef void add_to_bag(LeafAdding adding, Nodes nodes, const row_t* rows, int64_t* cursors,
                     int64_t end) noexcept nogil:
    # Adds to each leaf's rows that come before row `end`, and moves its cursor past them.
    cdef double* scores = &adding.scores[0]
    cdef const Node* node
    cdef int64_t index, i, stop
    cdef double value
    for index in range(nodes.count):
        node = &nodes.at[nodes.listed[index]]
        if node.left >= 0:
            continue
        i, stop, value = cursors[index], node.stop, adding.values[index]
        while i < stop and rows[i] < end:
            scores[rows[i]] += value
            i += 1
        cursors[index] = i


cdef struct NodeRows:
    row_t* rows
    int64_t n


cdef int add_to_others(LeafAdding adding, Growth growth, Scratch* scratch, int64_t start,
                       int64_t stop) except -1 nogil:
    # Rows outside the bag are in no leaf's list, so they are divided node by node as the bag was.
    # That reads codes, which are smaller than values and already in the cache. Each task uses the
    # stretch of the spare lists that matches its stretch of `others`, so no two tasks overlap.
    cdef NodeRows* reached = <NodeRows*>reserve(&scratch.entries,
                                                growth.nodes.count * sizeof(NodeRows))
    cdef const row_t* others = &adding.others[0]
    cdef int64_t first = first_at_least(others, adding.others.shape[0], start)
    cdef int64_t index, n_staying, n = first_at_least(others, adding.others.shape[0], stop) - first
    cdef row_t* rows = &growth.lists.staying[first]
    cdef row_t* leaving = &growth.lists.leaving[first]
    cdef const Node* node
    memcpy(rows, others + first, n * sizeof(row_t))
    reached[0] = NodeRows(rows, n)
    for index in range(growth.nodes.count):
        node = growth.node(growth.nodes.listed[index])
        rows, n = reached[node - growth.nodes.at].rows, reached[node - growth.nodes.at].n
        if node.left < 0:
            add_value(&adding.scores[0], adding.values[index], rows, n)
            continue
        n_staying = divide_rows(growth, node, rows, n, rows, leaving)
        memcpy(rows + n_staying, leaving, (n - n_staying) * sizeof(row_t))
        reached[growth.nodes.larger_child(node) - growth.nodes.at] = NodeRows(rows, n_staying)
        reached[growth.nodes.smaller_child(node) - growth.nodes.at] = NodeRows(rows + n_staying,
                                                                               n - n_staying)
    return 0


cdef inline void add_value(double* scores, double value, const row_t* rows,
                           int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        scores[rows[i]] += value
