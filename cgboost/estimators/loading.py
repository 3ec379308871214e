"""Reading a model file back into the estimator that wrote it."""

from __future__ import annotations

from typing import Any

from cgboost.estimators import saving
from cgboost.estimators.generic import GenericBoostingClassifier, GenericBoostingRegressor
from cgboost.estimators.ranking import CGBoostRanker
from cgboost.estimators.survival import CGBoostSurvival
from cgboost.estimators.trees import CGBoostClassifier, CGBoostRegressor
from cgboost.files import storage

_CLASSES = {
    cls.__name__: cls
    for cls in (
        CGBoostClassifier,
        CGBoostRanker,
        CGBoostRegressor,
        CGBoostSurvival,
        GenericBoostingClassifier,
        GenericBoostingRegressor,
    )
}


def load(path: storage.Place) -> Any:
    """The estimator that `save` wrote to a path or to a binary file object.

    Loading runs no code from the file. Its content shows its form, so its name does not matter.

    Raises:
        ValueError: If the file is damaged, past a limit, or in a newer version of the format.
    """
    try:
        fields = saving.checked_header(storage.read(path))
        return saving.from_file(_CLASSES[fields.choice("estimator", _CLASSES)], fields)
    except (ValueError, OverflowError) as error:  # JSON has integers of any size
        name = repr(named) if (named := storage.name_of(path)) else "this file"
        raise ValueError(f"cannot load {name} as a cgboost model: {error}") from error
