"""A graph that grows node by node, and knows each tensor's shape, and its value if that is constant."""

from collections.abc import Iterable
from dataclasses import replace
from math import prod

import numpy as np
from onnx import defs, helper, numpy_helper, shape_inference

from ....hwconfigs.common.errors import NpulabError
from ....isa.types import Array
from ..evaluate import any_runner, evaluate_node, shape_of
from ..ir import SHAPE_OPS, Graph, is_float, node_proto
from ..nodes import Node, Port, port_of, value_info

_SHAPE_VALUES = 64  # a constant with more elements sets no shape
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Unknown(Exception):
    """A tensor follows a node that cannot run, so nothing is known of it."""


class Draft:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, list[Node]()
        self.constants = dict(graph.constants)
        self.sequences: dict[str, list[str]] = {}
        self.failures: dict[str, str] = {}  # by node: why it could not be run to find its shapes
        self._ports = {port.name: port for port in graph.inputs}
        self._values = dict[str, Array]()  # of the constants that nodes compute
        self._computing = dict[str, Node]()  # the nodes that would
        self._typed = 0  # the nodes whose outputs' types have been worked out

    def is_constant(self, node: Node) -> bool:
        known = all(name in self.constants or name in self._computing for name in node.reads)
        return (known and not node.op.startswith(_RANDOM)) or node.op in SHAPE_OPS

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        if self.is_constant(node):
            self._computing |= dict.fromkeys(filter(None, node.outputs), node)

    def declare(self, port: Port) -> None:
        """For a tensor whose node cannot tell its shape, or only by running."""
        self._ports[port.name] = port

    def value(self, name: str) -> Array | None:
        """None if it depends on the inputs' values."""
        if name not in self._computing:
            return self.constants.get(name)
        pending = [name]
        while pending:
            node = self._computing[pending[-1]]
            needed = () if node.op in SHAPE_OPS else node.reads
            if pending[-1] in self._values:
                pending.pop()
            elif missing := [n for n in needed if n in self._computing and n not in self._values]:
                pending += missing
            else:
                self._values |= self._evaluated(node)
        return self._values[name]

    def _evaluated(self, node: Node) -> dict[str, Array]:
        if node.op in SHAPE_OPS:
            return {node.outputs[0]: shape_of(node, self.port(node.inputs[0]).shape or ())}
        known = {n: self._values[n] if n in self._values else self.constants[n] for n in node.reads}
        return evaluate_node(self.graph, node, known)

    def port(self, name: str) -> Port:
        if name in self.constants:
            return Port(name, self.constants[name].dtype, self.constants[name].shape)
        while name not in self._ports and self._typed < len(self.nodes):
            self._typed += 1
            if all(made in self._ports for made in self.nodes[self._typed - 1].outputs):
                continue
            try:
                self._ports |= {
                    port.name: port for port in self._outputs(self.nodes[self._typed - 1])
                }
            except Unknown:
                continue
            except NpulabError as error:
                self.failures[self.nodes[self._typed - 1].name] = str(error).removeprefix(
                    f"{self.graph.name}: "
                )
        if name not in self._ports:
            raise Unknown(name)
        return self._ports[name]

    def _known_ports(self, node: Node) -> list[Port]:
        if any(name not in self._ports and name not in self.constants for name in node.reads):
            raise Unknown(node.outputs[0])
        return [self.port(name) for name in dict.fromkeys(node.reads)]

    def _outputs(self, node: Node) -> Iterable[Port]:
        """By ONNX's inference, or where that cannot tell, by running the node on zeros."""
        inputs, names = self._known_ports(node), list(filter(None, node.outputs))
        # Floats seldom set a shape, and working them out would start ONNX Runtime for each bias.
        given = (p for p in inputs if p.name in self.constants or not is_float(p.dtype))
        small = (port.name for port in given if prod(port.shape or ()) <= _SHAPE_VALUES)
        values = {name: value for name in small if (value := self.value(name)) is not None}
        found = self._inferred(node, inputs, values)
        if len(found) == len(names) and all(map(_is_fixed, found)):
            return found
        fed = [port for port in inputs if self.value(port.name) is None]
        known = {p.name: value for p in inputs if (value := self.value(p.name)) is not None}
        alone = replace(self.graph, nodes=(node,), constants=known, inputs=tuple(fed))
        results = any_runner(alone, names)({p.name: np.zeros(p.shape or (), p.dtype) for p in fed})
        arrays = ((name, each) for name, each in results.items() if isinstance(each, np.ndarray))
        return [Port(name, array.dtype, array.shape) for name, array in arrays]

    def _inferred(self, node: Node, inputs: list[Port], values: dict[str, Array]) -> list[Port]:
        if node.domain or node.attributes.get("ceil_mode") or node.op in ("Resize", "Upsample"):
            return []  # ONNX Runtime sizes these otherwise at the edges
        try:
            types = shape_inference.infer_node_outputs(
                defs.get_schema(node.op, self.graph.opset),
                node_proto(node, set()),
                {port.name: value_info(port).type for port in inputs},
                {name: numpy_helper.from_array(np.asarray(a), name) for name, a in values.items()},
            )
        except Exception:  # it raises SchemaError, InferenceError, ValidationError and more
            return []
        return [port_of(helper.make_value_info(name, each)) for name, each in types.items() if name]


def _is_fixed(port: Port) -> bool:
    known = port.dtype is not None and port.shape is not None
    return known and all(isinstance(size, int) for size in port.shape or ())
