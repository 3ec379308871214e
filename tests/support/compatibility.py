"""What a committed model is asked, and its answers as plain JSON."""

from contextlib import suppress

import numpy as np
import pandas as pd


def table_for(model, inputs):
    frame = pd.DataFrame(inputs)
    frame = frame.astype({name: float for name in inputs if name not in ("town", "day")})
    frame["day"] = pd.to_datetime(frame["day"])
    if not hasattr(model, "feature_names_in_"):
        return frame[["len [cm]", "价格"]].to_numpy()
    if "note" in model.feature_names_in_:
        steps = np.arange(len(frame))
        frame = frame.assign(note=[f"a {'bcd'[i % 3]} k" for i in steps], width=steps / 8 - 0.7)
    return frame


def answers(model, X):
    found = {
        "class": type(model).__name__,
        "parameters": {name: repr(value) for name, value in model.get_params(deep=False).items()},
        "settings": model.settings_,
        "trials": model.trials_,
        "history": {name: past.tolist() for name, past in model.history_.items()},
        "step_sizes": model.step_sizes_.tolist(),
    }
    predicted = model.predict(X)
    if hasattr(model, "classes_"):
        found["labels"] = [predicted.dtype.str, *map(repr, predicted.tolist())]
        found["decision_function"] = model.decision_function(X).tolist()
        found["predict_proba"] = model.predict_proba(X).tolist()
    else:
        found["predict"] = predicted.tolist()
    if hasattr(model, "predict_survival"):
        found["predict_survival"] = model.predict_survival(X, [0, 2, 5, 50]).tolist()
    with suppress(AttributeError, ValueError):  # not every model has intervals
        found["predict_interval"] = np.asarray(model.predict_interval(X)).tolist()
    return found
