# The nodes that go through the stages together, and the jobs into which each stage divides them.
#
# A batch gives threads enough to share, and lets shards send many nodes in one message. A single
# thread splits one node at a time.

cdef enum:
    MAX_PARENTS = 256
    MAX_PARENT_COLUMNS = 1 << 19  # Parents times columns; this keeps the tables below 10 MB.


cdef struct Family:
    int32_t small
    int32_t large  # It is -1 if no sibling is found by subtraction.
    Cell* parent_sums
    int32_t parent_coarseness
    int32_t coarseness  # The large node's if there is one, since its cells are the finer.
    int64_t first_partial, n_partials  # There are none unless its rows were shared among tasks.


cdef struct Tally:
    Cell total
    int64_t squares  # See `sum_squares`.


cdef struct PartialJob:  # Adds up a stretch of the row list.
    int32_t family
    int64_t start, stop
    Cell* sums
    Tally tally  # Only enrolment fills this in.


cdef struct RangeJob:  # Finishes a family's sums and bounds for a range of columns.
    int32_t family
    int64_t start, stop


cdef struct DivisionJob:  # Divides a stretch of the row list between a node's children.
    int32_t node
    int64_t start, stop
    int64_t n_staying
    int64_t staying_at, leaving_at  # Where in the row list each kind of row is to go.


cdef struct SearchJob:  # Searches every `step`-th column of a node.
    int32_t node, first_column, step
    Split best


cdef struct Request:
    int32_t node, column, cell


cdef struct RequestJob:  # Looks into `n` open cells of one node and column, `step` requests apart.
    const Request* requests
    int64_t n, step
    Split best


@cython.final
cdef class Batch:
    cdef int32_t[::1] parents  # The nodes being split.
    cdef int64_t n_parents, max_parents
    cdef Family* families
    cdef int64_t n_families
    cdef int32_t[::1] searched  # The node in each slot.
    cdef int64_t n_searched

    cdef JobList partials, ranges, divisions, searches, requests, request_jobs
    cdef int64_t n_shares  # Each partial is built by this many tasks, which share out its columns.
    cdef bint has_requests  # Whether the insides of cells are searched in a stage of their own.
    cdef bint root_is_summed  # Whether enrolment has left the root's sums in `partials`.

    cdef Messages messages  # shards/sums.pxi

    # These three are indexed by slot and column.
    cdef uint8_t[:, ::1] allowed
    cdef float[:, ::1] ceilings
    cdef int32_t[:, ::1] hints

    # The working memory of search/allowed.pxi.
    cdef int32_t[::1] candidates, splits_held

    def __init__(self, SortedTable table, Options options, int n_threads):
        self.max_parents, self.messages = 1, Messages()
        if not options.max_leaves and (n_threads > 1 or table.is_shard):
            self.max_parents = min(ceil_div(options.most_leaves, 2), <int64_t>MAX_PARENTS,
                                   ceil_div(MAX_PARENT_COLUMNS, table.n_columns))
        self.parents = np.empty(self.max_parents, np.int32)
        # Each child may need a slot, and may be a family by itself.
        cdef int64_t n_children = 2 * self.max_parents
        self.families = <Family*>checked(malloc(n_children * sizeof(Family)))
        self.searched = np.empty(n_children, np.int32)
        self.allowed = np.empty((n_children, table.n_columns), np.uint8)
        self.ceilings = np.empty((n_children, table.n_columns), np.float32)
        self.hints = np.empty((n_children, table.n_columns), np.int32)
        self.candidates = np.empty(table.n_columns, np.int32)
        self.splits_held = np.empty(options.n_groups, np.int32)

    def __dealloc__(self):
        free(self.families)
        free(self.partials.memory.data)
        free(self.ranges.memory.data)
        free(self.divisions.memory.data)
        free(self.searches.memory.data)
        free(self.requests.memory.data)
        free(self.request_jobs.memory.data)

    cdef inline PartialJob* partial(self, int64_t index) noexcept nogil:
        return <PartialJob*>self.partials.memory.data + index

    cdef inline RangeJob* column_range(self, int64_t index) noexcept nogil:
        return <RangeJob*>self.ranges.memory.data + index

    cdef inline DivisionJob* division(self, int64_t index) noexcept nogil:
        return <DivisionJob*>self.divisions.memory.data + index

    cdef inline SearchJob* search(self, int64_t index) noexcept nogil:
        return <SearchJob*>self.searches.memory.data + index

    cdef inline RequestJob* request_job(self, int64_t index) noexcept nogil:
        return <RequestJob*>self.request_jobs.memory.data + index
