"""A list of trees as kernels read it without the GIL. The nodes are not copied."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free

from cgboost.model.tree import NODE


cdef class Trees:
    def __cinit__(self, list trees):
        cdef TreeView* view
        self.arrays = []
        self.n_trees = len(trees)
        self.views = <TreeView*>calloc(self.n_trees + 1, sizeof(TreeView))
        if self.views == NULL:
            raise MemoryError
        view = self.views
        for nodes, sets in trees:
            view.nodes = <const TreeNode*>hold(self, nodes, NODE)
            view.sets = <const uint32_t*>hold(self, sets, np.uint32) if len(sets) else NULL
            view.n_nodes, view.n_words = len(nodes), len(sets)
            view.depth = depth_of(view)
            self.n_nodes += view.n_nodes
            self.n_words += view.n_words
            self.n_features = max(self.n_features, last_feature(view) + 1)
            self.depth = max(self.depth, view.depth)
            view += 1

    def __dealloc__(self):
        free(self.views)

    @property
    def depths(self):
        return [self.views[tree].depth for tree in range(self.n_trees)]


cdef const void* hold(Trees trees, array, dtype) except? NULL:
    # Keeps the array alive and returns its address. It is asked for as bytes, since a typed view
    # would parse the record's format anew for each tree.
    cdef Py_buffer content
    array = np.ascontiguousarray(array, dtype)
    PyObject_GetBuffer(array, &content, PyBUF_SIMPLE)
    cdef const void* address = content.buf
    PyBuffer_Release(&content)
    trees.arrays.append(array)
    return address


cdef int32_t last_feature(const TreeView* tree) noexcept:
    cdef int32_t node, last = -1
    for node in range(tree.n_nodes):
        if tree.nodes[node].left >= 0:
            last = max(last, tree.nodes[node].feature)
    return last


cdef int32_t depth_of(const TreeView* tree) except -1:
    cdef int32_t* depths = <int32_t*>calloc(tree.n_nodes, sizeof(int32_t))
    cdef int32_t node, left, deepest = 0
    if depths == NULL:
        raise MemoryError
    for node in range(tree.n_nodes):
        left = tree.nodes[node].left
        if left >= 0:
            depths[left] = depths[left + 1] = depths[node] + 1
            deepest = max(deepest, depths[left])
    free(depths)
    return deepest
