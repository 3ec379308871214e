"""Levels and words in an ONNX graph, by the rules of `data/columns/`.

ONNX can change case only through the machine's locale, and cannot normalise Unicode at all. So a
text that is not known as it is written is taken apart, folded by a table, and put together again.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal
from unicodedata import combining, normalize

import numpy as np

from cgboost.data.columns import words
from cgboost.data.columns.column import Column
from cgboost.data.columns.spelling import INVISIBLE, folded, tidy
from cgboost.export.graph import Graph, Value
from cgboost.features.text import WordScore
from cgboost.features.tokens import TokenScore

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


def token_scores(graph: Graph, texts: str, derived: TokenScore) -> Value:
    apply, known, other = graph.apply, derived.known, derived.known.size
    classes = {name: f"[{_ranges(each)}]" for name, each in words.CLASSES.items()}
    pattern = f"{words.WORD.format(**classes)}|{_END_OF_TEXT}"
    given = apply("Reshape", _tokenizer(graph, _as_one(graph, texts, " "), tokenexp=pattern), [-1])
    given = apply("Slice", given, [0], [-1])
    places = known.words | {_END_OF_TEXT: other + 1}
    found = _looked_up_or(
        graph, given, places, lambda it: _in_any_case(graph, it, known.words, other)
    )
    rows, n_words = _rows(graph, found, other + 1), len(known.words)
    firsts = apply("Mul", apply("Slice", found, [0], [-1]), other + 2)
    table = {
        key // n_words * (other + 2) + key % n_words: place
        for place, key in enumerate(known.pairs.tolist(), n_words)
    }
    pairs = graph.looked_up(
        apply("Add", firsts, apply("Slice", found, [1], [_END])), table, np.int64, other
    )
    unknown = apply("Reshape", apply("NonZero", apply("Equal", found, other)), [-1])
    runs = _runs(graph, apply("Gather", given, unknown), known.runs, other)
    starts = apply("Mul", rows, other + 2)
    keys = [
        apply("Add", starts, found),
        apply("Add", apply("Slice", starts, [0], [-1]), pairs),
        apply(
            "Reshape",
            apply("Add", apply("Unsqueeze", apply("Gather", starts, unknown), [1]), runs),
            [-1],
        ),
    ]
    distinct = apply("Unique", apply("Concat", *keys, axis=0))
    rows, tokens = (apply(operator, distinct, other + 2) for operator in ("Div", "Mod"))
    return _scaled_sums(graph, texts, rows, tokens, derived.values)


def _runs(graph: Graph, unknown: Value, places: Mapping[str, int], other: int) -> Value:
    """A row for each word. A run that the word's end cuts short is one that it has anyway."""
    apply, most = graph.apply, words.LETTERS_READ
    texts = apply(
        "Concat", unknown, _text("x" * most), axis=0
    )  # It keeps the matrices wide enough.
    starts = apply(
        "Gather", _tokenizer(graph, texts, tokenexp=f"(?s)^.{{1,{4 * most}}}"), 0, axis=1
    )
    forms = _folded(graph, starts, {"x", *"".join(places)}, keeps_accents=False)
    forms = apply("StringConcat", apply("StringConcat", _text("_"), forms), _text("_"))
    letters = apply("Slice", _tokenizer(graph, forms, separators=[""]), [0, 0], [-1, most])
    found = []
    for length in words.RUN_LENGTHS:
        pieces = [
            apply("Slice", letters, [at], [most - length + 1 + at], [1]) for at in range(length)
        ]
        found.append(functools.reduce(functools.partial(apply, "StringConcat"), pieces))
    return graph.looked_up(apply("Concat", *found, axis=1), places, object, other)


def word_scores(graph: Graph, texts: str, derived: WordScore) -> Value:
    apply, n_known, places = graph.apply, len(derived.vocabulary), dict[Any, int](derived.places)
    whole = _as_one(graph, texts, derived.separator)
    lowered = apply("StringNormalizer", whole, case_change_action="LOWER", locale="C")
    tokens = _tokenizer(graph, lowered, separators=["".join(map(_escaped, derived.separator))])
    # A word is listed with each closing mark, and without one unless it ends in a mark itself.
    forms = {word + mark: at for word, at in places.items() for mark in words.CLOSING_MARKS}
    forms |= {word: at for word, at in places.items() if word[-1:] not in words.CLOSING_MARKS}
    forms[_END_OF_TEXT] = n_known + 1
    found = graph.looked_up(apply("Reshape", tokens, [-1]), forms, object, n_known)
    found, values = (
        apply("Slice", found, [0], [-1]),
        np.column_stack([derived.values, np.ones(n_known)]),
    )
    return _scaled_sums(graph, texts, _rows(graph, found, n_known + 1), found, values)


def _as_one(graph: Graph, texts: str, separator: str) -> Value:
    """The tokenizer would pad each text to the longest. A last word keeps it from being empty."""
    ended = graph.apply("StringConcat", texts, _text(_END_OF_TEXT.join([separator] * 2)))
    return _joined(
        graph, graph.apply("Unsqueeze", graph.apply("Concat", ended, _text("x"), axis=0), [0])
    )


def _rows(graph: Graph, found: Value, end: int) -> Value:
    ends = graph.apply("Cast", graph.apply("Equal", found, end), to=graph.INT64)
    return graph.apply("CumSum", ends, 0, exclusive=1)


def _scaled_sums(graph: Graph, texts: str, rows: Value, tokens: Value, values: Any) -> Value:
    """Each text's, over the root of that of the last column. Two more tokens have no values."""
    apply, terms = graph.apply, graph.apply("Gather", np.pad(values, ((0, 2), (0, 0))), tokens)
    shape = apply("Concat", apply("Shape", texts), [values.shape[1]], axis=0)
    rows = apply("Expand", apply("Unsqueeze", rows, [1]), apply("Shape", terms))
    sums = apply("ScatterElements", apply("Expand", 0.0, shape), rows, terms, reduction="add")
    lengths = apply("Max", apply("Slice", sums, [-1], [_END], [1]), 1e-9)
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
    if longest <= _MOST_REPEATS:  # One long text would pad all the others, and cannot match.
        is_short = graph.apply("RegexFullMatch", texts, pattern=f"(?s).{{0,{longest}}}")
        texts = graph.apply("Where", is_short, texts, _text(_END_OF_TEXT))
    return graph.looked_up(_folded(graph, texts, alphabet), by_folded, object, other)


def _folded(graph: Graph, texts: Value, alphabet: set[str], keeps_accents: bool = True) -> Value:
    """Decomposed and in lower case, with a stand-in for each character outside the alphabet."""
    table = {each: each for each in ["", *sorted(alphabet)]}
    forms = _other_forms()
    if not keeps_accents:
        forms = {it: it for it in map(chr, range(_LAST_FOLDED)) if combining(it)} | forms
        forms = {each: words.without_accents(form) for each, form in forms.items()}
    for each, form in forms.items():
        if not form or not alphabet.isdisjoint(form):
            table[each] = "".join(it if it in alphabet else _FOREIGN for it in form)
    characters = _tokenizer(graph, texts, separators=[""])
    return _joined(graph, graph.looked_up(characters, table, object, _FOREIGN))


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
