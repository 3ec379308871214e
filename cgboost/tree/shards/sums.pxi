# On a cluster, adds up the shards' histograms. Each shard then has the whole table's sums, and from
# them computes the same bounds and takes the same decisions as every other.

cdef enum:
    BYTE_COST = 2  # Roughly the cycles that it takes to send a byte.
    # The budget for kept sums. It decides the order of the nodes, so it must not depend on a
    # shard's own rows or threads.
    SHARD_SUMS_BYTES = 256 << 20


@cython.final
cdef class Messages:
    # Memory for histograms in transit. Fresh arrays would be faulted in anew for every batch.
    #
    # A shard may still be reading an array when `combine` returns here, but none can be once the
    # next exchange has ended. So two sets of arrays take turns.
    cdef list current, last
    cdef int n_taken
    cdef object runs  # They are never sent themselves, so one array serves.

    def __init__(self):
        self.current, self.last, self.runs = [], [], ()

    cdef start_exchange(self):
        self.current, self.last, self.n_taken = self.last, self.current, 0

    cdef take(self, int64_t n_cells):
        if self.n_taken == len(self.current) or len(self.current[self.n_taken]) < n_cells:
            self.current[self.n_taken : self.n_taken + 1] = [np.empty((n_cells, 4), np.int64)]
        self.n_taken += 1
        return self.current[self.n_taken - 1][:n_cells]

    cdef take_runs(self, int64_t n):
        if len(self.runs) < n:
            self.runs = np.empty(n, RUN)
        return self.runs

    def add(self, a, b):
        return np.add(a, b, out=self.take(len(a)))


cdef int share_cells(Growth growth) except -1:
    # Leaves each family with one partial, which holds the rows of every shard.
    cdef int64_t i, n_cells = 0
    for i in range(growth.batch.n_families):
        n_cells += growth.layout.all_cells(growth.batch.families[i].coarseness)
    cdef Messages messages = growth.batch.messages
    messages.start_exchange()
    cdef int64_t[:, ::1] message = messages.take(n_cells)
    n_cells = copy_cells(growth, <Cell*>&message[0, 0], True)
    message = growth.table.peers.combine(np.asarray(message)[:n_cells], messages.add)
    copy_cells(growth, <Cell*>&message[0, 0], False)
    return 0


cdef int64_t copy_cells(Growth growth, Cell* message, bint is_outgoing) noexcept nogil:
    # Copies the columns that were added up to the message, or back from it. Returns its length.
    cdef int64_t i, column, n, length = 0
    cdef Family* family
    cdef Cell* cells
    for i in range(growth.batch.n_families):
        family = &growth.batch.families[i]
        for column in range(growth.table.n_columns):
            if not (growth.layout.subtracts
                    or growth.batch.allowed[small_of(growth, i).slot, column]):
                continue
            cells = (growth.batch.partial(family.first_partial).sums
                     + growth.layout.offsets[family.coarseness, column])
            n = growth.layout.n_cells(family.coarseness, column) + 1
            if is_outgoing:
                memcpy(message + length, cells, n * sizeof(Cell))
                growth.scratch.cell_costs[column] += BYTE_COST * n * sizeof(Cell)
            else:
                memcpy(cells, message + length, n * sizeof(Cell))
            length += n
    return length


cdef int share_tally(Growth growth, Tally* root) except -1 with gil:
    cdef Cell* total = &root.total
    own = np.array([total.g, total.h, total.count, total.positive, root.squares], np.int64)
    total.g, total.h, total.count, total.positive, root.squares = growth.table.peers.sum(own)
    return 0


cdef tuple share_largest(Growth growth, int64_t gradient, int64_t hessian):
    # Returns the largest of the shards' gradients and hessians, so that all choose the same units.
    # They must also choose the same layout. So the last tree's costs are added up in the same
    # message, as integers, and left in the first thread's scratch.
    cdef int64_t[:, ::1] costs = np.zeros((2, growth.table.n_columns), np.int64)
    cdef int64_t thread, column
    cdef Scratch* scratch
    for thread in range(growth.workspace.n_threads):
        scratch = &growth.workspace.scratch[thread]
        for column in range(growth.table.n_columns):
            costs[0, column] += <int64_t>scratch.cell_costs[column]
            costs[1, column] += <int64_t>scratch.refine_costs[column]
            scratch.cell_costs[column] = scratch.refine_costs[column] = 0
    own = np.asarray(costs), np.array([gradient, hessian], np.int64)
    costs, largest = growth.table.peers.combine(own, sum_and_max)
    for column in range(growth.table.n_columns):
        growth.scratch.cell_costs[column] = costs[0, column]
        growth.scratch.refine_costs[column] = costs[1, column]
    return tuple(largest)


def sum_and_max(a, b):
    return a[0] + b[0], np.maximum(a[1], b[1])
