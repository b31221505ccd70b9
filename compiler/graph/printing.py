"""A graph as text, with every tensor's type and shape, and the weights and attributes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from .ir import Graph, Node, Port, to_onnx, value_info
from .load import port_of
from .ports import without_weights

_SHOWN_VALUES = 8  # a constant with more is given by its type and shape alone


def inferred_ports(graph: Graph, known: Mapping[str, Port] | None = None) -> dict[str, Port]:
    """Each tensor's type and shape where ONNX can infer them. `known` ones bridge operators that it lacks."""
    model = to_onnx(replace(without_weights(graph), outputs=()))
    model.graph.value_info.extend(
        value_info(p) for name, p in (known or {}).items() if name in graph.producers
    )
    with suppress(onnx.shape_inference.InferenceError):  # the text is still worth having
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return {**{item.name: port_of(item) for item in model.graph.value_info}, **(known or {})}


def _typed(port: Port) -> str:
    if port.dtype is None or port.shape is None:
        return port.name
    return f"{port.name}: {port.dtype}[{','.join(map(str, port.shape))}]"


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _shown(value.tolist()) if value.size <= _SHOWN_VALUES else "..."
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_shown, value))}]"
    if isinstance(value, onnx.GraphProto):
        return f"<{len(value.node)} nodes>"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _node_line(node: Node, ports: Mapping[str, Port]) -> str:
    outputs = ", ".join(_typed(ports.get(name, Port(name))) for name in node.outputs)
    attributes = (f"{key}={_shown(value)}" for key, value in node.attributes.items())
    return f"{outputs} = {node.op}({', '.join([*node.inputs, *attributes])})  # {node.name}"


def graph_text(graph: Graph, ports: Mapping[str, Port]) -> str:
    """A constant stands before the first node that reads it."""
    lines, unseen = [f"input {_typed(port)}" for port in graph.inputs], dict(graph.constants)
    for node in graph.nodes:
        for name in node.reads:
            if (array := unseen.pop(name, None)) is not None:
                lines.append(
                    f"const {_typed(Port(name, array.dtype, array.shape))} = {_shown(array)}"
                )
        lines.append(_node_line(node, ports))
    return "\n".join([*lines, f"return {', '.join(graph.output_names)}", ""])
