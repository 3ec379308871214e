# Products with a sparse matrix that has a row for each text, and an entry for each word in it.
# A row is divided by the root of its length. An entry of -1 is a word that is not known.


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


cdef inline double root_of_length(const int32_t[::1] entries, int64_t start,
                                  int64_t stop) noexcept nogil:
    cdef int64_t i, n_known = 0
    for i in range(start, stop):
        n_known += entries[i] >= 0
    return sqrt(max(n_known, 1))


cdef inline void add_row(double* sums, const double* terms, int64_t width) noexcept nogil:
    cdef int64_t k
    for k in range(width):
        sums[k] += terms[k]


def sums_by_text(const int32_t[::1] entries, const int64_t[::1] starts,
                 const double[:, ::1] values):
    """The matrix times `values`, which has a row for each word."""
    check_texts(entries, starts, values.shape[0])
    cdef int64_t text, i, k, width = values.shape[1]
    cdef double root
    sums = np.zeros((starts.shape[0] - 1, width))
    cdef double[:, ::1] out = sums
    with nogil:
        for text in range(out.shape[0] if width else 0):
            for i in range(starts[text], starts[text + 1]):
                if entries[i] >= 0:
                    add_row(&out[text, 0], &values[entries[i], 0], width)
            root = root_of_length(entries, starts[text], starts[text + 1])
            for k in range(width):
                out[text, k] /= root
    return sums


def sums_by_word(const int32_t[::1] entries, const int64_t[::1] starts,
                 const double[:, ::1] values, int64_t n_words):
    """The matrix's transpose times `values`, which has a row for each text."""
    check_texts(entries, starts, n_words)
    cdef int64_t text, i, k, width = values.shape[1]
    cdef double[MOST_OUTPUTS] terms
    cdef double root
    if values.shape[0] != starts.shape[0] - 1 or not 0 < width <= MOST_OUTPUTS:
        raise ValueError(f"each text needs a row of 1 to {MAX_WIDTH} values")
    sums = np.zeros((n_words, width))
    cdef double[:, ::1] out = sums
    with nogil:
        for text in range(values.shape[0]):
            root = root_of_length(entries, starts[text], starts[text + 1])
            for k in range(width):
                terms[k] = values[text, k] / root
            for i in range(starts[text], starts[text + 1]):
                if entries[i] >= 0:
                    add_row(&out[entries[i], 0], terms, width)
    return sums
