# The walk over a background, for one row and a word of the background's rows at a time.
#
# Where the row and some of those part ways on a new feature, the walk forks: the feature is either
# known, and follows the row from then on, or withheld, and follows them. A leaf that is reached
# with a known features and b withheld ones is worth something for just that choice. With
# B(a, b) = a! b! / (a + b + 1)!, each known feature gets B(a - 1, b) of it, and each withheld one
# loses B(a, b - 1). For a pair, both features are taken out of the counts in the same way.

cdef enum:
    WORD = 64

cdef enum:
    KNOWN, WITHHELD, OPEN


# A node that some of the background's rows have yet to visit.
cdef struct Visit:
    uint64_t rows
    int32_t node
    int32_t n_forks  # Those above its parent.
    int32_t feature, status  # The fork at its parent, unless the status is OPEN.


cdef struct Fork:
    int32_t feature, status
    int32_t counts[2]  # The known and the withheld features so far.
    double beta
    double singles[2]  # What the leaves below give a feature of each status.
    double pairs[3]  # The same for pairs, by the sum of their statuses.


cdef struct Tour:
    const Member* member
    Credits* credits
    double each  # The weight of one of the background's rows.
    uint64_t* own_rights  # For each node, the rows of the block that go right.
    uint64_t* other_rights  # The same for the background's.
    Visit* visits
    Fork* forks  # The first stands for the root.
    double* inverses  # Of whole numbers, and 0 for 0 and -1.
    uint8_t* statuses  # For each feature.


cdef int walk_over_background(Explaining job, Desk* desk) except -1 nogil:
    cdef Tour tour
    cdef int64_t index, depth = job.trees.depth, n_nodes = 1
    for index in range(job.start, job.stop):
        n_nodes = max(n_nodes, job.members[index].tree.n_nodes)
    cdef char* memory = <char*>malloc(
        2 * n_nodes * sizeof(uint64_t) + (2 * depth + 1) * sizeof(Visit)
        + (depth + 1) * sizeof(Fork) + (depth + 3) * sizeof(double) + job.trees.n_features)
    if memory == NULL:
        out_of_memory()
    tour.own_rights = <uint64_t*>memory
    tour.other_rights = tour.own_rights + n_nodes
    tour.visits = <Visit*>(tour.other_rights + n_nodes)
    tour.forks = <Fork*>(tour.visits + 2 * depth + 1)
    tour.inverses = <double*>(tour.forks + depth + 1) + 1
    tour.statuses = <uint8_t*>(tour.inverses + depth + 2)
    tour.credits, tour.each = &desk.credits, 1.0 / job.background.n_rows
    for index in range(-1, depth + 2):
        tour.inverses[index] = 1.0 / index if index > 0 else 0
    memset(tour.statuses, OPEN, job.trees.n_features)
    for index in range(job.start, job.stop):
        tour.member = job.members + index
        if tour.member.is_walked[0]:
            tour_tree(&tour, desk, job.background)
    free(memory)
    return 0


cdef void tour_tree(Tour* tour, Desk* desk, Matrix background) noexcept nogil:
    cdef int64_t word, row
    turn_to_output(tour.credits, tour.member.output)
    decide_all(&desk.block, tour.member, tour.own_rights)
    for word in range(ceil_div(background.n_rows, WORD)):
        open_block(&desk.background, background, word * WORD, WORD)
        decide_all(&desk.background, tour.member, tour.other_rights)
        for row in range(desk.block.n_rows):
            tour_row(tour, row, ~(<uint64_t>0) >> (WORD - desk.background.n_rows))


cdef void decide_all(Block* block, const Member* member, uint64_t* words) noexcept nogil:
    cdef int32_t[WORD] rights
    cdef uint64_t word
    cdef int64_t node, row
    for node in range(member.tree.n_nodes):
        if member.is_walked[node] and member.tree.nodes[node].left >= 0:
            decide(block, member.tree.nodes + node, member.tree.sets, rights)
            word = 0
            for row in range(block.n_rows):
                word |= <uint64_t>rights[row] << row
            words[node] = word


