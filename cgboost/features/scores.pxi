# Scores of many columns at once: a linear one, and a kernel one, which goes by distances.

cdef enum:
    MOST_OUTPUTS = 32  # of a projection
    CENTRES = 16  # at a time, each with a sum of its own, so that the order of adding is fixed
    VECTORS = CENTRES // DOUBLE_LANES  # that hold them
    POINTS = 1 + 7 // VECTORS  # at a time, so that eight sums or more are in flight

MAX_WIDTH = MOST_OUTPUTS
LARGEST_TERM = 1e6  # before it is squashed; it keeps infinities from becoming NaN
KERNEL_FLOOR = 0.5  # added to a squared distance, which rounds off the kernel's point

cdef double largest_term = LARGEST_TERM, kernel_floor = KERNEL_FLOOR


cdef class Terms(Clipped):
    """A column's distance from its origin, scaled and squashed to within ±3; or 0 if it is missing.

    Where the scale is 0, the term is instead 1 if the column equals the origin, and else 0.

    `bands` is None, or has two bands for each term: another term's position, a slope, and a low and
    a high end around the slope times that term. The term is clipped to the range that spans both.
    """

    cdef const double[::1] origins, scales
    cdef const double[:, ::1] bands
    cdef bint has_bands

    def __init__(self, columns, origins, scales, limits, bands):
        super().__init__(columns, len(columns), limits)
        self.origins = checked(origins, (len(columns),), "origins")
        self.scales = checked(scales, (len(columns),), "scales")
        if bands is not None:
            self.bands, self.has_bands = checked(bands, (len(columns), 8), "bands"), True
            if not np.isin(np.asarray(self.bands)[:, ::4], np.arange(len(columns))).all():
                raise ValueError("a band must start with a term's position")

    cdef void write_term(self, Matrix matrix, int64_t j, Block block, double* out) noexcept nogil:
        cdef double[BLOCK] first, second
        cdef const double* band
        cdef double a, b
        cdef int64_t i
        self.write_own(matrix, j, block, out)
        if not self.has_bands or self.bands[j, 0] == j:
            return
        band = &self.bands[j, 0]
        self.write_own(matrix, <int64_t>band[0], block, first)
        self.write_own(matrix, <int64_t>band[4], block, second)
        for i in range(block.n):
            a, b = band[1] * first[i], band[5] * second[i]
            out[i] = min(max(out[i], min(a + band[2], b + band[6])), max(a + band[3], b + band[7]))

    cdef void write_own(self, Matrix matrix, int64_t j, Block block, double* out) noexcept nogil:
        cdef double origin = self.origins[j], scale = self.scales[j], t
        cdef int64_t i
        self.read(matrix, j, block, out)
        if scale == 0:
            for i in range(block.n):
                out[i] = 1.0 if out[i] == origin else 0.0
            return
        for i in range(block.n):
            t = (out[i] - origin) * scale
            t = min(max(t, -largest_term), largest_term) if t == t else 0.0
            out[i] = t / sqrt(1 + t * t * (1 / 9.0))

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef int64_t j
        for j in range(self.width):
            self.write_term(matrix, j, block, block.out + j * block.stride)


cdef class Projection(Terms):
    """The terms times `weights`, which is shaped (terms, outputs)."""

    cdef const double[:, ::1] weights

    def __init__(self, columns, origins, scales, limits, bands, weights):
        super().__init__(columns, origins, scales, limits, bands)
        self.width = len(weights[0])
        if not 0 < self.width <= MOST_OUTPUTS:
            raise ValueError(f"a score has from 1 to {MAX_WIDTH} outputs, not {self.width}")
        self.weights = checked(weights, (len(columns), self.width), "weights")

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[BLOCK] term
        cdef double* out
        cdef double weight
        cdef int64_t i, j, k
        for k in range(self.weights.shape[1]):
            for i in range(block.n):
                block.out[k * block.stride + i] = 0
        for j in range(self.weights.shape[0]):
            self.write_term(matrix, j, block, term)
            for k in range(self.weights.shape[1]):
                out, weight = block.out + k * block.stride, self.weights[j, k]
                for i in range(block.n):
                    out[i] += weight * term[i]


