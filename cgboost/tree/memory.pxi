# Memory that can be allocated without the GIL. Each function raises MemoryError if there is none.

cdef enum:
    HUGE_PAGE = 2 << 20


cdef struct Buffer:  # Memory that only grows. Its owner frees `data`.
    void* data
    size_t size


cdef struct JobList:  # A growing array of structs of one type.
    Buffer memory
    int64_t n


cdef inline void* checked(void* memory) except NULL nogil:
    if memory == NULL:
        out_of_memory()
    return memory


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    # Returns at least `size` bytes, which keep the old contents but may have moved.
    if size > buffer.size or buffer.data == NULL:
        buffer.data = checked(realloc(buffer.data, 2 * size + LINE))
        buffer.size = 2 * size + LINE
    return buffer.data


cdef inline void* add_job(JobList* jobs, size_t size) except NULL nogil:
    # Returns the new job, for the caller to fill in. Earlier jobs may have moved.
    cdef char* first = <char*>reserve(&jobs.memory, (jobs.n + 1) * size)
    jobs.n += 1
    return first + (jobs.n - 1) * size


cdef void* allocate_aligned(size_t size, void** to_free) except NULL nogil:
    # Returns zeroed memory. A large amount is put on huge pages: cells are reached at random, and
    # on small pages many of those accesses would miss the TLB.
    cdef size_t alignment = HUGE_PAGE if size >= HUGE_PAGE else LINE
    cdef char* memory = <char*>checked(calloc(size + alignment, 1))
    to_free[0] = memory
    memory += -<size_t>memory & (alignment - 1)
    if alignment == HUGE_PAGE:
        ask_for_huge_pages(memory, size)
    return memory
