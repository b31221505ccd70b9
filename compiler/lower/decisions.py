"""Where a graph *decides* on floats: its result jumps, as at a comparison, so a last bit can change it by much."""

from onnx import helper

from ..graph.ir import Graph, is_float
from ..graph.nodes import Node

_DECISIONS = {
    "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "ArgMax", "ArgMin", "Hardmax",
    "Floor", "Ceil", "Round", "Sign", "Shrink", "ThresholdedRelu", "TopK", "Mod",
}  # fmt: skip


def _decides(node: Node) -> bool:
    if node.op == "Cast":
        return not is_float(helper.tensor_dtype_to_np_dtype(node.attributes["to"]))
    return node.op in _DECISIONS


def deciding_inputs(graph: Graph) -> list[str]:
    """The float inputs that reach a decision with no quantizer on the way, whose steps are far coarser."""
    reaching = set[str]()
    for node in reversed(graph.nodes):
        if _decides(node) or (node.op != "QuantizeLinear" and reaching.intersection(node.outputs)):
            reaching.update(node.reads)
    return [port.name for port in graph.inputs if port.name in reaching and is_float(port.dtype)]
