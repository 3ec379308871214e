# On a cluster: searches open cells while sending few of their rows. A *run* is a value and the sums
# of a shard's rows that hold it; a *span* is a range of values in a node. The shards add up each
# large span in bins, which become narrower spans, and send the runs of only those that stay open.

cdef enum:
    BINS = 16
    MAX_NARROWINGS = 4
    LEAST_BINNED_ROWS = 4 * BINS
    MERGE_COST = 100  # in cycles, roughly, for each run


cdef struct Run:
    double value
    Cell sums


cdef struct Span:
    int64_t node, column
    double low, high
    Cell before, sums  # of all the shards' rows: those missing or below it, and those in it
    int64_t start, stop  # this shard's runs


CELL = [("g", "i8"), ("h", "i8"), ("count", "i8"), ("positive", "i8")]
RUN = np.dtype([("value", "f8"), ("sums", CELL)])
SPAN = np.dtype([("node", "i8"), ("column", "i8"), ("low", "f8"), ("high", "f8"), ("before", CELL),
                 ("sums", CELL), ("start", "i8"), ("stop", "i8")])


cdef inline Search search_across(Growth growth, const Span* span) noexcept nogil:
    cdef Node* node = &growth.nodes[span.node]
    return search_of(growth, node, span.column, &node.split)


cdef bint is_open(Growth growth, const Span* span) noexcept nogil:
    # What fails the sieve is convex, so if the corners of the span's box fail, all its splits do.
    cdef Search search = search_across(growth, span)
    cdef Sieve sieve = sieve_for(&search)
    cdef Cell corner
    cdef int i
    if span.sums.count < 2 or span.low == span.high:
        return False
    for i in range(4):
        corner.g = span.before.g + (span.sums.positive if i & 1
                                    else span.sums.g - span.sums.positive)
        corner.h = span.before.h + (span.sums.h if i & 2 else 0)
        if may_pass(&sieve, &corner):
            return True
    return False


cdef object open_spans(Growth growth, spans):
    cdef const Span[::1] view = spans
    cdef uint8_t[::1] stays = np.empty(len(spans), np.uint8)
    cdef int64_t i
    for i in range(view.shape[0]):
        stays[i] = is_open(growth, &view[i])
    return spans[np.asarray(stays).view(bool)]


cdef object narrowed(Growth growth, runs, spans):
    for _ in range(MAX_NARROWINGS):
        counts = spans["sums"]["count"]
        is_large = counts >= LEAST_BINNED_ROWS
        if counts[is_large].sum() <= growth.sent_rows:
            break
        bins = shared_bins(growth, own_bins(growth, runs, spans[is_large]))
        spans = open_spans(growth, np.concatenate([spans[~is_large], bins]))
    return spans


cdef object own_bins(Growth growth, const Run[::1] runs, spans):
    # Equal steps of value. Where the range is not finite, most values share one bin.
    bins = np.repeat(spans, BINS)
    bins["low"], bins["high"], bins["sums"], bins["stop"] = np.inf, -np.inf, 0, bins["start"]
    cdef const Span[::1] whole = spans
    cdef Span[::1] parts = bins
    cdef Span* part
    cdef int64_t i, run
    cdef double scale, place
    with nogil:
        for i in range(whole.shape[0]):
            growth.scratch.refine_costs[whole[i].column] += BYTE_COST * BINS * (sizeof(Cell) + 16)
            scale = BINS / (whole[i].high / 2 - whole[i].low / 2)
            for run in range(whole[i].start, whole[i].stop):
                place = (runs[run].value / 2 - whole[i].low / 2) * scale
                part = &parts[i * BINS + (<int64_t>place if place < BINS else BINS - 1)]
                if part.sums.count == 0:
                    part.low, part.start = runs[run].value, run
                part.high, part.stop = runs[run].value, run + 1
                part.sums = plus(&part.sums, &runs[run].sums)
    return bins


cdef object shared_bins(Growth growth, bins):
    # Adds in the other shards' rows, and tries the split between each two bins that have any.
    own = bins["sums"].copy().view(np.int64), np.array([-bins["low"], bins["high"]])
    sums, ranges = growth.columns.peers.combine(own, sum_and_max)
    bins["sums"], bins["low"], bins["high"] = sums.view(CELL), -ranges[0], ranges[1]
    cdef Span[::1] view = bins
    cdef Span* part
    cdef const Span* last = NULL
    cdef Search search
    cdef int64_t i
    with nogil:
        for i in range(view.shape[0]):
            part, last = &view[i], last if i % BINS else NULL
            if part.sums.count == 0:
                continue
            if last != NULL:
                part.before, search = plus(&last.before, &last.sums), search_across(growth, part)
                if consider(&search, &part.before, -1):
                    search.best.threshold = midpoint(last.high, part.low)
            last = part
    return bins


cdef tuple runs_within(runs, spans):
    # This shard's, and where each span's start among them.
    lengths = spans["stop"] - spans["start"]
    starts = starts_of(lengths)
    wanted = np.repeat(spans["start"] - starts[: len(spans)], lengths)
    wanted += np.arange(len(wanted), dtype=np.int64)
    return runs.take(wanted).view(np.int64), starts


cdef int search_runs(Growth growth, const Span[::1] spans, answers) except -1:
    cdef const Run[::1] runs = np.concatenate([answer[0] for answer in answers]).view(RUN)
    offsets = starts_of([answer[1].max() for answer in answers])[: len(answers), None]
    cdef const int64_t[:, ::1] starts = np.array([answer[1] for answer in answers]) + offsets
    cdef Entry* entries
    cdef int64_t i, shard, run, n
    with nogil:
        for i in range(spans.shape[0]):
            entries = <Entry*>reserve(&growth.scratch.entries,
                                      2 * spans[i].sums.count * sizeof(Entry))
            if entries == NULL:
                out_of_memory()
            n = 0
            for shard in range(starts.shape[0]):
                for run in range(starts[shard, i], starts[shard, i + 1]):
                    entries[n] = Entry(runs[run].value, run)
                    n += 1
            growth.scratch.refine_costs[spans[i].column] += n * (BYTE_COST * sizeof(Run)
                                                                 + MERGE_COST)
            if is_open(growth, &spans[i]):
                sort_entries(entries, entries + n, n)
                cut_runs(growth, &spans[i], entries, n, &runs[0])
    return 0


cdef void cut_runs(Growth growth, const Span* span, const Entry* entries, int64_t n,
                   const Run* runs) noexcept nogil:
    cdef Search search = search_across(growth, span)
    cdef Sieve sieve = sieve_for(&search)
    cdef Cell through = span.before
    cdef int64_t i
    for i in range(n - 1):
        through = plus(&through, &runs[entries[i].row].sums)
        if (may_pass(&sieve, &through) and entries[i].value != entries[i + 1].value
                and consider(&search, &through, -1)):
            search.best.threshold = midpoint(entries[i].value, entries[i + 1].value)
            sieve = sieve_for(&search)
