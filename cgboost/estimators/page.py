"""How an estimator shows itself in a notebook: a page that a reviewer can read."""

from __future__ import annotations

import math
from html import escape
from typing import Any

import numpy as np

from cgboost.data.messages import plain_number
from cgboost.estimators.display import brief, parameter_rows
from cgboost.model.fitted import FitLog, Model
from cgboost.runtime.arrays import Floats

_LABELS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "auc": "AUC",
    "ndcg": "NDCG",
    "gini": "Gini",
    "brier": "Brier score",
}
_USES = {"later": "Later rows", "inside": "Rows inside the training period", "": "Held-out rows"}
_MOST_BARS, _MOST_FEATURES = 12, 30
_BLUE = "#2a6fb0"
_SCROLLED = "display:block;max-height:150px;max-width:640px;overflow:auto;font-size:12px"
_GRID = "display:grid;grid-template-columns:auto auto;gap:2px 12px;justify-content:start"


def as_html(estimator: Any) -> str:
    """Everything that came from the user is escaped."""
    chosen, state, parts, rows = getattr(estimator, "settings_", {}), "not fitted", [], []
    for name, text, _ in parameter_rows(estimator):
        if text == repr("auto") and name in chosen:
            text += f" → {brief(chosen[name])}"
        rows.append(f"<tr><td>{name}</td><td><code>{escape(text)}</code></td></tr>")
    if (fitted := estimator._fitted) is not None:
        model, log = fitted
        state = f"rounds: {len(model.ensemble.rounds):,}, columns: {model.schema.n_columns:,}"
        state += "".join(
            f"; {_LABELS[it]} {log.metrics[it]:.4g}"
            for it in ("rmse", "auc")
            if it in log.metrics and log.metrics[it] < 1e4
        )
        parts = _figures(log) or [_part("Figures", "No rows were held out, so there are none.")]
        if log.held_out is not None and len(log.held_out.fit) > 1:
            parts.append(_part("Fit on held-out rows, by tenths", _chart(log.held_out.fit)))
        if hasattr(type(estimator), "feature_importances_"):
            parts.append(_importances(model, estimator.feature_importances_))
        parts += _derived(model)
    look = 'style="font:13px sans-serif"' + ' open="open"' * bool(parts)
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return (
        f'<details class="tex2jax_ignore mathjax_ignore" {look}>'
        f"<summary><code>{escape(repr(estimator))}</code> ({state})</summary>"
        f'<div style="display:flex;flex-wrap:wrap;gap:0 36px">{"".join(parts)}</div>'
        f'{_part("Parameters", "")}<table style="{_SCROLLED}">{"".join(rows)}</table></details>'
    )


def _part(title: str, content: str) -> str:
    heading = f'<h4 style="margin:12px 0 6px">{title}</h4>'
    return f'<section style="max-width:640px">{heading}{content}</section>'


def _grid(pairs: list[tuple[str, str]]) -> str:
    cells = "".join(f"<span>{left}</span><span>{right}</span>" for left, right in pairs)
    return f'<div style="{_GRID}">{cells}</div>'


def _figures(log: FitLog) -> list[str]:
    parts, first = [], log.metrics.get("use", "")
    for use, prefix in [(first, ""), *((it, f"{it}_") for it in _USES if it)]:
        own = {it.removeprefix(prefix): it for it in log.metrics if it.startswith(prefix)}
        if "method" not in own:
            continue
        pairs = [
            (
                escape(_LABELS.get(name, name.replace("_", " "))),
                _with_error(log.metrics[key], log.errors.get(key)),
            )
            for name, key in own.items()
            if isinstance(log.metrics[key], float)
            and name != "loss"
            and not name.startswith(("later_", "inside_"))
            and not (name == "r2" and "gini" in own)  # It says little of counts and costs.
        ]
        how = f"{log.metrics.get(prefix + 'rows', 0):,} rows, by {log.metrics[own['method']]}."
        style = "margin:6px 0;max-width:240px;opacity:.7"
        note = f'<p style="{style}">{escape(how)} ± is a standard error.</p>'
        parts.append(_part(_USES.get(use, _USES[""]), _grid(pairs) + note))
    return parts


def _with_error(figure: float, error: float | None) -> str:
    has_error = error is not None and math.isfinite(error)
    return plain_number(figure, 4) + (f" ± {plain_number(error or 0.0, 2)}" if has_error else "")


def _chart(points: Floats) -> str:
    """A model whose predictions are right on average lies on the diagonal."""
    low, high = float(points.min()), float(points.max())
    places = (points - low) / (high - low or 1.0) * 140
    dots = "".join(f'<circle cx="{70 + x:.1f}" cy="{150 - y:.1f}" r="3.5"/>' for x, y in places)
    labels = [
        (62, 154, "end", plain_number(low)), (62, 14, "end", plain_number(high)),
        (62, 84, "end", "actual"), (70, 170, "middle", plain_number(low)),
        (210, 170, "middle", plain_number(high)), (140, 184, "middle", "predicted"),
    ]  # fmt: skip
    texts = "".join(
        f'<text x="{x}" y="{y}" text-anchor="{at}">{text}</text>' for x, y, at, text in labels
    )
    return (
        '<svg width="250" height="190" font-size="11" fill="currentColor" role="img">'
        '<path d="M70 10V150H210M70 150L210 10" fill="none" stroke="#999"/>'
        f'<g fill="{_BLUE}">{dots}</g>{texts}</svg>'
    )


def _importances(model: Model[Any], shares: Floats) -> str:
    names, order = model.schema.shown_names, np.argsort(-shares, kind="stable")
    bars = [(names[at], shares[at]) for at in order[:_MOST_BARS]]
    if len(rest := order[_MOST_BARS:]):
        bars.append((f"{len(rest):,} more", shares[rest].sum()))
    style, widest = (
        f"display:inline-block;height:9px;background:{_BLUE}",
        max(it for _, it in bars) or 1.0,
    )
    pairs = [
        (escape(name), f'<span style="{style};width:{120 * it / widest:.0f}px"></span> {it:.1%}')
        for name, it in bars
    ]
    return _part("Importances", _grid(pairs))


def _derived(model: Model[Any]) -> list[str]:
    names, derived = model.schema.shown_names, model.features.derived
    pairs = [
        (each.names(names)[0], ", ".join(names[at] for at in dict.fromkeys(each.columns)))
        for each in derived
    ]
    cells = [(f"<code>{escape(name)}</code>", escape(read)) for name, read in dict.fromkeys(pairs)]
    content = _grid(cells[:_MOST_FEATURES])
    if more := cells[_MOST_FEATURES:]:
        content += f"<details><summary>{len(more):,} more</summary>{_grid(more)}</details>"
    return [_part("Derived features, and the columns that they read", content)] if cells else []
