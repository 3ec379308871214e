"""Parts texts into words, by one rule for every script.

A word is a run of letters and digits, with their marks, in Unicode's caseless form. A symbol such
as an emoji is a word by itself, and so is each letter of a script that puts no spaces between
words. The rule is part of the file format, and `export/onnx_text.py` follows it too.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import accumulate, chain
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple
from unicodedata import combining, normalize

import numpy as np

from cgboost.data.columns.spelling import folded
from cgboost.runtime.arrays import Array

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
CLASSES = {
    "spaced": rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]",
    "unspaced": rf"[[\p{{L}}\p{{N}}]&&[{_UNSPACED}]]",
    "inner": rf"[[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]\p{{M}}]",
    "mark": r"\p{M}",
    "symbol": r"\p{So}",
}
WORD = "{spaced}{inner}*|{unspaced}{mark}*|{symbol}"
# ONNX has no null string, and ONNX Runtime turns Python's nulls into the last three of these.
BLANK_TEXTS = ("", "nan", "None", "<NA>")
RUN_LENGTHS, LETTERS_READ = (3, 4), 22
CLOSING_MARKS = ",.;:!?)"

_WORD = WORD.format(**CLASSES)
_JOINED = "[{inner}._+@-]+".format(**CLASSES)  # words that make one name, such as an address
_IDENTIFIER = re.compile(r"@|(?:\d\D*+){5}|\d[^\W\d]++\d")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_LEAST_TEXTS, _TEXTS_SAMPLED = 30, 500
_WORDS_OF_A_PHRASE, _WORDS_OF_PROSE = 1.5, 8
_ROWS_OF_A_LONG_LEVEL, ROWS_OF_A_CODE = 5, 20
_LEAST_REPEATS = 0.1  # of the rows; with fewer in recurring texts, a column is prose


@functools.cache
def pattern_of(source: str) -> Any:
    import regex

    return regex.compile(source, regex.VERSION1)


def words_of(text: str) -> list[str]:
    return list(map(folded, pattern_of(_WORD).findall(text)))


def ordinary_words_of(text: str) -> list[str]:
    """Those that are no part of an e-mail address, a long number or a code such as `x7k2`."""
    return words_of(
        pattern_of(_JOINED).sub(lambda name: " " if _IDENTIFIER.search(name[0]) else name[0], text)
    )


def without_accents(decomposed: str) -> str:
    return "".join(each for each in decomposed if not combining(each))


def runs_of(word: str) -> dict[str, None]:
    """Its distinct runs of a few letters. Accents are left out, and each end counts as a letter."""
    word = word if word.isascii() else without_accents(normalize("NFKD", word))
    form = f"_{word}_"[:LETTERS_READ]
    return dict.fromkeys(form[i : i + n] for n in RUN_LENGTHS for i in range(len(form) - n + 1))


def pieces_between(separator: str, text: str) -> list[str]:
    """The rule of format version 2: ASCII in lower case, without one closing mark."""
    pieces = text.translate(_ASCII_LOWER).split(separator)
    words = (piece[:-1] if piece[-1] in CLOSING_MARKS else piece for piece in pieces if piece)
    return [word for word in words if word]


class Parted(NamedTuple):
    """Some texts as numbers. Text i has the entries from `starts[i]` up to `starts[i + 1]`."""

    words: list[str]  # each one once
    entries: Array  # positions in `words`
    starts: Array
    are_ordinary: Array | None = None  # for each entry, as by `ordinary_words_of`
    runs: Parted | None = None  # of each of `words`, if they are at hand

    @property
    def owners(self) -> Array:
        """The text that each entry is in."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int64), np.diff(self.starts))

    @classmethod
    def of_letters(cls, words: Iterable[str]) -> Parted:
        """Takes each word as a text, whose words are its runs of letters."""
        places: dict[str, int] = {}
        rows = [[places.setdefault(it, len(places)) for it in runs_of(word)] for word in words]
        return cls(list(places), *_flat(rows))

    @classmethod
    def of(cls, texts: Iterable[str], separator: str | None = None) -> Parted:
        """With a separator, it follows the rule of format version 2."""
        places: dict[str, int] = {}

        def numbered(words: list[str]) -> list[int]:
            return [places.setdefault(word, len(places)) for word in words]

        if separator is None:
            rows = _by_chunks(texts, lambda chunk: numbered(words_of(chunk)))
        else:
            rows = [numbered(pieces_between(separator, text)) for text in texts]
        return cls(list(places), *_flat(rows))

    @classmethod
    def for_learning(cls, texts: Iterable[str]) -> Parted:
        places: dict[str, int] = {}

        def flagged(chunk: str) -> list[int]:
            words = words_of(chunk)
            ordinary = set(words if chunk.isalpha() else ordinary_words_of(chunk))
            return [2 * places.setdefault(word, len(places)) + (word in ordinary) for word in words]

        entries, starts = _flat(_by_chunks(texts, flagged))
        return cls(
            list(places), entries >> 1, starts, (entries & 1).astype(bool), cls.of_letters(places)
        )

    def take(self, texts: Array) -> Parted:
        """Only these texts, of which -1 is an empty one."""
        lengths = np.append(np.diff(self.starts), 0)[texts]
        starts = np.append(0, np.cumsum(lengths))
        taken = np.repeat(self.starts[texts] - starts[:-1], lengths) + np.arange(starts[-1])
        are_ordinary = None if self.are_ordinary is None else self.are_ordinary[taken]
        return Parted(self.words, self.entries[taken], starts, are_ordinary, self.runs)


