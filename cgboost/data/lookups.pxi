# Features that are looked up: by the values of some columns, or by the words of a text.

# A row's key has a digit for each column. Level codes are below the radix, so their keys are
# distinct. Two combinations of other numbers may share a key, and then share their statistics.
RADIX = 65536.0
GAP_DIGIT = -0.375  # stands for NaN and the infinities

cdef double radix = RADIX, gap_digit = GAP_DIGIT


cdef class Keys(Step):
    def __init__(self, columns):
        super().__init__(columns, 1)

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[BLOCK] digits
        cdef int64_t i, j
        for i in range(block.n):
            block.out[i] = 0
        for j in range(self.columns.shape[0]):
            load(matrix, self.columns[j], block, digits)
            for i in range(block.n):
                block.out[i] = block.out[i] * radix + (
                    digits[i] if fabs(digits[i]) <= 1e250 else gap_digit)


cdef class Lookup(Keys):
    """`values` has a row for each key, and a last one for any other key."""

    cdef const double[::1] keys
    cdef const double[:, ::1] values
    cdef int32_t[::1] slots  # an open hash table, at most half full, of places among the keys

    def __init__(self, columns, keys, values):
        cdef int64_t place, n = len(keys)
        Step.__init__(self, columns, len(values[0]))
        if not self.width or not 0 < len(columns) <= 3:
            raise ValueError("a statistic needs one to three columns, and a value")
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


# An ONNX graph can lower only ASCII letters, and cannot strip a mark but can list each form.
CLOSING_MARKS = ",.;:!?)"
cdef dict LOWER = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "abcdefghijklmnopqrstuvwxyz")


cpdef list words_of(str text, str separator):
    """The pieces between separators, in lower case and without one closing mark."""
    cdef str piece
    cdef list words = []
    for piece in (text.lower() if text.isascii() else text.translate(LOWER)).split(separator):
        if piece and piece[len(piece) - 1] in CLOSING_MARKS:
            piece = piece[:len(piece) - 1]
        if piece:
            words.append(piece)
    return words


def word_scores(list texts, str separator, dict places, const double[:, ::1] values):
    """For each text, the sum of its known words' values over the root of their number."""
    scores = np.zeros((len(texts), values.shape[1]))
    cdef double[:, ::1] out = scores
    cdef int64_t i, k, place, n_known
    for i in range(len(texts)):
        n_known = 0
        for word in words_of(texts[i], separator):
            place = places.get(word, -1)
            if 0 <= place < values.shape[0]:
                n_known += 1
                for k in range(values.shape[1]):
                    out[i, k] += values[place, k]
        for k in range(values.shape[1]):
            out[i, k] /= sqrt(max(n_known, 1))
    return scores
