"""A linear model of a text's words, of pairs of them, and of runs of letters in unknown words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.column import Column
from cgboost.data.columns.words import Parted
from cgboost.features.derived import Derived, loops
from cgboost.runtime.arrays import Array, Floats


class Vocabulary:
    """Tokens are numbered in this order: words, pairs, runs. A pair is `first * words + second`."""

    def __init__(self, words: list[str], pairs: Array, runs: list[str]) -> None:
        self.words, self.pairs = {word: at for at, word in enumerate(words)}, pairs
        self.runs = {run: at for at, run in enumerate(runs, len(words) + len(pairs))}
        self.size = len(words) + len(pairs) + len(runs)

    def tokens(self, parted: Parted) -> tuple[Array, Array]:
        """Those of each text, once each, as entries and starts."""
        of_words, texts = numbered(parted.words, self.words), parted.owners
        words = of_words[parted.entries]
        keys, pair_texts = pairs_of(words, texts, len(self.words))
        places = np.searchsorted(self.pairs, keys)
        pairs = np.where(np.append(self.pairs, -1)[places] == keys, len(self.words) + places, -1)
        runs = parted.runs or Parted.of_letters(
            word if at < 0 else "" for word, at in zip(parted.words, of_words.tolist(), strict=True)
        )
        runs = runs.take(parted.entries[words < 0])
        of_runs, run_texts = (
            numbered(runs.words, self.runs)[runs.entries],
            texts[words < 0][runs.owners],
        )
        tokens, size = np.concatenate([words, pairs, of_runs]), max(self.size, 1)
        found = distinct(
            (np.concatenate([texts, pair_texts, run_texts]) * size + tokens)[tokens >= 0]
        )
        starts = np.searchsorted(found, np.arange(len(parted.starts)) * size)
        return (found % size).astype(np.int32), starts.astype(np.int64)


def numbered(words: list[str], places: dict[str, int]) -> Array:
    return np.array([places.get(word, -1) for word in words], np.int64)


def pairs_of(words: Array, texts: Array, n_words: int) -> tuple[Array, Array]:
    """The distinct neighbours in each text that are both known, in order, and their texts."""
    is_pair = (words[:-1] >= 0) & (words[1:] >= 0) & (texts[:-1] == texts[1:])
    n_texts = int(texts.max(initial=0)) + 1
    keys = ((words[:-1] * n_words + words[1:]) * n_texts + texts[1:])[is_pair]
    return np.divmod(distinct(keys), n_texts)


def distinct(keys: Array) -> Array:
    """Of numbers from 0 up. A sort is several times as quick as `np.unique`."""
    keys = np.sort(keys)
    return np.asarray(keys[np.diff(keys, prepend=-1) > 0])


@dataclass(frozen=True, eq=False)
class TokenScore(Derived):
    """The sum of the values of a text's distinct tokens, over the root of the sum of their sizes.

    The runs of a known word are part of its own value and size.
    """

    vocabulary: list[str]
    pairs: Floats  # ascending
    runs: list[str]
    values: Floats  # a row for each token, which ends in its size

    name, reads_cells = "tokens", True

    def step(self) -> loops.Step:
        words, pairs, values = [*self.vocabulary, *self.runs], self.pairs, self.values
        if len(self.columns) != 1 or not all(type(word) is str for word in words):
            raise ValueError("it needs one column, and words and runs that are text")
        ends = np.concatenate([[-1], pairs, [len(self.vocabulary) ** 2]])
        if not (np.diff(ends) >= 1).all():
            raise ValueError("pairs must ascend, and be of known words")
        shape = len(words) + len(pairs), len(self.captions) + 1
        if values.shape != shape or not np.isfinite(values).all() or (values[:, -1] < 1e-9).any():
            raise ValueError(f"values must be finite numbers of shape {shape}, with sizes above 0")
        return loops.Step(self.columns, len(self.captions))

    @cached_property
    def known(self) -> Vocabulary:
        return Vocabulary(self.vocabulary, self.pairs.astype(np.int64), self.runs)

    def table_rows(self, column: Column) -> None:
        return None

    def of(self, cells: Cells) -> Floats:
        texts, codes = cells.coded()
        scores = self.of_parted(cells.parted() if cells.parted else Parted.of(map(str, texts)))
        return np.asarray(np.vstack([scores, np.zeros(len(self.captions))])[codes].T)

    def of_parted(self, parted: Parted) -> Floats:
        """Shaped (texts, features). They are 0 where nothing is known."""
        sums = loops.sums_by_text(*self.known.tokens(parted), np.ascontiguousarray(self.values))
        return np.asarray(sums[:, :-1] / np.sqrt(np.maximum(sums[:, -1:], 1e-9)))
