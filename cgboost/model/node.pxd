from libc.stdint cimport int32_t, int64_t, uint32_t


# One row of a tree's table; NODE in tree.py is the same record and explains the fields.
cdef struct TreeNode:
    double threshold
    double value
    double gain
    double weight
    int32_t count
    int32_t feature
    int32_t left
    int32_t missing_left
    int32_t set_start
    int32_t set_words


cdef inline bint goes_left(const TreeNode* node, const uint32_t* sets, double x) noexcept nogil:
    cdef int64_t level
    if node.set_words == 0:
        return (x <= node.threshold) | ((x != x) & (node.missing_left != 0))
    if not 0 <= x < 32.0 * node.set_words:
        return x != x and node.missing_left != 0
    level = <int64_t>x
    return (sets[node.set_start + (level >> 5)] >> (level & 31)) & 1
