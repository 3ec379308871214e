# A first-fit allocator for histograms. Taking the lowest gap that fits means that few pages are
# ever touched, and that those stay in the cache. malloc would hand large blocks back to the system
# after each node, and fault them in again for the next.

cdef struct Gap:  # It lies at the start of the unused memory that it describes.
    Gap* next
    size_t size


cdef struct Arena:
    Gap* gaps  # A list in order of address.
    void* slabs  # The blocks that came from malloc, linked through their first word.


cdef void* take_bytes(Arena* arena, size_t size, size_t slab_size) except NULL nogil:
    # `size` is a whole number of cache lines, so whatever is left of a gap can hold a Gap.
    cdef Gap** link = &arena.gaps
    cdef Gap* gap
    while link[0] != NULL and link[0].size < size:
        link = &link[0].next
    gap = link[0]
    if gap == NULL:
        add_slab(arena, max(size, slab_size))
        return take_bytes(arena, size, 0)
    link[0] = gap.next
    if gap.size > size:
        link[0] = <Gap*>(<char*>gap + size)
        link[0][0] = Gap(gap.next, gap.size - size)
    return gap


cdef void give_bytes(Arena* arena, void* memory, size_t size) noexcept nogil:
    cdef Gap** link = &arena.gaps
    cdef Gap* gap = <Gap*>memory
    cdef Gap* before = NULL
    while link[0] != NULL and <size_t>link[0] < <size_t>gap:
        before, link = link[0], &link[0].next
    gap[0] = Gap(link[0], size)
    link[0] = gap
    join_next(gap)
    if before != NULL:
        join_next(before)


cdef inline void join_next(Gap* gap) noexcept nogil:
    if <char*>gap + gap.size == <char*>gap.next:
        gap[0] = Gap(gap.next.next, gap.size + gap.next.size)


cdef int add_slab(Arena* arena, size_t size) except -1 nogil:
    # One extra line holds the link, which also keeps two slabs' gaps from ever joining. The other
    # allows for the alignment.
    cdef char* slab = <char*>checked(malloc(size + 2 * LINE))
    (<void**>slab)[0], arena.slabs = arena.slabs, slab
    give_bytes(arena, slab + LINE + (-<size_t>slab & (LINE - 1)), size)
    return 0


cdef void free_arena(Arena* arena) noexcept nogil:
    cdef void* slab
    while arena.slabs != NULL:
        slab, arena.slabs = arena.slabs, (<void**>arena.slabs)[0]
        free(slab)
