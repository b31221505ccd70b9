"""Threads within one inference: each takes some of an instruction's positions, and then they meet."""

import os
from typing import Any

from ...isa.table import Duty, Family
from ...isa.types import Array
from ..footprint import is_sparse, lengths
from ..jit import inline, inner
from ..records import BITS, BUS, Record
from .vectors import I32, I64, INT, VOID, call, operation

_SPINS = 2000  # before a waiting thread offers its CPU to others
_CAN_YIELD = hasattr(os, "sched_yield")


@operation(VOID, INT, INT)
def _publish(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, builder.inttoptr(address, I64.as_pointer()), "release", 8)


@operation(INT, INT)
def _observe(builder: Any, address: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(address, I64.as_pointer()), "acquire", 8)


@operation(VOID)
def _yield_cpu(builder: Any) -> None:
    if _CAN_YIELD:
        call(builder, "sched_yield", I32)


@inner
def meet(steps: Array, member: int) -> bool:
    """Waits until every thread has come as far. False if one has given up, which it says by a step below 0."""
    if steps[member, 0] < 0:
        return False
    step = steps[member, 0] + 1
    _publish(steps[member].ctypes.data, step)
    for other in range(len(steps)):
        spins = 0
        while 0 <= _observe(steps[other].ctypes.data) < step:
            spins += 1
            if spins > _SPINS:
                _yield_cpu()
        if steps[other, 0] < 0:
            return False
    return True


@inline
def part_of(count: int, member: int, members: int) -> tuple[int, int]:
    return count * member // members, count * (member + 1) // members


@inline
def is_shared_out(ins: Record) -> bool:
    """Positions may store to the same bytes, so the first thread does all that writes beyond LRM."""
    return ins.family != Family.DMA and ins.duty != Duty.store


@inner
def _lane_to_cut(ins: Record, members: int) -> int:
    """The outermost that cuts about evenly, as groups then keep their weights to themselves. Or else the longest."""
    first = 1 if ins.family == Family.COMBINE or is_sparse(ins) else 0
    longest = first
    for lane in range(first, 4):
        if ins.active[lane] % members == 0 or ins.active[lane] > 2 * members:
            return lane
        longest = lane if ins.active[lane] > ins.active[longest] else longest
    return longest


@inner
def narrow(ins: Record, member: int, members: int) -> int:
    """Leaves of an instruction only one thread's positions. Gives the first one's place in the grid."""
    lane = _lane_to_cut(ins, members)
    first, end = part_of(ins.active[lane], member, members)
    if lane == 0:  # the operands on the bus lie group by group, but for tables
        ins.active[0] = 0
        none = lengths(ins)
        ins.active[0] = first
        before = lengths(ins)
        for number, vector in enumerate((ins.dst, ins.a, ins.b, ins.c)):
            if vector.place == BUS:
                vector.address += (before[number] - none[number]) * BITS[vector.type] // 8
    ins.active[lane] = end - first
    for element in (ins.element, ins.window):
        element.at[element.axis[lane]] += first * element.step[lane]
        element.count[lane] = end - first
    for inner_lane in range(lane + 1, 4):
        first *= ins.grid[inner_lane]
    return first
