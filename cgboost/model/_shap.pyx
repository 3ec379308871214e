"""Path-dependent TreeSHAP, by quadrature.

Take a leaf and a feature on its path. Let z be the share of weight that the splits on that feature
let through, and o be 1 if the row passes them all, else 0. With f(t) = z(1 - t) + o t, the leaf
gives feature i

    value * integral over [0, 1] of  (o_i - z_i) / f_i(t) * product of every f(t).

The integrand is a polynomial of degree below the number of features on the path, so Gauss-Legendre
points integrate it exactly. One walk carries the product down and the leaves' sums up; an edge
credits its feature with the change that it makes to (o - z) / f. Every factor lies in [0, 1], so
depth brings no cancellation. The walk keeps its own stack and takes a block of rows at once.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from cgboost.model._trees cimport Trees, TreeView
from cgboost.model.node cimport TreeNode, goes_left
from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool, out_of_memory
from cgboost.runtime.primitives cimport ceil_div

cdef enum:
    ROWS = 32
    POINTS = 8  # A tree that needs more is walked again for the rest.


cdef struct Point:
    double t
    double weight


# A node on the current path, and the edge that leads to it.
cdef struct Frame:
    const TreeNode* node
    int n_entered  # How many of its children the walk has entered.
    int32_t feature  # The feature that the edge splits on.
    const Frame* earlier  # The nearest edge above on the same feature, or the root's frame.
    double z  # Like o, it covers all the splits on that feature so far.
    double o[ROWS]
    double is_left[ROWS]
    double products[POINTS][ROWS]
    double sums[POINTS][ROWS]


cdef struct Walk:
    const TreeView* tree
    const Point* points
    int64_t n_points, first_row, n_rows, output
    Frame* frames


cdef class Explaining:
    cdef Trees trees
    cdef Matrix matrix
    cdef const double[:, ::1] points
    cdef const int64_t[:, ::1] rules
    cdef double[:, :, ::1] values


def add_shap_values(Trees trees, Matrix matrix, points, rules, values, Pool pool):
    """Add to `values`, shaped (rows, features, outputs).

    `points` has rows of (t, weight); `rules` has each tree's first point and number of points.
    """
    cdef Explaining job = Explaining()
    job.trees, job.matrix, job.points, job.rules, job.values = trees, matrix, points, rules, values
    with nogil:
        pool.run(explain_block, <void*>job, ceil_div(matrix.n_rows, ROWS))


def add_expected_values(Trees trees, double[::1] totals):
    """Add each tree's mean over the training weight to its output's total."""
    cdef const TreeNode* nodes
    cdef Py_ssize_t tree, node, left
    cdef double* means = <double*>malloc((trees.n_nodes + 1) * sizeof(double))
    if means == NULL:
        raise MemoryError
    for tree in range(trees.n_trees):
        nodes = trees.views[tree].nodes
        for node in range(trees.views[tree].n_nodes - 1, -1, -1):
            left = nodes[node].left
            means[node] = nodes[node].value if left < 0 else (
                share(nodes + left, 0) * means[left] + share(nodes + left, 1) * means[left + 1])
        totals[tree % totals.shape[0]] += means[0]
    free(means)


cdef inline double share(const TreeNode* children, int side) noexcept nogil:
    cdef double total = children[0].weight + children[1].weight
    return children[side].weight / total if total > 0 else 0.5


cdef int explain_block(void* job, Py_ssize_t index, int _thread) except -1 nogil:
    return explain_rows(<Explaining>job, index * ROWS)


cdef int explain_rows(Explaining job, int64_t first_row) except -1 nogil:
    cdef Walk walk
    cdef int64_t tree, done
    walk.frames = <Frame*>malloc((job.trees.depth + 1) * sizeof(Frame))
    if walk.frames == NULL:
        out_of_memory()
    walk.first_row = first_row
    walk.n_rows = min(<int64_t>ROWS, job.matrix.n_rows - first_row)
    for tree in range(job.trees.n_trees):
        walk.tree = &job.trees.views[tree]
        walk.output = tree % job.values.shape[2]
        done = 0
        while done < job.rules[tree, 1]:
            walk.points = <const Point*>&job.points[job.rules[tree, 0] + done, 0]
            walk.n_points = min(<int64_t>POINTS, job.rules[tree, 1] - done)
            walk_tree(job, &walk)
            done += POINTS
    free(walk.frames)
    return 0


cdef void walk_tree(Explaining job, const Walk* walk) noexcept nogil:
    cdef Frame* frame = walk.frames
    cdef int64_t point, row
    frame.node, frame.feature, frame.z = walk.tree.nodes, -1, 1.0
    for row in range(walk.n_rows):
        frame.o[row] = 1.0
        for point in range(walk.n_points):
            frame.products[point][row] = 1.0
    arrive(job.matrix, walk, frame)
    while True:
        if frame.node.left >= 0 and frame.n_entered < 2:
            descend(walk, frame, frame + 1)
            frame += 1
            arrive(job.matrix, walk, frame)
        elif frame == walk.frames:
            return
        else:
            ascend(job, walk, frame, frame - 1)
            frame -= 1


cdef void arrive(Matrix matrix, const Walk* walk, Frame* frame) noexcept nogil:
    cdef const TreeNode* node = frame.node
    cdef double value = node.value
    cdef int64_t point, row
    frame.n_entered = 0
    if node.left < 0:
        for point in range(walk.n_points):
            for row in range(walk.n_rows):
                frame.sums[point][row] = value * frame.products[point][row]
        return
    memset(frame.sums, 0, walk.n_points * ROWS * sizeof(double))
    for row in range(walk.n_rows):
        frame.is_left[row] = goes_left(
            node, walk.tree.sets, value_at(matrix, walk.first_row + row, node.feature))


cdef void descend(const Walk* walk, Frame* parent, Frame* child) noexcept nogil:
    cdef int side = parent.n_entered
    cdef const TreeNode* children = walk.tree.nodes + parent.node.left
    cdef const Frame* earlier = parent
    cdef double fraction = share(children, side), t, before, if_passes, if_fails, ratio
    cdef int64_t point, row
    while earlier != walk.frames and earlier.feature != parent.node.feature:
        earlier -= 1
    parent.n_entered += 1
    child.node, child.feature, child.earlier = children + side, parent.node.feature, earlier
    child.z = earlier.z * fraction
    for row in range(walk.n_rows):
        child.o[row] = earlier.o[row] * (1.0 if parent.is_left[row] != side else 0.0)
    for point in range(walk.n_points):
        t = walk.points[point].t
        before = earlier.z * (1 - t) + t
        if_fails = child.z * (1 - t) / before
        if_passes = if_fails + t / before
        for row in range(walk.n_rows):
            ratio = if_fails if earlier.o[row] != 0 else fraction
            ratio = if_passes if child.o[row] != 0 else ratio
            child.products[point][row] = parent.products[point][row] * ratio


cdef void ascend(Explaining job, const Walk* walk, Frame* child, Frame* parent) noexcept nogil:
    cdef const Frame* earlier = child.earlier
    cdef double[ROWS] credits
    cdef double t, weight, before, if_passes, if_fails, total
    cdef int64_t point, row
    memset(credits, 0, sizeof(credits))
    for point in range(walk.n_points):
        t, weight = walk.points[point].t, walk.points[point].weight
        before = (1 - earlier.z) / (earlier.z * (1 - t) + t)
        if_passes = weight * ((1 - child.z) / (child.z * (1 - t) + t) - before)
        if_fails = weight * (-1 / (1 - t) - before)
        for row in range(walk.n_rows):
            total = child.sums[point][row]
            credits[row] += total * (if_passes if child.o[row] != 0 else if_fails)
            parent.sums[point][row] += total
    for row in range(walk.n_rows):  # An edge changes nothing for a row that had already failed.
        job.values[walk.first_row + row, child.feature, walk.output] += (
            credits[row] * earlier.o[row])
