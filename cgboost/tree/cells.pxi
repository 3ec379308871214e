# Arithmetic on cells. While rows are being added, a cell may be a *half*; see lanes.h.

cdef inline Cell plus(const Cell* a, const Cell* b) noexcept nogil:
    return Cell(a.g + b.g, a.h + b.h, a.count + b.count, a.positive + b.positive)


cdef inline Cell minus(const Cell* a, const Cell* b) noexcept nogil:
    return Cell(a.g - b.g, a.h - b.h, a.count - b.count, a.positive - b.positive)


cdef inline void add_to_cell(Cell* cell, Lanes more) noexcept nogil:
    lanes_store(cell, lanes_add(lanes_load(cell), more))


cdef struct Form:  # of cells while rows are added to them
    int64_t count_bits
    int h_shift


cdef inline Lanes take_cell(Cell* cells, int64_t index, Form form) noexcept nogil:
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
    if count_bits:
        half_store(<Pair*>cells + index, half_of_row(row, count_bits))
    else:
        lanes_store(cells + index, lanes_of_row(row))
