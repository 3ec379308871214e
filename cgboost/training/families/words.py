"""A ridge regression of the target on the words of a text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.data.columns.words import ROWS_OF_A_CODE, Parted
from cgboost.features.derived import loops
from cgboost.features.text import WordScore
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.budget import feature_timer
from cgboost.training.families.base import Spec
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey
from cgboost.training.plan import is_auto

_N_BLOCKS = 5
_MOST_WORDS = 30_000
_LEAST_TEXTS = 5  # distinct ones that hold a word; a rarer word could be somebody's name
_PENALTIES = (0.5, 2.0, 8.0, 32.0)
_HASTY_PENALTY = 2.0  # if there is no time to choose
_SHARE_TO_CHOOSE = 0.3  # of the feature's time
_N_STEPS = 20

_MayStep = Callable[[int], bool]  # given the steps so far; the first is always taken


class _Texts:
    """A sparse matrix with a row for each distinct text, and an entry for each known word in it."""

    def __init__(self, parted: Parted, codes: Array) -> None:
        """`codes` has each training row's text, or -1 for a gap."""
        # In the order of the rows, so that no sum depends on how a library numbered the texts.
        used, first, places = np.unique(codes, return_index=True, return_inverse=True)
        order = np.argsort(first)
        self.codes, parted = np.argsort(order)[places], parted.take(used[order])
        known = _vocabulary(parted)
        self.vocabulary = [parted.words[word] for word in known]
        numbers = np.full(len(parted.words), -1, np.int32)
        numbers[known] = np.arange(len(known))
        is_known = (entries := numbers[parted.entries]) >= 0
        self.entries = entries[is_known]
        self.starts = np.append(0, np.cumsum(is_known, dtype=np.int64))[parted.starts]

    def times(self, values: Floats) -> Floats:
        return loops.sums_by_text(self.entries, self.starts, values)

    def transposed_times(self, values: Floats) -> Floats:
        return loops.sums_by_word(self.entries, self.starts, values, len(self.vocabulary))

    def ridge(
        self, targets: Floats, weights: Floats, penalty: float, may_step: _MayStep
    ) -> tuple[Floats, int]:
        """By conjugate gradients, scaled by each word's frequency. It also counts the steps.

        `targets` is shaped (targets, rows), and the solution (words, targets).
        """
        totals = np.bincount(self.codes, weights).astype(np.float64)[:, None]
        pulls = np.column_stack([np.bincount(self.codes, weights * each) for each in targets])
        roots = np.sqrt(np.maximum(np.diff(self.starts), 1))[:, None]
        diagonal = self.transposed_times(totals / roots) + penalty
        residual = self.transposed_times(pulls.astype(np.float64))
        solution, direction = np.zeros_like(residual), residual / diagonal
        size = first_size = (residual * direction).sum(axis=0)
        n_steps = 0
        while n_steps < _N_STEPS and (is_open := size > 1e-6 * first_size).any():
            if n_steps and not may_step(n_steps):
                break
            image = self.transposed_times(totals * self.times(direction)) + penalty * direction
            step = _quotients(size, (direction * image).sum(axis=0), is_open)
            solution += step * direction
            residual -= step * image
            scaled = residual / diagonal
            size, last_size = (residual * scaled).sum(axis=0), size
            direction = scaled + _quotients(size, last_size, is_open) * direction
            n_steps += 1
        return solution, n_steps


def _quotients(above: Floats, below: Floats, is_wanted: Array) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros(len(above)), where=is_wanted))


def _vocabulary(parted: Parted) -> list[int]:
    """The commonest words that enough texts hold outside any identifier."""
    n_words, lengths = max(len(parted.words), 1), np.diff(parted.starts)
    pairs = np.repeat(np.arange(len(lengths), dtype=np.int64) * n_words, lengths) + parted.entries
    pairs = np.sort(pairs[parted.are_ordinary])
    counts = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % n_words).tolist()
    common = [
        word
        for word, count in enumerate(counts)
        # Four digits may be a year, or a short ID.
        if count >= _LEAST_TEXTS
        and (count >= ROWS_OF_A_CODE or sum(map(str.isdigit, parted.words[word])) < 4)
    ]
    return sorted(common, key=lambda word: (-counts[word], parted.words[word]))[:_MOST_WORDS]


@dataclass(frozen=True)
class WordSpec(Spec):
    name, kinds, is_additive = "words", ("words",), True

    @classmethod
    def propose(cls, survey: Survey) -> list[Self]:
        worded = [i for i, each in enumerate(survey.schema.columns) if each.has_words]
        return [cls(cls.name, (column,), order=survey.order) for column in worded]

    @classmethod
    def needed(cls, survey: Survey) -> list[Self]:
        """Those that were listed, or whose texts are not all levels."""
        are_listed, columns = (
            not is_auto(survey.problem.plan["text_features"]),
            survey.schema.columns,
        )
        return [it for it in cls.propose(survey) if are_listed or columns[it.columns[0]].is_pooled]

    def can_read(self, schema: Schema) -> bool:
        return schema.columns[self.columns[0]].has_words

    def learn(self, learning: LearningRows) -> Learned:
        return _learn(self, learning)


FAMILY = WordSpec


def _learn(spec: Spec, learning: LearningRows) -> Learned:
    cells = learning.columns.cells[spec.columns[0]]
    assert cells.parted is not None
    parted, share_spent = cells.parted(), feature_timer(learning.host)
    matrix, targets = _Texts(parted, cells.coded()[1][learning.rows]), learning.targets
    blocks = learning.blocks(spec.order, _N_BLOCKS)

    def held_out(block: Array, targets: Floats, penalty: float, may_step: _MayStep) -> Floats:
        weights = learning.weights.copy()
        weights[block] = 0
        solution, _ = matrix.ridge(targets, weights, penalty, may_step)
        return np.asarray(matrix.times(solution)[matrix.codes[block]].T)

    def error(penalty: float) -> float:
        block = max(blocks, key=len)
        misses = (
            held_out(block, targets[:1], penalty, until(_SHARE_TO_CHOOSE))[0] - targets[0, block]
        )
        return float((learning.weights[block] * misses * misses).sum())

    def until(share: float) -> _MayStep:
        return lambda _: share_spent() < share

    errors = {each: error(each) for each in _PENALTIES if share_spent() < _SHARE_TO_CHOOSE}
    penalty = (
        min(errors, key=errors.__getitem__) if share_spent() < _SHARE_TO_CHOOSE else _HASTY_PENALTY
    )
    # Under a time limit, the blocks take as many steps as the whole could in its share of the time.
    end = (spent := share_spent()) + (1 - spent) / (_N_BLOCKS + 1)
    values, n_steps = matrix.ridge(targets, learning.weights, penalty, until(end))
    most_steps, scores = n_steps if share_spent() >= end else _N_STEPS, np.empty_like(targets)
    for block in blocks:
        scores[:, block] = held_out(block, targets, penalty, lambda n_done: n_done < most_steps)
    derived = WordScore(spec.columns, learning.captions("words"), [*matrix.vocabulary], values)
    return Learned(derived, learning.rows, scores)
