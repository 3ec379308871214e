"""Gives the API reference the estimators' parameters, which join their docstrings at import."""

import griffe


class LiveDocstrings(griffe.Extension):
    def on_class_instance(self, *, cls: griffe.Class, **_: object) -> None:
        if any(str(decorator.value) == "documented" for decorator in cls.decorators):
            cls.docstring.value = griffe.Docstring(griffe.dynamic_import(cls.path).__doc__).value
