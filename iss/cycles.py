"""One instruction's cycles and event counts, from its operands and `isa.costs`."""

from ..isa import costs
from ..isa.costs import Machine
from ..isa.table import OPCODES
from .footprint import box_elements, clipped_box, elements_per_pe, lengths
from .jit import inner
from .records import BITS, BUS, BYTES, LRM, Family, Record

_GATHER, _WRITE, _MAC_EACH = (OPCODES[name] for name in ("gather", "write", "mac.each"))


@inner
def _dma(ins: Record, machine: Machine, events: Record) -> int:
    external = ins.tensor if ins.opcode == _WRITE else ins.source
    run = BYTES[external.type]
    size = int(box_elements(ins)) * run
    if not size:
        return 1
    gathers = ins.opcode == _GATHER
    # Each pass adds the axis, if any, that continues the run.
    for _ in range(external.rank):
        for axis in range(1 if gathers else 0, external.rank):
            first, end = clipped_box(ins, axis)
            if abs(external.strides[axis]) == run and end - first > 1:
                run *= end - first
    paid = costs.paid_bytes(size, run, machine.ext_burst_bytes)
    events.l2m_bytes += size
    if ins.opcode == _WRITE:
        events.write_bytes += size
        return costs.dma_cycles(paid, machine.write_rate)
    if gathers:
        first, end = clipped_box(ins, 0)
        size += (end - first) * BYTES[ins.index.type]
        paid += costs.round_up((end - first) * BYTES[ins.index.type], machine.ext_burst_bytes)
    events.read_bytes += size
    return costs.dma_cycles(paid, machine.read_rate)


@inner
def _paid_l2m_bytes(ins: Record, machine: Machine) -> int:
    """A lane that stands in no index is a broadcast, and is read once."""
    element, view = ins.element, ins.tensor
    size = run = BYTES[view.type]
    for lane in range(len(element.count)):
        if element.step[lane] and view.strides[element.axis[lane]]:
            size *= element.count[lane]
    for _ in range(len(element.count)):
        for lane in range(len(element.count) - 1, -1, -1):
            axis = element.axis[lane]
            stride = abs(float(element.step[lane]) * view.strides[axis])
            if stride == run and element.divisor[axis] == 1:
                run *= element.count[lane]
    return costs.paid_bytes(size, run, machine.l2m_word_bytes)


@inner
def _shift(ins: Record, machine: Machine) -> int:
    reach, lead = 1, 0
    for axis in range(2):
        reach = max(reach, costs.ceil_div(ins.step[axis], ins.stride[axis]))
        lead += costs.window_lead(
            ins.taps[axis], ins.offset[axis], ins.step[axis], ins.stride[axis]
        )
    size = ins.n * BYTES[ins.a.type]
    return costs.shift_pe_cycles(machine, size, ins.taps[0] * ins.taps[1], reach, lead)


@inner
def cycles_of(ins: Record, machine: Machine, events: Record) -> int:
    """How long `ins` holds its engine. Adds what it does to `events`."""
    if ins.family == Family.SYNC:
        return 1
    if ins.family == Family.DMA:
        return _dma(ins, machine, events)
    pes = ins.active[0] * ins.active[1] * ins.active[2] * ins.active[3]
    counts = lengths(ins)
    l2m_bytes = _paid_l2m_bytes(ins, machine) if ins.tensor.rank else 0
    for number, vector in enumerate((ins.dst, ins.a, ins.b, ins.c)):
        size = costs.ceil_div(counts[number] * BITS[vector.type], 8)
        if vector.place == BUS:
            l2m_bytes += size
        elif vector.place == LRM:
            events.lrm_bytes += pes * size
    events.l2m_bytes += l2m_bytes
    if ins.family == Family.FLOW:
        per_pe = elements_per_pe(ins.element) * BYTES[ins.tensor.type]
        return costs.flow_cycles(machine, l2m_bytes, per_pe)
    if ins.family == Family.SHIFT:
        busy = _shift(ins, machine)
        events.link_bytes += pes * busy * machine.link_bytes
    elif ins.family == Family.PRODUCT or ins.opcode == _MAC_EACH:
        a_bits, b_bits = BITS[ins.a.type], BITS[ins.b.type]
        busy = costs.mac_pe_cycles(machine, ins.k * ins.n, a_bits, b_bits)
        events.macs += pes * ins.k * ins.n * BYTES[ins.a.type] * BYTES[ins.b.type]
        if ins.block:
            busy += ins.n * costs.ceil_div(ins.k, ins.block) * machine.multiply_cycles
    else:
        elements = ins.n * (ins.k if ins.family == Family.REDUCE else 1)
        work = ins.work
        busy = elements * costs.alu_cycles(machine, work[0], work[1], work[2], work[3])
        events.alu_ops += pes * (busy - elements * work[1] * machine.multiply_cycles)
        events.multiplies += pes * elements * work[1]
    return costs.array_cycles(machine, busy, l2m_bytes)
