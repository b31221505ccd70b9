"""`mac` on 8-bit operands, a few PEs at a time, on hosts with AVX2.

The host multiplies bytes half again as fast as int16, but adds each two products in 16 bits. That is
exact while two neighbouring activations sum to less than 256, as nearly all do after a ReLU. Each tile
of PEs is tested for it, and any other is widened to int16. The sums are the same either way.
"""

from ...isa import costs
from ...isa.table import OPCODES
from ...isa.types import PACK_CHANNELS, PACK_DEPTH, Array, Type
from ..jit import inline, inner
from ..kernel_builds import variant
from ..records import BITS, LOW, Record
from . import byte_tiles as tiles
from . import words
from .byte_tiles import ROWS, STEP_BYTES, TILE, TILE_PITCH
from .core import Core
from .microkernel import ROW_PITCH, widen_bytes
from .vectors import prefetch, store_first
from .words import EIGHT, accumulate, any_negative, load_words

_MAC, _I8, _I16, _I32 = OPCODES["mac"], Type.i8.value, Type.i16.value, Type.i32.value
# The most channels for which this is the quicker. Hosts with 512-bit registers have a wider kernel.
_MOST_CHANNELS = {"avx2": 1 << 30, "portable": 0}.get(variant(), EIGHT)
IS_USED = _MOST_CHANNELS > 0
_DEPTH, _SLAB = 512, 64
_PANELS = TILE + ROWS * TILE_PITCH


@inline
def suits(ins: Record) -> bool:
    plain = ins.opcode == _MAC and ins.dst.type == _I32 and not (ins.shift or ins.block)
    enough_rows = ins.active[1] * ins.active[2] * ins.active[3] > ROWS // 2
    bytes_only = BITS[ins.a.type] == BITS[ins.b.type] == 8
    return plain and enough_rows and bytes_only and ins.n <= _MOST_CHANNELS


@inline
def _packed(ins: Record, core: Core, group: int, channel: int, k0: int) -> tuple[int, int]:
    """The address of the weights from `channel` and `k0` on, and the bytes from one quad to the next."""
    block = channel - channel % PACK_CHANNELS
    quad_bytes = min(PACK_CHANNELS, ins.n - block) * PACK_DEPTH
    first = core.l2m + ins.b.address + costs.packed_bytes(ins.k, group * ins.n + block, 8)
    return first + k0 // PACK_DEPTH * quad_bytes + (channel - block) * PACK_DEPTH, quad_bytes


@inline
def _widen_weights(ins: Record, core: Core, group: int, n0: int, k0: int, depth: int) -> None:
    """Fills the panels: [channels/8][k/4][8][4] int16, with zeros up to a whole quad."""
    target, flip, zero = core.scratch + _PANELS, -LOW[ins.b.type], ins.b_zero - LOW[ins.b.type]
    for channel in range(n0, min(ins.n, n0 + _SLAB), EIGHT):
        source, quad_bytes = _packed(ins, core, group, channel, k0)
        for quad in range(costs.ceil_div(depth, PACK_DEPTH)):
            widen_bytes(target, source + quad * quad_bytes, flip, zero)
            target += STEP_BYTES
        spare = -depth % PACK_DEPTH
        for end in range(target, target - STEP_BYTES if spare else target, -2 * PACK_DEPTH):
            store_first(end - 2 * spare, _I16, words.broadcast(0), spare)


@inline
def _copy_rows(scratch: int, sources: Array, first: int, at: int, depth: int, flip: int) -> bool:
    """As unsigned bytes, with zeros up to a whole quad. Says whether the host may multiply them so."""
    sums, whole = words.broadcast(0), depth & -32
    for row in range(min(ROWS, len(sources) - first)):
        target, source = scratch + row * ROW_PITCH, sources[first + row] + at
        coming = sources[min(first + row + ROWS, len(sources) - 1)] + at
        for done in range(0, whole, 32):
            prefetch(coming + done)
            sums = sums | tiles.copy_bytes(target + done, source + done, flip, 32)
        prefetch(coming + depth - 1)
        sums = sums | tiles.copy_bytes(target + whole, source + whole, flip, depth - whole)
    return not any_negative((sums << 7) | (sums << 23), EIGHT)


@inline
def _widen_rows(scratch: int, sources: Array, at: int, depth: int, flip: int, zero: int) -> None:
    for row in range(len(sources)):
        target, source = scratch + row * ROW_PITCH, sources[row] + at
        for done in range(0, depth, 32):
            widen_bytes(target + 2 * done, source + done, flip, zero)


@inline
def _add_tile(scratch: int, rows: Array, at: int, count: int, keep: bool) -> int:
    saturated = 0
    for first in range(0, count, EIGHT):
        for row in range(len(rows)):
            sums = load_words(scratch + TILE + row * TILE_PITCH + 4 * first, _I32)
            saturated += accumulate(rows[row] + at + 4 * first, sums, count - first, keep)
    return saturated


@inline
def _multiply(
    ins: Record, core: Core, pes: Array, sources: Array, group: int, n0: int, k0: int, depth: int
) -> int:
    flip, zero, scratch = -LOW[ins.a.type], ins.a_zero - LOW[ins.a.type], core.scratch
    a_at, dst_at, keep = ins.a.address + k0, ins.dst.address, ins.keep > 0 or k0 > 0
    end, steps, saturated = min(ins.n, n0 + _SLAB), costs.ceil_div(depth, PACK_DEPTH), 0
    may_be_bytes, has_panels = not zero and ins.b.type == _I8 and not ins.b_zero, False
    for first in range(0, len(pes), ROWS):
        rows, channel = pes[first : first + ROWS], n0
        as_bytes = may_be_bytes and _copy_rows(scratch, sources, first, a_at, depth, flip)
        if not as_bytes:
            _widen_rows(scratch, sources[first : first + ROWS], a_at, depth, flip, zero)
            if not has_panels:
                _widen_weights(ins, core, group, n0, k0, depth)
            has_panels = True
        while channel < end:
            count, at = min(2 * EIGHT if as_bytes else EIGHT, end - channel), dst_at + 4 * channel
            is_whole = len(rows) == ROWS and not count % EIGHT
            fate = tiles.ASIDE if not is_whole else tiles.ADD if keep else tiles.REPLACE
            if as_bytes:
                weights, step = _packed(ins, core, group, channel, k0)
            else:
                weights, step = (
                    scratch + _PANELS + (channel - n0) // EIGHT * steps * STEP_BYTES,
                    STEP_BYTES,
                )
            given = scratch, weights, step, steps, rows.ctypes.data, at, fate
            if as_bytes:
                is_aside = (
                    tiles.bytes_by_sixteen(*given)
                    if count > EIGHT
                    else tiles.bytes_by_eight(*given)
                )
            else:
                is_aside = (
                    tiles.shorts_by_eight(*given)
                    if count > EIGHT // 2
                    else tiles.shorts_by_four(*given)
                )
            if is_aside:
                saturated += _add_tile(scratch, rows, at, count, keep)
            channel += count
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
                depth = min(chunk, ins.k - k0)
                saturated += _multiply(ins, core, members, inputs, group, n0, k0, depth)
    return saturated
