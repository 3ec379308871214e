"""Takes trees apart into a list for each field, and puts them together again.

In breadth-first order, split k of a tree has nodes 2k + 1 and 2k + 2 as its children.
"""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from cgboost.model.node cimport TreeNode
from cgboost.runtime.primitives cimport double_bits

from cgboost.model.tree import NODE


cdef class Lists:
    # The three counters say how many entries have been written or read.
    cdef uint8_t[::1] is_split
    cdef int32_t[::1] feature, missing_left, set_words, count
    cdef double[::1] threshold, gain, value
    cdef int64_t n_splits, n_leaves, n_thresholds

    def __init__(self, dict lists):
        self.is_split, self.feature = lists["is_split"], lists["feature"]
        self.missing_left, self.set_words = lists["missing_left"], lists["set_words"]
        self.threshold, self.gain = lists["threshold"], lists["gain"]
        self.value, self.count = lists["value"], lists["count"]


# For each field, whether some node has a value that does not follow from the lists.
cdef struct Lost:
    bint threshold, gain, value, missing_left, count, weight


def take_apart(list trees):
    """The lists, with entries for the nodes that use them, and the fields that they would lose."""
    cdef Py_buffer view
    cdef Lost lost = Lost(0, 0, 0, 0, 0, 0)
    sizes = np.array([len(tree[0]) for tree in trees], np.int64)
    n_nodes = sizes.sum()
    n_splits = (sizes // 2).sum()
    lists = {
        "sizes": sizes,
        "is_split": np.empty(n_nodes, np.uint8),
        "feature": np.empty(n_splits, np.int32),
        "missing_left": np.empty(n_splits, np.int32),
        "set_words": np.empty(n_splits, np.int32),
        "threshold": np.empty(n_splits),
        "gain": np.empty(n_splits),
        "value": np.empty(n_splits + len(trees)),
        "count": np.empty(n_splits + len(trees), np.int32),
    }
    cdef Lists out = Lists(lists)
    for nodes, _ in trees:
        nodes = np.ascontiguousarray(nodes, NODE)
        PyObject_GetBuffer(nodes, &view, PyBUF_SIMPLE)  # A typed view would parse NODE each time.
        try:
            take_tree(<const TreeNode*>view.buf, len(nodes), out, &lost)
        finally:
            PyBuffer_Release(&view)
    lists["threshold"] = lists["threshold"][:out.n_thresholds]
    return lists, [name for name, is_lost in (<dict>lost).items() if is_lost]


cdef int take_tree(const TreeNode* nodes, int64_t size, Lists out, Lost* lost) except -1:
    cdef const TreeNode* node
    cdef int64_t i, n_words = 0, n_known = 1
    for i in range(size):
        node = &nodes[i]
        check_shape(i, node.left >= 0, n_known, size)
        out.is_split[out.n_splits + out.n_leaves] = node.left >= 0
        lost.weight |= node.weight != node.count
        if node.left < 0:
            out.value[out.n_leaves], out.count[out.n_leaves] = node.value, node.count
            lost.threshold |= double_bits(node.threshold) != 0
            lost.gain |= double_bits(node.gain) != 0
            lost.missing_left |= node.missing_left != 0
            out.n_leaves += 1
            continue
        if node.left != n_known or (node.set_words and node.set_start != n_words):
            raise ValueError("must have their nodes and sets in breadth-first order")
        out.feature[out.n_splits], out.gain[out.n_splits] = node.feature, node.gain
        out.missing_left[out.n_splits] = node.missing_left
        out.set_words[out.n_splits] = node.set_words
        if node.set_words:
            lost.threshold |= double_bits(node.threshold) != 0
        else:
            out.threshold[out.n_thresholds] = node.threshold
            out.n_thresholds += 1
        lost.value |= double_bits(node.value) != 0
        lost.count |= node.count != <int64_t>nodes[n_known].count + nodes[n_known + 1].count
        out.n_splits += 1
        n_known += 2
        n_words += node.set_words
    return 0


cdef inline int check_shape(int64_t node, bint is_split, int64_t n_known, int64_t size) except -1:
    # The known nodes are the root and the children of the splits so far.
    if node >= n_known or n_known + 2 * is_split > size:
        raise ValueError("must each have a root, and after each split its two children")
    return 0


def put_together(dict lists):
    """All the nodes, and where each tree's sets end. The caller checks the lists' lengths."""
    cdef const int64_t[::1] sizes = lists["sizes"]
    cdef Lists given = Lists(lists)
    nodes, ends = np.empty(len(lists["is_split"]), NODE), np.zeros(len(sizes) + 1, np.int64)
    cdef TreeNode[::1] out = nodes
    cdef int64_t[::1] set_ends = ends
    cdef TreeNode* root
    cdef int64_t tree
    for tree in range(sizes.shape[0]):
        root = &out[given.n_splits + given.n_leaves]
        set_ends[tree + 1] = set_ends[tree] + put_tree(root, sizes[tree], given)
        add_up_counts(root, sizes[tree])
    return nodes, ends


cdef int64_t put_tree(TreeNode* nodes, int64_t size, Lists given) except -1:
    # Returns the number of words in the tree's sets.
    cdef TreeNode* node
    cdef int64_t i, n_words = 0, n_known = 1
    cdef bint is_split
    for i in range(size):
        node, is_split = &nodes[i], given.is_split[given.n_splits + given.n_leaves] != 0
        check_shape(i, is_split, n_known, size)
        node[0] = TreeNode(0, 0, 0, 0, 0, -1, -1, 0, 0, 0)
        if not is_split:
            node.value, node.count = given.value[given.n_leaves], given.count[given.n_leaves]
            given.n_leaves += 1
            continue
        node.feature, node.gain = given.feature[given.n_splits], given.gain[given.n_splits]
        node.left, node.missing_left = n_known, given.missing_left[given.n_splits]
        node.set_words = given.set_words[given.n_splits]
        if node.set_words:
            node.set_start = n_words
        else:
            node.threshold = given.threshold[given.n_thresholds]
            given.n_thresholds += 1
        given.n_splits += 1
        n_known += 2
        n_words += node.set_words
        if n_words > INT32_MAX:
            raise ValueError("must each have under 8 GiB of sets")
    return n_words


cdef int add_up_counts(TreeNode* nodes, int64_t size) except -1:
    cdef int64_t i, left, count
    for i in range(size - 1, -1, -1):
        left = nodes[i].left
        count = nodes[i].count if left < 0 else <int64_t>nodes[left].count + nodes[left + 1].count
        if count > INT32_MAX:
            raise ValueError(f"must each count at most {INT32_MAX} rows")
        nodes[i].count, nodes[i].weight = count, count
    return 0
