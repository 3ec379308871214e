"""scikit-learn's conventions for an estimator, kept without importing it."""

from __future__ import annotations

import dataclasses
from typing import Any, Self, TypeVar

from cgboost.estimators import display, keywords
from cgboost.estimators.routing import Routing

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(kw_only=True, repr=False, eq=False, init=False)
class Estimator(Routing):
    """The parameters are the dataclass's fields.

    Only the public classes generate an `__init__`, since each one adds to the time of import.
    """

    def __new__(cls, *arguments: Any, **parameters: Any) -> Self:
        # The generated __init__ would refuse an unknown name too, but with no advice.
        keywords.check(
            cls, cls.__init__, parameters.keys() - {field.name for field in dataclasses.fields(cls)}
        )
        return super().__new__(cls)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name; with `deep`, also those of nested estimators."""
        parameters = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        for name, value in list(parameters.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                parameters |= {f"{name}__{key}": item for key, item in value.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters by name, and those of nested estimators as `name__inner`."""
        own = self.get_params(deep=False)
        if unknown := sorted({key.partition("__")[0] for key in parameters} - own.keys()):
            raise ValueError(keywords.refusal(type(self), unknown, in_fit=False))
        for key in parameters:
            name, _, inner = key.partition("__")
            if inner and not hasattr(nested := parameters.get(name, own[name]), "set_params"):
                raise ValueError(f"{key} needs {name} to be an estimator, but it is {nested!r}")
        for key, value in sorted(parameters.items(), key=lambda item: "__" in item[0]):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        from cgboost.estimators.page import as_html

        return as_html(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        # As for scikit-learn's encoders, strings come under `categorical`. Its `string` promises
        # that any object passes unchecked, whereas a column of mixed objects is refused here.
        inputs = InputTags(allow_nan=True, sparse=True, categorical=True)
        return Tags(None, TargetTags(required=True), input_tags=inputs)


class NotFittedError(ValueError, AttributeError):
    pass


def published(estimator: Class) -> Class:
    """Has pickles name the class as `cgboost.Name`, so that its module is free to move."""
    estimator.__module__ = "cgboost"
    return estimator
