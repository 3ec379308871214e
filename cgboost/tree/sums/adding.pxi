# The innermost loops of histogram building, which add each row to one cell of each column.

cdef struct Burst:  # Up to BURST dense rows, ready to be added to the strands of one pass.
    const Cell* row_cells  # Each row as a cell, whole or half.
    const uint32_t* places  # Row i's place in strand k is at i * row_step + k * strand_step.
    int row_step, strand_step
    int64_t n
    const Pack* pack


cdef inline void add_burst(Burst burst, int width) noexcept nogil:
    # Each call has a constant width, and so is unrolled into a loop of its own.
    if width == 8:
        add_strands(burst, 8)
    elif width == 7:
        add_strands(burst, 7)
    elif width == 6:
        add_strands(burst, 6)
    elif width == 5:
        add_strands(burst, 5)
    elif width == 4:
        add_strands(burst, 4)
    elif width == 3:
        add_strands(burst, 3)
    elif width == 2:
        add_strands(burst, 2)
    else:
        add_strands(burst, 1)


cdef inline void add_strands(Burst burst, int width) noexcept nogil:
    if burst.pack.word_bits == 1:
        add_halves(burst, <int64_t*>burst.pack.cells[0], width)
    else:
        add_wholes(burst, <int64_t*>burst.pack.cells[0], width)


cdef inline void add_wholes(Burst burst, int64_t* words, int width) noexcept nogil:
    # A row's loads all come before its stores, so the CPU need not guess whether they overlap. They
    # never do, since each strand has its own cells.
    cdef Lanes[PASS_WIDTH] sums
    cdef uint64_t[PASS_WIDTH] at
    cdef Lanes row
    cdef int64_t* other = words + burst.pack.mirror
    cdef int64_t i, k
    for i in range(burst.n):
        row = lanes_load(burst.row_cells + i)
        for k in range(width):
            at[k] = burst.places[i * burst.row_step + k * burst.strand_step]
            sums[k] = lanes_add(lanes_load(<Cell*>(words + at[k])), row)
        for k in range(width):
            lanes_store(<Cell*>(words + at[k]), sums[k])
        words, other = other, words


cdef inline void add_halves(Burst burst, int64_t* words, int width) noexcept nogil:
    cdef Half[PASS_WIDTH] sums
    cdef uint64_t[PASS_WIDTH] at
    cdef Half row
    cdef int64_t* other = words + burst.pack.mirror
    cdef int64_t i, k
    for i in range(burst.n):
        row = half_load(<Pair*>burst.row_cells + i)
        for k in range(width):
            at[k] = burst.places[i * burst.row_step + k * burst.strand_step]
            sums[k] = half_add(half_load(<Pair*>(words + at[k])), row)
        for k in range(width):
            half_store(<Pair*>(words + at[k]), sums[k])
        words, other = other, words
