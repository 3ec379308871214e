from libc.stdint cimport int32_t, int64_t

from cgboost.runtime.primitives cimport first_at_least, row_t


cdef class Matrix:
    cdef readonly Py_ssize_t n_rows, n_columns, n_entries
    cdef readonly bint is_sparse, is_single
    cdef const float[:, :] singles
    cdef const double[:, :] doubles
    cdef const int64_t[::1] row_starts
    cdef const int32_t[::1] entry_columns
    cdef const double[::1] entry_values
    cdef const double[::1] fills  # for each column: what an absent entry stands for
    cdef Py_ssize_t n_stored  # all the values of a dense table, or the entries of a sparse one


cdef inline int64_t first_entry_from(Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    # Where a sparse row's entries reach `column`.
    cdef int64_t start = matrix.row_starts[row], length = matrix.row_starts[row + 1] - start
    if length == 0 or column == 0:
        return start
    return start + first_at_least(<const row_t*>&matrix.entry_columns[start], length, column)


cdef inline int64_t find_entry(Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    # The entry of a sparse matrix, or -1 if it is absent.
    cdef int64_t entry = first_entry_from(matrix, row, column)
    if entry < matrix.row_starts[row + 1] and matrix.entry_columns[entry] == column:
        return entry
    return -1


cdef inline double value_at(Matrix matrix, int64_t row, int64_t column) noexcept nogil:
    cdef int64_t entry
    if matrix.is_single:
        return matrix.singles[row, column]
    if not matrix.is_sparse:
        return matrix.doubles[row, column]
    entry = find_entry(matrix, row, column)
    return matrix.entry_values[entry] if entry >= 0 else matrix.fills[column]
