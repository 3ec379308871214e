# Grows the whole subtree of each small node on one thread. Its rows and histograms then stay in
# that thread's cache, and no thread waits for another at each level.
#
# Branches work at the same time without locks. This is why that is safe:
# - Each subtree has its own stretch of the row lists, and its new nodes are claimed atomically.
# - The table, the options, the pairs and the layout do not change while branches run.
# - Only the node with ROOT_LABEL uses the traces and root marks, and one leaf at a time has it.
# - One race is tolerated. A walk reads the labels of all rows in a cell, while another branch may
#   be relabelling its own rows among them. A label is one byte, so the reader sees the old value or
#   the new. The old one names a node of the writer's subtree, and the new one is NO_LABEL or was
#   never used before. So neither is the reader's label, and the row is passed over either way.

cdef enum:
    MAX_BRANCH_UPDATES = 1 << 23  # A node with more rows times columns stays in the trunk.
    UPDATES_PER_TASK_ROW = 1 << 14  # Times `task_rows`, this caps a task, so Ctrl-C stays prompt.
    WAITING_PER_THREAD = 16


cdef struct BranchJob:
    int32_t node
    Cell* sums  # The node's, which the trunk lends to the branch and takes back afterwards.


@cython.final
cdef class Branches:
    cdef list owned
    cdef void** growths  # The same Growth for each thread, in a form that needs no GIL.
    cdef BranchJob* waiting  # The nodes that have been set aside, with the most work first.
    cdef int64_t n_waiting

    def __init__(self, tuple shared, Options options, int n_threads):
        self.owned = [Growth(shared, Pool(1, is_inner=True), thread) for thread in range(n_threads)]
        self.growths = <void**>checked(malloc(n_threads * sizeof(void*)))
        for thread, growth in enumerate(self.owned):
            self.growths[thread] = <void*>growth
        # Each waiting node is a leaf of the tree so far.
        self.waiting = <BranchJob*>checked(malloc(options.most_leaves * sizeof(BranchJob)))

    def __dealloc__(self):
        free(self.growths)
        free(self.waiting)


cdef inline bint is_for_a_branch(Growth growth, const Node* node) noexcept nogil:
    # The node must be a small enough share of the root for the threads to get even loads.
    cdef int64_t factor = growth.thread_factor()
    cdef int64_t n_shares = 2 * growth.pool.n_threads * factor * factor
    return (growth.branches is not None
            and node.total.count <= growth.node(0).total.count // n_shares
            and node.total.count * growth.table.n_columns <= MAX_BRANCH_UPDATES)


cdef inline double work_below(Growth growth, int index) noexcept nogil:
    # A rough measure, for ordering. The last level costs little, since it only divides its rows.
    cdef const Node* node = growth.node(index)
    return sqrt(node.total.count) * (min(growth.options.max_depth - node.depth, 8) - 0.8)


cdef void set_aside(Growth trunk, int index) noexcept nogil:
    # The largest subtrees are started first, so that the threads finish together.
    cdef BranchJob* waiting = trunk.branches.waiting
    cdef int64_t at = trunk.branches.n_waiting
    trunk.branches.n_waiting += 1
    while at and work_below(trunk, waiting[at - 1].node) < work_below(trunk, index):
        waiting[at] = waiting[at - 1]
        at -= 1
    waiting[at] = BranchJob(index, NULL)


cdef inline bint must_grow_branches(Growth trunk) noexcept nogil:
    # Nodes wait until there are plenty, the trunk has no other work, or their sums fill the budget.
    if trunk.branches is None or trunk.branches.n_waiting == 0:
        return False
    return (trunk.branches.n_waiting >= WAITING_PER_THREAD * trunk.pool.n_threads
            or trunk.frontier.size == 0 or trunk.store.room() < 2 * trunk.store.bytes_of(0))


cdef int grow_branches(Growth trunk) except -1 nogil:
    cdef BranchJob* jobs = trunk.branches.waiting
    cdef int64_t i, n_jobs = trunk.branches.n_waiting
    for i in range(n_jobs):
        jobs[i].sums = trunk.node(jobs[i].node).sums
    trunk.branches.n_waiting = 0
    trunk.pool.run(branch_task, <void*>trunk, n_jobs)
    for i in range(n_jobs):
        trunk.store.give_back(jobs[i].sums, trunk.node(jobs[i].node).coarseness)
    return 0


cdef int branch_task(void* trunk, Py_ssize_t index, int thread) except -1 nogil:
    return grow_branch(<Growth>(<Growth>trunk).branches.growths[thread], <Growth>trunk,
                       &(<Growth>trunk).branches.waiting[index])


cdef int grow_branch(Growth branch, Growth trunk, const BranchJob* job) except -1 nogil:
    cdef int64_t updates_left = trunk.options.task_rows * UPDATES_PER_TASK_ROW
    branch.store.borrow(job.sums, trunk.store.budget // (2 * trunk.thread_factor()))
    branch.frontier.push(job.node)
    while branch.frontier.size and updates_left > 0:
        updates_left -= updates_to_split(branch, branch.frontier.newest())
        split_batch(branch)
    hand_back(branch, trunk)
    return 0


cdef inline int64_t updates_to_split(Growth growth, const Node* node) noexcept nogil:
    return (node.total.count * growth.table.n_columns
            + CELL_COST * growth.layout.all_cells(node.coarseness))


cdef void hand_back(Growth branch, Growth trunk) noexcept nogil:
    # Returns unfinished leaves to the trunk. A subtree can be as deep as it has rows, and Ctrl-C is
    # noticed only between tasks, so a task must be able to stop early.
    cdef int index
    while branch.frontier.size:
        index = branch.frontier.pop()
        branch.store.drop(branch.node(index))  # The trunk could not free the branch's memory.
        trunk.frontier.push_from_branch(index)
