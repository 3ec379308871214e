# The nodes of the tree that is growing. They are numbered as they are made, and so in an order that
# depends on the threads; finish.pxi renumbers them.

cdef enum:
    NO_LABEL = 0
    ROOT_LABEL = 1
    LAST_LABEL = 255


cdef enum Side:
    ABSENT, LEFT, RIGHT


cdef struct Split:
    double gain
    # It is NaN for a split at an edge, until `complete_split` has found the values either side.
    # For a split on categories it is the sort key of the last level that goes left.
    double threshold
    Cell left
    # The rows on the left that are not missing. This orders thresholds that are not yet known.
    int64_t rank
    int32_t column  # It is -1 while there is no split.
    # The cell that the split follows, or -1 for a split inside a cell. For a split on categories
    # it is the last level that goes left.
    int32_t edge
    bint missing_left
    bint saw_missing  # Whether any of the node's rows is NaN in the column.


cdef struct Node:
    Cell total
    Split split
    double score
    double lower, upper  # The limits that monotone constraints put on its leaf value.
    int64_t start, stop  # Its stretch of the row list.
    uint64_t key  # It seeds the node's random choices, and depends only on the path to it.
    Cell* sums  # It is NULL once they have been dropped.
    uint8_t* sides  # After a split on categories, a Side for NaN and then one for each block.
    int32_t parent
    int32_t left  # The right child is the next node. It is -1 for a leaf.
    int32_t depth, coarseness, label
    int32_t slot  # It is -1 if the node is not being searched.


@cython.final
cdef class Nodes:
    cdef Node* at
    cdef int32_t[::1] listed  # Once the tree is finished, its nodes in breadth-first order.
    # Branches raise both counts atomically. The padding keeps them from sharing a cache line with
    # anything that other threads read.
    cdef char[LINE] padding_before
    cdef int64_t count, n_labels
    cdef char[LINE] padding_after

    def __init__(self, Options options):
        # A tree has one node fewer than twice its leaves.
        self.at = <Node*>checked(malloc(2 * options.most_leaves * sizeof(Node)))
        self.listed = np.empty(2 * options.most_leaves, np.int32)

    def __dealloc__(self):
        self.clear()
        free(self.at)

    cdef void clear(self) noexcept nogil:
        cdef int64_t i
        for i in range(self.count):
            free(self.at[i].sides)
        self.count = 0

    cdef inline Node* smaller_child(self, const Node* node) noexcept nogil:
        return &self.at[node.left + (2 * node.split.left.count > node.total.count)]

    cdef inline Node* larger_child(self, const Node* node) noexcept nogil:
        return &self.at[node.left + (2 * node.split.left.count <= node.total.count)]
