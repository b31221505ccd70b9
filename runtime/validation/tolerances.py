"""How far a result may be from the expected one. All of it comes from the reference's own values."""

from collections.abc import Iterable

import numpy as np
from onnx import NodeProto

from ...isa.types import Array
from ..data.metrics import is_ordinary, ordinary_largest
from .floats import is_float

# As parts of the largest ordinary value that is expected.
ISLAND = 1e-3  # all the floats between exact tensors, judged whole
APPROXIMATED = 2.0**-14  # one region by itself
ROUNDED = 2.0**-17  # one that only adds, moves and quantizes: under a step of 16 bits
_EVEN_SPAN = 64  # floats whose largest values are within this of each other lose nothing
# A mask from this size on acts as one that is just far enough out for its exponential to vanish.
_FAR_MASK, _STAND_IN = 2.0**26, 32
NARROW_FLOATS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}  # one step of each

_ONLY_ROUND = {
    "QuantizeLinear", "DequantizeLinear", "Add", "Sub", "Sum", "Relu", "Clip", "Max", "Min",
    "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Concat", "Pad", "Reshape",
    "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Split", "Identity", "Conv",
    "ConvTranspose", "Gemm", "MatMul", "QLinearConv", "QLinearMatMul", "QGemm",
}  # fmt: skip


def for_region(nodes: Iterable[NodeProto]) -> float:
    ops = {node.op_type for node in nodes}
    return ROUNDED if "QuantizeLinear" in ops and ops <= _ONLY_ROUND else APPROXIMATED


def for_island(floats: Iterable[Array]) -> float:
    """How closely an island should come out. Its floats share 32 bits, so unlike sizes cost precision."""
    sizes: list[float] = []
    for size in (abs(array) for array in floats):
        hidden = (size >= _FAR_MASK) & ~is_ordinary(size)
        sizes += filter(
            None, [float(np.nanmax(size[~hidden], initial=0)), _STAND_IN * bool(hidden.any())]
        )
    span = max(sizes, default=1) / min(sizes, default=1)
    return min(ISLAND, APPROXIMATED * max(1, span / _EVEN_SPAN))


class Bounds:
    """For each element, the least and the greatest value that would be right."""

    def __init__(self, expected: Array, rtol: float) -> None:
        self.low = self.high = expected
        self.rtol = rtol if is_float(expected) else 0.0
        self.atol = self.rtol and self.rtol * ordinary_largest(expected)
        self.masked = ~is_ordinary(expected)

    def admit(self, other: Array) -> None:
        self.low, self.high = np.fmin(self.low, other), np.fmax(self.high, other)

    def exclude(self, actual: Array) -> Array:
        """Where `actual` is wrong. Where the model gives NaN, no value is."""
        if not is_float(self.low):
            return (actual < self.low) | (actual > self.high)
        dtype = actual.dtype
        actual, low, high = (side.astype(np.float64) for side in (actual, self.low, self.high))
        # A masked place sets no tolerance for the others, and has its own.
        below, above = (
            np.where(self.masked, ISLAND * np.nan_to_num(abs(end), posinf=0), self.atol)
            for end in (low, high)
        )
        least, greatest = low - below, high + above
        if dtype.name in NARROW_FLOATS:  # the reference computes in float32, which overflows later
            with np.errstate(over="ignore"):
                least, greatest = (
                    np.where(np.isinf(narrow := end.astype(dtype).astype(np.float64)), narrow, end)
                    for end in (least, greatest)
                )
        return ~np.isnan(low) & ~((least <= actual) & (actual <= greatest))
