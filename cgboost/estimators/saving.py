"""Saving, loading, pickling and copying an estimator."""

from __future__ import annotations

import copy
import os
from typing import Any, Self, TypeVar

Class = TypeVar("Class", bound=type)


def published(estimator: Class) -> Class:
    """Has pickles name the class as `cgboost.Name`, so that its module is free to move."""
    estimator.__module__ = "cgboost"
    return estimator


class Saving:
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted estimator as JSON, gzipped if the name ends in `.gz`.

        An existing file is replaced in one step. `cgboost.load` reads it back, in this release or
        any later one. Your own loss, scorer, splitter or callbacks are left out. A model that
        predicts with your own `base_learner` or `init` needs `pickle` instead.
        """
        from cgboost.estimators import state
        from cgboost.files import storage

        storage.write(state.for_file(self), path)

    def __getstate__(self) -> dict[str, Any]:
        from cgboost.estimators import state

        return state.for_pickle(self)

    def __setstate__(self, document: dict[str, Any]) -> None:
        from cgboost.estimators import state

        state.from_pickle(self, document)

    # Without these two, copying would take the long way through the pickled state.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`. Loading runs no code from the file.

    Raises:
        ValueError: If the file is damaged, past a limit, or in a newer version of the format.
    """
    from cgboost.estimators import state
    from cgboost.files import storage

    try:
        return state.from_file(storage.read(path))
    except (ValueError, OverflowError) as error:  # JSON has integers of any size
        raise ValueError(f"cannot load {os.fspath(path)!r} as a cgboost model: {error}") from error
