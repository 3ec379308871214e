# How columns are grouped for adding: a pack's cells are in a thread's scratch at once, a group's
# are added to in one pass over some rows, and a lane is one add for each row.

cdef enum:
    MAX_GROUPS = 8  # of a pack, at half width
    MAX_JOINT_BITS = 9
    ROWS_PER_JOINT_CELL = 16  # with fewer, spreading the cells costs more than joining saves


cdef struct Lane:  # a column, or neighbours with so few codes that they are read as one
    int column, stop, shift
    int32_t base  # a code's place is (code >> shift << word_bits) + base


cdef struct Group:
    const Lane* lanes
    int width
    Placer placer


cdef struct Pack:
    int32_t[PACK] columns
    Cell* cells[PACK]  # each column's, not yet cumulative; the missing one is first
    Lane[PACK] lanes
    Group[MAX_GROUPS] groups
    int size, n_lanes, n_groups
    int word_bits  # places count 8-byte words, which an address can scale by for nothing


cdef int64_t next_pack(Growth growth, const Node* node, int64_t column, int64_t stop,
                       Pack* pack) noexcept nogil:
    # Without subtraction a node needs only the columns that it may split on.
    pack.size = 0
    while column < stop and pack.size < PACK:
        pack.columns[pack.size] = column
        pack.size += growth.subtracts or growth.allowed[node.slot, column] != 0
        column += 1
    return column


cdef inline int joint_bits(int64_t n_rows) noexcept nogil:
    return min(exponent_above(n_rows // (2 * ROWS_PER_JOINT_CELL)), <int>MAX_JOINT_BITS)


cdef void form_lanes(Growth growth, Pack* pack, Cell* cells, int detail,
                     int64_t n_rows) noexcept nogil:
    # Also gives the pack's columns, and then its joint lanes, their stretches of `cells`.
    cdef int i, column, most_bits = joint_bits(n_rows) if growth.subtracts else 0
    cdef int halves = growth.rules.count_bits != 0
    cdef Lane* lane = NULL
    pack.word_bits = 2 - halves
    for i in range(pack.size):
        column, pack.cells[i] = pack.columns[i], cells
        cells += (n_cells_of(growth, detail, column) >> halves) + 1
        if i and bits_of(growth.columns, lane.column, column + 1) <= most_bits:
            lane.stop, lane.shift = column + 1, 0
        else:
            lane = lane + 1 if i else &pack.lanes[0]
            lane[0] = Lane(column, column + 1, growth.shifts[detail, column],
                           4 * (pack.cells[i] - pack.cells[0]) + (1 << pack.word_bits))
    pack.n_lanes = lane + 1 - &pack.lanes[0]
    for i in range(pack.n_lanes):
        lane = &pack.lanes[i]
        if is_joint(lane):
            lane.base = 4 * (cells - pack.cells[0])
            cells += 1 << bits_of(growth.columns, lane.column, lane.stop) >> halves


cdef inline bint is_joint(const Lane* lane) noexcept nogil:
    return lane.stop > lane.column + 1


cdef void form_groups(Growth growth, Pack* pack, int widest) noexcept nogil:
    # Of equal widths: a narrow pass would wait on its own stores whenever a code repeats.
    cdef const Lane* lane = &pack.lanes[0]
    cdef Group* group
    cdef int i, k
    pack.n_groups = ceil_div(pack.n_lanes, widest)
    memset(pack.groups, 0, pack.n_groups * sizeof(Group))
    for i in range(pack.n_groups):
        group = &pack.groups[i]
        group.lanes, group.width = lane, (pack.n_lanes + i) // pack.n_groups
        for k in range(group.width):
            set_lane(&group.placer, k, field_of(growth.columns, lane.column, lane.stop, lane.shift),
                     pack.word_bits, lane.base)
            lane += 1


cdef void spread_joint(Growth growth, const Pack* pack, const Lane* lane,
                       int detail) noexcept nogil:
    # Moves the sums for each combination of codes to each column's own cell.
    cdef Pair* joint = <Pair*>pack.cells[0] + lane.base // 2
    cdef int32_t code, column, n_cells = 1 << bits_of(growth.columns, lane.column, lane.stop)
    cdef int64_t k, size = 1 << (pack.word_bits - 1)  # of a cell, in halves
    cdef const Pair* source
    cdef Pair* cell
    cdef Field field
    for column in range(lane.column, lane.stop):
        field = field_of(growth.columns, column, column + 1, growth.shifts[detail, column])
        field.byte, field.up = 0, 32 - bits_of(growth.columns, lane.column, column + 1)
        for code in range(n_cells):
            source = joint + code * size
            if (<int64_t*>source)[1] == 0:  # no rows, and perhaps no such code
                continue
            cell = (<Pair*>pack.cells[column - pack.columns[0]]
                    + size * (1 + read_field(<uint8_t*>&code, field)))
            for k in range(size):
                half_store(cell + k, half_add(half_load(cell + k), half_load(source + k)))
    memset(joint, 0, n_cells * size * sizeof(Pair))
