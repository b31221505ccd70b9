"""`mac` on 8-bit operands, a few PEs at a time, on hosts with AVX2.

The host multiplies bytes half again as fast as int16, but adds each two products in 16 bits. That is
exact while two neighbouring activations sum to less than 256, as nearly all do after a ReLU. Each tile
of PEs is tested for it, and any other is widened to int16. The sums are the same either way.
"""

from typing import Any

from llvmlite import ir

from ...isa import costs
from ...isa.table import OPCODES
from ...isa.types import PACK_DEPTH, Array, Type
from ..jit import as_int, inline, inner
from ..kernel_builds import variant
from ..records import BITS, LOW, Record
from . import tiles, words
from .core import ZEROS, Core
from .microkernel import ROW_PITCH, eight_pairs, widen_bytes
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
    prefetch,
    splat,
    store_at,
    store_first,
)
from .words import EIGHT, WORDS, any_negative

_MAC, _I8, _I16, _I32 = OPCODES["mac"], Type.i8.value, Type.i16.value, Type.i32.value
# The most channels for which this is the quicker. Hosts with 512-bit registers have a wider kernel.
_MOST_CHANNELS = {"avx2": 1 << 30, "avx512": EIGHT}.get(variant(), 0)
IS_USED = _MOST_CHANNELS > 0
_ROWS, _DEPTH, _SLAB = 5, 512, 64
_PANELS = tiles.FREE
_STEP_BYTES = 2 * EIGHT * PACK_DEPTH  # of eight channels' widened weights
_BYTES, _SHORTS = ir.VectorType(I8, 4 * EIGHT), ir.VectorType(I16, 2 * EIGHT)


def _of_shorts(builder: Any, total: Any, x: Any, weights: Any) -> Any:
    return builder.add(total, eight_pairs(builder, x, weights))


