# The pool of memory for nodes' histograms. It counts what is in use, so that the grower can drop a
# parent's sums, and do without the subtraction, when they would take too much.

cdef enum:
    MAX_SLAB_BYTES = 64 << 20


@cython.final
cdef class Store:
    # Each branch writes to its own store all the time, so the padding keeps them lines apart.
    cdef char[LINE] padding_before
    cdef Layout layout
    cdef Arena arena
    cdef int64_t bytes_in_use
    cdef int64_t budget  # Beyond this many bytes, sums are not kept once they have been searched.
    cdef Cell* borrowed  # In a branch, the sums of the subtree's root, which belong to the trunk.
    cdef char[LINE] padding_after

    def __init__(self, Layout layout):
        self.layout = layout

    def __dealloc__(self):
        free_arena(&self.arena)

    cdef inline int64_t bytes_of(self, int coarseness) noexcept nogil:
        # One allocation holds a node's cells, then the bounds as `bounds_of` spaces them, and
        # then a byte for each column, which says whether a sparse one is live.
        cdef int64_t n_cells = self.layout.all_cells(coarseness) + OVERREAD
        cdef int64_t n_bounds = n_cells + VECTOR_WIDTH * self.layout.table.n_columns
        return LINE * ceil_div(n_cells * sizeof(Cell) + n_bounds * sizeof(float)
                               + self.layout.table.n_columns, LINE)

    cdef inline int64_t room(self) noexcept nogil:
        return self.budget - self.bytes_in_use

    cdef Cell* take(self, int coarseness) except NULL nogil:
        # The memory is not cleared. A slab holds at least two roots, because the root's size
        # changes from tree to tree, and slabs that only just fitted would soon be useless.
        cdef int64_t size = self.bytes_of(coarseness), root = self.bytes_of(0)
        cdef void* sums = take_bytes(&self.arena, size,
                                     max(min(32 * root, <int64_t>MAX_SLAB_BYTES), 2 * root))
        self.bytes_in_use += size
        return <Cell*>sums

    cdef void give_back(self, Cell* sums, int coarseness) noexcept nogil:
        if sums != NULL and sums != self.borrowed:
            give_bytes(&self.arena, sums, self.bytes_of(coarseness))
            self.bytes_in_use -= self.bytes_of(coarseness)

    cdef void drop(self, Node* node) noexcept nogil:
        self.give_back(node.sums, node.coarseness)
        node.sums = NULL

    cdef void borrow(self, Cell* sums, int64_t budget) noexcept nogil:
        self.borrowed, self.budget = sums, budget


cdef void set_budget(Growth trunk) noexcept nogil:
    # The budget is 10 MB, 10 bytes a row, or five roots' sums, whichever is the most.
    cdef int64_t budget = max(10 << 20, 10 * trunk.table.n_rows, 5 * trunk.store.bytes_of(0))
    trunk.store.budget = (budget * trunk.thread_factor() if trunk.options.sums_bytes < 0
                          else trunk.options.sums_bytes)
