# Runs the phases over batches of nodes.

cdef int start_tree(Growth growth, const Cell* total, uint64_t key) except -1 nogil:
    cdef Node* root
    cdef int64_t i
    growth.n_nodes, growth.n_labels = 1, ROOT_LABEL
    root = add_node(growth, 0, total[0], -1, key, -INFINITY, INFINITY)
    root.start, root.stop, root.label = 0, n_root_rows(growth), ROOT_LABEL
    growth.n_trees += 1
    growth.n_families = growth.n_searched = 0
    if may_split(growth, root):
        add_family(growth, 0, -1, NULL)
    else:
        for i in range(growth.n_root_parts):
            return_sums(growth, growth.jobs[i].sums, root_detail(growth))
    return search_batch(growth)


cdef Node* add_node(Growth growth, int index, Cell total, int parent, uint64_t key, double lower,
                    double upper) noexcept nogil:
    cdef Node* node = &growth.nodes[index]
    memset(node, 0, sizeof(Node))
    node.total, node.parent, node.key, node.lower, node.upper = total, parent, key, lower, upper
    node.left = node.slot = node.split.column = -1
    node.score = leaf_score(&growth.rules, node, total.g, total.h)
    if parent >= 0:
        node.depth = growth.nodes[parent].depth + 1
        node.start = node.stop = growth.nodes[parent].start
    return node


cdef inline bint has_room(Growth growth) noexcept nogil:
    return not growth.max_leaves or growth.n_nodes < 2 * growth.max_leaves - 1


cdef inline bint may_split(Growth growth, const Node* node) noexcept nogil:
    return (node.depth < growth.max_depth
            and has_room(growth)
            and node.total.count >= 2 * growth.rules.min_count
            and node.total.h >= 2 * growth.rules.min_hessian
            and (node.total.positive != 0 or node.total.g != 0))


cdef int split_batch(Growth growth) except -1 nogil:
    # Growth by level gives the same tree in any order, so it takes the newest nodes, a few at a
    # time: that caps the sums that must be kept.
    cdef int64_t i, n_parents = batch_size(growth)
    for i in range(n_parents):
        growth.batch[i] = pop_frontier(growth)
        add_children(growth, growth.batch[i])
    partition(growth, n_parents)
    growth.n_families = growth.n_searched = 0
    for i in range(n_parents):
        plan_children(growth, &growth.nodes[growth.batch[i]])
    search_batch(growth)
    for i in range(n_parents):
        drop_sums(growth, &growth.nodes[growth.batch[i]])
    return 0


cdef void add_children(Growth growth, int index) noexcept nogil:
    cdef Node* node = &growth.nodes[index]
    cdef Cell left = node.split.left, right = minus(&node.total, &node.split.left)
    cdef int direction = growth.monotone[node.split.column] * (node.split.threshold < INFINITY)
    # Under a monotone split, the children's descendants stay on their sides of this value.
    cdef double middle = (leaf_value(&growth.rules, node, left.g, left.h) / 2
                          + leaf_value(&growth.rules, node, right.g, right.h) / 2)
    node.left = atomic_add(growth.node_counter, 2) - 2
    add_node(growth, node.left, left, index, random_word(node.key, 0),
             middle if direction < 0 else node.lower, middle if direction > 0 else node.upper)
    add_node(growth, node.left + 1, right, index, random_word(node.key, 1),
             middle if direction > 0 else node.lower, middle if direction < 0 else node.upper)
    label_children(growth, node)


cdef void label_children(Growth growth, const Node* node) noexcept nogil:
    # The larger child inherits the label, so only the smaller one's rows need writing.
    cdef Node* small = smaller_child(growth, node)
    cdef Node* large = larger_child(growth, node)
    cdef int64_t label
    if node.label == NO_LABEL or not may_split(growth, large):
        return
    large.label = node.label
    if may_split(growth, small):
        label = atomic_add(growth.label_counter, 1)
        small.label = label if label <= LAST_LABEL else NO_LABEL


