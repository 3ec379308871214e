# The loop that grows a tree. It takes a batch of leaves from the frontier, makes their children,
# divides their rows, builds the children's histograms, and finds the children's best splits. Those
# that have one join the frontier.

cdef int grow_tree(Growth growth, const Cell* total, uint64_t key) except -1 nogil:
    search_root(growth, total, key)
    while growth.frontier.size and has_room(growth):
        split_batch(growth)
        if must_grow_branches(growth):
            grow_branches(growth)
    return 0


cdef void forget_tree(Growth growth) noexcept nogil:
    cdef int64_t i
    for i in range(growth.nodes.count):
        growth.store.drop(growth.node(i))
    growth.nodes.clear()
    growth.traces.forget()
    growth.frontier.size = 0
    if growth.branches is not None:
        growth.branches.n_waiting = 0


cdef int search_root(Growth growth, const Cell* total, uint64_t key) except -1 nogil:
    cdef Node* root
    cdef int64_t i
    growth.nodes.count, growth.nodes.n_labels = 1, ROOT_LABEL
    root = add_node(growth, 0, total[0], -1, key, -INFINITY, INFINITY)
    root.start, root.stop, root.label = 0, n_root_rows(growth), ROOT_LABEL
    growth.batch.n_families = growth.batch.n_searched = 0
    if may_split(growth, root):
        add_family(growth, 0, -1, NULL)
        return search_batch(growth)
    for i in range(growth.batch.partials.n):
        growth.store.give_back(growth.batch.partial(i).sums, root_coarseness(growth))
    return 0


cdef int split_batch(Growth growth) except -1 nogil:
    cdef int64_t i, n_parents = batch_size(growth)
    growth.batch.n_parents = n_parents
    for i in range(n_parents):
        growth.batch.parents[i] = growth.frontier.pop()
        add_children(growth, growth.batch.parents[i])
    partition(growth)
    growth.batch.n_families = growth.batch.n_searched = 0
    for i in range(n_parents):
        plan_children(growth, growth.node(growth.batch.parents[i]))
    if growth.batch.n_families:
        search_batch(growth)
    for i in range(n_parents):
        growth.store.drop(growth.node(growth.batch.parents[i]))
    return 0


cdef int search_batch(Growth growth) except -1 nogil:
    cdef const Family* family
    cdef int64_t i
    accumulate(growth)
    choose_splits(growth)
    for i in range(growth.batch.n_families):
        family = &growth.batch.families[i]
        if family.large >= 0:
            queue_node(growth, family.large)
        queue_node(growth, family.small)  # It is split next, while its rows are in the cache.
    return 0


cdef int64_t batch_size(Growth growth) noexcept nogil:
    # As many nodes as leave half of the budget for their descendants' sums. Larger batches scale
    # better, because a thread that has a whole family to itself reads each row only once.
    cdef int64_t node_bytes = growth.store.bytes_of(growth.frontier.newest().coarseness)
    cdef int64_t n_fitting = growth.store.budget // (2 * node_bytes)
    return min(max(n_fitting, 1), growth.batch.max_parents, growth.frontier.size)


cdef inline bint has_room(Growth growth) noexcept nogil:
    return not growth.options.max_leaves or growth.nodes.count < 2 * growth.options.max_leaves - 1


cdef inline bint may_split(Growth growth, const Node* node) noexcept nogil:
    # The last test fails if every gradient in the node is zero.
    return (node.depth < growth.options.max_depth
            and has_room(growth)
            and node.total.count >= 2 * growth.gradients.rules.min_count
            and node.total.h >= 2 * growth.gradients.rules.min_hessian
            and (node.total.positive != 0 or node.total.g != 0))


cdef Node* add_node(Growth growth, int index, Cell total, int parent, uint64_t key, double lower,
                    double upper) noexcept nogil:
    cdef Node* node = growth.node(index)
    memset(node, 0, sizeof(Node))
    node.total, node.parent, node.key, node.lower, node.upper = total, parent, key, lower, upper
    node.left = node.slot = node.split.column = -1
    node.score = leaf_score(&growth.gradients.rules, node, total.g, total.h)
    if parent >= 0:
        node.depth = growth.node(parent).depth + 1
        node.start = node.stop = growth.node(parent).start
    return node


