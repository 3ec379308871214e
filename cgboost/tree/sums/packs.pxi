# Arranges a dense table's columns for building histograms, at three sizes.
#
# A pack is up to 32 columns, whose cells lie together in one thread's scratch.
# A pass is the share of a pack that one loop over the rows adds to. It has up to eight strands.
# A strand costs one add for each row. It is one column, or else it joins neighbouring columns that
# have few codes. A joint strand has a cell for each combination of their codes, and these are
# spread to the columns' own cells at the end.

cdef enum:
    PACK = 32
    PASS_WIDTH = VECTOR_WIDTH  # `place_eight` finds a row's places in all strands of a pass.
    MAX_PASSES = PACK // (PASS_WIDTH // 2)  # The narrowest limit on passes is half that width.
    MAX_JOINT_BITS = 9
    MAX_MIRRORED_CELLS = 4096
    ROWS_PER_MIRRORED_CELL = 3
    ROWS_PER_JOINT_CELL = 16  # With fewer, spreading the cells costs more than joining saves.


cdef struct Strand:
    int column, stop  # It covers the columns from `column` to before `stop`.
    int shift
    int32_t base  # The place of a code is (code >> shift << word_bits) + base.


cdef struct Pass:
    const Strand* strands
    int width
    Placer placer


cdef struct Pack:
    int32_t[PACK] columns
    Cell* cells[PACK]  # Each column's cells, with NaN's first. They are not yet cumulative.
    Strand[PACK] strands
    Pass[MAX_PASSES] passes
    int size, n_strands, n_passes
    # A cell has 2**word_bits words of 8 bytes. Places count words, since the CPU can scale an index
    # by 8 for free.
    int word_bits
    int64_t n_cells  # The room that all its cells take, in whole cells.
    int64_t mirror  # How many words on the mirror starts, or 0 if there is none.


cdef int64_t next_pack(Growth growth, const Node* node, int64_t column, int64_t stop,
                       Pack* pack) noexcept nogil:
    # Fills the pack with columns from `column` on, and returns the first that is left. Without
    # subtraction, a node needs only the columns that it may split on.
    pack.size = 0
    while column < stop and pack.size < PACK:
        pack.columns[pack.size] = column
        pack.size += growth.layout.subtracts or growth.batch.allowed[node.slot, column] != 0
        column += 1
    return column


cdef inline int joint_bits(int64_t n_rows) noexcept nogil:
    # The most bits of codes that are worth joining for this many rows.
    return min(exponent_above(n_rows // (2 * ROWS_PER_JOINT_CELL)), <int>MAX_JOINT_BITS)


cdef void form_strands(Growth growth, Pack* pack, Cell* cells, int coarseness,
                       int64_t n_rows) noexcept nogil:
    # Also gives the pack's columns, and then its joint strands, their stretches of `cells`. Columns
    # are joined only under subtraction, since otherwise a pack's columns need not be neighbours.
    cdef int i, column, most_bits = joint_bits(n_rows) if growth.layout.subtracts else 0
    cdef int halves = growth.gradients.rules.count_bits != 0
    cdef Strand* strand = NULL
    pack.word_bits = 2 - halves
    for i in range(pack.size):
        column, pack.cells[i] = pack.columns[i], cells
        cells += (growth.layout.n_cells(coarseness, column) >> halves) + 1
        if i and bits_of(growth.table, strand.column, column + 1) <= most_bits:
            strand.stop, strand.shift = column + 1, 0
        else:
            # The base is one cell past the column's start, so that MISSING finds the first cell.
            strand = strand + 1 if i else &pack.strands[0]
            strand[0] = Strand(column, column + 1, growth.layout.shifts[coarseness, column],
                               4 * (pack.cells[i] - pack.cells[0]) + (1 << pack.word_bits))
    pack.n_strands = strand + 1 - &pack.strands[0]
    for i in range(pack.n_strands):
        strand = &pack.strands[i]
        if is_joint(strand):
            strand.base = 4 * (cells - pack.cells[0])
            cells += 1 << bits_of(growth.table, strand.column, strand.stop) >> halves
    pack.n_cells = cells - pack.cells[0]


cdef inline bint is_joint(const Strand* strand) noexcept nogil:
    return strand.stop > strand.column + 1


cdef void form_passes(SortedTable table, Pack* pack, int widest) noexcept nogil:
    # The passes are made equally wide, because a narrow one would have to wait for its own stores
    # whenever a code repeats.
    cdef const Strand* strand = &pack.strands[0]
    cdef Pass* one_pass
    cdef int i, k
    pack.n_passes = ceil_div(pack.n_strands, widest)
    memset(pack.passes, 0, pack.n_passes * sizeof(Pass))
    for i in range(pack.n_passes):
        one_pass = &pack.passes[i]
        one_pass.strands, one_pass.width = strand, (pack.n_strands + i) // pack.n_passes
        for k in range(one_pass.width):
            set_field(&one_pass.placer, k,
                      field_of(table, strand.column, strand.stop, strand.shift), pack.word_bits,
                      strand.base)
            strand += 1


cdef inline void plan_mirror(Pack* pack, int64_t n_rows) noexcept nogil:
    # An add must wait for the last one to the same cell, which takes as long as eight adds. So a
    # narrow pass stalls on a column with a common value, unless the rows take turns.
    cdef bint is_worth_it = (pack.passes[0].width < PASS_WIDTH - 1 and pack.n_cells
                             <= min(n_rows // ROWS_PER_MIRRORED_CELL, <int64_t>MAX_MIRRORED_CELLS))
    pack.mirror = 4 * pack.n_cells * is_worth_it


cdef void fold_mirror(const Pack* pack) noexcept nogil:
    # Two half cells are added as one whole cell.
    cdef int64_t i
    for i in range(pack.mirror // 4):
        add_to_cell(pack.cells[0] + i, take_cell(pack.cells[0], pack.n_cells + i, CellForm(0, 0)))


cdef void spread_joint(Growth growth, const Pack* pack, const Strand* strand,
                       int coarseness) noexcept nogil:
    # Adds the sums of each combination of codes to each column's own cell, and clears them. A whole
    # cell is added as two halves.
    cdef Pair* joint = <Pair*>pack.cells[0] + strand.base // 2
    cdef int32_t code, column, n_cells = 1 << bits_of(growth.table, strand.column, strand.stop)
    cdef int64_t k, n_halves = 1 << (pack.word_bits - 1)
    cdef const Pair* source
    cdef Pair* cell
    cdef Field field
    for column in range(strand.column, strand.stop):
        # The column's field is read from the combination, as if that were a record.
        field = field_of(growth.table, column, column + 1, growth.layout.shifts[coarseness, column])
        field.byte, field.up = 0, 32 - bits_of(growth.table, strand.column, column + 1)
        for code in range(n_cells):
            source = joint + code * n_halves
            # The second word is zero only in an empty cell. Such cells must be skipped, because
            # their bits may name a block that the column does not have.
            if (<int64_t*>source)[1] == 0:
                continue
            cell = (<Pair*>pack.cells[column - pack.columns[0]]
                    + n_halves * (1 + read_field(<uint8_t*>&code, field)))
            for k in range(n_halves):
                half_store(cell + k, half_add(half_load(cell + k), half_load(source + k)))
    memset(joint, 0, n_cells * n_halves * sizeof(Pair))