def _pair_sums(builder: Any, unsigned: Any, signed: Any) -> Any:
    """Adds neighbouring products, and saturates at 16 bits."""
    sides = (builder.bitcast(side, _BYTES) for side in (unsigned, signed))
    return call(builder, "llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *sides)


def _of_bytes(builder: Any, total: Any, x: Any, weights: Any) -> Any:
    return _of_shorts(builder, total, _pair_sums(builder, x, weights), filled(_SHORTS, 1))


_shorts_by_four, _shorts_by_eight, _bytes_by_eight, _bytes_by_sixteen = (
    tiles.tile_kernel(dot, _ROWS, EIGHT, vectors, quad)
    for dot, quad in ((_of_shorts, I64), (_of_bytes, I32))
    for vectors in (1, 2)
)


@operation(WORDS, INT, INT, INT, INT)
def _copy_bytes(builder: Any, target: Any, source: Any, flip: Any, count: Any) -> Any:
    """`count` bytes exclusive-ored with `flip`, and zeros up to 32. Gives the sums of neighbours, as int16."""
    numbers = ir.Constant(_BYTES, list(range(32)))
    flips, counts = (splat(builder, builder.trunc(each, I8), 32) for each in (flip, count))
    own = builder.xor(load_at(builder, source, _BYTES), flips)
    own = builder.select(builder.icmp_signed("<", numbers, counts), own, filled(_BYTES, 0))
    store_at(builder, target, own)
    return builder.bitcast(_pair_sums(builder, own, filled(_BYTES, 1)), WORDS.llvm)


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
        source, quad_bytes = tiles.packed(ins, core, group, channel, k0)
        for quad in range(costs.ceil_div(depth, PACK_DEPTH)):
            widen_bytes(target, source + quad * quad_bytes, flip, zero)
            target += _STEP_BYTES
        spare = -depth % PACK_DEPTH
        for end in range(target, target - _STEP_BYTES if spare else target, -2 * PACK_DEPTH):
            store_first(end - 2 * spare, _I16, words.broadcast(0), spare)


@inline
def _copy_rows(scratch: int, sources: Array, first: int, at: int, depth: int, flip: int) -> bool:
    """As unsigned bytes, with zeros up to a whole quad. Says whether the host may multiply them so."""
    sums, whole = words.broadcast(0), depth & -32
    for row in range(min(_ROWS, len(sources) - first)):
        target, source = scratch + row * ROW_PITCH, sources[first + row] + at
        coming = sources[min(first + row + _ROWS, len(sources) - 1)] + at
        for done in range(0, whole, 32):
            prefetch(coming + done)
            sums = sums | _copy_bytes(target + done, source + done, flip, 32)
        prefetch(coming + depth - 1)
        sums = sums | _copy_bytes(target + whole, source + whole, flip, depth - whole)
    return not any_negative((sums << 7) | (sums << 23), EIGHT)


@inline
def _widen_rows(scratch: int, sources: Array, at: int, depth: int, flip: int, zero: int) -> None:
    for row in range(len(sources)):
        target, source = scratch + row * ROW_PITCH, sources[row] + at
        for done in range(0, depth, 32):
            widen_bytes(target + 2 * done, source + done, flip, zero)


@inline
def _multiply(
    ins: Record, core: Core, pes: Array, sources: Array, group: int, n0: int, k0: int, depth: int
) -> int:
    flip, zero, scratch = -LOW[ins.a.type], ins.a_zero - LOW[ins.a.type], core.scratch
    a_at, dst_at, keep = ins.a.address + k0, ins.dst.address, ins.keep > 0 or k0 > 0
    end, steps, saturated = min(ins.n, n0 + _SLAB), costs.ceil_div(depth, PACK_DEPTH), 0
    may_be_bytes, has_panels = not zero and ins.b.type == _I8 and not ins.b_zero, False
    for first in range(0, len(pes), _ROWS):
        rows, channel = pes[first : first + _ROWS], n0
        targets = tiles.padded(rows, _ROWS, scratch + tiles.TARGETS)
        tiles.list_copies(scratch, len(rows), _ROWS)
        as_bytes = may_be_bytes and _copy_rows(scratch, sources, first, a_at, depth, flip)
        if not as_bytes:
            _widen_rows(scratch, sources[first : first + _ROWS], a_at, depth, flip, zero)
            if not has_panels:
                _widen_weights(ins, core, group, n0, k0, depth)
            has_panels = True
        while channel < end:
            count, at = min(2 * EIGHT if as_bytes else EIGHT, end - channel), dst_at + 4 * channel
            if as_bytes:
                weights, step = tiles.packed(ins, core, group, channel, k0)
            else:
                weights, step = (
                    scratch + _PANELS + (channel - n0) // EIGHT * steps * _STEP_BYTES,
                    _STEP_BYTES,
                )
            operands = scratch, scratch + tiles.SOURCES, 0, weights, step, 4 * EIGHT, steps
            given = operands + (
                scratch + ZEROS,
                targets,
                at,
                as_int(keep),
                as_int(count % EIGHT > 0),
            )
            if as_bytes:
                is_aside = _bytes_by_sixteen(*given) if count > EIGHT else _bytes_by_eight(*given)
            else:
                is_aside = (
                    _shorts_by_eight(*given) if count > EIGHT // 2 else _shorts_by_four(*given)
                )
            if is_aside:
                saturated += tiles.add_aside(scratch, rows, at, count, keep)
            channel += count
    return saturated


@inner
def product(ins: Record, core: Core, pes: Array, sources: Array, per_group: int) -> int:
    """`pes` are the rows that hold `dst`, and `sources` those that hold `a`."""
    chunk, saturated = tiles.pass_depth(ins.k, _DEPTH), 0
    for group in range(ins.active[0]):
        first, end = group * per_group, (group + 1) * per_group
        members, inputs = pes[first:end], sources[first:end]
        for n0 in range(0, ins.n, _SLAB):
            for k0 in range(0, ins.k, chunk):
                depth = min(chunk, ins.k - k0)
                saturated += _multiply(ins, core, members, inputs, group, n0, k0, depth)
    return saturated
