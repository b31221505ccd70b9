"""Walks a TFLite model's operators, and keeps track of each tensor's layout and scale.

TFLite has channels last, and ONNX's windows have them first. A tensor stays as its writer left it,
and is transposed only for a reader that wants the other.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ....compiler.graph.ir import Graph, Node, Port
from ....compiler.graph.unsupported import WHY, Unsupported, require
from ....hwconfigs.errors import NpulabError
from ....isa.types import Array
from ..source import DEFAULT_DIMS_KEY
from .file import Damaged, Model, Operator, Tensor

CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_OPSET = 21
_CLIPS = {1: (0, np.inf), 2: (-1, 1), 3: (0, 6)}  # by ActivationFunctionType
_TANH = 4
Conversion = Callable[["Converter"], None]


class Converter:
    def __init__(self, model: Model, name: str) -> None:
        self.model, self.name = model, name
        self.nodes, self.constants = list[Node](), dict[str, Array]()
        self.taken, self.label = set[str](), ""
        self.names = [self._fresh(t.name or f"tensor{n}") for n, t in enumerate(model.tensors)]
        self.as_stored = {index: self.names[index] for index in model.inputs}
        self.channels_first: dict[int, str] = {}
        self.folded: dict[int, Array] = {}  # constants that an operator only converts
        self.operator = Operator("", [], [], None)

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += f"_{len(self.taken)}"
        self.taken.add(name)
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        self.constants[name := self._fresh(f"{self.label}:constant")] = np.array(value, dtype)
        return name

    def node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        is_principal = op in ("Conv", "ConvTranspose", "Gemm", "MatMul", "Softmax")
        name = self._fresh(self.label if is_principal else f"{self.label}/{op}")
        output = output or self._fresh(f"{name}:0")
        self.nodes.append(Node(op, name, inputs, (output,), attributes))
        return output

    def has(self, place: int) -> bool:
        return place < len(self.operator.inputs) and self.operator.inputs[place] != -1

    def tensor(self, place: int) -> Tensor:
        if not self.has(place):
            raise Damaged(f"'{self.label}' lacks its input {place}")
        index = self.operator.inputs[place]
        tensor = self.model.tensors[index]
        require(
            tensor.dtype is not None, "the type or the sparse form of an input is not supported"
        )
        if index in self.folded:
            return tensor._replace(data=self.folded[index], scale=np.zeros(0))
        return tensor

    def array(self, place: int) -> Array:
        if (data := self.tensor(place).data) is None:
            raise Unsupported(f"its input {place} must be constant")
        return data

    def is_channels_first(self, place: int) -> bool:
        return self.operator.inputs[place] in self.channels_first

    def _grid(self, tensor: Tensor) -> list[str]:
        shape = () if tensor.scale.size == 1 else (-1,)
        zero = tensor.zero.astype(tensor.dtype)
        return [self.constant(part.reshape(shape)) for part in (tensor.scale, zero)]

    def weights(self, place: int, order: list[int] | None = None) -> str:
        """A constant's real values, with its axes in that order, and those that it lacks put before."""
        tensor, data = self.tensor(place), self.array(place)
        order = order or list(range(data.ndim))
        missing = len(order) - data.ndim
        stored = self.constant(data.reshape((1,) * missing + data.shape).transpose(order))
        if not tensor.is_quantized:
            return stored
        axis = order.index(tensor.axis + missing) if tensor.scale.size > 1 else 0
        return self.node("DequantizeLinear", stored, *self._grid(tensor), axis=axis)

    def bias(self, place: int, data: int = 0, weights: int = 1) -> list[str]:
        """Integer kernels add it to their sums as it is, whatever scale the file gives it."""
        if not self.has(place) or not self.tensor(place).is_quantized:
            return [self.real(place)] if self.has(place) else []
        steps, scale = self.array(place), self.tensor(data).scale * self.tensor(weights).scale
        if steps.dtype != np.int32:
            return [self.constant(steps * scale, np.float32)]
        return [
            self.node(
                "DequantizeLinear", self.constant(steps), self.constant(scale.squeeze()), axis=0
            )
        ]

    def stored(self, place: int) -> str:
        """An input as the file has it: with channels last, and integer if it is quantized."""
        tensor, index = self.tensor(place), self.operator.inputs[place]
        if tensor.data is not None:
            return self.constant(tensor.data)
        require(index in self.as_stored, f"nothing computes its input '{tensor.name}'")
        return self.as_stored[index]

    def real(self, place: int, channels_first: bool = False) -> str:
        tensor, index = self.tensor(place), self.operator.inputs[place]
        require(
            not channels_first or tensor.data is not None or len(tensor.shape) == 4,
            "its input must have four axes",
        )
        if tensor.data is not None:
            return self.weights(place, CHANNELS_FIRST if channels_first else None)
        name = self.stored(place)
        if channels_first:
            name = self.channels_first.get(index) or self.node(
                "Transpose", name, perm=CHANNELS_FIRST
            )
        return (
            self.node("DequantizeLinear", name, *self._grid(tensor))
            if tensor.is_quantized
            else name
        )

    def indices(self, place: int) -> str:
        return self.node("Cast", self.stored(place), to=7)

    def _activated(self, x: str) -> str:
        kind = self.operator.option("FusedActivationFunction")
        require(kind in (0, _TANH, *_CLIPS), "its fused activation is not supported")
        return (
            self.node("Tanh", x) if kind == _TANH else self.clipped(x, *_CLIPS[kind]) if kind else x
        )

    def clipped(self, x: str, low: float, high: float) -> str:
        if (low, high) == (0, np.inf):
            return self.node("Relu", x)
        return self.node("Clip", x, *(self.constant(end, np.float32) for end in (low, high)))

    def give(
        self, x: str, channels_first: bool = False, place: int = 0, is_real: bool = True
    ) -> None:
        """An output, from its real values. Or from its stored ones, if it keeps its input's scale."""
        index = self.operator.outputs[place]
        tensor, x = self.model.tensors[index], self._activated(x) if is_real else x
        require(tensor.dtype is not None, "its output's type is not supported")
        if is_real and tensor.is_quantized:
            require(
                tensor.scale.size == 1 and tensor.dtype != np.int32,
                "its output's scale is not supported",
            )
            x = self.node("QuantizeLinear", x, *self._grid(tensor))
        if channels_first:
            self.channels_first[index] = x
            self.node("Transpose", x, perm=_CHANNELS_LAST, output=self.names[index])
        else:
            self.node("Identity", x, output=self.names[index])
        self.as_stored[index] = self.names[index]

    def _refuse(self, problem: str) -> None:
        """As a node that cannot run, so that one message lists them all, and `--outputs` can cut them off."""
        operator = self.operator
        inputs = tuple(
            self.as_stored[index] for index in operator.inputs if index in self.as_stored
        )
        outputs = tuple(self.names[index] for index in operator.outputs)
        self.nodes.append(
            Node(operator.name, self._fresh(self.label), inputs, outputs, {WHY: problem}, "tflite")
        )
        self.as_stored |= dict(zip(operator.outputs, outputs, strict=True))

    def _input(self, index: int) -> Port:
        tensor = self.model.tensors[index]
        if any(tensor.open_axes):
            raise NpulabError(
                f"{self.name}: input '{tensor.name}' has open sizes beside its batch. Convert the model with a fixed shape."
            )
        return Port(
            self.names[index],
            tensor.dtype,
            ("batch", *tensor.shape[1:]) if tensor.open_axes else tensor.shape,
        )

    def graph(self, conversions: Mapping[str, Conversion]) -> Graph:
        for number, self.operator in enumerate(self.model.operators):  # noqa: B020
            self.label, count = f"{self.operator.name.lower()}_{number}", len(self.nodes)
            try:
                require(self.operator.name in conversions, "this operator is not supported")
                conversions[self.operator.name](self)
            except Unsupported as problem:
                del self.nodes[count:]
                self._refuse(str(problem))
        if not self.as_stored.keys() >= set(self.model.outputs):
            raise Damaged("nothing computes one of its outputs")
        inputs = tuple(map(self._input, self.model.inputs))
        outputs = tuple(
            Port(self.names[n], self.model.tensors[n].dtype)
            for n in dict.fromkeys(self.model.outputs)
        )
        metadata = {DEFAULT_DIMS_KEY: json.dumps({"batch": 1})}
        return Graph(
            self.name, tuple(self.nodes), self.constants, inputs, outputs, {"": _OPSET}, metadata
        )
