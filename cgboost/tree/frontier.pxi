# The leaves that are waiting to be split.
#
# Under `max_leaf_nodes` this is a heap, which gives the leaf with the most gain first. Otherwise
# every one of them will be split, and any order gives the same tree. It is then a stack: growing
# depth first keeps few histograms alive, and finds a node's rows still in the cache.

@cython.final
cdef class Frontier:
    cdef Nodes nodes
    cdef bint is_heap
    cdef int64_t size
    cdef int32_t[::1] leaves

    def __init__(self, Options options, Nodes nodes):
        self.nodes, self.is_heap = nodes, options.max_leaves != 0
        self.leaves = np.empty(options.most_leaves, np.int32)

    cdef inline Node* newest(self) noexcept nogil:
        return &self.nodes.at[self.leaves[self.size - 1]]

    cdef inline bint is_before(self, int a, int b) noexcept nogil:
        cdef double gain_a = self.nodes.at[a].split.gain, gain_b = self.nodes.at[b].split.gain
        return gain_a > gain_b or gain_a == gain_b and a < b

    cdef void push(self, int index) noexcept nogil:
        cdef int64_t at = self.size
        self.size += 1
        while self.is_heap and at and self.is_before(index, self.leaves[(at - 1) // 2]):
            self.leaves[at] = self.leaves[(at - 1) // 2]
            at = (at - 1) // 2
        self.leaves[at] = index

    cdef void push_from_branch(self, int index) noexcept nogil:
        # Threads may call this at the same time. Branches exist only when the frontier is a stack,
        # and nothing reads it until all their tasks have ended.
        self.leaves[atomic_add(&self.size, 1) - 1] = index

    cdef int pop(self) noexcept nogil:
        cdef int64_t n = self.size - 1, at = 0, child = 1
        cdef int first = self.leaves[0], last = self.leaves[n]
        self.size = n
        if not self.is_heap:
            return last
        while child < n:
            child += child + 1 < n and self.is_before(self.leaves[child + 1], self.leaves[child])
            if not self.is_before(self.leaves[child], last):
                break
            self.leaves[at] = self.leaves[child]
            at, child = child, 2 * child + 1
        self.leaves[at] = last
        return first
