"""An ONNX graph under construction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cgboost._version import __version__

Typed: TypeAlias = tuple[Any, Sequence[int | None]]  # a dtype and a shape

_ML = "ai.onnx.ml"
_RUNTIME = "com.microsoft"  # the operators that ONNX Runtime adds
_DOMAINS = {"LabelEncoder": _ML, "TreeEnsemble": _ML, "Tokenizer": _RUNTIME}
_OPSETS = {"": 21, _ML: 5, _RUNTIME: 1}
_IR_VERSION = 12  # ONNX Runtime before 1.24 misreads some trees, and refuses this version


class Value(str):
    """The name of a value in a graph. Arithmetic on it adds float64 nodes to that graph."""

    graph: Graph

    def _with(self, operator: str, other: Any) -> Value:
        operand = other if isinstance(other, Value) else np.asarray(other, np.float64)
        return self.graph.apply(operator, self, operand)

    def __add__(self, other: Any) -> Value:
        return self._with("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self._with("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self._with("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self._with("Div", other)

    def __floordiv__(self, other: Any) -> Value:
        return self._with("Div", other)._floor()

    def _floor(self) -> Value:
        return self.graph.apply("Floor", self)

    def __mod__(self, other: Any) -> Value:
        return self._with("Sub", self._with("Div", other)._floor()._with("Mul", other))


class Graph:
    """Values are known by name. Those made here keep clear of `reserved`, the inputs' names."""

    DOUBLE, FLOAT, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64

    def __init__(self, reserved: Iterable[str]) -> None:
        self.taken, self.domains = set(reserved), {""}
        self.proto = onnx.GraphProto(name="cgboost")

    def add_input(self, name: str, dtype: Any, shape: tuple[int, ...] = ()) -> str:
        self.proto.input.append(_declared(name, dtype, shape))
        return name

    def add_output(self, name: str, value: str, dtype: Any, shape: tuple[int, ...]) -> None:
        name = self.unused(name)
        self.proto.node.append(helper.make_node("Identity", [str(value)], [name]))
        self.proto.output.append(_declared(name, dtype, shape))

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        """The operator's first result. An operand is a value's name, or a constant."""
        inputs = [str(each) if isinstance(each, str) else self._constant(each) for each in operands]
        n_outputs = 2 if operator == "TopK" else 1
        outputs = [self.unused(operator) for _ in range(n_outputs)]
        attributes = {
            name: numpy_helper.from_array(each) if isinstance(each, np.ndarray) else each
            for name, each in attributes.items()
        }
        self.domains.add(domain := _DOMAINS.get(operator, ""))
        self.proto.node.append(
            helper.make_node(operator, inputs, outputs, domain=domain, **attributes)
        )
        if domain == _RUNTIME:  # ONNX cannot infer its type, and version 1.19 crashes without one.
            self.proto.value_info.append(_typed(outputs[0], object, None))
        result = Value(outputs[0])
        result.graph = self
        return result

    def body(
        self, build: Callable[..., list[str]], inputs: list[Typed], outputs: list[Typed]
    ) -> onnx.GraphProto:
        """A branch or a loop's body, whose nodes `build` adds, given the names of its inputs."""
        outer, body = self.proto, onnx.GraphProto(name=self.unused("body"))
        self.proto = body
        body.input.extend(_typed(self.unused("input"), *each) for each in inputs)
        results = build(*(each.name for each in body.input))
        for result, typed in zip(results, outputs, strict=True):
            body.output.append(_typed(str(self.apply("Identity", result)), *typed))
        self.proto = outer
        return body

    def looked_up(self, values: str, table: Mapping[Any, Any], dtype: Any, other: Any) -> Value:
        """`dtype` is that of the keys. The results are whole numbers, or text if `other` is."""
        kind = object if isinstance(other, str) else np.int64
        table = table or {"" if dtype is object else 0.0: other}  # the operator needs a key
        return self.apply(
            "LabelEncoder",
            values,
            keys_tensor=np.array(list(table), dtype),
            values_tensor=np.array(list(table.values()), kind),
            default_tensor=np.array([other], kind),
        )

    def model(self) -> onnx.ModelProto:
        return helper.make_model(
            self.proto,
            opset_imports=[
                helper.make_opsetid(name, _OPSETS[name]) for name in sorted(self.domains)
            ],
            ir_version=_IR_VERSION,
            producer_name="cgboost",
            producer_version=__version__,
        )

    def _constant(self, values: Any) -> str:
        name = self.unused("constant")
        array = np.asarray(values)
        if array.dtype.kind == "i":  # operators want 64 bits, but NumPy 1 on Windows makes 32
            array = array.astype(np.int64)
        self.proto.initializer.append(numpy_helper.from_array(array, name))
        return name

    def unused(self, name: str) -> str:
        while name in self.taken:
            name = f"{name}_{len(self.taken)}"
        self.taken.add(name)
        return name


def _declared(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return _typed(name, dtype, ["rows", *shape])


def _typed(name: str, dtype: Any, shape: Sequence[Any] | None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)
