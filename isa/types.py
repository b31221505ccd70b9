"""Element types, and the 32-bit word in which `requant` takes its scale."""

from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Type(IntEnum):
    u8 = 0
    i8 = 1
    u16 = 2
    i16 = 3
    i32 = 4
    i64 = 5  # accumulators of wide products
    i4 = 6  # this and those after it are for packed weights only
    s8 = 7  # 2:4 sparse i8: each four weights are two values, and two bits for the place of each
    s4 = 8  # the same of i4

    @property
    def is_packed(self) -> bool:
        return self >= Type.i4

    @cached_property
    def bits(self) -> int:
        return TYPE_BITS[self]

    @cached_property
    def bytes(self) -> int:
        return max(1, TYPE_BITS[self] // 8)

    @property
    def low(self) -> int:
        return TYPE_LOW[self]

    @property
    def high(self) -> int:
        return TYPE_HIGH[self]

    @property
    def numpy(self) -> np.dtype[Any]:
        return np.dtype(("u1", "i1", "u2", "i2", "i4", "i8", "i1", "i1", "i1")[self])

    @staticmethod
    def holding(low: float, high: float) -> "Type":
        """The narrowest whole-byte type for a range."""
        fitting = (t for t in Type if not t.is_packed and t.low <= low and high <= t.high)
        return next(fitting, Type.i64)


TYPE_BITS = (8, 8, 16, 16, 32, 64, 4, 5, 3)
TYPE_LOW = (0, -128, 0, -32768, -(2**31), -(2**63), -8, -128, -8)
TYPE_HIGH = (255, 127, 65535, 32767, 2**31 - 1, 2**63 - 1, 7, 127, 7)
SPARSE = {Type.i8: Type.s8, Type.i4: Type.s4}

SCALE_EXPONENT_BIAS = 100
PACK_CHANNELS, PACK_DEPTH = 16, 4


def scale_word(scale: Array | float) -> Array:
    """`mantissa | exponent << 24`, worth `mantissa * 2**(exponent - 100)`: exact for a float32."""
    fraction, exponent = np.frexp(np.asarray(scale, np.float64))
    mantissa = np.rint(fraction * 2**24).astype(np.int64)
    carried = mantissa >> 24
    field = exponent + carried - 24 + SCALE_EXPONENT_BIAS
    # Outside the field's range, every 32-bit product rounds to 0 or saturates anyway.
    return np.asarray(mantissa >> carried | np.clip(field, 0, 127) << 24, np.int32)


def pack_weights(weights: Array, element: Type) -> Array:
    """[..., n, k] as bytes in the order [n/16][k/4][16][4]. The last block may be narrower."""
    *outer, channels, depth = weights.shape
    padding = [(0, 0)] * (weights.ndim - 1) + [(0, -depth % PACK_DEPTH)]
    quads = (
        np.pad(weights.astype(element.numpy, copy=False), padding) if padding[-1][1] else weights
    )
    quads = quads.astype(element.numpy, copy=False).reshape(*outer, channels, -1, PACK_DEPTH)
    blocks = [
        np.swapaxes(quads[..., first : first + PACK_CHANNELS, :, :], -3, -2).reshape(*outer, -1)
        for first in range(0, channels, PACK_CHANNELS)
    ]
    packed = np.ascontiguousarray(np.concatenate(blocks, axis=-1)).view(np.uint8)
    return packed[..., ::2] & 15 | packed[..., 1::2] << 4 if element is Type.i4 else packed


def pack_sparse(packed: Array, element: Type, zero: int) -> Array:
    """Rows of quads from `pack_weights`, in i8, as nibbles: each quad's two places, and then its two values."""
    quads = packed.view(np.int8).reshape(len(packed), -1, PACK_DEPTH)
    used = sum((quads[..., place] != zero).view(np.uint8) << place for place in range(PACK_DEPTH))
    first_two = [sorted(range(PACK_DEPTH), key=lambda p: ~mask >> p & 1)[:2] for mask in range(16)]
    places = np.array(first_two, np.uint8)[used]
    values = np.take_along_axis(quads, places, 2).view(np.uint8)
    shifts = (0, 4) if element is Type.s8 else (0,)
    parts = [values[..., which] >> shift & 15 for which in range(2) for shift in shifts]
    nibbles = np.stack([places[..., 0] | places[..., 1] << 2, *parts], 2).reshape(len(packed), -1)
    nibbles = np.pad(nibbles, [(0, 0), (0, nibbles.shape[1] % 2)])
    return nibbles[:, ::2] | nibbles[:, 1::2] << 4
