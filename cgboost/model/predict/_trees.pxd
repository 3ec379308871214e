from libc.stdint cimport int32_t, uint32_t

from cgboost.model.node cimport TreeNode


cdef struct TreeView:
    const TreeNode* nodes
    const uint32_t* sets
    int32_t n_nodes
    int32_t depth
    Py_ssize_t n_words


cdef class Trees:
    cdef list arrays
    cdef TreeView* views
    cdef readonly Py_ssize_t n_trees, n_nodes, n_words, depth
    cdef readonly Py_ssize_t n_features  # It counts up to the last feature that is split on.