cdef void add_children(Growth growth, int index) noexcept nogil:
    cdef const Rules* rules = &growth.gradients.rules
    cdef Node* node = growth.node(index)
    cdef Cell left = node.split.left, right = minus(&node.total, &node.split.left)
    # A threshold of infinity only separates NaN from the numbers, which no constraint orders.
    cdef int direction = (growth.options.monotone[node.split.column]
                          * (node.split.threshold < INFINITY))
    # Under a monotone split, each child's descendants must stay on its side of this value.
    cdef double middle = (leaf_value(rules, node, left.g, left.h) / 2
                          + leaf_value(rules, node, right.g, right.h) / 2)
    node.left = atomic_add(&growth.nodes.count, 2) - 2
    add_node(growth, node.left, left, index, random_word(node.key, 0),
             middle if direction < 0 else node.lower, middle if direction > 0 else node.upper)
    add_node(growth, node.left + 1, right, index, random_word(node.key, 1),
             middle if direction > 0 else node.lower, middle if direction < 0 else node.upper)
    label_children(growth, node)


cdef void label_children(Growth growth, const Node* node) noexcept nogil:
    # The larger child inherits the label, so only the smaller one's rows need new marks. That one
    # gets a label never used before in this tree, or none if they have run out.
    cdef Node* small = growth.nodes.smaller_child(node)
    cdef Node* large = growth.nodes.larger_child(node)
    cdef int64_t label
    if node.label == NO_LABEL or not may_split(growth, large):
        return
    large.label = node.label
    if may_split(growth, small):
        label = atomic_add(&growth.nodes.n_labels, 1)
        small.label = label if label <= LAST_LABEL else NO_LABEL


cdef int plan_children(Growth growth, Node* parent) except -1 nogil:
    # If the parent's sums were kept, the smaller child is added up even if it will be a leaf,
    # because the larger one's sums then come by subtraction.
    cdef int small = growth.nodes.smaller_child(parent) - growth.nodes.at
    cdef int large = growth.nodes.larger_child(parent) - growth.nodes.at
    if parent.sums != NULL and may_split(growth, growth.node(large)):
        return add_family(growth, small, large, parent)
    if may_split(growth, growth.node(large)):
        add_family(growth, large, -1, NULL)
    if may_split(growth, growth.node(small)):
        add_family(growth, small, -1, NULL)
    return 0


cdef int add_family(Growth growth, int small, int large, Node* parent) except -1 nogil:
    cdef Family* family = &growth.batch.families[growth.batch.n_families]
    cdef int coarseness = growth.layout.coarseness_for(growth.node(small).total.count)
    growth.batch.n_families += 1
    family.small, family.large, family.coarseness = small, large, coarseness
    join_batch(growth, small, coarseness, growth.store.take(coarseness))
    if large < 0:
        return 0
    family.coarseness = coarseness = growth.layout.coarseness_for(growth.node(large).total.count)
    family.parent_sums, family.parent_coarseness = parent.sums, parent.coarseness
    if coarseness == parent.coarseness:  # The subtraction can then be done in place.
        join_batch(growth, large, coarseness, parent.sums)
        parent.sums = NULL
    else:
        join_batch(growth, large, coarseness, growth.store.take(coarseness))
    return 0


cdef void join_batch(Growth growth, int index, int coarseness, Cell* sums) noexcept nogil:
    # Gives the node the memory for its sums and, if it is to be searched, a slot.
    cdef Node* node = growth.node(index)
    node.coarseness, node.sums = coarseness, sums
    if may_split(growth, node):
        node.slot = growth.batch.n_searched
        growth.batch.searched[node.slot] = index
        growth.batch.n_searched += 1
        choose_allowed(growth, node)


cdef void queue_node(Growth growth, int index) noexcept nogil:
    # A node that has a split waits for it to be made. Its sums are kept for the subtraction only if
    # its children will be searched and the budget allows.
    cdef Node* node = growth.node(index)
    if node.split.column >= 0 and is_for_a_branch(growth, node):
        set_aside(growth, index)
    elif node.split.column >= 0:
        growth.frontier.push(index)
    if (node.split.column < 0 or node.depth + 1 >= growth.options.max_depth
            or not growth.layout.subtracts or growth.store.room() < 0):
        growth.store.drop(node)
