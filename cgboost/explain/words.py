"""Which words of a text moved a prediction."""

from __future__ import annotations

from typing import Any

import numpy as np

from cgboost.data.columns.cells import Cells
from cgboost.data.columns.words import BLANK_TEXTS, words_of
from cgboost.data.table import Table
from cgboost.model.fitted import Model
from cgboost.runtime._pool import Pool
from cgboost.runtime.arrays import Array

_MOST_WORDS = 3_000  # in one text, since each is left out of a copy of the whole


def word_effects(model: Model[Any], X: Any) -> dict[str, Array]:
    columns, schema = model.columns(X), model.schema
    worded = [at for at in model.features.text_columns if schema.columns[at].has_words]
    if not worded:
        raise ValueError("this model reads no words; list a column of text in text_features")
    found: dict[str, list[Any]] = {"row": [], "column": [], "word": [], "effect": []}
    for row in range(columns.n_rows):
        own = columns.take(np.array([row]))
        for position in worded:
            texts, [code] = own.cells[position].coded()
            is_blank = code < 0 or texts[code] in BLANK_TEXTS
            words = [] if is_blank else words_of(str(texts[code]))
            if len(words) > _MOST_WORDS:
                raise ValueError(
                    f"{schema.label(position)} has {len(words):,} words in row {row}, but the "
                    f"limit is {_MOST_WORDS:,}; explain a part of the text"
                )
            distinct = list(dict.fromkeys(words))
            # A last full stop keeps a text such as "nan" from counting as missing.
            copies = [" ".join(it for it in words if it != gone) + "." for gone in ["", *distinct]]
            table = own.take(np.zeros(len(copies), np.intp))
            cells = {
                **table.cells,
                position: Cells("text", np.array(copies, object), np.arange(len(copies))),
            }
            scores = model.scores(Table(table.values, cells), None, Pool(1)).T
            effects = scores[0] - scores[1:]
            for place in np.argsort(-np.abs(effects).max(axis=1), kind="stable").tolist():
                entry = row, schema.shown_names[position], distinct[place], effects[place]
                for values, value in zip(found.values(), entry, strict=True):
                    values.append(value)
    effects = np.reshape(found.pop("effect"), (-1, model.task.n_outputs))
    names = (
        [f"effect[{it}]" for it in model.task.output_names] if effects.shape[1] > 1 else ["effect"]
    )
    table_columns = {
        name: np.array(it, np.int64 if name == "row" else object) for name, it in found.items()
    }
    return table_columns | dict(zip(names, effects.T, strict=True))
