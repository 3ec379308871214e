# Small nodes grow their whole subtrees on one thread each, depth first. Their rows and sums then
# stay in that thread's cache, and no thread waits for another at each level.
#
# A *branch* is a thread's own grower. It shares the nodes and the row lists of the *trunk*.
# One branch may read a label as another writes it, but neither value can be the reader's.

cdef enum:
    MAX_BRANCH_CELLS = 1 << 23  # of the table; most such subtrees are done in one task
    UPDATES_PER_TASK_ROW = 1 << 14  # with `task_rows`, caps a task's work; keeps Ctrl-C prompt
    WAITING_PER_THREAD = 16


cdef inline bint is_for_a_branch(Growth growth, const Node* node) noexcept nogil:
    cdef int64_t n_shares = 2 * growth.pool.n_threads * fineness(growth) * fineness(growth)
    return (growth.branches != NULL and node.total.count <= growth.nodes[0].total.count // n_shares
            and node.total.count * growth.n_columns <= MAX_BRANCH_CELLS)


cdef inline double work_below(Growth growth, int index) noexcept nogil:
    # Roughly. The last level only parts its rows.
    cdef const Node* node = &growth.nodes[index]
    return sqrt(node.total.count) * (min(growth.max_depth - node.depth, 8) - 0.8)


cdef void set_aside(Growth growth, int index) noexcept nogil:
    # Largest first, so that the threads finish together.
    cdef int64_t at = growth.n_waiting
    growth.n_waiting += 1
    while at and work_below(growth, growth.waiting[at - 1]) < work_below(growth, index):
        growth.waiting[at] = growth.waiting[at - 1]
        at -= 1
    growth.waiting[at] = index


cdef inline bint must_grow_branches(Growth growth) noexcept nogil:
    cdef int64_t room = growth.max_bytes_kept - growth.bytes_in_use
    return growth.n_waiting and (growth.n_frontier == 0 or room < 2 * bytes_of(growth, 0)
                                 or growth.n_waiting >= WAITING_PER_THREAD * growth.pool.n_threads)


cdef int grow_branches(Growth growth) except -1 nogil:
    cdef int64_t i
    cdef Node* node
    growth.n_jobs = 0
    for i in range(growth.n_waiting):
        add_job(growth, growth.waiting[i], 0, 0).sums = growth.nodes[growth.waiting[i]].sums
    growth.n_waiting = 0
    growth.pool.run(<Task>branch_task, <void*>growth, growth.n_jobs)
    for i in range(growth.n_jobs):
        return_sums(growth, growth.jobs[i].sums, growth.nodes[growth.jobs[i].owner].detail)
    return 0


cdef int branch_task(void* job, Py_ssize_t index, int thread) except -1 nogil:
    return grow_branch(<Growth>(<Growth>job).branches[thread], <Growth>job,
                       &(<Growth>job).jobs[index])


cdef int grow_branch(Growth branch, Growth trunk, const Job* job) except -1 nogil:
    cdef int64_t updates_left = trunk.task_rows * UPDATES_PER_TASK_ROW
    branch.rules, branch.h_exponent, branch.n_trees = trunk.rules, trunk.h_exponent, trunk.n_trees
    branch.max_bytes_kept = trunk.max_bytes_kept // (2 * fineness(trunk))
    branch.borrowed_sums = job.sums
    push_frontier(branch, job.owner)
    while branch.n_frontier and updates_left > 0:
        updates_left -= next_updates(branch)
        split_batch(branch)
    hand_back(branch, trunk)
    return 0


cdef inline int64_t next_updates(Growth branch) noexcept nogil:
    cdef const Node* node = &branch.nodes[branch.frontier[branch.n_frontier - 1]]
    return node.total.count * branch.n_columns + CELL_COST * all_cells_of(branch, node.detail)


cdef void hand_back(Growth branch, Growth trunk) noexcept nogil:
    # A subtree can be as deep as it has rows, and Ctrl-C is noticed only between tasks.
    cdef int index
    while branch.n_frontier:
        index = pop_frontier(branch)
        drop_sums(branch, &branch.nodes[index])  # they are in the branch's arena
        trunk.frontier[atomic_add(&trunk.n_frontier, 1) - 1] = index
