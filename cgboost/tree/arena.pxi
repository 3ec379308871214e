# Memory that a grower reuses from tree to tree. The first gap that fits is taken, so that few pages
# are ever touched and those stay in cache. malloc would hand them back, and fault them in again.

cdef struct Gap:  # unused memory, in a list by address
    Gap* next
    size_t size


cdef struct Arena:
    Gap* gaps
    void* slabs  # linked through their first word


cdef void* take_bytes(Arena* arena, size_t size, size_t slab_size) noexcept nogil:
    # `size` is a whole number of cache lines. NULL if memory has run out.
    cdef Gap** link = &arena.gaps
    cdef Gap* gap
    while link[0] != NULL and link[0].size < size:
        link = &link[0].next
    gap = link[0]
    if gap == NULL:
        return take_bytes(arena, size, 0) if add_slab(arena, max(size, slab_size)) else NULL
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


cdef bint add_slab(Arena* arena, size_t size) noexcept nogil:
    cdef char* slab = <char*>malloc(size + 2 * LINE)
    if slab != NULL:
        (<void**>slab)[0], arena.slabs = arena.slabs, slab
        give_bytes(arena, slab + LINE + (-<size_t>slab & (LINE - 1)), size)
    return slab != NULL


cdef void free_arena(Arena* arena) noexcept nogil:
    cdef void* slab
    while arena.slabs != NULL:
        slab, arena.slabs = arena.slabs, (<void**>arena.slabs)[0]
        free(slab)
