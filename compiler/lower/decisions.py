"""Where a graph *decides* on floats: its result jumps, as at a comparison, so a last bit can change it by much."""

from onnx import helper

from ..graph.ir import Graph, is_float
from ..graph.masks import COMPARISONS
from ..graph.nodes import Node

_DECISIONS = {
    *COMPARISONS, "ArgMax", "ArgMin", "Hardmax",
    "Floor", "Ceil", "Round", "Sign", "Shrink", "ThresholdedRelu", "TopK", "Mod",
}  # fmt: skip


def _decides(node: Node) -> bool:
    if node.op == "Cast":
        return not is_float(helper.tensor_dtype_to_np_dtype(node.attributes["to"]))
    return node.op in _DECISIONS


def deciding_inputs(graph: Graph) -> list[str]:
    """The float inputs that reach a decision with no quantizer on the way, whose steps are far coarser."""
    decided = {name for node in graph.nodes if _decides(node) for name in node.reads}
    quantized = {node.outputs[0] for node in graph.nodes if node.op == "QuantizeLinear"}
    before = graph.upstream(decided - quantized, quantized)
    reaching = {*decided, *(name for node in before for name in node.reads)}
    return [port.name for port in graph.inputs if port.name in reaching and is_float(port.dtype)]
