# Sorts one column. Each value becomes a 64-bit integer key with the same order. The radix sort
# takes 32 bits of a key beside the item's number, so it sorts by the high halves first, and by the
# low halves only among items that tie on those.

cdef enum:
    KEYED_ROWS = 512  # The rows that one task turns into keys.
    MISSING_KEY = 0  # It stands for NaN, since no number's key is this low.


cdef int single_keys_task(void* table, Py_ssize_t index, int _thread) except -1 nogil:
    write_single_keys(<SortedTable>table, index * KEYED_ROWS,
                      min((index + 1) * KEYED_ROWS, (<SortedTable>table).n_rows))
    return 0


cdef void write_single_keys(SortedTable table, int64_t start, int64_t stop) noexcept nogil:
    # The key of a float32 has no low half, and so fits where its column's order will go. Writing
    # all the keys first, a few rows at a time, reads a row-major table from memory only once.
    cdef int64_t column, row
    cdef uint32_t* keys
    cdef uint32_t key
    cdef float value
    for column in range(table.n_columns):
        keys = &table.order[table.first_entry[column]]
        for row in range(start, stop):
            value = table.matrix.singles[row, column]
            key = ordered_bits(<uint32_t>float_bits(value))
            keys[row] = key if value == value else MISSING_KEY


cdef inline uint64_t sort_key(double value) noexcept nogil:
    return ordered_bits(<uint64_t>double_bits(value)) if value == value else MISSING_KEY


cdef int64_t sort_column(SortedTable table, int64_t column, int thread) noexcept nogil:
    # Writes the column's order, as item numbers, and returns its length. Gives NaN its code.
    cdef int64_t n_items = table.first_entry[column + 1] - table.first_entry[column]
    cdef uint64_t* items = &table.sort_space[thread, 0]
    cdef uint64_t* spare = items + n_items
    cdef uint32_t* low_keys = <uint32_t*>(spare + n_items)
    cdef row_t* order = &table.order[table.first_entry[column]]
    cdef bint is_single = table.matrix.is_single
    cdef int64_t i, start = 0, stop, n = 0
    cdef uint32_t any_low = 0
    cdef uint64_t key
    for i in range(n_items):
        key = <uint64_t>order[i] << 32 if is_single else sort_key(table.item_value(column, i))
        if key == MISSING_KEY:
            table.set_code(column, i, MISSING)
            continue
        if not is_single:
            low_keys[i] = <uint32_t>key
            any_low |= <uint32_t>key
        items[n] = (key >> 32 << 32) | i
        n += 1
    radix_sort(items, spare, n)
    if not any_low:
        write_order(items, n, order)
        return n
    while start < n:
        stop = start + 1
        while stop < n and items[stop] >> 32 == items[start] >> 32:
            stop += 1
        if stop - start > 1:
            for i in range(start, stop):
                items[i] = (<uint64_t>low_keys[<uint32_t>items[i]] << 32) | <uint32_t>items[i]
            radix_sort(items + start, spare, stop - start)
        write_order(items + start, stop - start, order + start)
        start = stop
    return n


cdef inline void write_order(const uint64_t* items, int64_t n, row_t* order) noexcept nogil:
    cdef int64_t i
    if n:
        order[0] = <row_t>items[0] | NEW_VALUE
    for i in range(1, n):
        order[i] = <row_t>items[i] | (NEW_VALUE if (items[i] ^ items[i - 1]) >> 32 else 0)


cdef inline bint starts_value(row_t entry) noexcept nogil:
    return entry >> 31
