"""The mesh: rows and columns of PEs, each with an LRM, MACs and an ALU. Weights are broadcast.

As in `isa.costs`, each cost works on integers, on arrays of candidates, and in Numba.
"""

import numpy as np

from ..costs import Count, Machine, ceil_div
from ..table import Duty
from .kind import Engine, Kind

MESH = Kind(
    engines=(
        Engine("read", (Duty.read,), lambda machine: machine.ext_latency_cycles),
        Engine("write", (Duty.write,), lambda machine: machine.ext_latency_cycles),
        Engine("load", (Duty.load,), lambda machine: machine.flow_latency_cycles),
        Engine("store", (Duty.store,), lambda machine: machine.flow_latency_cycles),
        Engine("array", (Duty.exchange, Duty.multiply, Duty.compute)),
    ),
    capacities=("array_rows", "array_cols", "lrm_size", "l2m_size"),
    resources=(
        *("array_rows", "array_cols", "macs_per_pe", "lrm_size", "l2m_size"),
        *("weight_bus_bytes", "flow_bytes", "link_bytes", "ext_rd_bw", "ext_wr_bw"),
    ),
)


def flow_cycles(machine: Machine, paid: Count, bytes_per_pe: Count) -> Count:
    edge = ceil_div(paid, machine.flow_bytes)
    return np.maximum(1, np.maximum(edge, ceil_div(bytes_per_pe, machine.lrm_port_bytes)))


def array_cycles(machine: Machine, pe_cycles: Count, bus_bytes: Count) -> Count:
    busy = np.maximum(pe_cycles, ceil_div(bus_bytes, machine.weight_bus_bytes))
    return machine.array_start_cycles + np.maximum(1, busy)


def mac_pe_cycles(
    machine: Machine, k: Count, n: Count, a_bits: int, b_bits: int, block: int
) -> Count:
    # A wider product takes one 8-bit MAC for each pair of bytes.
    cycles = ceil_div(k * n * ceil_div(a_bits, 8) * ceil_div(b_bits, 8), machine.macs_per_pe)
    if block:  # the ALU applies each block's multiplier
        return cycles + n * ceil_div(k, block) * machine.multiply_cycles
    return cycles


def window_lead(taps: Count, offset: Count, step: int, stride: int) -> Count:
    """Along one axis, the hops from a PE to the nearest PE inside its window."""
    last = offset + (taps - 1) * step
    return np.maximum(0, np.maximum(offset // stride, -(last // stride)))


def shift_pe_cycles(machine: Machine, size: Count, taps: Count, reach: int, lead: Count) -> Count:
    # Each tap is passed on from the one before it, `reach` PEs away.
    return ceil_div(size, machine.link_bytes) * ((taps - 1) * reach + lead)
