# How every method reads a block of rows and adds to their values. The table and the result may lie
# row by row, but the loops run across rows, so both go through a small cache of columns.

cdef enum:
    ROWS = 256  # The most rows in a block.
    WALKED_ROWS = 32
    KEPT_COLUMNS = 64
    KEPT_CREDITS = 1024
    LEVELS = 64  # No deeper split is tabulated.


cdef struct Member:
    const TreeView* tree
    uint8_t* is_walked
    int64_t number, output


cdef struct Block:
    void* matrix
    int64_t first_row, n_rows
    int64_t n_padded  # A multiple of four.
    int32_t features[KEPT_COLUMNS]
    double columns[KEPT_COLUMNS * ROWS]


# What a block's rows are yet to be given, for one output. A feature paired with itself stands for
# its SHAP value, and two features for each of their two interaction values.
cdef struct Credits:
    double* values  # Those of the block's first row.
    int64_t n_rows, n_padded, n_features, n_outputs, output, n_used
    bint has_pairs
    int32_t firsts[KEPT_CREDITS]  # A free place has -1.
    int32_t seconds[KEPT_CREDITS]
    int32_t used[KEPT_CREDITS]
    double amounts[KEPT_CREDITS * ROWS]


# A thread's memory.
cdef struct Desk:
    Block block, background
    Credits credits
    # For each level of the path to a tabulated split, and each row: whether it goes right there,
    # and a bit for each feature that it has failed above.
    int32_t rights[LEVELS][ROWS]
    int32_t failures[LEVELS][ROWS]


# Four numbers, which compilers keep in vector registers.
cdef struct Quad:
    double a, b, c, d


cdef inline Quad quad(double a, double b, double c, double d) noexcept nogil:
    cdef Quad x
    x.a, x.b, x.c, x.d = a, b, c, d
    return x


cdef inline Quad four(double x) noexcept nogil:
    return quad(x, x, x, x)


cdef inline Quad plus(Quad x, Quad y) noexcept nogil:
    return quad(x.a + y.a, x.b + y.b, x.c + y.c, x.d + y.d)


cdef inline Quad minus(Quad x, Quad y) noexcept nogil:
    return quad(x.a - y.a, x.b - y.b, x.c - y.c, x.d - y.d)


cdef inline Quad times(Quad x, Quad y) noexcept nogil:
    return quad(x.a * y.a, x.b * y.b, x.c * y.c, x.d * y.d)


cdef inline Quad inverse(Quad x) noexcept nogil:
    return quad(1 / x.a, 1 / x.b, 1 / x.c, 1 / x.d)


cdef inline double total(Quad x) noexcept nogil:
    return (x.a + x.c) + (x.b + x.d)


cdef inline int count_bits(uint64_t word) noexcept nogil:
    word -= (word >> 1) & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + ((word >> 2) & 0x3333333333333333ULL)
    return (((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL) >> 56


cdef inline double share(const TreeNode* children, int side) noexcept nogil:
    cdef double both = children[0].weight + children[1].weight
    return children[side].weight / both if both > 0 else 0.5


cdef Desk* open_desk(Explaining job, int thread, int64_t first_row, int64_t size) noexcept nogil:
    cdef Desk* desk = job.desks + thread
    cdef Credits* credits = &desk.credits
    open_block(&desk.block, job.matrix, first_row, size)
    credits.values = &job.values[first_row * (job.values.shape[0] // job.matrix.n_rows)]
    credits.n_rows, credits.n_padded = desk.block.n_rows, desk.block.n_padded
    credits.n_features, credits.n_outputs = job.matrix.n_columns, job.n_outputs
    credits.has_pairs, credits.output, credits.n_used = job.has_pairs, 0, 0
    memset(credits.firsts, -1, sizeof(credits.firsts))
    return desk


cdef void open_block(Block* block, Matrix matrix, int64_t first_row, int64_t size) noexcept nogil:
    block.matrix, block.first_row = <void*>matrix, first_row
    block.n_rows = min(size, matrix.n_rows - first_row)
    block.n_padded = 4 * ceil_div(block.n_rows, 4)
    memset(block.features, -1, sizeof(block.features))


cdef void read_column(Matrix matrix, Block* block, int32_t feature, double* column) noexcept nogil:
    cdef int64_t row
    for row in range(block.n_rows):
        column[row] = value_at(matrix, block.first_row + row, feature)
    for row in range(block.n_rows, block.n_padded):
        column[row] = 0


cdef inline const double* column_of(Block* block, int32_t feature) noexcept nogil:
    cdef int place = feature & (KEPT_COLUMNS - 1)
    cdef double* column = block.columns + place * block.n_padded
    if block.features[place] != feature:
        block.features[place] = feature
        read_column(<Matrix>block.matrix, block, feature, column)
    return column


cdef void decide(Block* block, const TreeNode* node, const uint32_t* sets,
                 int32_t* rights) noexcept nogil:
    cdef const double* column = column_of(block, node.feature)
    cdef double threshold = node.threshold
    cdef int64_t row, n_rows = block.n_padded
    if node.set_words:
        for row in range(n_rows):
            rights[row] = not goes_left(node, sets, column[row])
    elif node.missing_left:  # Numbers have loops of their own, which vectorise.
        for row in range(n_rows):
            rights[row] = column[row] > threshold
    else:
        for row in range(n_rows):
            rights[row] = not column[row] <= threshold


cdef inline double* credits_of(Credits* credits, int32_t one, int32_t other) noexcept nogil:
    # Returns an amount for each row, to be added to before the next call.
    cdef int64_t first = min(one, other), second = max(one, other)
    cdef int64_t key = second * (second + 1) // 2 + first if credits.has_pairs else first
    cdef int place = key & (KEPT_CREDITS - 1)
    if credits.firsts[place] != first or credits.seconds[place] != second:
        take_place(credits, place, first, second)
    return credits.amounts + place * credits.n_padded


cdef void take_place(Credits* credits, int place, int32_t first, int32_t second) noexcept nogil:
    if credits.firsts[place] >= 0:
        settle(credits, place)
    else:
        credits.used[credits.n_used] = place
        credits.n_used += 1
    credits.firsts[place], credits.seconds[place] = first, second
    memset(credits.amounts + place * credits.n_padded, 0, credits.n_padded * sizeof(double))


cdef void settle(Credits* credits, int place) noexcept nogil:
    # Adds to the result. The diagonal keeps what the pairs leave of a feature's SHAP value.
    cdef const double* amounts = credits.amounts + place * credits.n_padded
    cdef int64_t across = credits.n_outputs
    cdef int64_t down = credits.n_features * across if credits.has_pairs else 0
    cdef int64_t row, row_size = credits.n_features * max(down, across)
    cdef int64_t i = credits.firsts[place], j = credits.seconds[place]
    cdef double* values
    cdef double amount
    for row in range(credits.n_rows):
        values, amount = credits.values + row * row_size + credits.output, amounts[row]
        values[i * down + j * across] += amount
        if i != j:
            values[j * down + i * across] += amount
            values[i * down + i * across] -= amount
            values[j * down + j * across] -= amount


cdef void settle_all(Credits* credits) noexcept nogil:
    cdef int64_t index
    for index in range(credits.n_used):
        settle(credits, credits.used[index])
        credits.firsts[credits.used[index]] = -1
    credits.n_used = 0


cdef inline void turn_to_output(Credits* credits, int64_t output) noexcept nogil:
    if output != credits.output:
        settle_all(credits)
        credits.output = output
