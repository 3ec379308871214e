# Products with a sparse matrix that has a row for each text, and an entry for each word in it.
# An entry of -1 is a word that is not known.


cdef check_texts(const int32_t[::1] entries, const int64_t[::1] starts, int64_t n_words):
    cdef int64_t i, n_texts = starts.shape[0] - 1
    cdef int32_t highest = -1
    cdef bint fits = n_texts >= 0 and starts[0] >= 0 and starts[n_texts] <= entries.shape[0]
    for i in range(n_texts):
        fits &= starts[i] <= starts[i + 1]
    for i in range(entries.shape[0]):
        highest = max(highest, entries[i])
    if not fits or highest >= n_words:
        raise ValueError("the texts' entries are out of range")


def sums_by_text(const int32_t[::1] entries, const int64_t[::1] starts,
                 const double[:, ::1] values):
    """The matrix times `values`, which has a row for each word."""
    check_texts(entries, starts, values.shape[0])
    cdef int64_t text, i, k, width = values.shape[1]
    cdef double total
    sums = np.zeros((starts.shape[0] - 1, width))
    cdef double[:, ::1] out = sums
    with nogil:
        for text in range(out.shape[0]):
            for k in range(width):
                total = 0
                for i in range(starts[text], starts[text + 1]):
                    if entries[i] >= 0:
                        total += values[entries[i], k]
                out[text, k] = total
    return sums


def sums_by_word(const int32_t[::1] entries, const int64_t[::1] starts,
                 const double[:, ::1] values, int64_t n_words):
    """The matrix's transpose times `values`, which has a row for each text."""
    check_texts(entries, starts, n_words)
    cdef int64_t text, i, k, width = values.shape[1]
    cdef double value
    if values.shape[0] != starts.shape[0] - 1:
        raise ValueError("each text needs a row of values")
    sums = np.zeros((n_words, width))
    cdef double[:, ::1] out = sums
    with nogil:
        for text in range(values.shape[0]):
            for k in range(width):
                value = values[text, k]
                for i in range(starts[text], starts[text + 1]):
                    if entries[i] >= 0:
                        out[entries[i], k] += value
    return sums
