# Sends the rows of a batch of split nodes to their children, keeping them ascending.
#
# The larger child's rows *stay*, at the front of the parent's stretch of the list; the smaller
# one's *leave* for the back. Each job parts its rows into spare lists, which are then copied to
# their places. A node's first job already knows where its staying rows go.

cdef enum:
    PARTED_ROWS = 256  # at a time
    STAYS = 0x80
    UNSURE = 1


cdef int partition(Growth growth, int64_t n_parents) except -1 nogil:
    cdef int64_t i, k, length, n_jobs, size, n_rows = 0
    cdef Node* node
    for i in range(n_parents):
        n_rows += growth.nodes[growth.batch[i]].stop - growth.nodes[growth.batch[i]].start
    size = max(ceil_div(n_rows, growth.pool.n_threads), growth.task_rows // 4 + 1)
    growth.n_jobs = 0
    for i in range(n_parents):
        node = &growth.nodes[growth.batch[i]]
        length = node.stop - node.start
        n_jobs = ceil_div(length, size)
        for k in range(n_jobs):
            add_job(growth, growth.batch[i], node.start + length * k // n_jobs,
                    node.start + length * (k + 1) // n_jobs)
    growth.pool.run(part_rows_task, <void*>growth, growth.n_jobs)
    place_children(growth)
    return growth.pool.run(place_rows_task, <void*>growth, growth.n_jobs)


cdef inline Node* smaller_child(Growth growth, const Node* node) noexcept nogil:
    return &growth.nodes[node.left + (2 * node.split.left.count > node.total.count)]


cdef inline Node* larger_child(Growth growth, const Node* node) noexcept nogil:
    return &growth.nodes[node.left + (2 * node.split.left.count <= node.total.count)]


cdef void place_children(Growth growth) noexcept nogil:
    cdef Job* job
    cdef Node* child
    cdef int64_t i
    for i in range(growth.n_jobs):
        job = &growth.jobs[i]
        child = larger_child(growth, &growth.nodes[job.owner])
        job.staying_at = child.stop
        child.stop += job.n_staying
        child = smaller_child(growth, &growth.nodes[job.owner])
        child.start = child.stop = job.staying_at + job.n_staying
    for i in range(growth.n_jobs):
        job = &growth.jobs[i]
        child = smaller_child(growth, &growth.nodes[job.owner])
        job.leaving_at = child.stop
        child.stop += job.stop - job.start - job.n_staying


cdef int part_rows_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    part_stretch(<Growth>job, &(<Growth>job).jobs[index])
    return 0


cdef void part_stretch(Growth growth, Job* job) noexcept nogil:
    cdef const Node* node = &growth.nodes[job.owner]
    cdef row_t* rows = &growth.rows[job.start]
    job.n_staying = part_rows(growth, node, rows, job.stop - job.start,
                              rows if job.start == node.start else &growth.staying[job.start],
                              &growth.leaving[job.start])


cdef int64_t part_rows(Growth growth, const Node* node, const row_t* rows, int64_t n,
                       row_t* staying, row_t* leaving) noexcept nogil:
    # Returns how many stay. `staying` may be `rows`. Short loops in turn keep the CPU fuller than
    # one long chain from a row to its place.
    cdef code_t[PARTED_ROWS] spare
    cdef uint8_t[PARTED_ROWS] fates
    cdef const code_t* codes
    cdef Cut cut = cut_of(growth, node)
    cdef int64_t size, start = 0, n_staying = 0
    while start < n:
        size = min(<int64_t>PARTED_ROWS, n - start)
        codes = codes_of(growth.columns, node.split.column, rows + start, size, spare)
        if node.sides != NULL:
            judge_levels(node.sides + 1, cut.left_fate, codes, size, fates)
        else:
            judge_codes(cut, codes, size, fates)
            judge_values(growth, node, cut.left_fate, rows + start, size, fates)
        n_staying += part_by_top_bit(fates, rows + start, size, staying + n_staying,
                                     leaving + start - n_staying)
        start += size
    return n_staying


cdef inline const code_t* codes_of(Columns columns, int64_t column, const row_t* rows, int64_t n,
                                   code_t* spare) noexcept nogil:
    cdef const code_t* codes
    cdef int64_t i
    if columns.matrix.is_sparse:
        for i in range(n):
            spare[i] = sparse_code(columns, rows[i], column)
        return spare
    codes = &columns.codes_by_column[column, 0]
    if rows[n - 1] - rows[0] == n - 1:
        return codes + rows[0]
    for i in range(n):
        spare[i] = codes[rows[i]]
    return spare


cdef struct Cut:  # codes from `lowest` and below `stop` go left, but `unsure` may hold both sides
    code_t lowest, stop, unsure
    uint8_t left_fate


cdef Cut cut_of(Growth growth, const Node* node) noexcept nogil:
    cdef int column = node.split.column, low = 0, high = growth.columns.n_blocks[column], middle
    cdef const Block* blocks = &growth.columns.blocks[growth.columns.first_block[column]]
    cdef bint is_cut
    while low < high:
        middle = (low + high) // 2
        if blocks[middle].high <= node.split.threshold:
            low = middle + 1
        else:
            high = middle
    is_cut = low < growth.columns.n_blocks[column] and blocks[low].low <= node.split.threshold
    return Cut(MISSING if node.split.missing_left else 0, low, low if is_cut else MISSING - 1,
               STAYS if larger_child(growth, node) == &growth.nodes[node.left] else 0)


cdef inline void judge_codes(Cut cut, const code_t* codes, int64_t n,
                             uint8_t* fates) noexcept nogil:
    cdef uint8_t fate, right_fate = cut.left_fate ^ STAYS, unsure = UNSURE
    cdef int64_t i
    for i in range(n):
        fate = cut.left_fate if (codes[i] >= cut.lowest) & (codes[i] < cut.stop) else right_fate
        fates[i] = unsure if codes[i] == cut.unsure else fate


cdef inline void judge_values(Growth growth, const Node* node, uint8_t left_fate, const row_t* rows,
                              int64_t n, uint8_t* fates) noexcept nogil:
    cdef uint8_t* fate = <uint8_t*>memchr(fates, UNSURE, n)
    cdef double value
    while fate != NULL:
        value = value_at(growth.columns.matrix, rows[fate - fates], node.split.column)
        fate[0] = left_fate ^ (STAYS * (value > node.split.threshold))
        fate = <uint8_t*>memchr(fate, UNSURE, fates + n - fate)


cdef inline void judge_levels(const uint8_t* sides, uint8_t left_fate, const code_t* codes,
                              int64_t n, uint8_t* fates) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        fates[i] = left_fate ^ (STAYS * (sides[codes[i]] != LEFT))


cdef int place_rows_task(void* job, Py_ssize_t index, int _thread) noexcept nogil:
    place_rows(<Growth>job, &(<Growth>job).jobs[index])
    return 0


cdef void place_rows(Growth growth, const Job* job) noexcept nogil:
    cdef const Node* parent = &growth.nodes[job.owner]
    cdef const row_t* leaving = &growth.leaving[job.start]
    cdef int64_t i, n_leaving = job.stop - job.start - job.n_staying
    cdef Mark* marks = &growth.marks[0]
    cdef uint8_t label = smaller_child(growth, parent).label
    if job.start > parent.start:
        memcpy(&growth.rows[job.staying_at], &growth.staying[job.start],
               job.n_staying * sizeof(row_t))
    memcpy(&growth.rows[job.leaving_at], leaving, n_leaving * sizeof(row_t))
    if larger_child(growth, parent).label != NO_LABEL:
        for i in range(n_leaving):
            marks[leaving[i]].label = label
