"""scikit-learn's metadata routing: which arguments an estimator asks a meta-estimator for."""

from __future__ import annotations

import inspect
from typing import Any, Self, TypeAlias

Request: TypeAlias = bool | str | None

_METHODS = ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")
# Ignoring these is never right: validation would leak, or the target would be incomplete.
_REQUESTED_BY_DEFAULT = ("groups", "qid", "event")


class Requests(dict[str, dict[str, Request]]):
    """By method, then argument. They are plain so that they load without scikit-learn."""

    def __sklearn_clone__(self) -> Self:
        return self  # they are replaced, never changed


class Routing:
    _metadata_request: Requests  # `sklearn.clone` carries over an attribute of this name

    def get_metadata_routing(self) -> Any:
        """What each method asks for, as scikit-learn's `MetadataRequest`."""
        from sklearn.utils.metadata_routing import MetadataRequest

        chosen = getattr(self, "_metadata_request", {})
        routing = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in self._metadata_names(method):
                default = True if name in _REQUESTED_BY_DEFAULT else None
                request = chosen.get(method, {}).get(name, default)
                getattr(routing, method).add_request(param=name, alias=request)
        return routing

    _get_default_requests = get_metadata_routing  # where scikit-learn 1.6's default scorer looks

    def set_fit_request(self, **requests: Request) -> Self:
        """Say which arguments of `fit` a scikit-learn meta-estimator should pass on.

        Each is `True` to get it, `False` to go without, `None` to make passing it an error, or the
        name that the meta-estimator gets it under.
        """
        return self._request("fit", requests)

    def set_predict_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `predict`."""
        return self._request("predict", requests)

    def set_score_request(self, **requests: Request) -> Self:
        """As `set_fit_request`, for `score`."""
        return self._request("score", requests)

    def _pass_requests_to(self, other: Routing) -> None:
        if hasattr(self, "_metadata_request"):
            other._metadata_request = self._metadata_request

    def _metadata_names(self, method: str) -> list[str]:
        if not hasattr(self, method):
            return []
        arguments = inspect.signature(getattr(self, method)).parameters.values()
        named = [a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        return [name for name in named if name not in ("X", "y")]

    def _request(self, method: str, requests: dict[str, Request]) -> Self:
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                f"set_{method}_request is only available when metadata routing is enabled; call "
                "sklearn.set_config(enable_metadata_routing=True) first"
            )
        routing, names = self.get_metadata_routing(), self._metadata_names(method)
        for name, request in requests.items():
            if name not in names:
                raise TypeError(f"set_{method}_request got {name!r}, but {method} takes {names}")
            if request != UNCHANGED:
                getattr(routing, method).add_request(param=name, alias=request)
        self._metadata_request = Requests({m: getattr(routing, m).requests for m in _METHODS})
        return self
