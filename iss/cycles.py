"""One instruction's cycles and event counts, from its operands and the costs in `isa`."""

from ..isa import costs
from ..isa.costs import Machine
from ..isa.table import Duty, Family
from . import kinds
from .footprint import box_elements, clipped_box, is_indexed, lengths
from .jit import inner
from .records import BITS, BUS, BYTES, LRM, Record

_FARTHEST = 2.0**62  # a stride that no run reaches, and that still fits a word


@inner
def _dma(ins: Record, machine: Machine, events: Record) -> int:
    writes = ins.duty == Duty.write
    external = ins.tensor if writes else ins.source
    size = int(box_elements(ins)) * BYTES[external.type]
    if not size:
        return 1
    strides, counts = ins.run_strides[: external.rank], ins.run_counts[: external.rank]
    for axis in range(external.rank):
        first, end = clipped_box(ins, axis)
        strides[axis], counts[axis] = abs(external.strides[axis]), end - first
    if is_indexed(ins):
        strides[0] = costs.SCATTERED
    run = costs.contiguous_run(BYTES[external.type], strides, counts, False)
    paid = costs.paid_bytes(size, run, machine.ext_burst_bytes)
    events.l2m_bytes += size
    if is_indexed(ins):
        index_bytes = counts[0] * BYTES[ins.index.type]
        events.read_bytes += index_bytes
        paid += costs.round_up(index_bytes, machine.ext_burst_bytes)
    if writes:
        events.write_bytes += size
    else:
        events.read_bytes += size
    return costs.dma_cycles(paid, machine.write_rate if writes else machine.read_rate)


@inner
def _paid_l2m_bytes(ins: Record, machine: Machine) -> int:
    """A lane that stands in no index is a broadcast, and is read once."""
    element, view = ins.element, ins.tensor
    size, moving = BYTES[view.type], 0
    for lane in range(len(element.count) - 1, -1, -1):
        axis = element.axis[lane]
        stride = int(min(abs(float(element.step[lane]) * view.strides[axis]), _FARTHEST))
        if stride:
            size *= element.count[lane]
            ins.run_strides[moving] = stride if element.divisor[axis] == 1 else costs.SCATTERED
            ins.run_counts[moving] = element.count[lane]
            moving += 1
    strides, counts = ins.run_strides[:moving], ins.run_counts[:moving]
    run = costs.contiguous_run(BYTES[view.type], strides, counts, False)
    return costs.paid_bytes(size, run, machine.l2m_word_bytes)


@inner
def cycles_of(ins: Record, machine: Machine, events: Record) -> int:
    """How long `ins` holds its engine. Adds what it does to `events`."""
    if ins.family == Family.SYNC:
        return 1
    if ins.family == Family.DMA:
        return _dma(ins, machine, events)
    positions = ins.active[0] * ins.active[1] * ins.active[2] * ins.active[3]
    counts = lengths(ins)
    l2m_bytes = _paid_l2m_bytes(ins, machine) if ins.tensor.rank else 0
    for number, vector in enumerate((ins.dst, ins.a, ins.b, ins.c)):
        size = costs.ceil_div(counts[number] * BITS[vector.type], 8)
        if vector.place == BUS:
            l2m_bytes += size
        elif vector.place == LRM:
            events.lrm_bytes += positions * size
    events.l2m_bytes += l2m_bytes
    return kinds.on_chip_cycles(ins, machine, l2m_bytes, counts[0], events)
