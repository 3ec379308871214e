"""Grows one regression tree at a time from gradients and hessians.

A node's rows are added into a histogram, as in other boosting libraries. Here the histogram only
rules bins out: it gives an upper bound on the gain of every threshold inside each bin, and the few
bins that might hold the best split are then searched row by row. So a split on a numeric column is
the best of all thresholds. docs/split-search.md has the mathematics.

The stages
    presort/    Once for each table: sort each column, cut it into blocks, give the rows codes.
    rows/       Once for each tree: turn gradients into integers (quantise) and list the root's
                rows (enrol). After each split: send the rows to the children (partition). At
                the end: add the leaf values to the rows' scores (scoring).
    sums/       Build each node's histogram, from its rows or by subtraction from its parent's.
    search/     Find each node's best split: cap the gain in each bin (bound), tighten the caps by
                a quick look at the rows (screen), sort the rows of the bins that are still open
                (refine), and score those thresholds exactly (choose).
    shards/     What each of those stages adds on a cluster.

Start reading at `Grower.grow` in grower.pxi, then grow.pxi, then search/choose.pxi. `Growth`, which
most functions take first, is the state of the tree that is growing; state.pxi lists its parts.
`Grower` is the subclass of it that Python calls.

Glossary: the table
    item        A row of a dense column, or a stored entry of a sparse one.
    fill        The value that a sparse column leaves out. It may be NaN.
    order       A column's items sorted by value, without NaN or the fill.
    block       The finest bin of a column: a stretch of its order that never divides equal values.
                A block or cell is *pure* if it holds one value, and *mixed* otherwise.
    code        The number of a row's block in a column, or MISSING for NaN.
    record      A dense row's codes, packed together. Each code's bits are a *field*.

Glossary: the rows of one tree
    bag         The rows that were sampled for the tree. The *others* are the rest.
    units       Gradients and hessians are rounded to whole multiples of units that each tree
                chooses, so that sums are exact in any order.
    pair        A row's gradient and hessian, in units.
    tally       The totals of some of the root's rows.
    label       A byte that names a node whose rows can be recognised in a column's order.
    mark        A row's label and the top byte of its gradient. A *root mark* is that byte alone,
                or 0 if the row does not have the root's label.
    fate        Whether a row *stays* with the larger child or *leaves* for the smaller one.

Glossary: histograms
    cell        A histogram bin, which covers 2**shift neighbouring blocks. It holds four sums over
                a node's rows: gradients, hessians, rows, and the positive gradients alone. A
                *half* cell holds them in half the space, when all hessians are equal.
    sums        A node's histogram. Each column has its cell for NaN first, and is cumulative:
                entry i is everything before cell i, and entry i + 1 includes that cell.
    coarseness  How many times the table's number of rows can be halved and still be at least the
                node's. It sets each column's shift, so that smaller nodes have fewer cells.
    density     How finely a column is binned: log2 of its cells over the square root of the rows.
    family      A node whose rows are to be added up and, if its parent's sums were kept, its
                larger sibling, whose sums are then found by subtraction.
    live        Said of a sparse column in which a node has enough entries to make a leaf.
    partial     The histogram of some of a node's rows, which one task builds.
    pack        Up to 32 columns whose cells one thread builds at the same time.
    strand      One column of a pack, or several that are read as one (a *joint* strand).
    pass        Up to eight strands that one loop over the rows adds to.
    mirror      A second set of a pack's cells, which takes every other row.
    place       The position of a row's cell among a pack's cells.
    chunk       The rows that all passes take before any goes on. They are *picked* one by one, or
                *swept* together with the rows between them. A *burst* is 32 of them.
    update      The addition of one row to one cell, as a measure of work.

Glossary: the search
    edge        The threshold between one cell and the next.
    rank        Of a threshold, the number of the node's rows below it, without NaN. It breaks ties
                between thresholds whose values are not yet known. Of a cut between categories, its
                place among the cuts. In the presort, a position in a column's order.
    through     The sums of a node's rows up to a threshold, together with its rows that have NaN.
    score       Twice the fall in the approximate loss when some rows take their leaf value. A
                split's gain is its children's scores less the node's.
    lead        How far the left child's gradient sum is from its share of the node's.
    rise        The most that a cell's rows can raise the lead, in any order.
    excess      The part of the children's scores that depends on the threshold. It grows with the
                square of the lead; see search/bound.pxi.
    bound       The most excess that any split in a cell, or at its edge, can have.
    ceiling     The largest bound in a column.
    hint        The edge of a column that looks best, with its rough excess. A node's search starts
                from the best of its columns' hints.
    open        Said of a cell whose bound reaches what is needed to equal the best split so far.
    narrow      Said of a node's gradient or hessian sums once they are shifted right until all fit
                in 30 bits, so that a vector holds eight. Only bounds use these coarser units.
    gauge       A node's constants for computing bounds, in narrow units.
    sieve       A node's constants for ruling out one threshold without a division.
    swing       The least and the most that a running sum moves from the start of a cell. The sum
                is the lead or that of the gradients; see search/screen.pxi.
    slice       Neighbouring blocks within a cell, by which its rows are roughly ordered.
    trace       A record of a cell's swing, which the node's descendants can reuse.
    walk, scan  Two ways to find a node's rows in a cell: go along the column's order, or go through
                the node's rows. A *collector* holds the choice and what was found.
    level       A category. A *side* says which child it goes to.
    group       A set of columns that may interact, in the sense of `interaction_cst`.

Glossary: sharing the work
    frontier    The leaves whose best split is known and not yet made.
    batch       The nodes that are split together, and their children. A child's *slot* is its row
                in the batch's tables.
    job         The description of one task for the thread pool.
    request     An open cell, listed for any thread, or for all shards, to look into.
    scratch     One thread's working memory.
    branch      A Growth with which one thread grows small subtrees. The *trunk* grows the rest.
    shard       On a cluster, one worker's rows. All shards grow the same tree in step. Sums and
                `all_rows` are the whole table's, while row lists and `n_rows` are the shard's.
    run         A value, with the sums of one shard's rows that hold it.
    span        A range of values within an open cell. It is cut into *pieces*, and those that stay
                open become smaller spans. This *narrowing* has nothing to do with narrow units.

The files are included rather than imported so that they inline into each other, and so that the
whole can be built once for each instruction set.
"""

