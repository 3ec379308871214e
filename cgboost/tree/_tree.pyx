"""Grows trees whose every split is the exact best, while looking at few of the thresholds.

Glossary
    block   A stretch of a column's sorted values. It is *pure* if it holds one value.
    code    A row's block in a column; MISSING for NaN.
    cell    The sums of one node's rows in 2**shift neighbouring blocks.
    detail  How many times a node's rows halve the table's. With the column, it sets the shift.
    sums    A node's cells for all columns. Each column has its missing cell first, and is
            cumulative, so entry i + 1 is everything up to the end of cell i.
    family  A node to accumulate and, where the parent's sums were kept, its larger sibling.
    units   Gradients and hessians are integers, in units that each tree chooses.
    pair    A row's gradient and hessian, in units.
    record  A row's codes, packed together.
    label   A byte that names a large node. A row's *mark* is its node's label and a rough gradient.
    shard   On a cluster, one worker's rows. All shards grow the same tree in step: sums and
            `all_rows` are the whole table's, while row lists and `n_rows` are the shard's own.

Outline
    presort     once for each table: sort, cut into blocks, give each row its codes
    enrol       once for each tree: list the root's rows, and quantise them to pairs
    then, for each batch of nodes,
    partition   send the rows of the nodes just split to their children       (works on rows)
    accumulate  add the rows into cells                                       (works on rows)
    bound       cap the gain of every split in each cell                      (sees only sums)
    screen      tighten the caps that reach the best so far                   (works on rows)
    refine      list in order the rows of the cells that still do             (works on rows)
    choose      score the candidates exactly                                  (sees only sums)

The parts are included rather than imported so that they inline into each other, and so that the
whole can be built once for each instruction set.
"""

include "types.pxi"
include "cells.pxi"
include "sorting.pxi"
include "presort.pxi"
include "records.pxi"
include "shard_blocks.pxi"
include "arena.pxi"
include "state.pxi"
include "details.pxi"
include "store.pxi"
include "quantise.pxi"
include "gain.pxi"
include "allowed.pxi"
include "bound.pxi"
include "packs.pxi"
include "adding.pxi"
include "passes.pxi"
include "accumulate.pxi"
include "enrol.pxi"
include "shard_sums.pxi"
include "refine.pxi"
include "traces.pxi"
include "screen.pxi"
include "categories.pxi"
include "choose.pxi"
include "shard_spans.pxi"
include "shard_search.pxi"
include "partition.pxi"
include "finish.pxi"
include "scoring.pxi"
include "branches.pxi"
include "grow.pxi"
include "grower.pxi"
