"""A linear model of a text, in which a token weighs more the rarer it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cgboost.data.columns.schema import Schema
from cgboost.data.columns.words import ROWS_OF_A_CODE, Parted
from cgboost.features.derived import loops
from cgboost.features.tokens import TokenScore, Vocabulary, distinct, numbered, pairs_of
from cgboost.runtime._elementary import log
from cgboost.runtime._random import random_words
from cgboost.runtime.arrays import Array, Floats
from cgboost.training.budget import feature_timer
from cgboost.training.families.base import Spec
from cgboost.training.families.descent import RowLoss, minimise
from cgboost.training.families.rows import Learned, LearningRows
from cgboost.training.families.survey import Survey
from cgboost.training.plan import is_auto

# These were set on film reviews and on comments about videos.
_N_BLOCKS = 5
_MOST_WORDS, _MOST_PAIRS, _MOST_RUNS = 30_000, 30_000, 20_000
_LEAST_TEXTS = 5  # distinct ones that hold a word or a pair; a rarer one could be somebody's name
_LEAST_RUNS = 10  # Each word of a text counts, so a run needs more.
_TEXTS_OF_AN_AUTHOR = 4
_RUN_WEIGHT = 0.5
_PENALTIES = (8.0, 1.5, 0.3, 0.06, 0.012)  # times the loss's curvature
_SHARE_TO_CHOOSE = 0.3  # of the feature's time
_N_STEPS, _STEPS_TO_CHOOSE = 16, 7


class _Texts:
    """A sparse matrix with a row of length 1 for each learning row.

    A known word stands for itself and for its runs, which keeps the entries few.
    """

    def __init__(self, parted: Parted, codes: Array, groups: Array | None) -> None:
        """`codes` has each learning row's text, or -1 for a gap."""
        # In the order of the rows, so that no sum depends on how a library numbered the texts.
        used, first, places = np.unique(codes, return_index=True, return_inverse=True)
        order = np.argsort(first)
        self.codes, parted = np.argsort(order)[places], parted.take(used[order])
        self.known, counts, self.runs = _vocabulary(
            parted, None if groups is None else groups[first[order]]
        )
        self.rarities = (1 + log(np.maximum(len(used) / counts, 1)))[:, None]
        self.rarities[self.known.size - len(self.known.runs) :] *= _RUN_WEIGHT
        self.tokens, self.sizes = self.known.tokens(parted), self._with_runs(self.rarities**2)
        self.lengths = np.sqrt(np.maximum(loops.sums_by_text(*self.tokens, self.sizes), 1e-9))

    def _with_runs(self, values: Floats) -> Floats:
        values[: len(self.known.words)] += loops.sums_by_text(*self.runs, values)
        return values

    def values(self, coefficients: Floats) -> Floats:
        return self._with_runs(np.ascontiguousarray(self.rarities * coefficients))

    def times(self, coefficients: Floats) -> Floats:
        sums = loops.sums_by_text(*self.tokens, self.values(coefficients))
        return np.asarray((sums / self.lengths)[self.codes].T)

    def transposed_times(self, values: Floats) -> Floats:
        by_text = np.column_stack([np.bincount(self.codes, each) for each in values])
        sums = loops.sums_by_word(*self.tokens, by_text / self.lengths, self.known.size)
        sums += loops.sums_by_word(*self.runs, sums[: len(self.known.words)], self.known.size)
        return np.asarray(sums * self.rarities)