class _Chunks(dict[str, list[int]]):
    def __init__(self, make: Callable[[str], list[int]]) -> None:
        self.make = make

    def __missing__(self, chunk: str) -> list[int]:
        made = self[chunk] = self.make(chunk)
        return made


def _by_chunks(texts: Iterable[str], numbers_of: Callable[[str], list[int]]) -> list[list[int]]:
    """No word spans a space, so each distinct stretch between spaces is parted only once."""
    look_up = _Chunks(numbers_of).__getitem__
    return [
        [] if text in BLANK_TEXTS else list(chain.from_iterable(map(look_up, text.split())))
        for text in texts
    ]


def _flat(rows: list[list[int]]) -> tuple[Array, Array]:
    starts = np.fromiter(accumulate(map(len, rows), initial=0), np.int64, len(rows) + 1)
    return np.fromiter(chain.from_iterable(rows), np.int32, starts[-1]), starts


def words_in_a_text(values: Collection[object]) -> float:
    """Their mean number, if these are many texts of several words that they share, and else 0."""
    texts = sorted(value for value in values if isinstance(value, str))
    if len(texts) < _LEAST_TEXTS:
        return 0.0
    sample = texts[:: len(texts) // _TEXTS_SAMPLED + 1]
    # A text's opening shows what it is, and a long one would take long to read.
    counts = Counter(word for text in sample for word in set(ordinary_words_of(text[:300])))
    n_shared = sum(count for count in counts.values() if 1 < count < len(sample))
    length = counts.total() / len(sample)
    return length if length >= _WORDS_OF_A_PHRASE and n_shared > len(sample) / 2 else 0.0


def recurring(counts: Counter[Any], length: float) -> Counter[Any]:
    """Those of a column's texts, of about `length` words each, that may serve as levels too.

    A text that is long, or that holds an identifier, must be common, or it could be one person's.
    """
    least = _ROWS_OF_A_LONG_LEVEL if length >= _WORDS_OF_PROSE else 1

    def is_common(text: str, count: int) -> bool:
        names = pattern_of(_JOINED).findall(text) if least <= count < ROWS_OF_A_CODE else ()
        return count >= least and not any(map(_IDENTIFIER.search, names))

    kept = Counter({text: count for text, count in counts.items() if is_common(text, count)})
    n_repeats = sum(count for count in kept.values() if count > 1)
    return kept if n_repeats >= _LEAST_REPEATS * counts.total() else Counter()
