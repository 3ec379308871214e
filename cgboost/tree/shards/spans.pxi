# On a cluster, tries the thresholds inside open cells while sending few of their rows.
#
# Each open cell begins as one span of values. While the spans hold too many rows to send, each
# large one is cut into pieces, and the shards add up their sums for each piece. That scores the
# thresholds between pieces, and only the pieces that are still open go on as narrower spans. At
# last the shards exchange their runs in the remaining spans, and each tries every threshold.

cdef enum:
    PIECES = 16
    MAX_NARROWINGS = 4
    LEAST_NARROWED_ROWS = 4 * PIECES
    MERGE_COST = 100  # Roughly the cycles that it takes to merge and try one run.


cdef struct Run:
    double value
    Cell sums


cdef struct Span:
    int64_t node, column
    double low, high
    Cell before  # The sums, over all shards, of the node's rows that are NaN or below the span.
    Cell sums  # The sums, over all shards, of its rows in the span.
    int64_t start, stop  # Its stretch of this shard's runs.


CELL = [("g", "i8"), ("h", "i8"), ("count", "i8"), ("positive", "i8")]
RUN = np.dtype([("value", "f8"), ("sums", CELL)])
SPAN = np.dtype([("node", "i8"), ("column", "i8"), ("low", "f8"), ("high", "f8"), ("before", CELL),
                 ("sums", CELL), ("start", "i8"), ("stop", "i8")])


cdef inline Search search_across(Growth growth, const Span* span) noexcept nogil:
    cdef Node* node = growth.node(span.node)
    return search_of(growth, node, span.column, &node.split)


cdef bint is_open(Growth growth, const Span* span) noexcept nogil:
    # A split in the span sends left between none and all of its hessian, and a gradient between the
    # sum of its negative ones and that of its positive ones. The points (GL, HL) that the sieve
    # rules out are a convex set. So if all four corners of that box are ruled out, every split is.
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
        if may_win(&sieve, &corner):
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
        is_large = counts >= LEAST_NARROWED_ROWS
        if counts[is_large].sum() <= growth.options.sent_rows:
            break
        pieces = shared_pieces(growth, own_pieces(growth, runs, spans[is_large]))
        spans = open_spans(growth, np.concatenate([spans[~is_large], pieces]))
    return spans


cdef object own_pieces(Growth growth, const Run[::1] runs, spans):
    # Cuts each span into equal steps of value, and sums this shard's runs in each. Values are
    # halved so that their difference cannot overflow. If a span's range is not finite, most of its
    # values fall in one piece, which only costs time.
    pieces = np.repeat(spans, PIECES)
    pieces["low"], pieces["high"], pieces["sums"] = np.inf, -np.inf, 0
    pieces["stop"] = pieces["start"]
    cdef const Span[::1] whole = spans
    cdef Span[::1] view = pieces
    cdef Span* piece
    cdef int64_t i, run, sent_bytes = PIECES * (sizeof(Cell) + 2 * sizeof(double))
    cdef double scale, step
    with nogil:
        for i in range(whole.shape[0]):
            growth.scratch.refine_costs[whole[i].column] += BYTE_COST * sent_bytes
            scale = PIECES / (whole[i].high / 2 - whole[i].low / 2)
            for run in range(whole[i].start, whole[i].stop):
                step = (runs[run].value / 2 - whole[i].low / 2) * scale
                piece = &view[i * PIECES + (<int64_t>step if step < PIECES else PIECES - 1)]
                if piece.sums.count == 0:
                    piece.low, piece.start = runs[run].value, run
                piece.high, piece.stop = runs[run].value, run + 1
                piece.sums = plus(&piece.sums, &runs[run].sums)
    return pieces


cdef object shared_pieces(Growth growth, pieces):
    # Adds in the other shards' rows, and tries the threshold between each two pieces that have any.
    own = pieces["sums"].copy().view(np.int64), np.array([-pieces["low"], pieces["high"]])
    sums, ranges = growth.table.peers.combine(own, sum_and_max)
    pieces["sums"], pieces["low"], pieces["high"] = sums.view(CELL), -ranges[0], ranges[1]
    cdef Span[::1] view = pieces
    cdef Span* piece
    cdef const Span* last = NULL  # The latest piece of the same span that has rows.
    cdef Search search
    cdef int64_t i
    with nogil:
        for i in range(view.shape[0]):
            piece, last = &view[i], last if i % PIECES else NULL
            if piece.sums.count == 0:
                continue
            if last != NULL:
                piece.before, search = plus(&last.before, &last.sums), search_across(growth, piece)
                if consider(&search, &piece.before, -1):
                    search.best.threshold = midpoint(last.high, piece.low)
            last = piece
    return pieces


cdef tuple runs_within(runs, spans):
    # Returns this shard's runs in these spans, as words to send, and where each span's runs start.
    lengths = spans["stop"] - spans["start"]
    starts = starts_of(lengths)
    wanted = np.repeat(spans["start"] - starts[: len(spans)], lengths)
    wanted += np.arange(len(wanted), dtype=np.int64)
    return runs.take(wanted).view(np.int64), starts


cdef int search_runs(Growth growth, const Span[::1] spans, answers) except -1:
    # `answers` has each shard's result of `runs_within`. A span has no more runs than rows.
    cdef const Run[::1] runs = np.concatenate([answer[0] for answer in answers]).view(RUN)
    offsets = starts_of([answer[1].max() for answer in answers])[: len(answers), None]
    cdef const int64_t[:, ::1] starts = np.array([answer[1] for answer in answers]) + offsets
    cdef Entry* entries
    cdef int64_t i, shard, run, n
    with nogil:
        for i in range(spans.shape[0]):
            entries, n = reserve_entries(growth.scratch, spans[i].sums.count), 0
            for shard in range(starts.shape[0]):
                for run in range(starts[shard, i], starts[shard, i + 1]):
                    entries[n] = Entry(runs[run].value, run)
                    n += 1
            growth.scratch.refine_costs[spans[i].column] += n * (BYTE_COST * sizeof(Run)
                                                                 + MERGE_COST)
            if is_open(growth, &spans[i]):
                merge_sort(entries, entries + n, n)
                search_span(growth, &spans[i], entries, n, &runs[0])
    return 0


cdef void search_span(Growth growth, const Span* span, const Entry* entries, int64_t n,
                      const Run* runs) noexcept nogil:
    # Tries every threshold between the span's runs, which `entries` lists in order.
    cdef Search search = search_across(growth, span)
    cdef Sieve sieve = sieve_for(&search)
    cdef Cell through = span.before
    cdef int64_t i
    for i in range(n - 1):
        through = plus(&through, &runs[entries[i].row].sums)
        if (may_win(&sieve, &through) and entries[i].value != entries[i + 1].value
                and consider(&search, &through, -1)):
            search.best.threshold = midpoint(entries[i].value, entries[i + 1].value)
            sieve = sieve_for(&search)
