"""A ridge regression of the target on the words of a text."""

from __future__ import annotations

from collections import Counter

import numpy as np

from cgboost.data.derived import TextScore, loops
from cgboost.data.levels import word_separator
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.derivation.material import Learned, Material
from cgboost.training.derivation.specs import Spec

_N_BLOCKS = 5
_MOST_WORDS = 30_000
_PENALTIES = (0.5, 2.0, 8.0, 32.0)
_N_STEPS = 20


class _Texts:
    """A sparse matrix with a row for each distinct text, and an entry for each known word in it."""

    def __init__(self, words: list[list[str]], vocabulary: list[str]) -> None:
        index = {word: place for place, word in enumerate(vocabulary)}
        known = [[index[word] for word in text if word in index] for text in words]
        lengths = np.array([len(text) for text in known], np.intp)
        self.shape = len(words), len(vocabulary)
        self.texts = np.repeat(np.arange(len(words)), lengths)
        self.words = np.array([place for text in known for place in text], np.intp)
        self.scales = 1 / np.sqrt(np.maximum(lengths, 1))

    def times(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.texts, values[self.words], self.shape[0]) * self.scales)

    def transposed_times(self, values: Floats) -> Floats:
        sums = np.bincount(self.words, (values * self.scales)[self.texts], self.shape[1])
        return sums.astype(np.float64)

    def ridge(self, codes: Array, target: Floats, weights: Floats, penalty: float) -> Floats:
        """By conjugate gradients, scaled by each word's frequency. `codes` has each row's text."""
        totals = np.bincount(codes, weights, self.shape[0]).astype(np.float64)
        pulls = np.bincount(codes, weights * target, self.shape[0]).astype(np.float64)
        diagonal = self.transposed_times(totals * self.scales) + penalty
        solution, residual = np.zeros(self.shape[1]), self.transposed_times(pulls)
        direction = residual / diagonal
        size = first_size = float((residual * direction).sum())
        for _ in range(_N_STEPS):
            if size <= 1e-6 * first_size:
                break
            image = self.transposed_times(totals * self.times(direction)) + penalty * direction
            step = size / (direction * image).sum()
            solution, residual = solution + step * direction, residual - step * image
            size, last_size = float((residual * residual / diagonal).sum()), size
            direction = residual / diagonal + size / last_size * direction
        return solution


def learn(spec: Spec, material: Material) -> Learned:
    distinct, codes = material.columns.cells[spec.columns[0]].take(material.rows).coded()
    # In the order of the texts, so that no sum depends on how a library numbered them.
    used = sorted(np.unique(codes[codes >= 0]).tolist(), key=lambda code: str(distinct[code]))
    texts, places = [str(distinct[code]) for code in used], np.full(len(distinct) + 1, len(used))
    places[used] = np.arange(len(used))
    codes, separator = places[codes], word_separator(texts) or " "
    words = [*(loops.words_of(text, separator) for text in texts), []]
    # A word of one text alone could be a name, and tells no more than that text's level does.
    counts = Counter(word for text in words for word in set(text))
    shared = sorted((w for w, n in counts.items() if n > 1), key=lambda w: (-counts[w], w))
    matrix = _Texts(words, vocabulary := shared[:_MOST_WORDS])

    def held_out(block: Array, target: Floats, penalty: float) -> Floats:
        weights = material.weights.copy()
        weights[block] = 0
        return matrix.times(matrix.ridge(codes, target, weights, penalty)).take(codes[block])

    def error(penalty: float) -> float:
        block, target = max(blocks, key=len), material.targets[0]
        misses = held_out(block, target, penalty) - target[block]
        return float((material.weights[block] * misses * misses).sum())

    blocks = material.blocks(spec.order, _N_BLOCKS)
    penalty, scores = min(_PENALTIES, key=error), np.empty_like(material.targets)
    for target, row in zip(material.targets, scores, strict=True):
        for block in blocks:
            row[block] = held_out(block, target, penalty)
    values = [matrix.ridge(codes, each, material.weights, penalty) for each in material.targets]
    captions = material.captions("words")
    derived = TextScore(spec.columns, captions, separator, [*vocabulary], np.column_stack(values))
    return Learned(derived, material.rows, scores)
