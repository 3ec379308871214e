"""Gradient boosting with exact splits."""

from importlib import import_module
from typing import TYPE_CHECKING

from cgboost._version import __version__ as __version__

__all__ = [
    "CGBoostClassifier",
    "CGBoostRanker",
    "CGBoostRegressor",
    "CGBoostSurvival",
    "GenericBoostingClassifier",
    "GenericBoostingRegressor",
    "load",
    "losses",
]

# Where each public name is loaded from, on first use. Any other in `__all__` is a submodule.
_HOMES = {
    "CGBoostClassifier": "estimators.trees",
    "CGBoostRanker": "estimators.ranking",
    "CGBoostRegressor": "estimators.trees",
    "CGBoostSurvival": "estimators.survival",
    "GenericBoostingClassifier": "estimators.generic",
    "GenericBoostingRegressor": "estimators.generic",
    "load": "estimators.loading",
}
# These need extras, so `import *` and `dir` leave them out.
_OPTIONAL = ("dask", "plot")

if TYPE_CHECKING:
    from cgboost import losses
    from cgboost import plot as plot
    from cgboost.estimators.generic import GenericBoostingClassifier, GenericBoostingRegressor
    from cgboost.estimators.loading import load
    from cgboost.estimators.ranking import CGBoostRanker
    from cgboost.estimators.survival import CGBoostSurvival
    from cgboost.estimators.trees import CGBoostClassifier, CGBoostRegressor
else:  # hidden from type checkers, which would then accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__ and name not in _OPTIONAL:
            raise AttributeError(f"module 'cgboost' has no attribute {name!r}")
        module = import_module(f"cgboost.{_HOMES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _HOMES else module
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
