"""How an estimator shows itself at a prompt and in a notebook."""

from __future__ import annotations

import dataclasses
import re
import reprlib
from typing import Any

_METRICS = {
    "rmse": "RMSE",
    "r2": "R²",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "auc": "AUC",
    "ndcg": "NDCG",
}
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 60, 120


def as_text(estimator: Any) -> str:
    changed = [f"{name}={text}" for name, text, is_default in _rows(estimator) if not is_default]
    return f"{type(estimator).__name__}({', '.join(changed)})"


def as_html(estimator: Any) -> str:
    """The text form, which unfolds into every parameter and what each "auto" came to."""
    from html import escape

    chosen = getattr(estimator, "settings_", {})
    rows = []
    for name, text, _ in _rows(estimator):
        if text == repr("auto") and name in chosen:
            text += f" → {_brief(chosen[name])}"
        rows.append(f"<tr><td>{name}</td><td><code>{escape(text)}</code></td></tr>")
    state = "not fitted"
    if hasattr(estimator, "n_estimators_"):
        state = f"rounds: {estimator.n_estimators_:,}, columns: {estimator.n_features_in_:,}"
        state += _validation(estimator.validation_metrics_)
    # The classes keep a notebook from typesetting what lies between two dollar signs.
    return (
        '<details class="tex2jax_ignore mathjax_ignore">'
        f"<summary><code>{escape(repr(estimator))}</code> ({escape(state)})</summary>"
        f"<table>{''.join(rows)}</table></details>"
    )


def _validation(metrics: dict[str, Any]) -> str:
    if not metrics:
        return "; not validated"
    shown = [f"{label} {metrics[name]:.4g}" for name, label in _METRICS.items() if name in metrics]
    return f"; {', '.join(shown)} on {metrics.get('method')}"


def _rows(estimator: Any) -> list[tuple[str, str, bool]]:
    """Each parameter's name, its value in brief, and whether that is the default."""
    return [
        (field.name, text := _brief(getattr(estimator, field.name)), text == _brief(field.default))
        for field in sorted(dataclasses.fields(estimator), key=lambda field: field.name)
    ]


def _brief(value: Any) -> str:
    return re.sub(r"\n\s*", " ", _BRIEF.repr(value))
