"""The user's file, set up so that ONNX Runtime is itself right. docs/validation.md lists the steps."""

from collections.abc import Callable, Collection

import numpy as np

from ...isa.types import Array
from . import products
from .floats import fed, in_float32, with_exact_sigmoids
from .network import Editor, Network, rewired
from .sessions import Session, Tensors


def _with_dynamic_quantizers_apart(network: Network) -> Network:
    """DynamicQuantizeLinear's integers from a node of their own, which reads its zero point.

    That zero point can lie on a tie, and then both sides must go on from the same one.
    """
    editor = Editor(network)
    for node in network.nodes:
        if node.op_type == "DynamicQuantizeLinear" and all([*node.output, "", ""][:3]):
            integers, *grid = node.output
            editor.nodes.append(rewired(node, node.input, [network.fresh("unread"), *grid]))
            editor.add("QuantizeLinear", node.input[0], *grid, output=integers)
        else:
            editor.nodes.append(node)
    return editor.finish()


def with_exact_kernels(network: Network, examples: Tensors, watched: Collection[str]) -> Network:
    """`examples` show the types of some tensors, and those that are `watched` keep their nodes."""
    network = products.on_integer_kernels(_with_dynamic_quantizers_apart(network), watched)
    network = with_exact_sigmoids(network)
    signed = {name for name, array in examples.items() if array.dtype == np.int8}
    return products.with_wide_biases(products.unsigned(network, signed))


def runner(
    network: Network, example: Tensors, outputs: Collection[str]
) -> Callable[[Tensors], dict[str, Array]]:
    """The whole reference, for inputs like `example`."""
    network = with_exact_kernels(in_float32(network, example, outputs), example, outputs)
    session = Session(network, fed(network, example), outputs)
    return lambda inputs: session(fed(network, inputs))
