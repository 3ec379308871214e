"""The part of a model that another format can hold."""

from __future__ import annotations

from typing import Any

from cgboost.model.fitted import Model
from cgboost.model.forest import Forest
from cgboost.model.tree import Tree


def exported_forest(model: Model[Any], method: str) -> Forest:
    ensemble = model.ensemble
    if getattr(ensemble, "prior", None) is not None:
        parameter, remedy = "init", "'constant'"
    elif not all(isinstance(each, Tree) for members in ensemble.rounds for each in members):
        parameter, remedy = "base_learner", "None"
    else:
        return Forest(ensemble.start, ensemble.link, ensemble.rounds, ensemble.lines)
    raise ValueError(
        f"{method} cannot export a model that predicts with your own {parameter}; fit with "
        f"{parameter}={remedy}, or pickle the model"
    )
