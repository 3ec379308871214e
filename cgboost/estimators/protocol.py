"""scikit-learn's conventions for an estimator, kept without importing it."""

from __future__ import annotations

import dataclasses
from typing import Any, Self


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class Estimator:
    """The parameters are the dataclass's fields."""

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
        for key in parameters:
            if key.partition("__")[0] not in own:
                raise ValueError(f"{type(self).__name__} has no parameter {key!r}")
        for key, value in sorted(parameters.items(), key=lambda item: "__" in item[0]):
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={getattr(self, field.name)!r}"
            for field in dataclasses.fields(self)
            if repr(getattr(self, field.name)) != repr(field.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(allow_nan=True))

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")


class NotFittedError(ValueError, AttributeError):
    pass
