"""Handing a fitted model to ONNX and Treelite."""

from __future__ import annotations

from abc import ABC
from typing import TYPE_CHECKING, Any

from cgboost.estimators.base import Boosting
from cgboost.model.forest import Forest
from cgboost.model.offsets import Offsets
from cgboost.model.tree import Tree
from cgboost.runtime.arrays import Floats

if TYPE_CHECKING:
    import onnx
    import treelite


class Exporting(Boosting, ABC):
    def to_onnx(self) -> onnx.ModelProto:
        """The model as an ONNX graph, in float64. Needs the `onnx` extra.

        Fitted on an array, it takes one matrix, "X". Fitted on a frame, it takes a vector for each
        column, by name: strings for text, and float64 for the rest. The first output is what
        `predict` gives; a classifier's are `predict_proba`, then the label. A model
        that was fitted with `offset=` takes one more input, "offset".
        """
        forest = self._exported_forest("to_onnx")
        from cgboost.export import onnx_model

        if hasattr(self, "classes_"):
            return onnx_model.classifier(forest, self._schema, self._offsets, self.classes_)
        shape, levels = getattr(self, "_target_shape", ()), getattr(self, "_levels", None)
        return onnx_model.regressor(forest, self._schema, self._offsets, shape, levels)

    def to_treelite(self, *, offset: float | None = None) -> treelite.Model:
        """The model in Treelite's form, in float64. Needs the `treelite` extra.

        It reads the matrix that `treelite_input` gives; an array of numbers can go in as it is.
        With two classes it predicts the second's probability. Treelite cannot add an offset, so a
        model that has one is exported only with `offset=0`, and then predicts without it.
        """
        from cgboost.export import treelite_model

        forest = self._exported_forest("to_treelite")
        if offset not in (None, 0) or (offset is None and self._offsets != Offsets()):
            raise ValueError(
                "Treelite cannot add an offset or an exposure; use to_onnx, or call "
                "to_treelite(offset=0) and apply it to the predictions yourself"
            )
        if len(levels := getattr(self, "_levels", None) or []) > 1:
            raise ValueError(
                f"to_treelite cannot export quantile={levels}: Treelite cannot sort predictions "
                "that cross; use to_onnx, or fit a model for each level"
            )
        return treelite_model.build(forest, self._features.schema, hasattr(self, "classes_"))

    def treelite_input(self, X: Any) -> Floats:
        """A table as the float64 matrix of numbers and level codes that `to_treelite()` reads."""
        from cgboost.export import treelite_model

        columns = self._read_columns(X)
        return treelite_model.matrix(self._features.table(columns), self._features.schema)

    def _exported_forest(self, method: str) -> Forest:
        self._check_fitted()
        model = self._model
        if getattr(model, "prior", None) is not None:
            parameter, remedy = "init", "'constant'"
        elif not all(isinstance(each, Tree) for members in model.rounds for each in members):
            parameter, remedy = "base_learner", "None"
        else:
            return Forest(model.start, model.link, model.rounds)
        raise ValueError(
            f"{method} cannot export a model that predicts with your own {parameter}; fit with "
            f"{parameter}={remedy}, or pickle the model"
        )
