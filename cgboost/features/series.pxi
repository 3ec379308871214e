# A forecast for each of many series, from its level, its slope and its season.


cdef class Series(Lookup):
    """The last column is the time, and the others name the series. See `series.py`."""

    cdef const double[:, :, ::1] states
    cdef const double[:, :, ::1] seasons
    cdef int64_t time
    cdef double last, step, spacing, reach

    def __init__(self, columns, edges, keys, states, seasons, clock):
        super().__init__(columns[:len(columns) - 1], edges, keys, np.arange(len(keys) + 1)[:, None])
        self.columns, self.time = np.array(columns, np.int64), columns[len(columns) - 1]
        self.states = in_pairs(states, len(keys), "states")
        self.seasons = in_pairs(seasons, len(keys), "seasons")
        self.last, self.step, self.spacing, self.reach = checked(clock, (4,), "clock")
        if not (self.step > 0 and self.spacing >= 1):
            raise ValueError("a series needs a step above 0, and origins at least a step apart")

    cdef void run(self, Matrix matrix, Block block) noexcept nogil:
        cdef double[BLOCK] times
        cdef double period, back, n_phases = self.seasons.shape[1]
        cdef const double* state
        cdef const double* season
        cdef int64_t i
        Lookup.run(self, matrix, block)
        load(matrix, self.time, block, times)
        for i in range(block.n):
            if block.out[i] == self.states.shape[0] or times[i] != times[i]:
                block.out[i] = NAN
                continue
            period = floor(min(max((times[i] - self.last) / self.step, -1e9), 1e9) + 0.5)
            back = min(max(floor(-period / self.spacing) + 1, 0), self.states.shape[1] - 1)
            state = &self.states[<int64_t>block.out[i], <int64_t>back, 0]
            season = &self.seasons[<int64_t>block.out[i],
                                   <int64_t>(period - n_phases * floor(period / n_phases)), 0]
            period = min(max(period + back * self.spacing, 0), self.reach)
            block.out[i] = (state[0] + state[1] * period) * season[0] + season[1]


cdef object in_pairs(values, int64_t n_series, str name):
    n_pairs = max(len(values[0]) // 2, 1)
    return checked(values, (n_series, 2 * n_pairs), name).reshape(n_series, n_pairs, 2)


def smoothed(const double[:, ::1] values, double rate, int64_t lag):
    """Exponential means along each row, of every so many values. They start as plain means.

    NaN is skipped, and stands wherever no value has come yet.
    """
    result, seen = np.full((values.shape[0], values.shape[1]), np.nan), np.empty(max(lag, 1))
    cdef double[:, ::1] means = result
    cdef double[::1] counts = seen
    cdef double mean
    cdef int64_t row, at, phase
    for row in range(values.shape[0] if lag > 0 else 0):
        counts[:] = 0
        for at in range(values.shape[1]):
            phase = at % lag
            mean = means[row, at - lag] if at >= lag else NAN
            if values[row, at] == values[row, at]:
                counts[phase] += 1
                mean = values[row, at] if mean != mean else (
                    mean + max(rate, 1 / counts[phase]) * (values[row, at] - mean))
            means[row, at] = mean
    return result
