"""SHAP values of trees, and their interaction values.

A tree is a sum of leaves, so its values are too. A row passes a feature at a leaf if it agrees with
all the splits on that feature along the leaf's path. Once some features are withheld, the leaf is
worth its value times the share of a population that passes all of those, provided that the row
passes all the others. The population is the training weight, with features taken to be independent,
or the rows of a background.

Leaves with few features are tabulated (shap_tables.pxi). The others are reached by a walk, over the
training weight (shap_weights.pxi) or over the background (shap_background.pxi). Every sum is taken
in an order that the number of threads does not affect.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memset

from cgboost.model.predict._trees cimport Trees, TreeView
from cgboost.model.node cimport TreeNode, goes_left
from cgboost.runtime._matrix cimport Matrix, value_at
from cgboost.runtime._pool cimport Pool, out_of_memory
from cgboost.runtime.primitives cimport ceil_div

include "shap_blocks.pxi"
include "shap_tables.pxi"
include "shap_weights.pxi"
include "shap_background.pxi"

cdef enum:
    NODES_IN_A_TASK = 1 << 17  # A walk stops after about so many, for Ctrl-C to be noticed.


cdef class Explaining:
    """Adds to `values`, which is shaped (rows, features, outputs) or has two axes of features."""

    cdef Trees trees
    cdef Matrix matrix, background
    cdef Pool pool
    cdef double[::1] values
    cdef int64_t n_outputs
    cdef bint has_pairs
    cdef Desk* desks  # One for each thread.
    cdef uint8_t* are_walked  # For each node, whether any leaf from there down has no table.
    cdef Member* members  # The trees, with those of each output together.
    # These describe the tables.
    cdef const double[:, :, ::1] coefficients
    cdef int most_features
    cdef Step* steps
    cdef double* tables
    cdef int64_t n_steps
    # These describe the walk over the training weight.
    cdef const double[:, :, ::1] points
    cdef const int64_t[:, ::1] rules
    # The pool is at work on these steps or members, and each task takes `task_size` items.
    cdef int64_t start, stop, task_size

    def __cinit__(self, Trees trees, Matrix matrix, Matrix background, values, Pool pool):
        cdef int64_t output, tree, _round, n_nodes = 0
        cdef Member* member
        self.trees, self.matrix, self.background, self.pool = trees, matrix, background, pool
        self.values, self.has_pairs = values.reshape(-1), values.ndim == 4
        self.n_outputs = values.shape[values.ndim - 1]
        self.desks = <Desk*>malloc(pool.n_threads * sizeof(Desk))
        self.are_walked = <uint8_t*>malloc(trees.n_nodes + 1)
        self.members = member = <Member*>malloc((trees.n_trees + 1) * sizeof(Member))
        if self.desks == NULL or self.are_walked == NULL or self.members == NULL:
            raise MemoryError
        memset(self.are_walked, 1, trees.n_nodes)
        for output in range(self.n_outputs):
            for _round in range(trees.n_trees // self.n_outputs):
                tree = _round * self.n_outputs + output
                member.tree, member.number, member.output = &trees.views[tree], tree, output
                member.is_walked = self.are_walked + n_nodes
                n_nodes += member.tree.n_nodes
                member += 1

    def __dealloc__(self):
        free(self.desks)
        free(self.are_walked)
        free(self.members)
        free(self.steps)
        free(self.tables)

    def tabulate(self, int most_features, coefficients):
        """Add the leaves that have at most so many features. See `fill_leaf` for the rest."""
        self.most_features, self.coefficients = most_features, coefficients
        with nogil:
            add_tabulated(self)

    def walk_weights(self, points, rules):
        """Add the other leaves.

        `points` is shaped (groups, 2, 4): each group has four points, then their weights. `rules`
        has each tree's first group and number of groups.
        """
        self.points, self.rules = points, rules
        with nogil:
            walk_trees(self, 1)

    def walk_background(self):
        """Add the other leaves."""
        with nogil:
            walk_trees(self, ceil_div(self.background.n_rows, WORD))


cdef int walk_trees(Explaining job, int64_t n_passes) except -1 nogil:
    cdef int64_t work
    job.stop = 0
    while job.stop < job.trees.n_trees:
        job.start, work = job.stop, 0
        while job.stop < job.trees.n_trees and work < NODES_IN_A_TASK:
            if job.members[job.stop].is_walked[0]:
                work += job.members[job.stop].tree.n_nodes * n_passes
            job.stop += 1
        if work:
            job.pool.run(walk_task, <void*>job, ceil_div(job.matrix.n_rows, WALKED_ROWS))
    return 0


cdef int walk_task(void* job, Py_ssize_t index, int thread) except -1 nogil:
    return walk_rows(<Explaining>job, index * WALKED_ROWS, thread)


cdef int walk_rows(Explaining job, int64_t first_row, int thread) except -1 nogil:
    cdef Desk* desk = open_desk(job, thread, first_row, WALKED_ROWS)
    if job.background is None:
        walk_over_weights(job, desk)
    else:
        walk_over_background(job, desk)
    settle_all(&desk.credits)
    return 0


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
