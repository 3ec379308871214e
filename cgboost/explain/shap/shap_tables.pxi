# Works out what a leaf gives once for each set of features that a row may fail, and looks rows up.
#
# The features on a path take slots in the order in which they first appear, so a set of them is a
# few bits. A split's table serves whichever of its children are leaves. It has a line for each set
# of failures above the split and each side, with an entry for each slot, or each pair of slots.

cdef enum:
    SLOTS = 16
    LEAST_BATCH = 1 << 19  # Entries of the tables that are held at once.
    MOST_BATCH = 1 << 23


# A split with a tabulated leaf somewhere below it. Steps are listed depth first.
cdef struct Step:
    const TreeNode* node
    const Member* member
    const Step* parent
    double* table  # NULL if neither child is a leaf.
    uint8_t side, level, slot
    uint8_t n_above, n_slots  # The slots that are in use without this split, and with it.


cdef inline const TreeNode* children_of(const Step* step) noexcept nogil:
    return step.member.tree.nodes + step.node.left


cdef inline int n_entries(Explaining job, int n_slots) noexcept nogil:
    return n_slots * (n_slots + 1) // 2 if job.has_pairs else n_slots


cdef inline int64_t n_lines(const Step* step) noexcept nogil:
    return 2 << step.n_above


cdef int64_t table_size(Explaining job, const Step* step) noexcept nogil:
    cdef const TreeNode* children = children_of(step)
    if children[0].left >= 0 and children[1].left >= 0:
        return 0
    return n_lines(step) * n_entries(job, step.n_slots)