def _vocabulary(
    parted: Parted, groups: Array | None
) -> tuple[Vocabulary, Array, tuple[Array, Array]]:
    """The commonest tokens outside any identifier, their counts, and the known words' runs.

    Texts count once if they are one group's, as do a few that differ only in their identifiers.
    """
    assert parted.runs is not None
    assert parted.are_ordinary is not None
    texts, is_ordinary, runs, n_all = (
        parted.owners,
        parted.are_ordinary,
        parted.runs,
        len(parted.words),
    )
    if groups is None:
        marks = (random_words(0, n_all) >> 32)[parted.entries] * is_ordinary
        forms = np.bincount(texts, marks, len(parted.starts) - 1)
        order = np.argsort(forms, kind="stable")
        firsts, groups = np.searchsorted(forms[order], forms[order]), np.empty_like(order)
        groups[order] = firsts + (np.arange(len(order)) - firsts) // _TEXTS_OF_AN_AUTHOR
    authors = np.unique(groups, return_inverse=True)[1].astype(np.int64)
    held = distinct((authors[texts] * max(n_all, 1) + parted.entries)[is_ordinary]) % max(n_all, 1)
    counts = np.bincount(held, minlength=n_all)
    # Four digits may be a year, or a short ID.
    words = [
        word
        for word in _commonest(counts, _LEAST_TEXTS, _MOST_WORDS, parted.words)
        if counts[word] >= ROWS_OF_A_CODE or sum(map(str.isdigit, parted.words[word])) < 4
    ]
    numbers = np.full(n_all, -1)
    numbers[words] = np.arange(len(words))
    keys, owners = pairs_of(np.where(is_ordinary, numbers[parted.entries], -1), texts, len(words))
    keys = distinct(keys * len(authors) + authors[owners]) // max(len(authors), 1)
    pairs, of_pairs = np.unique(keys, return_counts=True)
    kept = sorted(_commonest(of_pairs, _LEAST_TEXTS, _MOST_PAIRS, pairs))
    of_runs = np.bincount(runs.entries, counts[runs.owners], len(runs.words))
    of_runs = of_runs * [not any(map(str.isdigit, run)) for run in runs.words]
    common = _commonest(of_runs, _LEAST_RUNS, _MOST_RUNS, runs.words)
    known = Vocabulary(
        [parted.words[it] for it in words], pairs[kept], [runs.words[it] for it in common]
    )
    own = runs.take(np.array(words, np.int64))
    entries = numbered(runs.words, known.runs)[own.entries].astype(np.int32)
    return (
        known,
        np.concatenate([counts[words], of_pairs[kept], of_runs[common]]),
        (entries, own.starts),
    )


def _commonest(counts: Array, least: int, most: int, names: Any) -> list[int]:
    places = np.flatnonzero(counts >= least).tolist()
    ranked = sorted(
        zip((-counts[places]).tolist(), (names[it] for it in places), places, strict=True)
    )
    return [place for *_, place in ranked[:most]]


@dataclass(frozen=True)
class WordSpec(Spec):
    name, kinds, is_additive = "words", ("words",), True
    is_score = True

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
    parted, share_spent = cells.parted(), feature_timer(learning.problem.host)
    design = _Texts(parted, cells.coded()[1][learning.rows], learning.groups)
    loss = RowLoss(learning, np.arange(len(learning.rows)))
    blocks = learning.block_numbers(spec.order, _N_BLOCKS)
    nothing = np.zeros((design.known.size, len(loss.start)))

    def fitted(
        is_used: Array, penalty: float, may_step: Callable[[int], bool], start: Floats = nothing
    ) -> tuple[Floats, Floats]:
        return minimise(
            design, loss.of_rows(is_used), start, lambda it: penalty * loss.curvature * it, may_step
        )

    def may_choose(n_steps: int) -> bool:
        return n_steps < _STEPS_TO_CHOOSE and share_spent() < _SHARE_TO_CHOOSE

    largest = np.bincount(blocks.astype(np.intp)).argmax()  # NumPy 1 refuses unsigned ones.
    is_held, found, errors = blocks == largest, nothing, list[float]()
    for penalty in _PENALTIES:  # Each starts from the last one's fit, until the error rises.
        found, scores = fitted(~is_held, penalty, may_choose, found)
        errors.append(loss.of_rows(is_held)(scores)[0])
        if errors[-1] > min(errors) or not may_choose(0):
            break
    # If time ran out while the error still fell, the strongest penalties are still unlikely.
    best = int(np.argmin(errors))
    penalty = _PENALTIES[max(best, len(_PENALTIES) // 2) if best == len(errors) - 1 else best]
    # Under a time limit, the blocks take as many steps as the whole could in its share of the time.
    end, taken = (spent := share_spent()) + (1 - spent) / (_N_BLOCKS + 1), [1]

    def may_go_on(n_steps: int) -> bool:
        taken.append(n_steps)
        return n_steps < _N_STEPS and share_spent() < end

    found, scores = fitted(blocks >= 0, penalty, may_go_on)
    most = taken[-1] if share_spent() >= end else _N_STEPS
    for is_held in blocks == np.unique(blocks)[:, None]:
        scores[:, is_held] = fitted(~is_held, penalty, lambda n_steps: n_steps < most)[1][
            :, is_held
        ]
    known, values = design.known, np.hstack([loss.in_order(design.values(found)), design.sizes])
    tokens = [*known.words], known.pairs.astype(np.float64), [*known.runs]
    values = values.astype(np.float32).astype(np.float64)  # Such numbers compress to half the size.
    derived = TokenScore(spec.columns, learning.captions("words"), *tokens, values)
    return Learned(derived, learning.rows, loss.in_order(scores.T).T)
