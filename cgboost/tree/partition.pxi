# Sends the rows of a batch of split nodes to their children, keeping them ascending.
# Each stretch of rows is first parted into two spare lists, then copied to its place.

cdef int partition(Growth growth, int64_t n_parents) except -1 nogil:
    cdef int64_t i, start, size = 4 * growth.task_rows, n_rows = 0
    cdef Node* node
    for i in range(n_parents):
        n_rows += growth.nodes[growth.batch[i]].stop - growth.nodes[growth.batch[i]].start
    if n_rows == 0:  # on a shard
        return 0
    size = min(size, max(ceil_div(n_rows, 2 * growth.pool.n_threads), growth.task_rows // 4 + 1))
    growth.n_jobs = 0
    for i in range(n_parents):
        node = &growth.nodes[growth.batch[i]]
        start = node.start
        while True:
            add_job(growth, growth.batch[i], start, min(start + size, node.stop))
            start += size
            if start >= node.stop:
                break
    growth.pool.run(part_rows_task, <void*>growth, growth.n_jobs)
    place_children(growth)
    return growth.pool.run(place_rows_task, <void*>growth, growth.n_jobs)


cdef void place_children(Growth growth) noexcept nogil:
    cdef Job* job
    cdef Node* left
    cdef int64_t i
    for i in range(growth.n_jobs):
        job = &growth.jobs[i]
        left = &growth.nodes[growth.nodes[job.owner].left]
        job.left_at = left.stop
        left.stop += job.n_left
        left[1].start = left[1].stop = left.stop
    for i in range(growth.n_jobs):
        job = &growth.jobs[i]
        left = &growth.nodes[growth.nodes[job.owner].left]
        job.right_at = left[1].stop
        left[1].stop += job.stop - job.start - job.n_left


cdef int part_rows_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    part_stretch(<Growth>job, &(<Growth>job).jobs[index])
    return 0


cdef void part_stretch(Growth growth, Job* job) noexcept nogil:
    job.n_left = part_rows(growth, &growth.nodes[job.owner], &growth.rows[job.start],
                           job.stop - job.start, &growth.left_rows[job.start],
                           &growth.right_rows[job.start])


cdef int64_t part_rows(Growth growth, const Node* node, const row_t* rows, int64_t n, row_t* left,
                       row_t* right) noexcept nogil:
    # Returns how many went left. `left` may be `rows`.
    if node.sides != NULL:
        return part_by_level(growth, node, rows, n, left, right)
    if growth.columns.matrix.is_sparse:
        return part_by_threshold(growth, node, rows, n, left, right, True)
    return part_by_threshold(growth, node, rows, n, left, right, False)


cdef inline int64_t part_by_threshold(Growth growth, const Node* node, const row_t* rows, int64_t n,
                                      row_t* left, row_t* right, bint is_sparse) noexcept nogil:
    # The code decides, except in the one block that the threshold may fall inside.
    cdef int column = node.split.column
    cdef double threshold = node.split.threshold
    cdef const Block* blocks = &growth.columns.blocks[growth.columns.first_block[column]]
    cdef int n_blocks = growth.columns.n_blocks[column]
    cdef int n_below = blocks_below(blocks, n_blocks, threshold)
    cdef bint is_cut = n_below < n_blocks and blocks[n_below].low <= threshold
    cdef int cut_code = n_below if is_cut else MISSING - 1, code
    cdef int lowest = MISSING if node.split.missing_left else 0
    cdef const code_t* codes = NULL if is_sparse else &growth.columns.codes_by_column[column, 0]
    cdef int64_t i = 0, n_left = 0, goes_left, scalar_stop
    cdef row_t row
    while i < n:
        if not is_sparse and i + 8 <= n:
            goes_left = part_eight(rows + i, codes, lowest, n_below, cut_code, left + n_left,
                                   right + i - n_left)
            if goes_left >= 0:
                n_left += goes_left
                i += 8
                continue
        scalar_stop = min(i + 8, n)
        while i < scalar_stop:
            row = rows[i]
            code = sparse_code(growth.columns, row, column) if is_sparse else codes[row]
            goes_left = <uint32_t>(code - lowest) < <uint32_t>(n_below - lowest)
            if code == cut_code:
                goes_left = value_at(growth.columns.matrix, row, column) <= threshold
            left[n_left] = row
            right[i - n_left] = row
            n_left += goes_left
            i += 1
    return n_left


cdef int blocks_below(const Block* blocks, int n_blocks, double threshold) noexcept nogil:
    cdef int low = 0, high = n_blocks, middle
    while low < high:
        middle = (low + high) // 2
        if blocks[middle].high <= threshold:
            low = middle + 1
        else:
            high = middle
    return low


cdef int64_t part_by_level(Growth growth, const Node* node, const row_t* rows, int64_t n,
                           row_t* left, row_t* right) noexcept nogil:
    cdef const code_t* codes = &growth.columns.codes_by_column[node.split.column, 0]
    cdef const uint8_t* sides = node.sides + 1
    cdef int64_t i, n_left = 0
    cdef row_t row
    for i in range(n):
        row = rows[i]
        left[n_left] = row
        right[i - n_left] = row
        n_left += sides[codes[row]] == LEFT
    return n_left


cdef int place_rows_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    place_rows(<Growth>job, &(<Growth>job).jobs[index])
    return 0


cdef void place_rows(Growth growth, const Job* job) noexcept nogil:
    cdef const Node* parent = &growth.nodes[job.owner]
    place_side(growth, parent, &growth.nodes[parent.left], &growth.left_rows[job.start],
               job.n_left, job.left_at)
    place_side(growth, parent, &growth.nodes[parent.left + 1], &growth.right_rows[job.start],
               job.stop - job.start - job.n_left, job.right_at)


cdef inline void place_side(Growth growth, const Node* parent, const Node* child,
                            const row_t* rows, int64_t n, int64_t position) noexcept nogil:
    cdef const Node* left = &growth.nodes[parent.left]
    cdef uint8_t* labels = &growth.labels[0]
    cdef uint8_t label = child.label
    cdef int64_t i
    memcpy(&growth.rows[position], rows, n * sizeof(row_t))
    # Rows are relabelled only if their sibling is keeping the parent's label.
    if label != parent.label and (left.label == parent.label or left[1].label == parent.label):
        for i in range(n):
            labels[rows[i]] = label