cdef int plan_children(Growth growth, Node* parent) except -1 nogil:
    cdef int small = smaller_child(growth, parent) - growth.nodes
    cdef int large = larger_child(growth, parent) - growth.nodes
    if parent.sums != NULL and may_split(growth, &growth.nodes[large]):
        return add_family(growth, small, large, parent)
    if may_split(growth, &growth.nodes[large]):
        add_family(growth, large, -1, NULL)
    if may_split(growth, &growth.nodes[small]):
        add_family(growth, small, -1, NULL)
    return 0


cdef int add_family(Growth growth, int small, int large, Node* parent) except -1 nogil:
    cdef Family* family = &growth.families[growth.n_families]
    cdef int detail = detail_for(growth, growth.nodes[small].total.count)
    growth.n_families += 1
    family.small, family.large, family.detail = small, large, detail
    enlist(growth, small, detail, take_sums(growth, detail))
    if large < 0:
        return 0
    family.detail = detail_for(growth, growth.nodes[large].total.count)
    family.parent_sums, family.parent_detail = parent.sums, parent.detail
    if family.detail == parent.detail:  # the subtraction can be done in place
        enlist(growth, large, family.detail, parent.sums)
        parent.sums = NULL
    else:
        enlist(growth, large, family.detail, take_sums(growth, family.detail))
    return 0


cdef void enlist(Growth growth, int index, int detail, Cell* sums) noexcept nogil:
    cdef Node* node = &growth.nodes[index]
    node.detail, node.sums = detail, sums
    if may_split(growth, node):
        node.slot = growth.n_searched
        growth.searched[node.slot] = index
        growth.n_searched += 1
        mark_allowed(growth, node)


cdef int search_batch(Growth growth) except -1 nogil:
    cdef int64_t i
    if growth.n_families == 0:
        return 0
    accumulate(growth)
    choose_splits(growth)
    if growth.is_shard:
        with gil:
            search_shards(growth)
    for i in range(growth.n_families):
        if growth.families[i].large >= 0:
            file_node(growth, growth.families[i].large)
        file_node(growth, growth.families[i].small)  # comes next, while its rows are in cache
    return 0


cdef void file_node(Growth growth, int index) noexcept nogil:
    # Sums are kept, room permitting, only if the node's children will be searched.
    cdef Node* node = &growth.nodes[index]
    if node.split.column >= 0 and is_for_a_branch(growth, node):
        set_aside(growth, index)
    elif node.split.column >= 0:
        push_frontier(growth, index)
    if (node.split.column < 0 or node.depth + 1 >= growth.max_depth or not growth.subtracts
            or growth.bytes_in_use > growth.max_bytes_kept):
        drop_sums(growth, node)


# The frontier is a stack for growth by level, and a heap for growth best leaf first.

cdef inline bint is_before(Growth growth, int a, int b) noexcept nogil:
    cdef double gain_a = growth.nodes[a].split.gain, gain_b = growth.nodes[b].split.gain
    return gain_a > gain_b or gain_a == gain_b and a < b


cdef void push_frontier(Growth growth, int index) noexcept nogil:
    cdef int64_t at = growth.n_frontier
    growth.n_frontier += 1
    while growth.max_leaves and at and is_before(growth, index, growth.frontier[(at - 1) // 2]):
        growth.frontier[at] = growth.frontier[(at - 1) // 2]
        at = (at - 1) // 2
    growth.frontier[at] = index


cdef int pop_frontier(Growth growth) noexcept nogil:
    cdef int64_t n = growth.n_frontier - 1, at = 0, child = 1
    cdef int first = growth.frontier[0], last = growth.frontier[n]
    growth.n_frontier = n
    if not growth.max_leaves:
        return last
    while child < n:
        child += child + 1 < n and is_before(growth, growth.frontier[child + 1],
                                             growth.frontier[child])
        if not is_before(growth, growth.frontier[child], last):
            break
        growth.frontier[at] = growth.frontier[child]
        at, child = child, 2 * child + 1
    growth.frontier[at] = last
    return first
