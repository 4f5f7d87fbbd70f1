"""Write ONNX graphs as ordinary Python.

graph = Graph()
x = graph.input("x", [None, 3])
graph.output("y", graph.op("Sigmoid", x * 2.0 + 1.0), [None, 3])
model = graph.model()
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import compose, helper, numpy_helper

OPSET = 18
ML_DOMAIN, ML_OPSET = "ai.onnx.ml", 3
IR_VERSION = 9
FLOAT, DOUBLE, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64

type Shape = Sequence[int | None]
"""None stands for the batch, of any size."""
type Constant = NDArray[np.generic] | np.generic | float | Sequence[float]
type Operand = Value | Constant | None


@dataclass(frozen=True)
class Value:
    """A tensor inside a graph. Arithmetic on it adds nodes."""

    graph: Graph
    name: str

    def __add__(self, other: Operand) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: Operand) -> Value:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self.graph.op("Div", self, other)

    def __matmul__(self, other: Operand) -> Value:
        return self.graph.op("MatMul", self, other)

    def cast(self, to: int) -> Value:
        return self.graph.op("Cast", self, to=to)

    def reshape(self, *shape: int) -> Value:
        """As in ONNX, 0 keeps an axis's size and -1 takes the rest."""
        return self.graph.op("Reshape", self, shape)

    def transpose(self, *axes: int) -> Value:
        return self.graph.op("Transpose", self, perm=axes)

    def slice(self, start: int, stop: int, *, axis: int, step: int = 1) -> Value:
        return self.graph.op("Slice", self, [start], [stop], [axis], [step])

    def take(self, indices: Sequence[int] | NDArray[np.int64], *, axis: int) -> Value:
        return self.graph.op("Gather", self, np.asarray(indices, np.int64), axis=axis)

    def fill_nan(self, filler: Operand) -> Value:
        return self.graph.op("Where", self.graph.op("IsNaN", self), filler, self)


class Graph:
    """Collects inputs, nodes and outputs, and names the values in between."""

    def __init__(self, name: str = "shamba") -> None:
        self._proto = onnx.GraphProto(name=name)
        self._names_made = 0

    def input(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> Value:
        self._proto.input.append(_declare(name, shape, dtype))
        return Value(self, name)

    def output(
        self, name: str, value: Value, shape: Shape | None, dtype: DTypeLike = np.float32
    ) -> None:
        """A model that is to be saved needs the shape; one that is only run does not."""
        self._proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self._proto.output.append(_declare(name, shape, dtype))

    def constant(self, value: Constant) -> Value:
        """NumPy values keep their type; Python floats become float32 and integers int64."""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = self._new_name("constant")
        self._proto.initializer.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def op(self, kind: str, *operands: Operand, domain: str = "", **attributes: object) -> Value:
        """Add a node that has one output. None leaves an optional operand out."""
        return self.op_with_outputs(1, kind, *operands, domain=domain, **attributes)[0]

    def op_with_outputs(
        self, count: int, kind: str, *operands: Operand, domain: str = "", **attributes: object
    ) -> list[Value]:
        inputs = [self._name_of(operand) for operand in operands]
        outputs = [self._new_name(kind.lower()) for _ in range(count)]
        node = self._proto.node.add(op_type=kind, domain=domain, input=inputs, output=outputs)
        node.attribute.extend(helper.make_attribute(*pair) for pair in attributes.items())
        return [Value(self, name) for name in outputs]

    def concat(self, values: Sequence[Value], *, axis: int) -> Value:
        return self.op("Concat", *values, axis=axis)

    def embed(self, model: onnx.ModelProto, inputs: Mapping[str, Value]) -> dict[str, Value]:
        """Copy in a model of the same opset, fed by `inputs`. Returns its outputs by name."""
        prefix = self._new_name("part") + "/"
        part = compose.add_prefix_graph(model.graph, prefix)
        for name, value in inputs.items():
            self._proto.node.append(helper.make_node("Identity", [value.name], [prefix + name]))
        self._proto.node.extend(part.node)
        self._proto.initializer.extend(part.initializer)
        return {out.name: Value(self, prefix + out.name) for out in model.graph.output}

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML_DOMAIN, ML_OPSET)]
        return helper.make_model(
            self._proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="shamba"
        )

    def _name_of(self, operand: Operand) -> str:
        if operand is None:
            return ""
        return (operand if isinstance(operand, Value) else self.constant(operand)).name

    def _new_name(self, stem: str) -> str:
        self._names_made += 1
        return f"{stem}_{self._names_made}"


def _declare(name: str, shape: Shape | None, dtype: DTypeLike) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    sizes = None if shape is None else ["batch" if size is None else int(size) for size in shape]
    return helper.make_tensor_value_info(name, element, sizes)
