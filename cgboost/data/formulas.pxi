# Features that need no learning: the calendar parts of a time, and arithmetic on two columns.

PARTS = ("hour", "weekday", "day", "month", "day_of_year")
OPERATIONS = ("sum", "product", "ratio")

cdef enum Part:
    HOUR, WEEKDAY, DAY, MONTH, DAY_OF_YEAR

cdef enum Operation:
    SUM, PRODUCT, RATIO


cdef class Calendar(Step):
    cdef Part part

    def __init__(self, columns, part):
        [column] = columns
        super().__init__([column], 1)
        self.part = PARTS.index(part)

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef int64_t i
        load(matrix, self.columns[0], block, block.out)
        for i in range(block.n):
            block.out[i] = calendar_part(block.out[i], self.part)


cdef inline double calendar_part(double seconds, Part part) noexcept nogil:
    # In floats, so that NaN stays NaN and an ONNX graph can take the very same steps.
    cdef double days = floor(seconds / 86400)
    if part == HOUR:
        return (seconds - 86400 * days) / 3600
    if part == WEEKDAY:  # Monday is 0, and 1970 began on a Thursday
        return days + 3 - 7 * floor((days + 3) / 7)
    # Years are counted from 1 March of the year 0, which puts each leap day last.
    cdef double quarters = 4 * (days + 719468) + 3
    quarters = 4 * floor((quarters - 146097 * floor(quarters / 146097)) / 4) + 3  # in the century
    cdef double day = floor((quarters - 1461 * floor(quarters / 1461)) / 4)
    if part == DAY_OF_YEAR:  # as in a leap year, so that a date has one number in every year
        return day + 61 - 366 * floor((day + 60) / 366)
    cdef double month = floor((5 * day + 2) / 153)
    if part == DAY:
        return day + 1 - floor((153 * month + 2) / 5)
    return month + 3 - 12 * floor((month + 2) / 12)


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
