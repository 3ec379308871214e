# Sends the rows of the nodes just split to their children, and keeps each child's rows ascending.
#
# The larger child's rows stay at the front of the parent's stretch of the row list, and the smaller
# child's leave for the back. It takes two rounds of tasks. In the first, each job divides a stretch
# of rows into the two spare lists. Once all the counts are known, the second copies them into
# place. A node's first job writes its staying rows in place at once, since they start at the front.

cdef enum:
    DIVIDED_ROWS = 1024  # The rows whose fates are decided together.
    LOPSIDED = 100  # If fewer than one row in this many leaves, those are picked out one by one.
    STAYS = 0x80  # The fate of a row that stays. One that leaves has 0.
    UNSURE = 1  # The fate of a row whose block holds values on both sides of the threshold.


cdef int partition(Growth growth) except -1 nogil:
    plan_divisions(growth)
    growth.pool.run(divide_task, <void*>growth, growth.batch.divisions.n)
    place_children(growth)
    return growth.pool.run(place_task, <void*>growth, growth.batch.divisions.n)


cdef int plan_divisions(Growth growth) except -1 nogil:
    cdef int64_t i, k, length, n_jobs, size, n_rows = 0
    cdef const Node* node
    cdef DivisionJob* job
    for i in range(growth.batch.n_parents):
        node = growth.node(growth.batch.parents[i])
        n_rows += node.stop - node.start
    size = max(ceil_div(n_rows, growth.pool.n_threads * min(growth.thread_factor(), 3)),
               growth.options.task_rows // 4 + 1)
    growth.batch.divisions.n = 0
    for i in range(growth.batch.n_parents):
        node = growth.node(growth.batch.parents[i])
        length = node.stop - node.start
        n_jobs = ceil_div(length, size)
        for k in range(n_jobs):
            job = <DivisionJob*>add_job(&growth.batch.divisions, sizeof(DivisionJob))
            job.node = growth.batch.parents[i]
            job.start = node.start + length * k // n_jobs
            job.stop = node.start + length * (k + 1) // n_jobs
    return 0


cdef int divide_task(void* growth, Py_ssize_t index, int _thread) except -1 nogil:
    divide_stretch(<Growth>growth, (<Growth>growth).batch.division(index))
    return 0


cdef void divide_stretch(Growth growth, DivisionJob* job) noexcept nogil:
    cdef const Node* node = growth.node(job.node)
    cdef row_t* rows = &growth.lists.rows[job.start]
    cdef row_t* staying = rows if job.start == node.start else &growth.lists.staying[job.start]
    job.n_staying = divide_rows(growth, node, rows, job.stop - job.start, staying,
                                &growth.lists.leaving[job.start])


cdef int64_t divide_rows(Growth growth, const Node* node, const row_t* rows, int64_t n,
                         row_t* staying, row_t* leaving) noexcept nogil:
    # Returns how many rows stay. Both outputs need room for `n`, and `staying` may be `rows`.
    # Several short loops keep the CPU busier than one long chain from each row to its place.
    cdef code_t[DIVIDED_ROWS] spare
    cdef uint8_t[DIVIDED_ROWS] fates
    cdef const code_t* codes
    cdef CodeRule rule = rule_for(growth, node)
    cdef bint is_lopsided = (growth.nodes.smaller_child(node).total.count * LOPSIDED
                             < node.total.count)
    cdef int64_t size, start = 0, n_staying = 0
    while start < n:
        size = min(<int64_t>DIVIDED_ROWS, n - start)
        codes = codes_of(growth.table, node.split.column, rows + start, size, spare)
        if node.sides != NULL:
            judge_levels(node.sides + 1, rule.left_fate, codes, size, fates)
        else:
            judge_codes(rule, codes, size, fates)
            judge_values(growth.table.matrix, node, rule.left_fate, rows + start, size, fates)
        if is_lopsided:
            n_staying += pick_leaving(fates, rows + start, size, staying + n_staying,
                                      leaving + start - n_staying)
        else:
            n_staying += divide_by_top_bit(fates, rows + start, size, staying + n_staying,
                                           leaving + start - n_staying)
        start += size
    return n_staying


cdef inline int64_t pick_leaving(const uint8_t* fates, const row_t* rows, int64_t n, row_t* staying,
                                 row_t* leaving) noexcept nogil:
    # Does what `divide_by_top_bit` does, by moving the long stretches of rows that all stay.
    cdef const uint8_t* fate
    cdef int64_t stop, start = 0, n_leaving = 0
    while True:
        fate = <const uint8_t*>memchr(fates + start, 0, n - start)
        stop = n if fate == NULL else fate - fates
        memmove(staying + start - n_leaving, rows + start, (stop - start) * sizeof(row_t))
        if stop == n:
            return n - n_leaving
        leaving[n_leaving] = rows[stop]
        n_leaving, start = n_leaving + 1, stop + 1


cdef inline const code_t* codes_of(SortedTable table, int64_t column, const row_t* rows, int64_t n,
                                   code_t* spare) noexcept nogil:
    # Returns the rows' codes, which are gathered into `spare` unless the rows are consecutive.
    cdef const code_t* codes
    cdef int64_t i
    if table.matrix.is_sparse:
        sparse_codes(table, column, rows, n, spare)
        return spare
    codes = &table.codes_by_column[column, 0]
    if are_consecutive(rows, n):
        return codes + rows[0]
    for i in range(n):
        spare[i] = codes[rows[i]]
    return spare


cdef struct CodeRule:  # A threshold in terms of codes.
    code_t lowest, stop  # The codes from `lowest` to before `stop` go left.
    code_t unsure  # The block that the threshold falls inside, or a code that no row has.
    uint8_t left_fate


cdef CodeRule rule_for(Growth growth, const Node* node) noexcept nogil:
    cdef const Block* blocks = growth.table.blocks_of(node.split.column)
    cdef int64_t n_blocks = growth.table.n_blocks[node.split.column]
    cdef Bisection left = Bisection(0, n_blocks)
    cdef bint is_inside
    while left.n_unknown:
        halve(&left, blocks[midway(&left)].high <= node.split.threshold)
    is_inside = left.n_before < n_blocks and blocks[left.n_before].low <= node.split.threshold
    return CodeRule(MISSING if node.split.missing_left else 0, left.n_before,
                    left.n_before if is_inside else MISSING - 1,
                    STAYS if growth.nodes.larger_child(node) == growth.node(node.left) else 0)


cdef inline void judge_codes(CodeRule rule, const code_t* codes, int64_t n,
                             uint8_t* fates) noexcept nogil:
    cdef uint8_t fate, right_fate = rule.left_fate ^ STAYS, unsure = UNSURE
    cdef int64_t i
    for i in range(n):
        fate = rule.left_fate if (codes[i] >= rule.lowest) & (codes[i] < rule.stop) else right_fate
        fates[i] = unsure if codes[i] == rule.unsure else fate


cdef inline void judge_values(Matrix matrix, const Node* node, uint8_t left_fate, const row_t* rows,
                              uint32_t n, uint8_t* fates) noexcept nogil:
    # Decides each UNSURE fate by the row's own value. Listing them first lets the misses overlap.
    cdef uint16_t[DIVIDED_ROWS] unsure
    cdef uint8_t* fate = <uint8_t*>memchr(fates, UNSURE, n)
    cdef int64_t i, n_unsure = 0
    cdef double value
    while fate != NULL:
        unsure[n_unsure] = fate - fates
        n_unsure += 1
        fate = <uint8_t*>memchr(fate + 1, UNSURE, fates + n - fate - 1)
    for i in range(n_unsure):
        value = value_at(matrix, rows[unsure[i]], node.split.column)
        fates[unsure[i]] = left_fate ^ (STAYS * (value > node.split.threshold))


cdef inline void judge_levels(const uint8_t* sides, uint8_t left_fate, const code_t* codes,
                              int64_t n, uint8_t* fates) noexcept nogil:
    # `sides` points at block 0's side, so MISSING finds its own just before that.
    cdef int64_t i
    for i in range(n):
        fates[i] = left_fate ^ (STAYS * (sides[codes[i]] != LEFT))


cdef void place_children(Growth growth) noexcept nogil:
    # Gives each child its stretch of the row list, and each job the positions for its rows. Both
    # children begin as empty stretches at their parent's start, and grow job by job.
    cdef DivisionJob* job
    cdef Node* child
    cdef int64_t i
    for i in range(growth.batch.divisions.n):
        job = growth.batch.division(i)
        child = growth.nodes.larger_child(growth.node(job.node))
        job.staying_at = child.stop
        child.stop += job.n_staying
        child = growth.nodes.smaller_child(growth.node(job.node))
        child.start = child.stop = job.staying_at + job.n_staying
    for i in range(growth.batch.divisions.n):
        job = growth.batch.division(i)
        child = growth.nodes.smaller_child(growth.node(job.node))
        job.leaving_at = child.stop
        child.stop += job.stop - job.start - job.n_staying


cdef int place_task(void* growth, Py_ssize_t index, int _thread) except -1 nogil:
    place_rows((<Growth>growth).nodes, (<Growth>growth).lists,
               (<Growth>growth).batch.division(index))
    return 0


cdef void place_rows(Nodes nodes, RowLists lists, const DivisionJob* job) noexcept nogil:
    cdef const Node* parent = &nodes.at[job.node]
    cdef const row_t* leaving = &lists.leaving[job.start]
    cdef int64_t i, n_leaving = job.stop - job.start - job.n_staying
    cdef Mark* marks = &lists.marks[0]
    cdef int8_t* root_marks = &lists.root_marks[0]
    cdef uint8_t label = nodes.smaller_child(parent).label
    if job.start > parent.start:
        memcpy(&lists.rows[job.staying_at], &lists.staying[job.start],
               job.n_staying * sizeof(row_t))
    memcpy(&lists.rows[job.leaving_at], leaving, n_leaving * sizeof(row_t))
    # If the parent's label lives on, the rows that leave must lose it. If not, no walk will ever
    # look for it again, and the stale marks do no harm.
    if nodes.larger_child(parent).label != NO_LABEL:
        for i in range(n_leaving):
            marks[leaving[i]].label = label
    if nodes.larger_child(parent).label == ROOT_LABEL:
        for i in range(n_leaving):
            root_marks[leaving[i]] = 0
