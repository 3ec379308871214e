# Each thread's working memory.

cdef struct Scratch:
    # For building histograms.
    Cell* row_cells  # The rows of a chunk, ready to add.
    uint32_t* places  # Those of a picked chunk, pass after pass.
    Cell* pack_cells  # The cells of one pack. They are all zero between uses.

    # For each column, the cycles that this tree has spent on work which more cells would add to,
    # and on work which they would save. sums/layout.pxi balances the two.
    double* cell_costs
    double* refine_costs

    # For searching one column. Each array has `Workspace.stride` elements.
    int32_t* narrow  # Four arrays, one for each of a cell's sums in narrow units.
    float* edges  # Three arrays; see `measure_edges`.
    int32_t* open_cells
    Swing* swings
    int64_t* cell_ends
    uint8_t* is_wanted  # It is all zero between uses.

    Buffer entries, rows, found, slices
    void* memory  # It holds all the arrays of fixed size.


@cython.final
cdef class Workspace:
    cdef Scratch* scratch
    cdef int64_t n_threads
    cdef int64_t stride  # Enough for any column's cells, with NaN's and the padding.
    cdef int32_t[::1] all_mixed  # Ones, which stand in for `is_mixed` where cells merge blocks.

    def __init__(self, SortedTable table, int n_threads):
        cdef int64_t n_pack_cells = 0
        cdef Scratch* scratch
        cdef size_t size
        # No column has more cells than its blocks and one for NaN. Sizes follow the blocks that
        # were made, never the number of levels or of rows.
        widths = np.asarray(table.n_blocks) + 1
        self.stride = OVERREAD * ceil_div(widths.max() + OVERREAD, OVERREAD)
        self.all_mixed = np.ones(self.stride, np.int32)
        if not table.matrix.is_sparse:
            # A pack may hold the widest columns, and has at most one joint strand for every two.
            n_pack_cells = np.sort(widths)[-PACK:].sum() + (PACK // 2 << joint_bits(table.n_rows))
            n_pack_cells += min(n_pack_cells, <int64_t>MAX_MIRRORED_CELLS)
        self.scratch = <Scratch*>checked(calloc(n_threads, sizeof(Scratch)))
        self.n_threads = n_threads
        for thread in range(n_threads):
            scratch = &self.scratch[thread]
            size = self.lay_out(scratch, 0, table, n_pack_cells)
            self.lay_out(scratch, <size_t>allocate_aligned(size, &scratch.memory), table,
                         n_pack_cells)

    def __dealloc__(self):
        cdef int64_t thread
        for thread in range(self.n_threads):
            free(self.scratch[thread].memory)
            free(self.scratch[thread].entries.data)
            free(self.scratch[thread].rows.data)
            free(self.scratch[thread].found.data)
            free(self.scratch[thread].slices.data)
        free(self.scratch)

    cdef size_t lay_out(self, Scratch* scratch, size_t at, SortedTable table,
                        int64_t n_pack_cells) noexcept:
        # Places the arrays one after another from the address `at`, and returns where they end.
        cdef int64_t stride = self.stride
        # A sweep covers at most SWEEP of the table's rows, and steps through them in whole bursts.
        cdef int64_t n_row_cells = min(table.n_rows, <int64_t>SWEEP) + BURST
        scratch.pack_cells = <Cell*>carve(&at, n_pack_cells * sizeof(Cell))
        scratch.row_cells = <Cell*>carve(&at, n_row_cells * sizeof(Cell))
        scratch.places = <uint32_t*>carve(&at, (n_pack_cells > 0) * CHUNK * PACK * sizeof(uint32_t))
        scratch.cell_costs = <double*>carve(&at, table.n_columns * sizeof(double))
        scratch.refine_costs = <double*>carve(&at, table.n_columns * sizeof(double))
        scratch.narrow = <int32_t*>carve(&at, 4 * stride * sizeof(int32_t))
        scratch.edges = <float*>carve(&at, 3 * stride * sizeof(float))
        scratch.open_cells = <int32_t*>carve(&at, stride * sizeof(int32_t))
        scratch.swings = <Swing*>carve(&at, stride * sizeof(Swing))
        scratch.cell_ends = <int64_t*>carve(&at, stride * sizeof(int64_t))
        scratch.is_wanted = <uint8_t*>carve(&at, stride)
        return at


cdef inline void* carve(size_t* at, int64_t size) noexcept:
    cdef size_t start = at[0]
    at[0] += LINE * ceil_div(size, LINE)
    return <void*>start


cdef inline Entry* reserve_entries(Scratch* scratch, int64_t n) except NULL nogil:
    # Returns room for `n` entries, and after them the spare room that `merge_sort` needs.
    return <Entry*>reserve(&scratch.entries, (n + n // 2) * sizeof(Entry))
