# A stable merge sort for any struct. A module that includes it must also define
#     Sortable      the struct
#     precedes      whether one must come strictly before another
#     sort_short    a stable sort for lists of up to SHORT_RUN

cdef void merge_sort(Sortable* items, Sortable* spare, int64_t n) noexcept nogil:
    # `spare` needs room for n // 2 items. The first half is moved there, and the merged list can
    # then never overtake what is left of the second half.
    cdef int64_t half = n // 2
    cdef Sortable* left = spare
    cdef Sortable* right = items + half
    cdef Sortable* out = items
    cdef size_t takes_right
    if n <= SHORT_RUN:
        sort_short(items, n)
        return
    merge_sort(items, spare, half)
    merge_sort(right, spare, n - half)
    memcpy(spare, items, half * sizeof(Sortable))
    while left < spare + half and right < items + n:
        takes_right = precedes(right, left)
        # The next item is chosen by arithmetic, since a branch would often be mispredicted.
        out[0] = (<Sortable*>(<size_t>left + (<size_t>right - <size_t>left) * takes_right))[0]
        right += takes_right
        left += 1 - takes_right
        out += 1
    memcpy(out, left, (spare + half - left) * sizeof(Sortable))
