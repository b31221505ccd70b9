"""Along k: the `reduce` instructions, and `mac.each`."""

from ...isa.table import OPCODES
from ...isa.types import Array, Type
from ..jit import inline, inner
from ..records import BITS, BYTES, HIGH, LOW, Record
from . import lanes, words
from .core import PES_AT_A_TIME, Core, store_saturated
from .lanes import WIDTH, Lanes, load_lanes, times32
from .vectors import greater, if_less, lesser, store_first
from .words import EIGHT, accumulate, load_words

_MAC_EACH, _SUM, _SQUARE, _LARGEST, _LEAST = (
    OPCODES[name]
    for name in ("mac.each", "reduce.sum", "reduce.square", "reduce.max", "reduce.min")
)
_U8, _I8, _I32 = Type.u8.value, Type.i8.value, Type.i32.value
_LONGEST_SUM = 128  # of 24-bit terms, that 32 bits are sure to hold


@inline
def _combine(opcode: int, total: Lanes, value: Lanes) -> Lanes:
    if opcode == _LARGEST:
        return greater(total, value)
    return lesser(total, value) if opcode == _LEAST else total + value


@inline
def _term(opcode: int, address: int, element_type: int, shift: int) -> Lanes:
    value = load_lanes(address, element_type)
    return times32(value, value) >> shift if opcode == _SQUARE else value


@inner
def _wide_reduction(ins: Record, core: Core, pes: Array, sources: Array, per_group: int) -> int:
    opcode, k, n, shift, saturated = ins.opcode, ins.k, ins.n, ins.shift, 0
    a_type, b_type, dst_type = ins.a.type, ins.b.type, ins.dst.type
    a_zero, b_zero = ins.a_zero, ins.b_zero
    neutral = lanes.broadcast(
        -(1 << 62) if opcode == _LARGEST else 1 << 62 if opcode == _LEAST else 0
    )
    a_row, b_row = n * BYTES[a_type], n * BYTES[b_type]
    for member in range(ins.active[0] * per_group):
        source, target = sources[member] + ins.a.address, pes[member] + ins.dst.address
        weights = core.l2m + ins.b.address + member // per_group * k * b_row
        for first in range(0, n, WIDTH):
            total, a = neutral, source + first * BYTES[a_type]
            b = weights + first * BYTES[b_type]
            if opcode == _MAC_EACH:
                for row in range(k):
                    left = load_lanes(a + row * a_row, a_type) - a_zero
                    right = load_lanes(b + row * b_row, b_type) - b_zero
                    total = total + (times32(left, right) >> shift)
            elif n > 1 or k < WIDTH:
                for row in range(k):
                    total = _combine(opcode, total, _term(opcode, a + row * a_row, a_type, shift))
            else:
                # One long row: reduce it 16 abreast, then reduce the lanes.
                partial = neutral
                for row in range(0, k, WIDTH):
                    value = _term(opcode, a + row * a_row, a_type, shift)
                    partial = _combine(
                        opcode, partial, if_less(lanes.lane_numbers(), k - row, value, neutral)
                    )
                for index in range(WIDTH):
                    total = _combine(opcode, total, lanes.broadcast(lanes.lane(partial, index)))
            address = target + first * BYTES[dst_type]
            if ins.keep > 0:
                total = _combine(opcode, total, load_lanes(address, dst_type))
            saturated += store_saturated(address, dst_type, total, n - first)
    return saturated


@inline
def _weighted_sums(
    ins: Record, core: Core, pes: Array, sources: Array, group: int, a_type: int
) -> int:
    """`mac.each` in words, and `reduce.sum` as the same with weights of 1."""
    k, n, keep, saturated, scratch = ins.k, ins.n, ins.keep > 0, 0, core.scratch
    a_row, b_row = n * BYTES[a_type], n * BYTES[ins.b.type]
    for first in range(0, n, EIGHT):
        start, b_at = (
            words.broadcast(0),
            ins.b.address + group * k * b_row + first * BYTES[ins.b.type],
        )
        for row in range(k):
            weight = words.broadcast(1)
            if ins.opcode == _MAC_EACH:
                weight = load_words(core.l2m + b_at + row * b_row, ins.b.type) - ins.b_zero
            store_first(scratch + 4 * EIGHT * row, _I32, weight, EIGHT)
            start = start - weight * ins.a_zero
        a_at, dst_at = ins.a.address + first * BYTES[a_type], ins.dst.address + 4 * first
        for member in range(len(pes)):
            pe, total, source, row = pes[member], start, sources[member] + a_at, 0
            while row + 3 <= k:  # most windows are 3x3
                for tap in range(3):
                    weight = load_words(scratch + 4 * EIGHT * (row + tap), _I32)
                    total = total + load_words(source + tap * a_row, a_type) * weight
                row, source = row + 3, source + 3 * a_row
            while row < k:
                weight = load_words(scratch + 4 * EIGHT * row, _I32)
                total, row, source = (
                    total + load_words(source, a_type) * weight,
                    row + 1,
                    source + a_row,
                )
            saturated += accumulate(pe + dst_at, total, n - first, keep)
    return saturated