cdef void tour_row(const Tour* tour, int64_t row, uint64_t everyone) noexcept nogil:
    cdef const TreeNode* node
    cdef Visit* end = tour.visits
    cdef Visit visit
    cdef Fork* fork = tour.forks
    cdef uint64_t own_side, parting
    cdef int32_t status, n_forks
    memset(fork, 0, sizeof(Fork))
    fork.beta = 1
    end = plan(tour, end, everyone, 0, 0, 0, OPEN)
    while end != tour.visits:
        end -= 1
        visit = end[0]
        while fork != tour.forks + visit.n_forks:
            close_fork(tour, fork, row)
            fork -= 1
        if visit.status != OPEN:
            fork += 1
            open_fork(tour, fork, visit.feature, visit.status)
        node, n_forks = tour.member.tree.nodes + visit.node, fork - tour.forks
        if node.left < 0:
            reach_leaf(tour, fork, node.value * tour.each * count_bits(visit.rows))
            continue
        own_side, status = (tour.own_rights[visit.node] >> row) & 1, tour.statuses[node.feature]
        parting = 0 if status == KNOWN else (
            visit.rows & (tour.other_rights[visit.node] ^ (0 - own_side)))
        end = plan(tour, end, visit.rows ^ parting, node.left + own_side, n_forks, 0, OPEN)
        if not parting:
            continue
        if status == OPEN:
            end = plan(tour, end, parting, node.left + own_side, n_forks, node.feature, KNOWN)
        end = plan(tour, end, parting, node.left + 1 - own_side, n_forks, node.feature,
                   WITHHELD if status == OPEN else OPEN)
    while fork != tour.forks:
        close_fork(tour, fork, row)
        fork -= 1


cdef inline Visit* plan(const Tour* tour, Visit* end, uint64_t rows, int32_t node, int32_t n_forks,
                        int32_t feature, int32_t status) noexcept nogil:
    end.rows, end.node, end.n_forks, end.feature, end.status = rows, node, n_forks, feature, status
    return end + ((rows != 0) & tour.member.is_walked[node])


cdef inline void open_fork(const Tour* tour, Fork* fork, int32_t feature,
                           int32_t status) noexcept nogil:
    cdef const Fork* above = fork - 1
    memset(fork, 0, sizeof(Fork))
    fork.feature, fork.status, tour.statuses[feature] = feature, status, status
    fork.counts[0], fork.counts[1] = above.counts[0] + 1 - status, above.counts[1] + status
    fork.beta = above.beta * (
        fork.counts[status] * tour.inverses[fork.counts[0] + fork.counts[1] + 1])


cdef inline void reach_leaf(const Tour* tour, Fork* fork, double worth) noexcept nogil:
    cdef int32_t a = fork.counts[0], b = fork.counts[1]
    cdef double whole = worth * fork.beta * (a + b + 1)
    cdef double known = whole * tour.inverses[a], withheld = whole * tour.inverses[b]
    fork.singles[0] += known
    fork.singles[1] -= withheld
    if tour.credits.has_pairs:
        fork.pairs[0] += known * (a + b) * tour.inverses[a - 1] / 2
        fork.pairs[1] -= known * (a + b) * tour.inverses[b] / 2
        fork.pairs[2] += withheld * (a + b) * tour.inverses[b - 1] / 2


cdef inline void close_fork(const Tour* tour, Fork* fork, int64_t row) noexcept nogil:
    cdef Fork* above = fork - 1
    cdef double* amounts = credits_of(tour.credits, fork.feature, fork.feature)
    cdef int k
    amounts[row] += fork.singles[fork.status]
    tour.statuses[fork.feature] = OPEN
    for k in range(2):
        above.singles[k] += fork.singles[k]
    if not tour.credits.has_pairs:
        return
    for k in range(3):
        above.pairs[k] += fork.pairs[k]
    while above != tour.forks:
        amounts = credits_of(tour.credits, fork.feature, above.feature)
        amounts[row] += fork.pairs[fork.status + above.status]
        above -= 1
