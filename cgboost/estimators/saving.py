"""The versioned document that model files and pickles both hold."""

from __future__ import annotations

import dataclasses
import io
from functools import cached_property
from types import NoneType
from typing import Any

from cgboost._version import __version__
from cgboost.data.messages import listed, warn
from cgboost.estimators.parameters import PARAMETERS, check_parameters
from cgboost.estimators.routing import Requests
from cgboost.files import archive, fitted
from cgboost.files.fields import Fields
from cgboost.files.migrations import upgraded
from cgboost.files.values import OwnObjectError, Reader, Unsaved, Writer
from cgboost.model.fitted import Fitted
from cgboost.training.plan import is_auto

FORMAT, VERSION = "cgboost", 3


def for_file(estimator: Any, result: Fitted) -> dict[str, Any]:
    public = _public_class(estimator)
    if type(estimator) is not public:
        warn(
            f"{type(estimator).__name__} is saved as a {public.__name__}, without what the "
            "subclass adds or overrides; pickle keeps the subclass"
        )
    try:
        document = _document(estimator, result, _parameter_names(public), Writer(None))
        # Never replace a good file with one that cannot be loaded.
        from_file(public, checked_header(document), skips_trees=True)
    except OwnObjectError as error:
        raise TypeError(
            f"a model file holds no code, but this model's predictions need {error} objects; "
            "keep it with pickle.dump or joblib.dump instead"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot save this model: {error}") from error
    return document


def for_pickle(estimator: Any, result: Fitted | None) -> dict[str, Any]:
    names, objects = _parameter_names(type(estimator)), list[Any]()
    document = _document(estimator, result, names, Writer(objects))
    ours = {*names, "_fitted", "_metadata_request"}
    others = {
        name: value
        for name, value in vars(estimator).items()
        if name not in ours and not isinstance(getattr(type(estimator), name, 0), cached_property)
    }
    # As bytes, the arrays do not tie the pickle to the module names of one version of NumPy.
    header = {"format": FORMAT, "version": VERSION}
    return header | {"archive": archive.write(document), "objects": objects, "attributes": others}


def _public_class(estimator: Any) -> type:
    return next(cls for cls in type(estimator).__mro__ if cls.__module__ == "cgboost")


def _parameter_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.init]


def _document(
    estimator: Any, result: Fitted | None, names: list[str], writer: Writer
) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": _public_class(estimator).__name__,
        "parameters": writer.each({name: getattr(estimator, name) for name in names}),
        "metadata_requests": dict(getattr(estimator, "_metadata_request", {})),
        "fitted": None if result is None else fitted.write(result, writer),
    }


def from_file(cls: type, fields: Fields, skips_trees: bool = False) -> Any:
    estimator, names = cls(), _parameter_names(cls)
    fields.get("fitted", dict)
    if unknown := [name for name in fields.part("parameters").content if name not in names]:
        raise ValueError(
            f"it has parameters that cgboost {__version__} lacks: {listed(unknown)}; "
            "if a later release wrote it, upgrade cgboost"
        )
    _restore(estimator, fields, Reader([], skips_trees))
    parameters = estimator.get_params(deep=False).items()
    saved = {name: value for name, value in parameters if not isinstance(value, Unsaved)}
    check_parameters(saved, estimator._rules())
    return estimator


def from_pickle(estimator: Any, state: Any) -> None:
    outer = fields = checked_header(state)
    if outer.get("version") > 1:  # until then, the state was the document itself
        content = outer.get("archive")
        fields = checked_header(archive.read(io.BytesIO(content), len(content)))
    vars(estimator).update(outer.get("attributes", dict))
    _restore(estimator, fields, Reader(outer.get("objects", list)))


def checked_header(document: Any) -> Fields:
    fields = Fields(document)
    if type(name := document.get("format")) is not str or name != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}", so cgboost did not write it')
    version = fields.get("version", int)
    fields.require("version", version >= 1, "be at least 1")
    if version > VERSION:
        raise ValueError(
            f"its format is version {version}, which is newer than the version {VERSION} that "
            f"cgboost {__version__} reads; upgrade cgboost"
        )
    return Fields(upgraded(document, version))


def _restore(estimator: Any, fields: Fields, reader: Reader) -> None:
    """A parameter that is younger than the document keeps its default."""
    vars(estimator).update(reader.each(fields.part("parameters")))
    if (requests := fields.part("metadata_requests")).content:
        estimator._metadata_request = Requests(
            {method: _read_requests(requests.part(method)) for method in requests.content}
        )
    if (results := fields.optional_part("fitted")) is not None:
        owner, is_generic = type(estimator).__name__, hasattr(estimator, "base_learner")
        estimator._keep(fitted.read(results, reader, owner, estimator._task_type(), is_generic))
        settings = estimator._fitted.log.settings
        check_parameters(settings, estimator._rules())
        chosen = (name for name, parameter in PARAMETERS.items() if parameter.is_chosen)
        # A warm start carries on with these. One that is younger than the document has its default.
        for name in filter(lambda name: name in fields.part("parameters").content, chosen):
            has_value = not is_auto(settings.get(name, "auto"))
            results.part("settings").require(name, has_value, "have a value")


def _read_requests(fields: Fields) -> dict[str, Any]:
    return {name: fields.get(name, bool, str, NoneType) for name in fields.content}
