"""Decides what a training column holds, and adds to that in a warm start."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from cgboost.data.columns import levels, lookalikes, parsing, spelling, words
from cgboost.data.columns.cells import Cells, joint_kind
from cgboost.data.columns.column import TEXT_KINDS, Column
from cgboost.data.columns.scalars import Kind, Plain
from cgboost.data.messages import listed, warn
from cgboost.data.sources import arrays
from cgboost.runtime.peers import Peers


class Listing(NamedTuple):
    """What the parameters say of one column."""

    as_category: bool = False
    as_text: bool = False
    has_words: bool | None = False  # None leaves it to the values


def learn(
    blank: Column, cells: Cells, listing: Listing, label: str, peers: Peers
) -> tuple[Column, Cells]:
    """The column, and its cells with any text parsed."""
    shards = peers.gather((_own_kind(cells), cells.is_categorical, cells.order))
    kind = joint_kind({kind for kind, _, _ in shards}, label)
    is_category = listing.as_category or any(is_categorical for _, is_categorical, _ in shards)
    is_listed, was_text = listing.as_category or listing.as_text, kind in TEXT_KINDS
    is_declared = is_category or is_listed
    if was_text and not is_declared:
        kind, cells = _parsed(kind, cells, label, peers)
    zone = max(peers.gather(cells.zone or "")) if kind == "instant" else ""
    column = replace(blank, kind=kind, zone=zone or None)
    if kind == "empty":
        return column, cells
    if not is_declared and kind not in TEXT_KINDS:
        arrays.check_distinct_integers(cells.used_values(), label)
        return replace(column, is_parsed=was_text and kind == "number"), cells
    column = replace(column, has_gaps=not peers.all(cells.is_full()))
    if not is_listed and (order := _shared_order([(kind, order) for kind, _, order in shards])):
        return replace(column, levels=order, is_ordered=True), cells
    counts = levels.merge_spellings(peers.sum(cells.counts()))
    is_identifier = levels.is_identifier(counts)
    length = words.words_in_a_text(counts) if kind == "text" else 0.0
    if not is_declared:
        _check_undeclared(kind, counts, is_identifier and not length, label)
    has_words = bool(length if listing.has_words is None else listing.has_words and kind == "text")
    kept = words.recurring(counts, length) if has_words and length and not is_category else counts
    chosen, is_pooled = levels.choose_levels(kept, label, is_identifier)
    is_pooled |= len(kept) < len(counts)
    if not (is_listed or (has_words and is_pooled)):
        spelling.warn_of_twins(
            [level for level in chosen if isinstance(level, str)],
            f"{label} has levels",
            "If they mean the same, write them one way. If not, list it in categorical_features.",
        )
    column = replace(column, has_words=has_words, unseen_share=levels.unseen_share(counts))
    return replace(column, levels=chosen, is_pooled=is_pooled), cells


def _own_kind(cells: Cells) -> Kind:
    return "empty" if cells.is_empty() else cells.kind


def _parsed(kind: Kind, cells: Cells, label: str, peers: Peers) -> tuple[Kind, Cells]:
    """Text becomes numbers or times only if that of every shard does."""
    own = parsing.parsed(cells, keeps_codes=True) if cells.kind in TEXT_KINDS else cells
    kinds = set(peers.gather(kind if own is None else _own_kind(own))) - {"empty"}
    if own is None or kind in kinds or len(kinds) != 1:
        return kind, cells
    if own is not cells and (twins := parsing.spellings_of_one_number(cells, own)):
        warn(
            f"{label} is read as numbers, so these texts are one value: {listed(twins)}. "
            + lookalikes.KEEP
        )
    return kinds.pop(), own


def _shared_order(shards: list[tuple[Kind, tuple[Plain, ...]]]) -> tuple[Plain, ...]:
    orders = {order for kind, order in shards if kind != "empty"}
    return tuple(dict.fromkeys(map(levels.canonical, orders.pop()))) if len(orders) == 1 else ()


def _check_undeclared(kind: Kind, counts: Counter[Plain], is_identifier: bool, label: str) -> None:
    if kind == "mixed":
        examples = {isinstance(value, str): value for value in counts}
        raise TypeError(
            f"{label} mixes text and numbers, such as {listed(list(examples.values()))}; "
            "convert it to one type, or list it in categorical_features"
        )
    lookalikes.check_text(counts, label)
    if is_identifier and 2 * len(counts) > counts.total() - max(counts.values()):
        warn(
            f"{label} has {len(counts):,} distinct values in {counts.total():,} rows, like an "
            "identifier, so those that occur once share one level. Drop it, unless "
            "new rows will share its values. " + lookalikes.KEEP
        )


def extend(column: Column, given: Cells, label: str, peers: Peers) -> Column:
    """New levels get new codes, which the earlier trees send where they sent unseen ones."""
    if column.has_words and column.is_pooled:  # its words tell new texts apart
        return column
    cells = column.converted(given, label)
    counts = peers.sum(Counter[Plain]() if cells is None else cells.counts())
    if not column.is_exact:
        counts = levels.merge_spellings(counts)
    new = {value: count for value, count in counts.items() if column.find(value) is None}
    if not new:
        return column
    if column.is_ordered:
        order = _shared_order(peers.gather((_own_kind(given), given.order)))
        return _with_higher_grades(column, order, list(new), label)
    if not (room := levels.MAX_LEVELS - column.n_levels):
        return column
    pools_singles = column.is_pooled or levels.is_identifier(counts)
    added, needs_pool = levels.choose_levels(new, label, pools_singles, room)
    return replace(
        column,
        levels=column.levels + added,
        is_pooled=column.is_pooled or needs_pool,
        n_after_pool=column.n_after_pool + len(added) * column.is_pooled,
    )


def _with_higher_grades(
    column: Column, order: tuple[Plain, ...], new: list[Plain], label: str
) -> Column:
    if order[: len(column.levels)] != column.levels:
        raise ValueError(
            f"{label} has grades that its order lacked in the first fit: {listed(new)}. A warm "
            "start can add grades only at the end of the column's type; declare all of them in "
            "the first fit"
        )
    return replace(column, levels=order)
