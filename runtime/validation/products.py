"""Work-arounds that put 8-bit products on ONNX Runtime's integer kernels, and keep those right."""

from collections.abc import Collection

import numpy as np
from onnx import NodeProto, TensorProto

from ...isa.types import Array
from .network import Editor, Network, attributes, input_at, rewired

MICROSOFT = "com.microsoft"
_KERNELS = {"Conv": "QLinearConv", "MatMul": "QLinearMatMul", "Gemm": "QGemm"}
# Where each product has the data and zero point of its two sides, and its output's zero point.
INTEGER_PRODUCTS = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), ((0, 2), (3, 5), 7)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), ((0, 2), (1, 3), 99)),
    "QGemm": ((0, 2), (3, 5), 8),
}
_BYTES = (TensorProto.UINT8, TensorProto.INT8)


class _Fusion(Editor):
    def __init__(self, network: Network, watched: Collection[str]) -> None:
        super().__init__(network)
        self.watched = watched

    def sole_reader(self, node: NodeProto | None) -> NodeProto | None:
        if node is None or node.output[0] in self.watched:
            return None
        readers = self.network.consumers[node.output[0]]
        return readers[0] if len(readers) == 1 else None

    def grid(self, node: NodeProto | None, op: str, axis: int | None = None) -> list[str]:
        """The scale and zero point of an 8-bit Q or DQ node: one of each, or along `axis`."""
        if node is None or node.op_type != op or attributes(node).get("block_size"):
            return []
        data, scale, zero = (self.constants.get(input_at(node, n)) for n in range(3))
        typed = zero if input_at(node, 2) else data
        if not (scale and typed and typed.data_type in _BYTES and scale.data_type == scale.FLOAT):
            return []
        zeros = self.network.constant(input_at(node, 2))
        if zeros is None:
            zeros = np.zeros(scale.dims, np.int8 if typed.data_type == typed.INT8 else np.uint8)
        if np.prod(scale.dims) > 1:
            own_axis = attributes(node).get("axis", 1)
            if axis is None or not data or (own_axis - axis) % len(data.dims) or np.ptp(zeros):
                return []
        return [node.input[1], input_at(node, 2) or self.constant(zeros)]

    def bias(self, name: str, step: Array) -> str:
        """The bias in the accumulator's steps, if it is a whole number of them."""
        value, node = self.network.constant, self.network.producers.get(name)
        real = value(name)
        if node and node.op_type == "DequantizeLinear":
            integers, scale, zero = (value(input_at(node, n)) for n in range(3))
            if integers is None or scale is None or integers.ndim != 1:
                return ""
            integers = integers.astype(np.int64) - (0 if zero is None else zero)
            if np.allclose(scale.ravel(), step.ravel(), rtol=1e-6, atol=0):
                return self.constant(integers.astype(np.int32))
            real = integers.astype(np.float32) * scale
        if real is None or real.ndim != 1:
            return ""
        with np.errstate(all="ignore"):
            steps = real.astype(np.float64) / step.ravel()
            whole = (steps == np.rint(steps)).all() and abs(steps).max() < 2**31
        return self.constant(steps.astype(np.int32)) if whole else ""

    def fuse(self, node: NodeProto) -> None:
        """Adds the integer form of a product. It comes later, and so takes over its output."""
        op, settings, after = node.op_type, attributes(node), self.sole_reader(node)
        clips = after is not None and after.op_type in ("Relu", "Clip")
        quantizer = self.sole_reader(after) if clips else after
        result = self.grid(quantizer, "QuantizeLinear")
        if not (result and quantizer) or {settings.get("alpha", 1), settings.pop("beta", 1)} != {1}:
            return
        sides = [self.network.producers.get(name) for name in node.input[:2]]
        axis = 0 if op == "Conv" or settings.get("transB") else -1
        x, w = (
            self.grid(sides[0], "DequantizeLinear"),
            self.grid(sides[1], "DequantizeLinear", axis),
        )
        if not (x and w and sides[0] and sides[1]):
            return
        x_scale, w_scale = (np.asarray(self.network.constant(side[0])) for side in (x, w))
        batched = op == "MatMul" and w_scale.size > 1 and self.constants[sides[1].input[0]].dims[2:]
        if batched or self.constants[x[1]].data_type != self.constants[result[1]].data_type:
            return
        bias = input_at(node, 2) and self.bias(node.input[2], x_scale.reshape(()) * w_scale)
        if input_at(node, 2) and not bias:
            return
        last = [bias, *result] if op == "Gemm" else [*result, *filter(None, [bias])]
        integers = self.add(
            _KERNELS[op], sides[0].input[0], *x, sides[1].input[0], *w, *last,
            output="" if clips else quantizer.output[0], domain=MICROSOFT * (op == "Gemm"),
        )  # fmt: skip
        self.nodes[-1].attribute.extend(item for item in node.attribute if item.name in settings)
        self.nodes[-1].name = node.name
        if clips:  # clipping after rounding gives the same integers as before it
            self.add("DequantizeLinear", integers, *result, output=node.output[0])


