"""Sends rows down one tree, or along lines, reading the table where it lies."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from cgboost.model.node cimport TreeNode, goes_left
from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool
from cgboost.runtime.primitives cimport ceil_div

cdef enum:
    BATCH = 128
    TASK_ROWS = 2048


cdef class Descent:
    cdef Matrix matrix
    cdef const TreeNode[::1] nodes
    cdef const uint32_t[::1] sets
    cdef bint wants_leaves
    cdef int64_t n_rows
    cdef double[:] scores
    cdef int32_t[:] leaves

    def __init__(self, tree, Matrix matrix):
        self.matrix = matrix
        self.nodes, self.sets = tree
        self.n_rows = matrix.n_rows

    cdef int run(self, Pool pool) except -1:
        with nogil:
            return pool.run(route_task, <void*>self, ceil_div(self.n_rows, TASK_ROWS))


def add_tree(tree, Matrix matrix, double[:] scores, Pool pool):
    cdef Descent descent = Descent(tree, matrix)
    descent.scores = scores
    descent.run(pool)


def add_lines(list lines, Matrix matrix, double[:, :] scores):
    cdef int64_t row, feature, output, time
    cdef double slope, centre, low, high, value, last
    cdef bint is_later
    for line in lines:
        feature, output, slope, centre, low, high = line[:6]
        time, last, is_later = line.period or (feature, float("inf"), False)
        if not (0 <= min(feature, time) <= max(feature, time) < matrix.n_columns
                and 0 <= output < scores.shape[0]):
            raise ValueError("a line reads a feature, or adds to an output, that does not exist")
        for row in range(min(matrix.n_rows, scores.shape[1])):
            value = value_at(matrix, row, feature)
            if value == value and (value_at(matrix, row, time) > last) == is_later:
                scores[output, row] += slope * (min(max(value, low), high) - centre)


def find_leaves(tree, Matrix matrix, int32_t[:] leaves, Pool pool):
    cdef Descent descent = Descent(tree, matrix)
    descent.leaves = leaves
    descent.wants_leaves = True
    descent.run(pool)


cdef int route_task(void* job, Py_ssize_t index, int _thread) except -1 nogil:
    cdef int64_t start = index * TASK_ROWS, stop = min(start + TASK_ROWS, (<Descent>job).n_rows)
    while start < stop:
        route_batch(<Descent>job, start, min(<int64_t>BATCH, stop - start))
        start += BATCH
    return 0


cdef void route_batch(Descent descent, int64_t start, int64_t n) noexcept nogil:
    # All the rows take one step before any takes the next, so their cache misses overlap.
    cdef const TreeNode* nodes = &descent.nodes[0]
    cdef const uint32_t* sets = &descent.sets[0] if descent.sets.shape[0] else NULL
    cdef const TreeNode* node
    cdef int32_t[BATCH] reached, moving
    cdef int64_t i, k, n_next, n_moving = n if nodes[0].left >= 0 else 0
    for i in range(n):
        reached[i] = 0
        moving[i] = i
    while n_moving:
        for k in range(n_moving):
            i = moving[k]
            node = &nodes[reached[i]]
            reached[i] = node.left + 1 - goes_left(
                node, sets, value_at(descent.matrix, start + i, node.feature))
        # Rows that have reached a leaf are dropped in a separate loop. Its stores depend on the
        # reads above, and would hold up the reads that follow.
        n_next = 0
        for k in range(n_moving):
            i = moving[k]
            moving[n_next] = i
            n_next += nodes[reached[i]].left >= 0
        n_moving = n_next
    for i in range(n):
        if descent.wants_leaves:
            descent.leaves[start + i] = reached[i]
        else:
            descent.scores[start + i] += nodes[reached[i]].value
