"""Remembers which bytes of LRM are the same in all groups, so that only the first group's are moved and read.

A load that broadcasts makes such bytes, and so does a shift of them. On one thread, the other groups
are *owed* their copies until something needs them. Most are overwritten first.
"""

from ....isa.table import Duty, Family
from ....isa.types import Array
from ...loading.footprint import lengths
from ...native.jit import inline, inner
from ...records import BYTES, LRM, Record
from ..core import Core
from ..moves import copy_to_groups

# An entry is a range of addresses, the first PE, the grid, its active part, and the PEs' pitch if it is owed.
_FIRST, _END, _PE, _GRID, _ACTIVE, _OWED = 0, 1, 2, 3, 7, 11


@inline
def _span(vector: Record, elements: int) -> tuple[int, int]:
    in_lrm = vector.place == LRM and elements > 0
    return (vector.address, vector.address + elements * BYTES[vector.type]) if in_lrm else (0, 0)


@inline
def _overlaps(entry: Array, span: tuple[int, int]) -> bool:
    return bool(entry[_FIRST] < span[1] and span[0] < entry[_END])


@inner
def _pay(entry: Array) -> None:
    pitch, entry[_OWED] = entry[_OWED], 0
    if pitch:
        first, size = entry[_PE] + entry[_FIRST], entry[_END] - entry[_FIRST]
        copy_to_groups(first, size, entry[_GRID:_ACTIVE], entry[_ACTIVE:_OWED], pitch)


@inner
def settle(entries: Array) -> None:
    """Pays what is owed, and forgets all, as the caller may read and change LRM."""
    for entry in entries:
        _pay(entry)
        entry[_FIRST] = entry[_END] = 0


@inline
def _is_on(entry: Array, ins: Record, lrm: int) -> bool:
    same = entry[_PE] == lrm
    for axis in range(4):
        same &= entry[_GRID + axis] == ins.grid[axis]
    return bool(same)


@inline
def _holds_a(entry: Array, ins: Record, lrm: int, a: tuple[int, int]) -> bool:
    holds = _is_on(entry, ins, lrm) and entry[_FIRST] <= a[0] < a[1] <= entry[_END]
    if ins.family == Family.SHIFT:
        holds &= ins.from_active[0] >= ins.active[0]
    for axis in range(4):
        reads_others = ins.family == Family.SHIFT and axis > 0
        holds &= entry[_ACTIVE + axis] >= (ins.from_active if reads_others else ins.active)[axis]
    return bool(holds)


@inner
def prepare(ins: Record, lrm: int, entries: Array) -> bool:
    """Pays what `ins` needs, and forgets what it writes. Says if it is a product or shift whose groups share `a`.

    It forgets whichever PEs are written, as another thread may be the one that writes them.
    """
    counts, is_alike = lengths(ins), False
    dst, a = _span(ins.dst, counts[0]), _span(ins.a, counts[1])
    b, c = _span(ins.b, counts[2]), _span(ins.c, counts[3])
    for entry in entries:
        if _overlaps(entry, dst):
            is_dead = (ins.duty == Duty.load or ins.family == Family.SHIFT) and not _overlaps(
                entry, a
            )
            is_dead &= _is_on(entry, ins, lrm) and dst[0] <= entry[_FIRST] and entry[_END] <= dst[1]
            for axis in range(4):
                is_dead &= ins.active[axis] >= entry[_ACTIVE + axis]
            if not is_dead:
                _pay(entry)
            entry[_FIRST] = entry[_END] = entry[_OWED] = 0
        elif ins.family in (Family.PRODUCT, Family.SHIFT) and _holds_a(entry, ins, lrm, a):
            is_alike = True
        elif _overlaps(entry, a) or _overlaps(entry, b) or _overlaps(entry, c):
            _pay(entry)
    return is_alike


@inline
def is_broadcast(ins: Record) -> bool:
    is_load = ins.family == Family.FLOW and ins.duty == Duty.load
    return bool(is_load and not ins.element.step[0] and ins.active[0] > 1)


@inner
def note(ins: Record, core: Core, entries: Array, is_owed: bool) -> None:
    """That `ins` gives all groups the same. It takes a free entry, or else that of the oldest."""
    last = 0
    while last < len(entries) - 1 and entries[last, _END]:
        last += 1
    _pay(entries[last])
    for older in range(last, 0, -1):
        for word in range(entries.shape[1]):
            entries[older, word] = entries[older - 1, word]
    entry = entries[0]
    entry[_FIRST], entry[_END] = _span(ins.dst, lengths(ins)[0])
    entry[_PE], entry[_OWED] = core.lrm, core.lrm_pitch * is_owed
    for axis in range(4):
        entry[_GRID + axis], entry[_ACTIVE + axis] = ins.grid[axis], ins.active[axis]