cdef int add_tabulated(Explaining job) except -1 nogil:
    cdef int32_t[SLOTS + 1] features
    cdef int64_t index, size, n_used, n_needed = 0, capacity = LEAST_BATCH
    cdef int64_t n_rows = job.matrix.n_rows, n_threads = job.pool.n_threads
    job.steps = <Step*>malloc((job.trees.n_nodes // 2 + 1) * sizeof(Step))
    if job.steps == NULL:
        out_of_memory()
    for index in range(job.trees.n_trees):
        list_steps(job, job.members + index, 0, NULL, features)
    for index in range(job.n_steps):
        size = table_size(job, job.steps + index)
        n_needed += size
        capacity = max(capacity, size, min(16 * size, <int64_t>MOST_BATCH))
    job.tables = <double*>malloc((min(capacity, n_needed) + 1) * sizeof(double))
    if job.tables == NULL:
        out_of_memory()
    job.stop = 0
    while job.stop < job.n_steps:
        job.start, n_used = job.stop, 0
        while job.stop < job.n_steps:
            size = table_size(job, job.steps + job.stop)
            if n_used + size > capacity:
                break
            job.steps[job.stop].table = job.tables + n_used if size else NULL
            n_used += size
            job.stop += 1
        job.task_size = min(ceil_div(job.stop - job.start, 4 * n_threads), 64)
        job.pool.run(fill_task, <void*>job, ceil_div(job.stop - job.start, job.task_size))
        job.task_size = min(ceil_div(n_rows, n_threads), <int64_t>ROWS)
        job.pool.run(look_up_task, <void*>job, ceil_div(n_rows, job.task_size))
    return 0


cdef void list_steps(Explaining job, const Member* member, int32_t index, const Step* parent,
                     int32_t* features) noexcept nogil:
    # `features` has the feature in each of the parent's slots.
    cdef const TreeNode* node = member.tree.nodes + index
    cdef Step* step = job.steps + job.n_steps
    cdef int slot = 0, n_above = parent.n_slots if parent else 0
    cdef int level = parent.level + 1 if parent else 0
    if node.left < 0:
        member.is_walked[index] = False
        return
    while slot < n_above and features[slot] != node.feature:
        slot += 1
    if slot >= min(job.most_features, <int>SLOTS) or level == LEVELS:
        return
    features[slot] = node.feature
    step.node, step.member, step.parent, step.level = node, member, parent, level
    step.side = index - parent.node.left if parent else 0
    step.slot, step.n_above, step.n_slots = slot, n_above, max(n_above, slot + 1)
    job.n_steps += 1
    list_steps(job, member, node.left, step, features)
    list_steps(job, member, node.left + 1, step, features)
    member.is_walked[index] = member.is_walked[node.left] | member.is_walked[node.left + 1]
    if job.steps + job.n_steps == step + 1 and not table_size(job, step):
        job.n_steps -= 1


cdef void take_step(Desk* desk, Block* block, const Step* step) noexcept nogil:
    cdef int32_t* failures = desk.failures[step.level]
    cdef const int32_t* before
    cdef const int32_t* rights
    cdef int32_t side = step.side, slot
    cdef int64_t row, n_rows = block.n_padded
    decide(block, step.node, step.member.tree.sets, desk.rights[step.level])
    if step.parent == NULL:
        memset(failures, 0, n_rows * sizeof(int32_t))
        return
    before, rights = desk.failures[step.level - 1], desk.rights[step.level - 1]
    slot = step.parent.slot
    for row in range(n_rows):
        failures[row] = before[row] | (rights[row] ^ side) << slot


cdef void take_steps_above(Desk* desk, Block* block, const Step* step) noexcept nogil:
    if step.parent:
        take_steps_above(desk, block, step.parent)
        take_step(desk, block, step.parent)


cdef inline int32_t line_of(const Desk* desk, int level, int n_above, int64_t row) noexcept nogil:
    return desk.failures[level][row] | desk.rights[level][row] << n_above


cdef inline int32_t failures_of(const Step* step, int32_t line, int side) noexcept nogil:
    return line & ((1 << step.n_above) - 1) | ((line >> step.n_above) ^ side) << step.slot


cdef int look_up_task(void* job, Py_ssize_t index, int thread) except -1 nogil:
    look_up_rows(<Explaining>job, index, thread)
    return 0


cdef void look_up_rows(Explaining job, int64_t task, int thread) noexcept nogil:
    cdef Desk* desk = open_desk(job, thread, task * job.task_size, job.task_size)
    cdef int64_t index
    take_steps_above(desk, &desk.block, job.steps + job.start)
    for index in range(job.start, job.stop):
        take_step(desk, &desk.block, job.steps + index)
        if job.steps[index].table:
            look_up(job, desk, job.steps + index)
    settle_all(&desk.credits)


cdef void look_up(Explaining job, Desk* desk, const Step* step) noexcept nogil:
    cdef int32_t[SLOTS] features
    cdef int32_t[ROWS] starts
    cdef const Step* above = step
    cdef const double* entries = step.table
    cdef double* amounts
    cdef int i, j, level = step.level, n_above = step.n_above, width = n_entries(job, step.n_slots)
    cdef int64_t row, n_rows = desk.block.n_padded
    while above:
        features[above.slot], above = above.node.feature, above.parent
    for row in range(n_rows):
        starts[row] = line_of(desk, level, n_above, row) * width
    turn_to_output(&desk.credits, step.member.output)
    for i in range(step.n_slots):
        for j in range(0 if job.has_pairs else i, i + 1):
            amounts = credits_of(&desk.credits, features[i], features[j])
            add_entries(amounts, entries, starts, n_rows)
            entries += 1


cdef inline void add_entries(double* amounts, const double* entries, const int32_t* starts,
                             int64_t n_rows) noexcept nogil:
    cdef double a, b, c, d
    cdef int64_t _group
    for _group in range(n_rows // 4):
        a, b = amounts[0] + entries[starts[0]], amounts[1] + entries[starts[1]]
        c, d = amounts[2] + entries[starts[2]], amounts[3] + entries[starts[3]]
        amounts[0], amounts[1], amounts[2], amounts[3] = a, b, c, d
        amounts += 4
        starts += 4


cdef int fill_task(void* job, Py_ssize_t index, int thread) except -1 nogil:
    return fill_tables(<Explaining>job, index, thread)


cdef int fill_tables(Explaining job, int64_t task, int thread) except -1 nogil:
    cdef const Step* steps = job.steps + job.start + task * job.task_size
    cdef const Step* step
    cdef int64_t index, n_steps = min(job.task_size, job.steps + job.stop - steps)
    cdef int64_t n_counts = 0, n_sets = 1
    cdef int side
    for index in range(n_steps):
        if steps[index].table:
            n_counts += n_lines(steps + index) if job.background is not None else 0
            n_sets = max(n_sets, 1 << steps[index].n_slots)
    cdef int64_t* all_counts = <int64_t*>calloc(n_counts + 1, sizeof(int64_t))
    cdef int64_t* counts = all_counts
    cdef double* shares = <double*>malloc(6 * n_sets * sizeof(double))
    if counts == NULL or shares == NULL:
        free(counts)
        free(shares)
        out_of_memory()
    if job.background is not None:
        count_lines(job.desks + thread, job.background, steps, n_steps, counts)
    for index in range(n_steps):
        step = steps + index
        if step.table == NULL:
            continue
        memset(step.table, 0, table_size(job, step) * sizeof(double))
        for side in range(2):
            if children_of(step)[side].left >= 0:
                continue
            if job.background is None:
                find_weight_shares(step, side, shares)
            else:
                find_background_shares(step, side, counts, job.background.n_rows, shares)
            if job.has_pairs:
                fill_leaf(job, step, side, shares, shares + n_sets, True)
            else:
                fill_leaf(job, step, side, shares, shares + n_sets, False)
        counts += n_lines(step) if job.background is not None else 0
    free(all_counts)
    free(shares)
    return 0


cdef void count_lines(Desk* desk, Matrix background, const Step* steps, int64_t n_steps,
                      int64_t* all_counts) noexcept nogil:
    # Counts the background's rows on each line of each of these steps' tables.
    cdef Block* block = &desk.background
    cdef int64_t* counts
    cdef int64_t part, index, row
    cdef int level, n_above
    for part in range(ceil_div(background.n_rows, ROWS)):
        open_block(block, background, part * ROWS, ROWS)
        take_steps_above(desk, block, steps)
        counts = all_counts
        for index in range(n_steps):
            take_step(desk, block, steps + index)
            if steps[index].table:
                level, n_above = steps[index].level, steps[index].n_above
                for row in range(block.n_rows):
                    counts[line_of(desk, level, n_above, row)] += 1
                counts += n_lines(steps + index)


cdef void find_weight_shares(const Step* step, int side, double* shares) noexcept nogil:
    # For each set of slots, finds the share of the population that passes them all.
    cdef double[SLOTS] of_slots
    cdef int slot, n_slots = step.n_slots
    cdef int64_t lower
    for slot in range(n_slots):
        of_slots[slot] = 1
    while step:
        of_slots[step.slot] *= share(children_of(step), side)
        side, step = step.side, step.parent
    shares[0] = 1
    for slot in range(n_slots):
        for lower in range(1 << slot):
            shares[(1 << slot) + lower] = shares[lower] * of_slots[slot]


cdef void find_background_shares(const Step* step, int side, const int64_t* counts, int64_t n_rows,
                                 double* shares) noexcept nogil:
    cdef int32_t line, chosen, n_sets = 1 << step.n_slots
    cdef double each = 1.0 / n_rows
    memset(shares, 0, n_sets * sizeof(double))
    for line in range(n_lines(step)):
        shares[(n_sets - 1) ^ failures_of(step, line, side)] += counts[line]
    add_supersets(shares, step.n_slots, 1)
    for chosen in range(n_sets):
        shares[chosen] *= each


cdef inline void add_supersets(double* sums, int n_slots, int width) noexcept nogil:
    # Each set has `width` numbers, which become sums over all the sets that contain it.
    cdef double[5] both
    cdef int64_t bit, pair, without
    cdef int slot, k
    for slot in range(n_slots):
        bit = 1 << slot
        for pair in range(1 << (n_slots - 1)):
            without = pair + (pair & -bit)
            for k in range(width):
                both[k] = sums[without * width + k] + sums[(without + bit) * width + k]
            for k in range(width):
                sums[without * width + k] = both[k]


cdef inline void fill_leaf(Explaining job, const Step* step, int side, const double* shares,
                           double* sums, bint has_pairs) noexcept nogil:
    # For a row that fails the set u, the leaf is worth something only if u is withheld. Shapley's
    # formula thus takes sums over the supersets of u, of each one's share times a coefficient for
    # its size. With five such sums, S0 to S4, the value of slot i is S0(u) - S1(u + i), and that of
    # a pair is S2(u) - S3(u + i) - S3(u + j) + S4(u + i + j).
    cdef const double* coefficients
    cdef const double* here
    cdef const double* with_i
    cdef double* entry = step.table
    cdef double[5] terms
    cdef double worth, value = children_of(step)[side].value
    cdef int i, j, k, n_slots = step.n_slots, width = 5 if has_pairs else 2
    cdef int32_t withheld, line, u
    for withheld in range(1 << n_slots):
        worth = value * shares[withheld]
        coefficients = &job.coefficients[n_slots, count_bits(withheld), 0]
        for k in range(width):
            terms[k] = worth * coefficients[k]
        for k in range(width):
            sums[withheld * width + k] = terms[k]
    add_supersets(sums, n_slots, width)
    for line in range(n_lines(step)):
        u = failures_of(step, line, side)
        here = sums + u * width
        for i in range(n_slots):
            with_i = sums + (u | 1 << i) * width
            for j in range(i if has_pairs else 0):
                entry[0] += (here[2] - with_i[3]) - (
                    sums[(u | 1 << j) * width + 3] - sums[(u | 1 << i | 1 << j) * width + 4])
                entry += 1
            entry[0] += here[0] - with_i[1]
            entry += 1
