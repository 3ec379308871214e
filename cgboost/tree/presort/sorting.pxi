# Two stable sorts: a radix sort for whole columns, and a merge sort for the entries of one cell.

cdef enum:
    SHORT_RUN = 12
    MANY_ENTRIES = 96
    WIDE_DIGIT = 11  # In bits. Three such digits cover a key of 32.
    CACHED_ITEMS = 1 << 17  # With their spare room, this many fit in the cache.


cdef void radix_sort(uint64_t* items, uint64_t* spare, int64_t n) noexcept nogil:
    # Sorts by the high 32 bits. The low ones must be ascending on entry, and stay so among ties.
    # `spare` must have room for `n` items.
    if n < 48:
        insertion_sort(items, n)
    elif n < 2048:
        sort_by_digits(items, spare, n, 8, 4)
    elif n < CACHED_ITEMS:
        sort_by_digits(items, spare, n, WIDE_DIGIT, 3)
    else:
        sort_by_top_digit(items, spare, n)


cdef void sort_by_top_digit(uint64_t* items, uint64_t* spare, int64_t n) noexcept nogil:
    # Buckets the items by the highest bits in which they differ, and then sorts each bucket by
    # itself. So only one pass has to go beyond the cache.
    cdef uint32_t[1 << WIDE_DIGIT] ends
    cdef uint64_t differences = 0, mask = (1 << WIDE_DIGIT) - 1
    cdef int64_t i, start = 0, shift
    for i in range(n):
        differences |= items[i] ^ items[0]
    if differences >> 32 == 0:
        return
    shift = max(exponent_above(differences >> 32) - WIDE_DIGIT, 0) + 32
    memset(ends, 0, sizeof(ends))
    for i in range(n):
        ends[(items[i] >> shift) & mask] += 1
    scatter(items, spare, n, ends, WIDE_DIGIT, shift)
    for i in range(1 << WIDE_DIGIT):
        radix_sort(spare + start, items + start, ends[i] - start)
        memcpy(items + start, spare + start, (ends[i] - start) * sizeof(uint64_t))
        start = ends[i]


cdef inline void scatter(const uint64_t* source, uint64_t* target, int64_t n, uint32_t* counts,
                         int bits, int shift) noexcept nogil:
    # `counts` comes in with the number of items that have each digit, and goes out with where
    # those items end in `target`.
    cdef uint64_t item, mask = (1 << bits) - 1
    cdef uint32_t total = 0
    cdef int64_t i
    for i in range(1 << bits):
        counts[i], total = total, total + counts[i]
    for i in range(n):
        item = source[i]
        target[counts[(item >> shift) & mask]] = item
        counts[(item >> shift) & mask] += 1


cdef inline void sort_by_digits(uint64_t* items, uint64_t* spare, int64_t n, int bits,
                                int n_digits) noexcept nogil:
    # Goes from the lowest digit to the highest, and skips any on which all the items agree.
    cdef uint32_t[3 << WIDE_DIGIT] counts
    cdef uint32_t* positions
    cdef uint64_t* source = items
    cdef uint64_t* target = spare
    cdef uint64_t item, mask = (1 << bits) - 1
    cdef int64_t i
    cdef int digit, shift
    memset(counts, 0, (n_digits << bits) * sizeof(uint32_t))
    for i in range(n):
        item = items[i]
        for digit in range(n_digits):
            counts[(digit << bits) + ((item >> (32 + digit * bits)) & mask)] += 1
    for digit in range(n_digits):
        positions = &counts[digit << bits]
        shift = 32 + digit * bits
        if positions[(source[0] >> shift) & mask] < n:
            scatter(source, target, n, positions, bits, shift)
            source, target = target, source
    if source != items:
        memcpy(items, source, n * sizeof(uint64_t))


cdef void insertion_sort(uint64_t* items, int64_t n) noexcept nogil:
    cdef int64_t i, j
    cdef uint64_t item
    for i in range(1, n):
        item = items[i]
        j = i
        while j > 0 and items[j - 1] > item:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item


cdef Entry* sort_entries(Entry* entries, int64_t n) noexcept nogil:
    # Does what `merge_sort` does, but a long list is first ordered by the high bits of its values.
    # `entries` needs room for 3 * n, and the result lies within that.
    cdef Entry* ordered = entries + n
    cdef uint64_t* items = <uint64_t*>(ordered + n)
    cdef int64_t i, start = 0
    if n < MANY_ENTRIES:
        merge_sort(entries, ordered, n)
        return entries
    for i in range(n):
        items[i] = ordered_bits(<uint64_t>double_bits(entries[i].value)) >> 40 << 40 | i
    sort_by_digits(items, items + n, n, 8, 4)
    for i in range(n):
        ordered[i] = entries[<uint32_t>items[i]]
    for i in range(1, n + 1):
        if i == n or (items[i] ^ items[start]) >> 32:
            if i - start > 1:
                merge_sort(ordered + start, entries, i - start)
            start = i
    return ordered


# These three, with SHORT_RUN, are what runtime/merging.pxi needs to define `merge_sort`.

ctypedef Entry Sortable


cdef inline bint precedes(const Entry* a, const Entry* b) noexcept nogil:
    return a.value < b.value


cdef inline void sort_short(Entry* entries, int64_t n) noexcept nogil:
    # Counts how many entries come before each one, which needs no branch.
    cdef Entry[SHORT_RUN] unsorted
    cdef int64_t[SHORT_RUN] ranks
    cdef int64_t i, j, rank
    cdef bint is_after
    for i in range(n):
        unsorted[i] = entries[i]
        rank = 0
        for j in range(i):
            is_after = unsorted[j].value <= unsorted[i].value
            rank += is_after
            ranks[j] += 1 - is_after
        ranks[i] = rank
    for i in range(n):
        entries[ranks[i]] = unsorted[i]
