"""The mesh in the ISS: what fits its array, what each instruction costs there, and what bounds a region."""

from collections.abc import Mapping

from ...isa import costs
from ...isa.costs import Machine
from ...isa.kinds import mesh
from ...isa.table import Duty, Family
from ..jit import inner, register_costs
from ..records import BITS, BYTES, Fault, Record

register_costs(mesh)
_BOUND_OF_CLASS = {"mac": "macs", "compute": "alu", "data_array": "links"}
_BUS_BOUND_SHARE = 0.9  # of the products' cycles; the rest is their start-up


@inner
def _grid_fits(shape: Record, active: Record, machine: Machine) -> bool:
    pes = 1.0
    for axis in range(4):
        if not 1 <= active[axis] <= shape[axis]:
            return False
        pes *= shape[axis]
    return pes <= machine.array_rows * machine.array_cols


@inner
def misfit(ins: Record, machine: Machine) -> Fault:
    if not _grid_fits(ins.grid, ins.active, machine):
        return Fault.GRID
    if ins.family != Family.SHIFT:
        return Fault.NONE
    if not _grid_fits(ins.from_grid, ins.from_active, machine):
        return Fault.GRID
    for axis in range(4):
        if ins.grid[axis] != ins.from_grid[axis]:
            return Fault.GROUPS
    # Links join neighbours, so each group must be a rectangle of the array.
    rectangles = (machine.array_rows // ins.grid[2]) * (machine.array_cols // ins.grid[3])
    return Fault.GROUPS if ins.grid[0] * ins.grid[1] > rectangles else Fault.NONE


@inner
def _shift_cycles(ins: Record, machine: Machine) -> int:
    reach, lead = 1, 0
    for axis in range(2):
        reach = max(reach, costs.ceil_div(ins.step[axis], ins.stride[axis]))
        lead += mesh.window_lead(ins.taps[axis], ins.offset[axis], ins.step[axis], ins.stride[axis])
    size = ins.n * BYTES[ins.a.type]
    return mesh.shift_pe_cycles(machine, size, ins.taps[0] * ins.taps[1], reach, lead)


@inner
def on_chip_cycles(
    ins: Record, machine: Machine, l2m_bytes: int, elements: int, events: Record
) -> int:
    if ins.family == Family.FLOW:
        return mesh.flow_cycles(machine, l2m_bytes, elements * BYTES[ins.tensor.type])
    pes = ins.active[0] * ins.active[1] * ins.active[2] * ins.active[3]
    if ins.duty == Duty.exchange:
        busy = _shift_cycles(ins, machine)
        events.link_bytes += pes * busy * machine.link_bytes
    elif ins.duty == Duty.multiply:
        a_bits, b_bits = BITS[ins.a.type], BITS[ins.b.type]
        busy = mesh.mac_pe_cycles(machine, ins.k, ins.n, a_bits, b_bits, ins.block)
        events.macs += pes * ins.k * ins.n * BYTES[ins.a.type] * BYTES[ins.b.type]
    else:
        operations, work = elements * (ins.k if ins.family == Family.REDUCE else 1), ins.work
        busy = operations * costs.alu_cycles(machine, work[0], work[1], work[2], work[3])
        events.alu_ops += pes * (busy - operations * work[1] * machine.multiply_cycles)
        events.multiplies += pes * operations * work[1]
    return mesh.array_cycles(machine, busy, l2m_bytes)


def on_chip_bound(
    machine: Machine, classes: Mapping[str, int], busy: Mapping[str, int], weight_bytes: float
) -> str:
    """What limits a region that does not wait for external memory.

    `classes` and `busy` are its cycles by class and by engine, and `weight_bytes` what its products read.
    """
    if max(busy["load"], busy["store"]) >= busy["array"]:
        return "flow"
    bound = _BOUND_OF_CLASS[max(_BOUND_OF_CLASS, key=classes.__getitem__)]
    bus_cycles = weight_bytes / machine.weight_bus_bytes / machine.cores
    is_bus_bound = bound == "macs" and bus_cycles > _BUS_BOUND_SHARE * classes["mac"]
    return "weight_bus" if is_bus_bound else bound
