# Arithmetic on two columns.

OPERATIONS = ("sum", "product", "ratio")

cdef enum Operation:
    SUM, PRODUCT, RATIO


cdef class Arithmetic(Clipped):
    """The first column plus, times or over `factor` times the second."""

    cdef Operation operation
    cdef double factor

    def __init__(self, columns, operation, double factor, limits):
        first, second = columns
        super().__init__([first, second], 1, limits)
        self.operation, self.factor = OPERATIONS.index(operation), factor

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[BLOCK] second
        cdef double* out = block.out
        cdef int64_t i
        self.read(matrix, 0, block, out)
        self.read(matrix, 1, block, second)
        for i in range(block.n):
            second[i] *= self.factor
        for i in range(block.n):
            out[i] = (out[i] + second[i] if self.operation == SUM else
                      out[i] * second[i] if self.operation == PRODUCT else out[i] / second[i])
