# Features that are looked up by the values of some columns.

# A row's key has a digit for each column: a level's code, or how many of the column's edges are
# below its number. Both are below the radix. In format version 2, a number is its own digit.
RADIX = 65536.0
GAP_DIGIT = -0.375  # stands for NaN and the infinities

cdef double radix = RADIX, gap_digit = GAP_DIGIT


cdef class Keys(Step):
    """`edges` has an ascending array, or None, for each column."""

    cdef const double[::1] edges  # of all the columns in turn
    cdef int64_t n_digits
    cdef int64_t[3] starts, counts  # of each column's edges; the count is -1 for None

    def __init__(self, columns, edges):
        super().__init__(columns, 1)
        if not 0 < len(columns) <= 3 or len(edges) != len(columns):
            raise ValueError("a statistic needs one to three columns, and edges for each")
        joined = np.empty(0)
        for j, own in enumerate(edges):
            self.starts[j], self.counts[j] = len(joined), -1 if own is None else len(own)
            if own is not None:
                joined = np.append(joined, np.sort(checked(own, (len(own),), "edges")))
        self.edges, self.n_digits = joined, len(columns)

    cdef inline double digit_of(self, double value, int64_t j) noexcept nogil:
        cdef int64_t half, low = self.starts[j], n = self.counts[j]
        if n < 0 or value != value:
            return value if fabs(value) <= 1e250 else gap_digit
        while n > 1:
            half = n // 2
            low += half * (self.edges[low + half - 1] < value)
            n -= half
        return low - self.starts[j] + (n == 1 and self.edges[low] < value)

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[BLOCK] values
        cdef int64_t i, j
        for i in range(block.n):
            block.out[i] = 0
        for j in range(self.n_digits):
            load(matrix, self.columns[j], block, values)
            for i in range(block.n):
                block.out[i] = block.out[i] * radix + self.digit_of(values[i], j)


cdef class Lookup(Keys):
    """`values` has a row for each key, and a last one for any other key."""

    cdef const double[::1] keys
    cdef const double[:, ::1] values
    cdef int32_t[::1] slots  # an open hash table, at most half full, of places among the keys

    def __init__(self, columns, edges, keys, values):
        cdef int64_t place, n = len(keys)
        super().__init__(columns, edges)
        self.width = len(values[0])
        if not self.width:
            raise ValueError("a statistic needs a value")
        self.keys = checked(keys, (n,), "keys")
        self.values = checked(values, (n + 1, self.width), "values")
        self.slots = np.full(2 ** int(2 * n).bit_length(), n, np.int32)
        for place in range(n):
            self.slots[self.slot_of(self.keys[place])] = place

    cdef inline int64_t slot_of(self, double key) noexcept nogil:
        cdef int64_t n = self.keys.shape[0], mask = self.slots.shape[0] - 1
        cdef int64_t slot = random_word(0, double_bits(key)) & mask
        while self.slots[slot] != n and self.keys[self.slots[slot]] != key:
            slot = (slot + 1) & mask
        return slot

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef int64_t i, k, place
        Keys.run(self, matrix, block)
        for i in range(block.n):
            place = self.slots[self.slot_of(block.out[i])]
            for k in range(self.width):
                block.out[k * block.stride + i] = self.values[place, k]