def on_integer_kernels(network: Network, watched: Collection[str]) -> Network:
    """QDQ products as the integer operators that ONNX Runtime makes of them when it optimizes.

    Unfused, it sums in float32 and so breaks a few ties otherwise. A `watched` tensor stays as it is.
    """
    fusion = _Fusion(network, watched)
    fusion.nodes += network.nodes
    if any(
        item.version >= 10 for item in network.file.opset_import if item.domain in ("", "ai.onnx")
    ):
        for node in network.nodes:
            if node.op_type in _KERNELS and not node.domain:
                fusion.fuse(node)
    return fusion.finish()


class _Unsigned(Editor):
    def __init__(self, network: Network, signed_inputs: Collection[str]) -> None:
        super().__init__(network)
        self.signed_inputs = signed_inputs
        self.one = self.constant(np.float32(1))
        self.lowest, self.zero = self.constant(np.int8(-128)), self.constant(np.uint8(0))

    def is_signed(self, name: str) -> bool:
        if name in self.constants:
            return self.constants[name].data_type == TensorProto.INT8
        node = self.network.producers.get(name)
        if node and node.op_type == "QuantizeLinear":
            return self.is_signed(input_at(node, 2))
        return name in self.signed_inputs

    def shifted(self, name: str, old_zero: str, new_zero: str, output: str = "") -> str:
        # Through float, by the contributed forms, since those exist at any opset.
        real = self.add("DequantizeLinear", name, self.one, old_zero, domain=MICROSOFT)
        return self.add("QuantizeLinear", real, self.one, new_zero, output=output, domain=MICROSOFT)

    def unsigned(self, name: str) -> str:
        if not name:
            return self.constant(np.uint8(128))
        if (array := self.network.constant(name)) is not None:
            return self.constant(array.view(np.uint8) ^ np.uint8(128))
        return self.shifted(name, self.lowest, self.zero)

    def convert(self, node: NodeProto) -> None:
        *sides, result = INTEGER_PRODUCTS[node.op_type]
        inputs = [*node.input, *[""] * (sides[1][1] + 1 - len(node.input))]
        for side in sides:
            if any(self.is_signed(inputs[place]) for place in side):
                for place in side:
                    inputs[place] = self.unsigned(inputs[place])
        if not self.is_signed(input_at(node, result)):
            self.nodes.append(rewired(node, inputs))
            return
        inputs[result], output = self.unsigned(inputs[result]), self.network.fresh("unsigned")
        self.nodes.append(rewired(node, inputs, [output]))
        self.shifted(output, self.zero, self.lowest, node.output[0])


def unsigned(network: Network, signed_inputs: Collection[str]) -> Network:
    """Products with uint8 on both sides. Without VNNI, ONNX Runtime's uint8 x int8 saturates."""
    editor = _Unsigned(network, signed_inputs)
    for node in network.nodes:
        if node.op_type in INTEGER_PRODUCTS:
            editor.convert(node)
        else:
            editor.nodes.append(node)
    return editor.finish()


def _add_with_wide_bias(editor: Editor, node: NodeProto) -> bool:
    is_conv, settings = node.op_type == "QLinearConv", attributes(node)
    places = (1, 4, 5, 8, 6) if is_conv else (1, 4, 5, 6, 7)
    arrays = [editor.network.constant(input_at(node, place)) for place in places]
    weights = editor.constants.get(node.input[3])
    if weights is None or any(array is None for array in arrays):
        return False
    x_scale, scale, zero, bias, y_scale = map(np.asarray, arrays)
    depth = np.prod(weights.dims[1:]) if is_conv or settings.get("transB") else weights.dims[0]
    fits = abs(bias.astype(np.int64)).max() + 255 * 255 * depth < 2**31
    if fits or settings.get("transA") or settings.get("alpha", 1) != 1:
        return False
    add, constant, (x, _, x_zero, w, _, w_zero, *_) = editor.add, editor.constant, node.input
    if is_conv:
        if np.ptp(zero):
            return False
        sums = add("ConvInteger", x, w, x_zero, constant(zero.flat[0]))
        editor.nodes[-1].attribute.extend(node.attribute)
    else:
        w = add("Transpose", w) if settings.get("transB") else w
        sums = add("MatMulInteger", x, w, x_zero, w_zero)
    spread = (-1, *[1] * (len(weights.dims) - 2))
    offsets = constant(bias.astype(np.int64).reshape(spread if is_conv else bias.shape))
    biased = add("Add", add("Cast", sums, to=TensorProto.INT64), offsets)
    ratio = constant(np.reshape(x_scale * scale / y_scale, spread))
    scaled = add("Mul", add("Cast", biased, to=TensorProto.FLOAT), ratio)
    y_zero = node.input[places[-1] + 1]
    add("QuantizeLinear", scaled, constant(np.float32(1)), y_zero, output=node.output[0])
    return True


def with_wide_biases(network: Network) -> Network:
    """Adds a bias in 64 bits where it could wrap ONNX Runtime's 32-bit sum.

    Its own quantizer gives dead channels a bias within a ten-thousandth of that limit.
    """
    editor = Editor(network)
    for node in network.nodes:
        if node.op_type not in ("QLinearConv", "QGemm") or not _add_with_wide_bias(editor, node):
            editor.nodes.append(node)
    return editor.finish()
