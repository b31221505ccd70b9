"""The micro-kernels of `byte_gemm`, in 256-bit registers. Each makes the sums of a few PEs.

Both take weights in the order in which the ISA packs them, with four values of k side by side:

     x                     weights
    +--------+            +----+----+----+----+ ... +
    | 4 of k |   times    | c0 | c1 | c2 | c3 |     |    as bytes: 8 channels in a register
    +--------+            +----+----+----+----+ ... +    as int16: 4, each with two partial sums
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ...isa.types import PACK_DEPTH
from .microkernel import ROW_PITCH
from .vectors import (
    I8,
    I16,
    I32,
    I64,
    INT,
    call,
    filled,
    load_at,
    operation,
    pick,
    prefetch_at,
    splat,
    store_at,
)
from .words import EIGHT, WORDS, any_sign

ROWS = 5
TILE, TILE_PITCH = ROWS * ROW_PITCH, 8 * EIGHT  # in the scratch memory, after the rows of x
REPLACE, ADD, ASIDE = range(3)  # what becomes of the sums
_BYTES, _SHORTS = ir.VectorType(I8, 4 * EIGHT), ir.VectorType(I16, 2 * EIGHT)
_ROOM = 1 << 30  # no pass adds this much, so an accumulator within it cannot overflow


def _of_shorts(builder: Any, x: Any, weights: Any) -> Any:
    sides = (builder.bitcast(side, _SHORTS) for side in (x, weights))
    return call(builder, "llvm.x86.avx2.pmadd.wd", WORDS.llvm, *sides)


def _pair_sums(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Adds neighbouring products, and saturates at 16 bits."""
    sides = (builder.bitcast(side, _BYTES) for side in (unsigned, signed))
    return call(builder, "llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *sides)


def _of_bytes(builder: Any, x: Any, weights: Any) -> Any:
    return _of_shorts(builder, _pair_sums(builder, x, weights), filled(_SHORTS, 1))


@operation(WORDS, INT, INT, INT, INT)
def copy_bytes(builder: Any, target: Any, source: Any, flip: Any, count: Any) -> Any:
    """`count` bytes exclusive-ored with `flip`, and zeros up to 32. Gives the sums of neighbours, as int16."""
    numbers = ir.Constant(_BYTES, list(range(32)))
    flips, counts = (splat(builder, builder.trunc(each, I8), 32) for each in (flip, count))
    own = builder.xor(load_at(builder, source, _BYTES), flips)
    own = builder.select(builder.icmp_signed("<", numbers, counts), own, filled(_BYTES, 0))
    store_at(builder, target, own)
    return builder.bitcast(_pair_sums(builder, own, filled(_BYTES, 1)), WORDS.llvm)


def _deliver(builder: Any, sums: list[Any], places: list[Any], fate: Any) -> Any:
    """Whether the sums reached their accumulators."""
    reached = cgutils.alloca_once_value(builder, cgutils.false_bit)

    def store(values: Any) -> None:
        for place, value in zip(places, values, strict=True):
            store_at(builder, place, value)
        builder.store(cgutils.true_bit, reached)

    with builder.if_then(builder.icmp_signed("==", fate, I64(REPLACE))):
        store(sums)
    with builder.if_then(builder.icmp_signed("==", fate, I64(ADD))):
        olds = [load_at(builder, place, WORDS.llvm) for place in places]
        flags = reduce(builder.or_, (builder.add(old, filled(WORDS.llvm, _ROOM)) for old in olds))
        with builder.if_then(builder.not_(any_sign(builder, flags))):
            # Each is read again after a store, as the registers do not hold them all.
            store(
                builder.add(load_at(builder, at, WORDS.llvm), each)
                for at, each in zip(places, sums, strict=True)
            )
    return builder.load(reached)


def _microkernel(dot: Callable[..., Any], vectors: int) -> Any:
    """`kernel(scratch, weights, step_bytes, steps, pes, offset, fate)` says if it left its sums in the tile.

    `pes` is the address of ROWS addresses, and each one's accumulators lie `offset` beyond it.
    """
    quad = I32 if dot is _of_bytes else I64

    def emit(
        builder: Any,
        scratch: Any,
        weights: Any,
        step_bytes: Any,
        steps: Any,
        pes: Any,
        offset: Any,
        fate: Any,
    ) -> Any:
        def at(base: Any, distance: int) -> Any:
            return builder.add(base, I64(distance))

        def targets() -> list[Any]:
            return [
                builder.add(load_at(builder, at(pes, 8 * row), I64), offset) for row in range(ROWS)
            ]

        for target in targets():
            prefetch_at(builder, target)
        zero = ir.Constant(WORDS.llvm, None)
        totals = [
            [cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in range(ROWS)
        ]
        with cgutils.for_range(builder, steps) as loop:
            first = builder.add(weights, builder.mul(loop.index, step_bytes))
            blocks = [load_at(builder, at(first, 32 * vector), _BYTES) for vector in range(vectors)]
            column = builder.add(scratch, builder.mul(loop.index, I64(quad.width // 8)))
            for row, own in enumerate(totals):
                x = splat(
                    builder, load_at(builder, at(column, row * ROW_PITCH), quad), 256 // quad.width
                )
                for total, block in zip(own, blocks, strict=True):
                    builder.store(builder.add(builder.load(total), dot(builder, x, block)), total)
        rows = [list(map(builder.load, own)) for own in totals]
        if dot is _of_shorts:
            halves = (
                [pick(builder, own[0], own[-1], range(n, 2 * EIGHT, 2)) for n in (0, 1)]
                for own in rows
            )
            rows = [[builder.add(*pair)] for pair in halves]
        sums, columns = [each for own in rows for each in own], range(0, 32 * len(rows[0]), 32)
        reached = _deliver(builder, sums, [at(pe, n) for pe in targets() for n in columns], fate)
        with builder.if_then(builder.not_(reached)):
            places = (TILE + row * TILE_PITCH + n for row in range(ROWS) for n in columns)
            for place, each in zip(places, sums, strict=True):
                store_at(builder, at(scratch, place), each)
        return builder.zext(builder.not_(reached), I64)

    return operation(INT, *[INT] * 7)(emit)


STEP_BYTES = 2 * EIGHT * PACK_DEPTH  # of eight channels' widened weights
shorts_by_four, shorts_by_eight = _microkernel(_of_shorts, 1), _microkernel(_of_shorts, 2)
bytes_by_eight, bytes_by_sixteen = _microkernel(_of_bytes, 1), _microkernel(_of_bytes, 2)