include "types.pxi"
include "memory.pxi"
include "cells.pxi"

include "presort/sorting.pxi"
include "../runtime/merging.pxi"
include "presort/table.pxi"
include "presort/order.pxi"
include "presort/blocks.pxi"
include "presort/records.pxi"
include "presort/entries.pxi"

include "options.pxi"
include "nodes.pxi"
include "frontier.pxi"
include "batch.pxi"
include "scratch.pxi"
include "state.pxi"

include "rows/lists.pxi"
include "rows/quantise.pxi"
include "rows/enrol.pxi"
include "rows/partition.pxi"
include "rows/scoring.pxi"

include "search/margins.pxi"
include "search/gain.pxi"
include "search/allowed.pxi"
include "search/bound.pxi"
include "search/refine.pxi"
include "search/traces.pxi"
include "search/screen.pxi"
include "search/categories.pxi"
include "search/choose.pxi"
include "search/requests.pxi"

include "sums/layout.pxi"
include "sums/arena.pxi"
include "sums/store.pxi"
include "sums/packs.pxi"
include "sums/adding.pxi"
include "sums/passes.pxi"
include "sums/sparse.pxi"
include "sums/planning.pxi"
include "sums/subtraction.pxi"
include "sums/accumulate.pxi"

include "shards/blocks.pxi"
include "shards/sums.pxi"
include "shards/spans.pxi"
include "shards/search.pxi"

include "grow.pxi"
include "branches.pxi"
include "finish.pxi"
include "grower.pxi"
