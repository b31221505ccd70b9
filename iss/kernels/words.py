"""Vectors of eight 32-bit integers: one host register, and a better fit for a PE's short rows.

They can overflow, so the kernels that use them check for that, and then turn to `lanes`.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ...isa.types import Type
from ..jit import inline
from .core import store_saturated
from .lanes import LANES, load_lanes
from .vectors import (
    I32,
    INT,
    VectorType,
    call,
    filled,
    first_lanes,
    load_widened,
    operation,
    pick,
    scaled_and_rounded,
    store_first,
)

EIGHT = 8
ROUNDING_LIMIT = 1 << 30
Words = Any
WORDS = VectorType(I32, EIGHT)
_I32 = Type.i32.value


@operation(WORDS, WORDS)
def broadcast(builder: Any, value: Any) -> Any:
    return value


@operation(WORDS, INT, INT)
def load_words(builder: Any, address: Any, element_type: Any) -> Any:
    return load_widened(builder, address, element_type, WORDS.llvm)


@operation(WORDS, WORDS, WORDS)
def scale_and_round(builder: Any, value: Any, word: Any) -> Any:
    return scaled_and_rounded(builder, value, word, float(ROUNDING_LIMIT))


def any_sign(builder: Any, flags: Any) -> Any:
    """The code is laid out for an answer of no."""
    signs = builder.icmp_signed("<", flags, filled(flags.type, 0))
    signs = builder.bitcast(signs, ir.IntType(flags.type.count))
    found = builder.icmp_signed("!=", signs, signs.type(0))
    return call(builder, "llvm.expect.i1", found.type, found, found.type(0))


@operation(types.boolean, WORDS, INT)
def any_negative(builder: Any, flags: Any, count: Any) -> Any:
    """Among the first `count`."""
    chosen = builder.sext(first_lanes(builder, count, EIGHT), WORDS.llvm)
    return any_sign(builder, builder.and_(flags, chosen))


@operation(WORDS, WORDS)
def add_halves(builder: Any, value: Any) -> Any:
    return builder.add(value, pick(builder, value, value, range(EIGHT // 2, EIGHT + EIGHT // 2)))


@operation(LANES, WORDS)
def _as_lanes(builder: Any, value: Any) -> Any:
    return builder.sext(pick(builder, value, value, range(2 * EIGHT)), LANES.llvm)


@inline
def overflow_flags(left: Words, right: Words, total: Words) -> Words:
    """Negative where `total`, their sum, has wrapped around."""
    return (left ^ total) & (right ^ total)


@inline
def accumulate(address: int, sums: Words, count: int, keep: bool) -> int:
    """Stores up to eight 32-bit sums, or with `keep` adds them. Counts those that saturate."""
    if keep:
        old = load_words(address, _I32)
        if any_negative(overflow_flags(old, sums, old + sums), count):
            exact = load_lanes(address, _I32) + _as_lanes(sums)
            return store_saturated(address, _I32, exact, min(count, EIGHT))
        sums = old + sums
    store_first(address, _I32, sums, count)
    return 0
