"""Levels and words in an ONNX graph, by the rules of `data/columns/`.

ONNX can change case only through the machine's locale, and cannot normalise Unicode at all. So a
text that is not known as it is written is taken apart, folded by a table, and put together again.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal
from unicodedata import normalize

import numpy as np

from cgboost.data.columns import words
from cgboost.data.columns.column import Column
from cgboost.data.columns.spelling import INVISIBLE, folded, tidy
from cgboost.export.graph import Graph, Value
from cgboost.features.text import WordScore

_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_SPACES = rf"[\s\x1c-\x1f{INVISIBLE}]"  # what `tidy` strips
_END = np.iinfo(np.int64).max
_FOREIGN = "A"  # no folded text has a capital
_LAST_FOLDED = 0x30000  # no later character has a case or another form
_MOST_REPEATS = 1000  # that a regular expression may count
# It follows each text. Unicode keeps these for a program's own use, so no document holds them.
_END_OF_TEXT = "\ufdd0\uffff\ufdd0"


def level_codes(graph: Graph, texts: str, code_of: Mapping[Any, int], column: Column) -> Value:
    """`code_of` has the spellings that need no tidying."""
    levels = [tidy(str(level)) for level in column.levels]
    counts = Counter(map(folded, levels))
    by_folded = {
        it: code_of[level]
        for it, level in zip(levels, column.levels, strict=True)
        if counts[folded(it)] == 1
    }
    # Levels that differ only in capitals are told apart as they are written.
    twins = [normalize(form, it) for it in levels if it not in by_folded for form in _FORMS]
    by_tidy = {it: int(code) for it in twins if (code := column.find(it)) is not None}
    solid = f"[^{_ranges(_SPACES)}]"

    def loosely(others: Value) -> Value:
        trimmed = graph.apply(
            "Gather", _tokenizer(graph, others, tokenexp=f"(?s){solid}(.*{solid})?"), 0, axis=1
        )
        exact = graph.looked_up(trimmed, by_tidy, object, -1)
        loose = _in_any_case(graph, trimmed, by_folded, column.pool_code)
        return graph.apply("Where", graph.apply("Less", exact, 0), loose, exact)

    return _looked_up_or(graph, texts, code_of, loosely)


def word_scores(graph: Graph, texts: str, derived: WordScore) -> Value:
    """The tokenizer pads each text to the longest, so it gets the whole batch as one text."""
    apply, n_known, separator = graph.apply, len(derived.vocabulary), derived.separator
    places: dict[Any, int] = derived.places
    ended = apply("StringConcat", texts, _text(_END_OF_TEXT.join([separator or " "] * 2)))
    whole = _joined(graph, apply("Unsqueeze", apply("Concat", ended, _text("x"), axis=0), [0]))
    end = {_END_OF_TEXT: n_known + 1}
    if separator is None:
        classes = {name: f"[{_ranges(each)}]" for name, each in words.CLASSES.items()}
        tokens = _tokenizer(graph, whole, tokenexp=f"{words.WORD.format(**classes)}|{_END_OF_TEXT}")
        found = _looked_up_or(
            graph,
            apply("Reshape", tokens, [-1]),
            places | end,
            lambda others: _in_any_case(graph, others, places, n_known),
        )
    else:
        lowered = apply("StringNormalizer", whole, case_change_action="LOWER", locale="C")
        tokens = _tokenizer(graph, lowered, separators=["".join(map(_escaped, separator))])
        # A word is listed with each closing mark, and without one unless it ends in a mark itself.
        forms = {word + mark: at for word, at in places.items() for mark in words.CLOSING_MARKS}
        forms |= {word: at for word, at in places.items() if word[-1:] not in words.CLOSING_MARKS}
        found = graph.looked_up(apply("Reshape", tokens, [-1]), forms | end, object, n_known)
    found = apply("Slice", found, [0], [-1])  # The last word only kept the batch from being empty.
    ends = apply("Cast", apply("Equal", found, n_known + 1), to=graph.INT64)
    rows = apply("Unsqueeze", apply("CumSum", ends, 0, exclusive=1), [1])
    # A last column of ones counts the known words.
    table = np.pad(np.column_stack([derived.values, np.ones(n_known)]), ((0, 2), (0, 0)))
    terms = apply("Gather", table, found)
    shape = apply("Concat", apply("Shape", texts), [table.shape[1]], axis=0)
    rows = apply("Expand", rows, apply("Shape", terms))
    sums = apply("ScatterElements", apply("Expand", 0.0, shape), rows, terms, reduction="add")
    lengths = apply("Max", apply("Slice", sums, [-1], [_END], [1]), 1.0)
    return apply("Slice", sums, [0], [-1], [1]) / apply("Sqrt", lengths)


def _looked_up_or(
    graph: Graph, texts: str, table: Mapping[Any, int], otherwise: Callable[[Value], Value]
) -> Value:
    """`otherwise` gets only the texts that the table lacks, and runs only if there are any."""
    apply, found = graph.apply, graph.looked_up(texts, table, object, -1)
    places = apply("Reshape", apply("NonZero", apply("Less", found, 0)), [-1])

    def mended() -> list[str]:
        # The tokenizer gives no column if every text is blank, so one more is added.
        others = apply("Concat", apply("Gather", texts, places), _text("x"), axis=0)
        return [
            apply("ScatterElements", found, places, apply("Slice", otherwise(others), [0], [-1]))
        ]

    return apply(
        "If",
        apply("Greater", apply("Size", places), 0),
        then_branch=graph.body(mended, [], [(np.int64, [None])]),
        else_branch=graph.body(lambda: [found], [], [(np.int64, [None])]),
    )


def _in_any_case(graph: Graph, texts: Value, known: Mapping[str, int], other: int) -> Value:
    by_folded = {"".join(map(_folded_character, text)): code for text, code in known.items()}
    alphabet, longest = set("".join(by_folded)), max(map(len, by_folded), default=0)
    table = {each: each for each in ["", *sorted(alphabet)]}
    table |= {each: form for each, form in _other_forms().items() if alphabet.issuperset(form)}
    if longest <= _MOST_REPEATS:  # One long text would pad all the others, and cannot match.
        is_short = graph.apply("RegexFullMatch", texts, pattern=f"(?s).{{0,{longest}}}")
        texts = graph.apply("Where", is_short, texts, _text(_END_OF_TEXT))
    characters = _tokenizer(graph, texts, separators=[""])
    joined = _joined(graph, graph.looked_up(characters, table, object, _FOREIGN))
    return graph.looked_up(joined, by_folded, object, other)


def _folded_character(character: str) -> str:
    """Decomposed forms are equal where `folded` ones are, and can be made piece by piece."""
    return normalize("NFKD", normalize("NFKD", character).casefold())


@functools.cache
def _other_forms() -> dict[str, str]:
    forms = ((each, _folded_character(each)) for each in map(chr, range(_LAST_FOLDED)))
    return {each: form for each, form in forms if form != each}


def _joined(graph: Graph, pieces: Value) -> Value:
    """Each row of a matrix of texts as one, by joining neighbours until one column is left."""
    apply = graph.apply
    shape = apply("Concat", apply("Shape", pieces, end=1), [1], axis=0)
    blanks = apply("Expand", _text(""), shape)

    def halved(_round: str, _goes_on: str, matrix: str) -> list[str]:
        padded = apply("Concat", matrix, blanks, axis=1)
        left = apply("Slice", matrix, [0], [_END], [1], [2])
        matrix = apply("StringConcat", left, apply("Slice", padded, [1], [_END], [1], [2]))
        return [apply("Greater", apply("Gather", apply("Shape", matrix), 1), 1), matrix]

    state: list[Any] = [(np.bool_, []), (object, [None, None])]
    body = graph.body(halved, [(np.int64, []), *state], state)
    return apply("Reshape", apply("Loop", "", np.True_, pieces, body=body), [-1])


def _tokenizer(graph: Graph, texts: Value, **rule: Any) -> Value:
    return graph.apply("Tokenizer", texts, mark=0, mincharnum=1, pad_value="", **rule)


def _text(text: str) -> Any:
    return np.array([text], object)


def _escaped(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"


@functools.cache
def _ranges(characters: str) -> str:
    """A class is spelled out, since the runtime may know another version of Unicode."""
    every = np.arange(0x110000, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    runs = words.pattern_of(f"{characters}+").findall(every)
    return "".join(f"{_escaped(run[0])}-{_escaped(run[-1])}" for run in runs)
