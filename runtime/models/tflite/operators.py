"""Each of TFLite's operators in ONNX's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ....compiler.graph.unsupported import require
from ....isa.costs import ceil_div
from .converter import CHANNELS_FIRST, Conversion, Converter

CONVERTERS: dict[str, Conversion] = {}
_SAME = 0  # as Padding
_END = 2**31 - 1
_BINARY = {
    "ADD": "Add", "SUB": "Sub", "MUL": "Mul", "DIV": "Div", "MAXIMUM": "Max", "MINIMUM": "Min",
    "POW": "Pow", "PRELU": "PRelu", "SQUARED_DIFFERENCE": "Sub",
}  # fmt: skip
_UNARY = {
    "LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish", "LEAKY_RELU": "LeakyRelu", "RSQRT": "Sqrt",
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), "Identity"),
    **{op.upper(): op for op in ("Tanh", "Exp", "Log", "Sqrt", "Abs", "Neg", "Elu", "Gelu", "Sin", "Cos", "Floor")},
}  # fmt: skip
_CLIPS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_REDUCTIONS = {"MEAN": "Mean", "SUM": "Sum", "REDUCE_MAX": "Max", "REDUCE_MIN": "Min"}


def _converts(*names: str) -> Callable[[Conversion], Conversion]:
    def register(function: Conversion) -> Conversion:
        CONVERTERS.update(dict.fromkeys(names, function))
        return function

    return register


def _both(c: Converter, option: str, default: int = 1) -> list[int]:
    values = [
        c.operator.option(option.format(*axis), default) for axis in (("H", "eight"), ("W", "idth"))
    ]
    require(min(values) > 0 and max(values) < 1 << 16, "its window is impossible")
    return values


def _pads(totals: Sequence[int]) -> list[int]:
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _window(c: Converter, kernel: Sequence[int]) -> dict[str, Any]:
    strides, dilations = _both(c, "Stride{0}"), _both(c, "Dilation{0}Factor")
    axes = zip(c.tensor(0).shape[1:3], kernel, strides, dilations, strict=True)
    totals = [max(0, (ceil_div(n, s) - 1) * s + (k - 1) * d + 1 - n) for n, k, s, d in axes]
    pads = _pads(totals) if c.operator.option("Padding") == _SAME else [0] * 4
    return {"kernel_shape": list(kernel), "strides": strides, "dilations": dilations, "pads": pads}


@_converts("CONV_2D", "DEPTHWISE_CONV_2D")
def convolution(c: Converter) -> None:
    is_depthwise, shape = c.operator.name != "CONV_2D", c.tensor(1).shape
    x, weights = c.real(0, True), c.weights(1, [3, 0, 1, 2] if is_depthwise else CHANNELS_FIRST)
    groups = c.tensor(0).shape[3] // (1 if is_depthwise else shape[3])
    c.give(c.node("Conv", x, weights, *c.bias(2), group=groups, **_window(c, shape[1:3])), True)


@_converts("TRANSPOSE_CONV")
def transposed_convolution(c: Converter) -> None:
    x, kernel, strides = c.real(2, True), c.tensor(1).shape[1:3], _both(c, "Stride{0}")
    sizes = c.model.tensors[c.operator.outputs[0]].shape[1:3]
    axes = zip(c.tensor(2).shape[1:3], kernel, strides, sizes, strict=True)
    surplus = [(n - 1) * s + k - size for n, k, s, size in axes]
    window = {
        "pads": _pads([max(0, n) for n in surplus]),
        "output_padding": [max(0, -n) for n in surplus],
    }
    inputs = x, c.weights(1, [3, 0, 1, 2]), *c.bias(3, data=2)
    c.give(c.node("ConvTranspose", *inputs, output="", strides=strides, **window), True)


@_converts("AVERAGE_POOL_2D", "MAX_POOL_2D")
def pool(c: Converter) -> None:
    op = "MaxPool" if c.operator.name == "MAX_POOL_2D" else "AveragePool"
    c.give(c.node(op, c.real(0, True), **_window(c, _both(c, "Filter{0}{1}"))), True)


@_converts("FULLY_CONNECTED")
def fully_connected(c: Converter) -> None:
    require(not c.operator.option("WeightsFormat"), "shuffled weights are not supported")
    (outputs, depth), x, shape = c.tensor(1).shape, c.real(0), c.tensor(0).shape
    if shape[1:] != (depth,):
        x = c.node("Reshape", x, c.constant([-1, depth]))
    y = c.node("Gemm", x, c.real(1), *c.bias(2), transB=1)
    if c.operator.option("KeepNumDims") and len(shape) != 2:
        y = c.node("Reshape", y, c.constant([-1, *shape[1:-1], outputs][-len(shape) :]))
    c.give(y)


@_converts("BATCH_MATMUL")
def batch_matmul(c: Converter) -> None:
    def side(place: int, option: str) -> str:
        *batch, rows, columns = range(len(c.tensor(place).shape))
        x = c.real(place)
        return (
            c.node("Transpose", x, perm=[*batch, columns, rows]) if c.operator.option(option) else x
        )

    c.give(c.node("MatMul", side(0, "AdjX"), side(1, "AdjY")))


def _follows_layout(c: Converter) -> bool:
    """Whether it works with channels first, as an input already has them."""
    places = range(len(c.operator.inputs))
    tensors = (c.tensor(place) for place in places)
    can = all(len(t.shape) == 4 or (t.data is not None and len(t.shape) < 4) for t in tensors)
    return can and any(map(c.is_channels_first, places))


@_converts(*_BINARY)
def binary(c: Converter) -> None:
    first = _follows_layout(c)
    y = c.node(_BINARY[c.operator.name], c.real(0, first), c.real(1, first))
    c.give(c.node("Mul", y, y) if c.operator.name == "SQUARED_DIFFERENCE" else y, first)


@_converts(*_UNARY, *_CLIPS, "SQUARE")
def unary(c: Converter) -> None:
    name, first, source = c.operator.name, _follows_layout(c), c.tensor(0)
    if name == "DEQUANTIZE" and source.data is not None:
        spread = [-1 if axis == source.axis else 1 for axis in range(source.data.ndim)]
        zero, scale = (
            (p.reshape(spread) for p in (source.zero, source.scale))
            if source.is_quantized
            else (0, 1)
        )
        c.folded[c.operator.outputs[0]] = ((source.data - zero) * scale).astype(np.float32)
        return
    settings: dict[str, Any] = (
        {"alpha": c.operator.option("Alpha", 0.0)} if name == "LEAKY_RELU" else {}
    )
    settings |= {"approximate": "tanh"} if c.operator.option("Approximate") else {}
    x = c.real(0, first)
    if name in _UNARY:
        y = c.node(_UNARY[name], x, **settings)
    else:
        y = c.clipped(x, *_CLIPS[name]) if name in _CLIPS else c.node("Mul", x, x)
    c.give(c.node("Reciprocal", y) if name == "RSQRT" else y, first)


@_converts("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
def along_rows(c: Converter) -> None:
    x, beta = c.real(0), c.operator.option("Beta", 1.0)
    op = {"SOFTMAX": "Softmax", "LOG_SOFTMAX": "LogSoftmax"}.get(c.operator.name, "LpNormalization")
    c.give(c.node(op, x if beta == 1 else c.node("Mul", x, c.constant(beta, np.float32)), axis=-1))


@_converts(*_REDUCTIONS)
def reduction(c: Converter) -> None:
    axes, keeps = (
        sorted(set(np.ravel(c.array(1) % len(c.tensor(0).shape)).tolist())),
        c.operator.option("KeepDims"),
    )
    if c.operator.name == "MEAN" and axes == [1, 2] and len(c.tensor(0).shape) == 4:
        y = c.node("GlobalAveragePool", c.real(0, True))
        c.give(y if keeps else c.node("Flatten", y), keeps)
    else:
        op = f"Reduce{_REDUCTIONS[c.operator.name]}"
        c.give(
            c.node(
                op,
                c.real(0),
                c.constant(axes, np.int64),
                keepdims=int(keeps),
                noop_with_empty_axes=1,
            )
        )


@_converts("ARG_MAX", "ARG_MIN", "CAST", "SHAPE")
def of_another_type(c: Converter) -> None:
    x, name, dtype = c.stored(0), c.operator.name, c.model.tensors[c.operator.outputs[0]].dtype
    if name.startswith("ARG"):
        x = c.node(f"Arg{name[4:].capitalize()}", x, axis=int(c.array(1).item()), keepdims=0)
    x = c.node("Shape", x) if name == "SHAPE" else x
    c.give(c.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))), is_real=False)


@_converts("CONCATENATION", "PACK")
def join(c: Converter) -> None:
    axis, packs = c.operator.option("Axis"), c.operator.name == "PACK"
    first = not packs and _follows_layout(c)
    parts = [c.real(place, first) for place in range(len(c.operator.inputs))]
    parts = [c.node("Unsqueeze", part, c.constant([axis])) for part in parts] if packs else parts
    c.give(c.node("Concat", *parts, axis=CHANNELS_FIRST.index(axis % 4) if first else axis), first)


@_converts("SPLIT", "SPLIT_V", "UNPACK")
def split(c: Converter) -> None:
    name, count = c.operator.name, len(c.operator.outputs)
    place = int(name == "SPLIT")
    axis = c.operator.option("Axis") if name == "UNPACK" else int(c.array(0 if place else 2).item())
    size = c.tensor(place).shape[axis]
    sizes = c.array(1) if name == "SPLIT_V" else np.full(count, size // count)
    ends = np.cumsum([0, *np.where(sizes < 0, size - sizes.sum() - 1, sizes)]).tolist()
    for n in range(count):
        part = c.node(
            "Slice", c.stored(place), *(c.constant([v]) for v in (ends[n], ends[n + 1], axis))
        )
        c.give(
            c.node("Squeeze", part, c.constant([axis])) if name == "UNPACK" else part,
            place=n,
            is_real=False,
        )


@_converts("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
def reshape(c: Converter) -> None:
    result = c.model.tensors[c.operator.outputs[0]]
    shape = [-1 if axis in result.open_axes[:1] else size for axis, size in enumerate(result.shape)]
    c.give(c.node("Reshape", c.stored(0), c.constant(shape, np.int64)), is_real=False)


@_converts("TRANSPOSE", "GATHER", "TILE")
def move(c: Converter) -> None:
    x, option = c.stored(0), c.operator.option
    require(
        c.tensor(0).scale.size <= 1 and not option("BatchDims"), "this form of it is not supported"
    )
    if c.operator.name == "TRANSPOSE":
        y = c.node("Transpose", x, perm=(c.array(1) % len(c.array(1))).tolist())
    elif c.operator.name == "GATHER":
        y = c.node("Gather", x, c.stored(1), axis=option("Axis"))
    else:
        y = c.node("Tile", x, c.indices(1))
    c.give(y, is_real=False)


@_converts("SLICE", "STRIDED_SLICE")
def slice_(c: Converter) -> None:
    starts, ends, option = (
        c.array(1).astype(np.int64),
        c.array(2).astype(np.int64),
        c.operator.option,
    )
    require(
        not any(map(option, ("EllipsisMask", "NewAxisMask", "Offset"))),
        "this form of it is not supported",
    )
    axes, steps = np.arange(len(starts)), c.array(3) if c.has(3) else np.ones_like(starts)
    if c.operator.name == "SLICE":
        ends = np.where(ends < 0, _END, starts + ends)
    from_first, to_last, dropped = (
        option(f"{key}Mask") >> axes & 1 > 0 for key in ("Begin", "End", "ShrinkAxis")
    )
    starts = np.where(from_first, np.where(steps > 0, 0, -1), starts)
    ends = np.where(to_last, np.where(steps > 0, _END, -_END), ends)
    ends, steps = (
        np.where(dropped, np.where(starts == -1, _END, starts + 1), ends),
        np.where(dropped, 1, steps),
    )
    y = c.node(
        "Slice", c.stored(0), *(c.constant(v, np.int64) for v in (starts, ends, axes, steps))
    )
    c.give(c.node("Squeeze", y, c.constant(axes[dropped])) if dropped.any() else y, is_real=False)


@_converts("PAD", "PADV2", "MIRROR_PAD")
def pad(c: Converter) -> None:
    first, mirrors = c.is_channels_first(0), c.operator.name == "MIRROR_PAD"
    require(not c.operator.option("Mode"), "symmetric padding is not supported")
    pads = c.constant((c.array(1)[CHANNELS_FIRST] if first else c.array(1)).T.ravel(), np.int64)
    inputs = c.real(0, first), pads, *([c.real(2)] if c.has(2) else [])
    c.give(c.node("Pad", *inputs, mode="reflect" if mirrors else "constant"), first)


@_converts("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(c: Converter) -> None:
    is_aligned, is_centred = map(c.operator.option, ("AlignCorners", "HalfPixelCenters"))
    c.give(
        c.node(
            "Resize",
            *(c.real(0, True), "", "", c.constant(c.array(1), np.int64)),
            axes=[2, 3],
            mode="linear" if "BILINEAR" in c.operator.name else "nearest",
            coordinate_transformation_mode="align_corners"
            if is_aligned
            else "half_pixel"
            if is_centred
            else "asymmetric",
            nearest_mode="round_prefer_ceil" if is_aligned or is_centred else "floor",
        ),
        True,
    )


@_converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(c: Converter) -> None:
    op = c.operator.name.title().replace("_", "")
    c.give(c.node(op, c.real(0, True), blocksize=c.operator.option("BlockSize")), True)
