# Arithmetic on histogram bins. While rows are being added, a bin may be a half cell, which takes
# the space of one Pair; lanes.h describes it. Finished histograms always have whole cells.

cdef inline Cell plus(const Cell* a, const Cell* b) noexcept nogil:
    return Cell(a.g + b.g, a.h + b.h, a.count + b.count, a.positive + b.positive)


cdef inline Cell minus(const Cell* a, const Cell* b) noexcept nogil:
    return Cell(a.g - b.g, a.h - b.h, a.count - b.count, a.positive - b.positive)


cdef inline void add_row(Cell* cell, const Pair* row, int64_t count_bits) noexcept nogil:
    # The positive part is rounded as a half cell rounds it, so that all sums of a row agree.
    cell.g += row.g
    cell.h += row.h
    cell.count += 1
    cell.positive += positive_part(row.g, count_bits)


cdef inline void add_to_cell(Cell* cell, Lanes more) noexcept nogil:
    lanes_store(cell, lanes_add(lanes_load(cell), more))


cdef struct CellForm:
    int64_t count_bits  # As in Rules: 0 means whole cells.
    int h_shift  # In half cells, every row's hessian is 2**h_shift units.


cdef inline Lanes take_cell(Cell* cells, int64_t index, CellForm form) noexcept nogil:
    # Returns one of the cells as a whole cell, and leaves it zero for its next use.
    cdef Lanes sums
    if form.count_bits:
        sums = lanes_of_half(<Pair*>cells + index, form.count_bits, form.h_shift)
        memset(<Pair*>cells + index, 0, sizeof(Pair))
    else:
        sums = lanes_load(cells + index)
        lanes_store(cells + index, lanes_zero())
    return sums


cdef inline void stage_row(Cell* cells, int64_t index, const Pair* row,
                           int64_t count_bits) noexcept nogil:
    # Writes the cell, whole or half, that holds this row alone. Adding the row is then one add.
    if count_bits:
        half_store(<Pair*>cells + index, half_of_row(row, count_bits))
    else:
        lanes_store(cells + index, lanes_of_row(row))
