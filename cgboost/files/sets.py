"""The sets of categories in trees.

In memory a set has a bit for each level of its column. It is written as those bits or as a list of
its levels, whichever is shorter, so that levels which it lacks cost nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from cgboost.data.columns.levels import MAX_LEVELS
from cgboost.files.fields import Fields
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Array

_BATCH = 2**19  # entries at a time, since their indices take many times their own memory


def write(trees: list[Tree], n_words: Array) -> dict[str, Array]:
    """`n_words` has the length of each set, one tree after another."""
    ends = np.cumsum(n_words, dtype=np.int64)
    lengths = np.array([len(tree.sets) for tree in trees] if len(ends) else [], np.int64)
    parts, done = [(np.empty(0, np.int64), np.empty(0, np.uint16), np.empty(0, np.uint8))], 0
    for batch in _batches(lengths):
        words = np.concatenate([tree.sets for tree in trees[batch]], dtype="<u4")
        first, last = np.searchsorted(ends, [done, done + len(words)], "right")
        parts.append(_written(words.view(np.uint8), 4 * n_words[first:last].astype(np.int64)))
        done += len(words)
    joined = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("set_sizes", "set_levels", "set_bits"), joined, strict=True))


def _written(content: Array, n_bytes: Array) -> tuple[Array, Array, Array]:
    starts, filled = _starts(n_bytes), np.flatnonzero(content)
    owners = np.searchsorted(starts, filled, "right") - 1
    bits = np.unpackbits(content[filled, None], axis=1, bitorder="little")
    counts = np.bincount(owners, bits.sum(axis=1), len(starts)).astype(np.int64)
    offsets, spans = filled - starts[owners], np.zeros(len(starts), np.int64)
    np.maximum.at(spans, owners, offsets + 1)
    is_listed = 2 * counts <= spans  # a level takes up to two bytes
    rows, columns = np.nonzero(bits[is_listed[owners]])
    levels = 8 * offsets[is_listed[owners]][rows] + columns
    kept = content[_ranges(starts[~is_listed], spans[~is_listed])]
    return np.where(is_listed, counts, -spans), levels.astype(np.uint16), kept


def read(fields: Fields, n_levels: Array) -> Array:
    """The words of all the sets. `n_levels` has the number of levels of each one's column.

    The sets can be far larger than what describes them, so they are made after every check.
    """
    sizes = fields.integers("set_sizes", -MAX_LEVELS, MAX_LEVELS, len(n_levels))
    counts, spans = np.maximum(sizes, 0), np.maximum(-sizes, 0)
    levels = fields.integers("set_levels", 0, MAX_LEVELS, int(counts.sum()), np.uint16)
    bits = fields.integers("set_bits", 0, 255, int(spans.sum()), np.uint8)
    first_levels, first_bits = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum(spans))
    need = "be below the number of levels in their column"
    highest = np.maximum.reduceat(levels, first_levels[:-1][sizes > 0])
    fields.require("set_levels", np.all(highest < n_levels[sizes > 0]), need)
    room = (n_levels - 8 * (spans - 1))[sizes < 0]  # for levels in the last byte
    beyond = bits[first_bits[1:][sizes < 0] - 1] >> room.clip(0, 8)
    fields.require("set_bits", np.all(room > 0) and not beyond.any(), need)

    n_bytes = 4 * words_for(n_levels)
    content, starts = np.zeros(n_bytes.sum(), np.uint8), _starts(n_bytes)
    for batch in _batches(np.abs(sizes)):
        own_bits = bits[first_bits[batch.start] : first_bits[batch.stop]]
        content[_ranges(starts[batch], spans[batch])] = own_bits
        own = levels[first_levels[batch.start] : first_levels[batch.stop]]
        places = np.repeat(starts[batch], counts[batch]) + own // 8
        np.bitwise_or.at(content, places, (1 << own % 8).astype(np.uint8))
    return content.view("<u4").astype(np.uint32, copy=False)


def words_for(n_levels: Array) -> Array:
    return np.asarray((n_levels + 31) >> 5)


def _starts(lengths: Array) -> Array:
    return np.asarray(np.cumsum(lengths) - lengths)


def _ranges(starts: Array, lengths: Array) -> Array:
    """Every index of each range in turn."""
    return np.asarray(np.repeat(starts - _starts(lengths), lengths) + np.arange(lengths.sum()))


def _batches(lengths: Array) -> Iterator[slice]:
    firsts = np.flatnonzero(np.diff(_starts(lengths) // _BATCH, prepend=-1)).tolist()
    return (slice(first, stop) for first, stop in pairwise([*firsts, len(lengths)]))
