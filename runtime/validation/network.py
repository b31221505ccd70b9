"""An ONNX model's own nodes, indexed so that any part of it can be cut out by tensor names."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ...isa.types import Array

CustomOperators = Mapping[tuple[str, str], Callable[..., Array]]  # by domain and name
_IR_VERSION = 10  # the oldest that has int4; a file's own may be newer than ONNX Runtime


def reads(node: NodeProto) -> Iterator[str]:
    """Its inputs, and every name that its subgraphs mention."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from reads(inner)


def attributes(node: NodeProto) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto):
            return numpy_helper.to_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {item.name: plain(helper.get_attribute_value(item)) for item in node.attribute}


def input_at(node: NodeProto, index: int) -> str:
    return node.input[index] if index < len(node.input) else ""


def describe(node: NodeProto) -> str:
    if node.name:
        return f"node '{node.name}' ({node.op_type})"
    return f"the {node.op_type} that gives '{node.output[0]}'"


def rewired(node: NodeProto, inputs: Iterable[str], outputs: Iterable[str] = ()) -> NodeProto:
    """A copy with other inputs, and with other outputs if any are given."""
    copy = helper.make_node(
        node.op_type, list(inputs), list(outputs) or node.output, node.name, domain=node.domain
    )
    copy.overload = node.overload
    copy.attribute.extend(node.attribute)
    return copy


@dataclass(frozen=True, eq=False)
class Network:
    name: str  # what error messages call it
    file: ModelProto  # for its ports, opsets, functions and sparse constants
    nodes: list[NodeProto]
    constants: dict[str, TensorProto]
    custom: CustomOperators = field(default_factory=dict)
    widened: bool = False  # all its floats are float32, whatever the file says

    @staticmethod
    def of(file: ModelProto, name: str, custom: CustomOperators) -> "Network":
        nodes, constants = [], {tensor.name: tensor for tensor in file.graph.initializer}
        for node in file.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                constants[node.output[0]] = node.attribute[0].t
            else:
                nodes.append(node)
        return Network(name, file, nodes, constants, custom)

    @cached_property
    def producers(self) -> dict[str, NodeProto]:
        return {name: node for node in self.nodes for name in node.output if name}

    @cached_property
    def consumers(self) -> dict[str, list[NodeProto]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(reads(node)):
                found[name].append(node)
        return found

    @cached_property
    def names(self) -> set[str]:
        graph = self.file.graph
        sparse = (tensor.values.name for tensor in graph.sparse_initializer)
        return {*self.producers, *self.constants, *sparse, *(port.name for port in graph.input)}

    def fresh(self, name: str) -> str:
        """A tensor name that is not in use, and is from now on."""
        while name in self.names:
            name += "'"
        self.names.add(name)
        return name

    def with_constants(self, values: Mapping[str, Array]) -> "Network":
        tensors = {name: numpy_helper.from_array(array, name) for name, array in values.items()}
        return replace(self, constants=self.constants | tensors)

    def constant(self, name: str) -> Array | None:
        return numpy_helper.to_array(self.constants[name]) if name in self.constants else None

    def upstream(self, targets: Iterable[str], known: Collection[str]) -> list[NodeProto]:
        """The nodes that compute `targets` from the `known` tensors, in an order that can run."""
        found: dict[int, NodeProto] = {}
        entered: set[int] = set()
        pending = [(name, False) for name in targets]
        while pending:
            name, is_ready = pending.pop()
            node = self.producers.get(name)
            if node is not None and is_ready:
                found[id(node)] = node
            elif node is not None and id(node) not in entered:
                entered.add(id(node))
                pending += [(name, True), *((n, False) for n in reads(node) if n not in known)]
        return list(found.values())

    def part(self, targets: Iterable[str], known: Collection[str]) -> "Network":
        return replace(self, nodes=self.upstream(targets, known))

    def model(self, inputs: Mapping[str, Array], outputs: Collection[str]) -> ModelProto:
        """The model that computes `outputs` from those of `inputs` that it needs."""
        nodes = self.upstream(outputs, inputs)
        model = ModelProto(ir_version=_IR_VERSION, functions=self.file.functions)
        versions = {"com.microsoft": 1} | {
            "" if item.domain == "ai.onnx" else item.domain: item.version
            for item in self.file.opset_import
        }
        model.opset_import.extend(helper.make_opsetid(*pair) for pair in versions.items())
        graph, taken = model.graph, set[str]()
        graph.name = "reference"
        for node in nodes:
            # A node with several outputs may also compute one that is given.
            unread = [f"{n}:unread" if n in inputs and n not in outputs else n for n in node.output]
            graph.node.append(rewired(node, node.input, unread))
            if node.name in taken:  # ONNX Runtime refuses a name twice
                graph.node[-1].name = ""
            taken.add(node.name)
        made = {name for node in graph.node for name in node.output}
        needed = dict.fromkeys([*outputs, *(name for node in nodes for name in reads(node))])
        for name in (name for name in needed if name not in made):
            if name in inputs:
                element = helper.np_dtype_to_tensor_dtype(np.asarray(inputs[name]).dtype)
                # No sizes: what ONNX infers from them can differ from what a Resize or a pool gives.
                # But a shape needs its length, or what ONNX carries on of its values comes out empty.
                is_inner = all(port.name != name for port in self.file.graph.input)
                is_shape = is_inner and (element, inputs[name].ndim) == (TensorProto.INT64, 1)
                sizes = list(inputs[name].shape) if is_shape else [None] * inputs[name].ndim
                graph.input.append(helper.make_tensor_value_info(name, element, sizes))
            elif name in self.constants:
                graph.initializer.add().CopyFrom(self.constants[name])
                graph.initializer[-1].name = name
        graph.sparse_initializer.extend(
            tensor for tensor in self.file.graph.sparse_initializer if tensor.values.name in needed
        )
        graph.output.extend(ValueInfoProto(name=name) for name in outputs)
        return model


class Editor:
    """Collects the nodes and constants of a changed network."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.nodes: list[NodeProto] = []
        self.constants = dict(network.constants)

    def constant(self, array: Array | np.generic) -> str:
        name = self.network.fresh(f"constant:{len(self.constants)}")
        self.constants[name] = numpy_helper.from_array(np.asarray(array), name)
        return name

    def add(
        self, op: str, *inputs: str, output: str = "", domain: str = "", **settings: Any
    ) -> str:
        output = output or self.network.fresh(f"{op}:{len(self.nodes)}")
        self.nodes.append(helper.make_node(op, inputs, [output], None, None, domain, **settings))
        return output

    def finish(self) -> Network:
        return replace(self.network, nodes=self.nodes, constants=self.constants)
