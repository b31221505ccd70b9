"""`mac` on 8-bit operands, eight or four channels at a time, in 256-bit registers.

     x, as int16           weights, as int16: 4 channels x 4 values of k in a register
    +----------+          +----+----+----+----+  +----+----+----+----+
    | 4 of k   |  times   | c0 | c1 | c2 | c3 |  | c4 | c5 | c6 | c7 |   6 PEs at a time
    +----------+          +----+----+----+----+  +----+----+----+----+

A channel thus has two partial sums, which are added at the end. This is the order in which the ISA
packs weights, so they only need widening.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from ...isa import costs
from ...isa.table import OPCODES
from ...isa.types import PACK_CHANNELS, PACK_DEPTH, Array, Type
from ..jit import inline, inner, variant
from ..records import BITS, LOW, Record
from . import words
from .core import Core
from .microkernel import ROW_PITCH, widen_bytes
from .vectors import (
    I16,
    I64,
    INT,
    VOID,
    call,
    load_at,
    operation,
    pick,
    splat,
    store_at,
    store_first,
)
from .words import EIGHT, WORDS, accumulate, load_words

_MAC, _I16, _I32 = OPCODES["mac"], Type.i16.value, Type.i32.value
# The most channels for which this is the quicker. Hosts with 512-bit registers have a wider kernel.
_MOST_CHANNELS = {"avx2": 1 << 30, "portable": 0}.get(variant(), EIGHT)
_ROWS, _DEPTH, _SLAB = 6, 512, 64
_STEP_BYTES = 2 * EIGHT * PACK_DEPTH
_TILE = _ROWS * ROW_PITCH
_PANELS = _TILE + _ROWS * 4 * EIGHT


def _microkernel(vectors: int) -> Any:
    """`kernel(scratch, weights, steps)` fills the tile, [rows][8] int32, from the packed rows."""
    shorts = ir.VectorType(I16, 2 * EIGHT)

    def emit(builder: Any, scratch: Any, weights: Any, steps: Any) -> None:
        def at(base: Any, offset: int) -> Any:
            return builder.add(base, I64(offset))

        zero = ir.Constant(WORDS.llvm, None)
        totals = [
            [cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in range(_ROWS)
        ]
        with cgutils.for_range(builder, steps) as loop:
            first = builder.add(weights, builder.mul(loop.index, I64(_STEP_BYTES)))
            blocks = [load_at(builder, at(first, 32 * vector), shorts) for vector in range(vectors)]
            column = builder.add(scratch, builder.mul(loop.index, I64(2 * PACK_DEPTH)))
            for row, sums in enumerate(totals):
                quad = load_at(builder, at(column, row * ROW_PITCH), I64)
                spread = builder.bitcast(splat(builder, quad, 4), shorts)
                for total, block in zip(sums, blocks, strict=True):
                    pairs = call(builder, "llvm.x86.avx2.pmadd.wd", WORDS.llvm, spread, block)
                    builder.store(builder.add(builder.load(total), pairs), total)
        for row, sums in enumerate(totals):
            left, right = builder.load(sums[0]), builder.load(sums[-1])
            even, odd = (pick(builder, left, right, range(n, 2 * EIGHT, 2)) for n in (0, 1))
            store_at(builder, at(scratch, _TILE + row * 4 * EIGHT), builder.add(even, odd))

    return operation(VOID, INT, INT, INT)(emit if _MOST_CHANNELS else lambda *_: None)


_four_channels, _eight_channels = _microkernel(1), _microkernel(2)


@inline
def suits(ins: Record) -> bool:
    plain = ins.opcode == _MAC and ins.dst.type == _I32 and not (ins.shift or ins.block)
    enough_rows = ins.active[1] * ins.active[2] * ins.active[3] > _ROWS // 2
    bytes_only = BITS[ins.a.type] == BITS[ins.b.type] == 8
    return plain and enough_rows and bytes_only and ins.n <= _MOST_CHANNELS


@inline
def _widen_weights(ins: Record, core: Core, group: int, n0: int, k0: int, depth: int) -> None:
    """Fills the panels: [channels/8][k/4][8][4] int16, with zeros up to a whole quad."""
    target, flip, zero = core.scratch + _PANELS, -LOW[ins.b.type], ins.b_zero - LOW[ins.b.type]
    for channel in range(n0, min(ins.n, n0 + _SLAB), EIGHT):
        block = channel - channel % PACK_CHANNELS
        quad_bytes = min(PACK_CHANNELS, ins.n - block) * PACK_DEPTH
        source = core.l2m + ins.b.address + costs.packed_bytes(ins.k, group * ins.n + block, 8)
        source += k0 // PACK_DEPTH * quad_bytes + (channel - block) * PACK_DEPTH
        for quad in range(costs.ceil_div(depth, PACK_DEPTH)):
            widen_bytes(target, source + quad * quad_bytes, flip, zero)
            target += _STEP_BYTES
        spare = -depth % PACK_DEPTH
        for end in range(target, target - _STEP_BYTES if spare else target, -2 * PACK_DEPTH):
            store_first(end - 2 * spare, _I16, words.broadcast(0), spare)


@inline
def _multiply(
    ins: Record, scratch: int, pes: Array, sources: Array, n0: int, k0: int, depth: int
) -> int:
    flip, zero = -LOW[ins.a.type], ins.a_zero - LOW[ins.a.type]
    a_at, dst_at, keep = ins.a.address + k0, ins.dst.address, ins.keep > 0 or k0 > 0
    end, steps, saturated = min(ins.n, n0 + _SLAB), costs.ceil_div(depth, PACK_DEPTH), 0
    for first in range(0, len(pes), _ROWS):
        rows = pes[first : first + _ROWS]
        for row in range(len(rows)):
            target, source, done = scratch + row * ROW_PITCH, sources[first + row] + a_at, 0
            while done < depth:
                widen_bytes(target + 2 * done, source + done, flip, zero)
                done += 32
        weights, channel = scratch + _PANELS, n0
        while channel < end:
            if end - channel > EIGHT // 2:
                _eight_channels(scratch, weights, steps)
            else:
                _four_channels(scratch, weights, steps)
            for row in range(len(rows)):
                sums = load_words(scratch + _TILE + row * 4 * EIGHT, _I32)
                saturated += accumulate(rows[row] + dst_at + 4 * channel, sums, end - channel, keep)
            weights, channel = weights + steps * _STEP_BYTES, channel + EIGHT
    return saturated


@inner
def product(ins: Record, core: Core, pes: Array, sources: Array, per_group: int) -> int:
    """`pes` are the rows that hold `dst`, and `sources` those that hold `a`."""
    saturated = 0
    chunk = costs.round_up(costs.ceil_div(ins.k, costs.ceil_div(ins.k, _DEPTH)), PACK_DEPTH)
    for group in range(ins.active[0]):
        first, end = group * per_group, (group + 1) * per_group
        members, inputs = pes[first:end], sources[first:end]
        for n0 in range(0, ins.n, _SLAB):
            for k0 in range(0, ins.k, chunk):
                _widen_weights(ins, core, group, n0, k0, min(chunk, ins.k - k0))
                saturated += _multiply(
                    ins, core.scratch, members, inputs, n0, k0, min(chunk, ins.k - k0)
                )
    return saturated