@inline
def _four_channel_sums(ins: Record, core: Core, pes: Array, sources: Array, group: int) -> int:
    """`mac.each` on four channels of u8, whose rows go two to a vector."""
    pairs, keep, saturated, scratch = (ins.k + 1) // 2, ins.keep > 0, 0, core.scratch
    start, b_row = words.broadcast(0), 4 * BYTES[ins.b.type]
    for pair in range(pairs):
        weight = load_words(
            core.l2m + ins.b.address + (group * ins.k + 2 * pair) * b_row, ins.b.type
        )
        store_first(scratch + 4 * EIGHT * pair, _I32, weight - ins.b_zero, EIGHT)
    store_first(scratch + 16 * ins.k, _I32, start, EIGHT)
    for pair in range(pairs):
        start = start - load_words(scratch + 4 * EIGHT * pair, _I32) * ins.a_zero
    a_at, dst_at = ins.a.address, ins.dst.address
    for member in range(len(pes)):
        pe, source, total = pes[member], sources[member] + a_at, start
        for pair in range(pairs):
            weight = load_words(scratch + 4 * EIGHT * pair, _I32)
            total = total + load_words(source + EIGHT * pair, _U8) * weight
        saturated += accumulate(pe + dst_at, words.add_halves(total), 4, keep)
    return saturated


@inline
def _extremes(ins: Record, pes: Array, a_type: int) -> None:
    opcode, k, n, keep, dst_type = ins.opcode, ins.k, ins.n, ins.keep > 0, ins.dst.type
    low, high, a_row = LOW[dst_type], HIGH[dst_type], n * BYTES[a_type]
    for first in range(0, n, EIGHT):
        a_at, dst_at = (
            ins.a.address + first * BYTES[a_type],
            ins.dst.address + first * BYTES[dst_type],
        )
        for pe in pes:
            total = load_words(pe + a_at, a_type)
            for row in range(1, k):
                total = _combine(opcode, total, load_words(pe + a_at + row * a_row, a_type))
            if keep:
                total = _combine(opcode, total, load_words(pe + dst_at, dst_type))
            store_first(pe + dst_at, dst_type, lesser(greater(total, low), high), n - first)


@inner
def reduce(ins: Record, core: Core, pes: Array, sources: Array, per_group: int) -> int:
    """Runs a reduce or mac.each, and counts the 32-bit results that saturated."""
    opcode, a_type, saturated = ins.opcode, ins.a.type, 0
    term_bits = BITS[a_type] + (BITS[ins.b.type] if opcode == _MAC_EACH else 0)
    small = term_bits <= 24 and ins.k <= _LONGEST_SUM and ins.dst.type == _I32 and not ins.shift
    sums = small and opcode in (_MAC_EACH, _SUM)
    compares = opcode in (_LARGEST, _LEAST) and BITS[ins.dst.type] <= 32
    if not sums and not (compares and (ins.n > 1 or ins.k < WIDTH)):
        return _wide_reduction(ins, core, pes, sources, per_group)
    for group in range(ins.active[0]):
        end = (group + 1) * per_group
        batch = PES_AT_A_TIME if ins.n > EIGHT else per_group
        for first in range(group * per_group, end, batch):
            last = min(first + batch, end)
            some, inputs = pes[first:last], sources[first:last]
            # A constant type gives the usual cases loops of their own.
            if compares:
                _extremes(ins, some, _U8) if a_type == _U8 else _extremes(ins, some, a_type)
            elif a_type == _U8 and ins.n == 4 and opcode == _MAC_EACH:
                saturated += _four_channel_sums(ins, core, some, inputs, group)
            elif a_type == _U8:
                saturated += _weighted_sums(ins, core, some, inputs, group, _U8)
            elif a_type == _I8:
                saturated += _weighted_sums(ins, core, some, inputs, group, _I8)
            else:
                saturated += _weighted_sums(ins, core, some, inputs, group, a_type)
    return saturated