cdef class Kernel(Projection):
    """A weighted sum of the projection's distances from some centres."""

    cdef const double[:, :, ::1] centres  # (group of centres, axis, centre)
    cdef const double[:, :, ::1] coefficients  # (group of centres, output, centre)

    def __init__(self, columns, origins, scales, limits, bands, weights, centres, coefficients):
        super().__init__(columns, origins, scales, limits, bands, weights)
        n, n_axes, self.width = len(centres), self.width, len(coefficients[0])
        if not 0 < self.width <= MOST_OUTPUTS:
            raise ValueError(f"a score has from 1 to {MAX_WIDTH} outputs, not {self.width}")
        self.centres = grouped(checked(centres, (n, n_axes), "centres"))
        self.coefficients = grouped(checked(coefficients, (n, self.width), "coefficients"))

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[MOST_OUTPUTS * BLOCK] points
        cdef int64_t i = 0
        Projection.run(self, matrix, Block(block.start, block.n, &points[0], BLOCK))
        while i + POINTS <= block.n:
            if self.width == 1:  # As a constant, it lets the sums stay in registers.
                self.score_points(&points[i], POINTS, 1, block.out + i, block.stride)
            else:
                self.score_points(&points[i], POINTS, self.width, block.out + i, block.stride)
            i += POINTS
        while i < block.n:
            self.score_points(&points[i], 1, self.width, block.out + i, block.stride)
            i += 1

    cdef inline void score_points(self, const double* points, int64_t n, int64_t width,
                                  double* out, int64_t stride) noexcept nogil:
        cdef const Doubles* centres = <const Doubles*>&self.centres[0, 0, 0]
        cdef const Doubles* coefficients = <const Doubles*>&self.coefficients[0, 0, 0]
        cdef Doubles[MOST_OUTPUTS * POINTS * VECTORS] sums
        cdef Doubles[POINTS * VECTORS] distances
        cdef double[CENTRES] lanes
        cdef Doubles* own
        cdef int64_t _group, c, i, k, n_axes = self.centres.shape[1]
        memset(sums, 0, width * n * sizeof(lanes))
        for _group in range(self.centres.shape[0]):
            measure(centres, n_axes, points, n, distances)
            for k in range(width):
                own = &sums[k * n * VECTORS]
                for c in range(n * VECTORS):
                    own[c] = own[c] + coefficients[c % VECTORS] * distances[c]
                coefficients += VECTORS
            centres += n_axes * VECTORS
        for k in range(width):
            for i in range(n):
                memcpy(lanes, &sums[(k * n + i) * VECTORS], sizeof(lanes))
                for c in range(1, CENTRES):
                    lanes[0] += lanes[c]
                out[k * stride + i] = lanes[0]


cdef inline void measure(const Doubles* centres, int64_t n_axes, const double* points, int64_t n,
                         Doubles* distances) noexcept nogil:
    # Each of the `n` points gets VECTORS of the distances.
    cdef Doubles gap
    cdef int64_t axis, c
    for c in range(n * VECTORS):
        gap = centres[c % VECTORS] - points[c // VECTORS]
        distances[c] = gap * gap + kernel_floor
    for axis in range(1, n_axes):
        for c in range(n * VECTORS):
            gap = centres[axis * VECTORS + c % VECTORS] - points[axis * BLOCK + c // VECTORS]
            distances[c] = distances[c] + gap * gap
    for c in range(n * VECTORS):
        take_roots(&distances[c])


cdef object grouped(rows):
    # The last group is filled with centres whose coefficients are 0.
    padded = np.pad(rows, ((0, -len(rows) % int(CENTRES)), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, CENTRES, rows.shape[1]).transpose(0, 2, 1))
