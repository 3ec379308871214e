# The calendar parts of a time.

PARTS = ("hour", "weekday", "day", "month", "day_of_year", "month_end")

cdef enum Part:
    HOUR, WEEKDAY, DAY, MONTH, DAY_OF_YEAR, MONTH_END


cdef class Calendar(Step):
    """`zone` is None, or has the time from which each offset from UTC holds, and that offset."""

    cdef Part part
    cdef const double[:, ::1] zone

    def __init__(self, columns, part, zone=None):
        [column] = columns
        super().__init__([column], 1)
        self.part = PARTS.index(part)
        self.zone = np.zeros((1, 2)) if zone is None else checked(zone, (len(zone) or 1, 2), "zone")

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef int64_t i, low, n
        load(matrix, self.columns[0], block, block.out)
        for i in range(block.n):
            low, n = 0, self.zone.shape[0]
            while n > 1:
                low += n // 2 * (self.zone[low + n // 2, 0] <= block.out[i])
                n -= n // 2
            block.out[i] = calendar_part(block.out[i] + self.zone[low, 1], self.part)


cdef inline double calendar_part(double seconds, Part part) noexcept nogil:
    # In floats, so that NaN stays NaN and an ONNX graph can take the very same steps.
    cdef double days = floor(seconds / 86400)
    if part == MONTH_END:  # It is 1 if the next day is a first.
        return floor((32 - calendar_part(86400 * days + 86400, DAY)) / 31)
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
