"""The mesh: rows and columns of PEs, each with an LRM, MACs and an ALU. Weights are broadcast.

As in `isa.costs`, each cost works on integers, on arrays of candidates, and in Numba.
"""

import numpy as np

from ..costs import Count, Machine, ceil_div, depth_at_once, multiplier_passes
from ..table import Duty
from .kind import MOVERS, Engine, Kind


def least_mac_cycles(machine: Machine, macs: int, k: int, n: int, passes: int) -> float:
    return macs * passes / (machine.array_rows * machine.array_cols * machine.macs_per_pe)


MESH = Kind(
    name="mesh",
    engines=(
        *MOVERS,
        Engine("array", (Duty.exchange, Duty.multiply, Duty.compute, Duty.requantize)),
    ),
    capacities=("array_rows", "array_cols", "lrm_size", "l2m_size"),
    resources=(
        *("array_rows", "array_cols", "macs_per_pe", "alu_lanes", "lrm_size", "l2m_size"),
        *("weight_bus_bytes", "flow_bytes", "link_bytes", "ext_rd_bw", "ext_wr_bw"),
    ),
    lanes_key="alu_lanes",
    least_mac_cycles=least_mac_cycles,
)


def flow_cycles(machine: Machine, paid: Count, bytes_per_pe: Count) -> Count:
    edge = ceil_div(paid, machine.flow_bytes)
    return np.maximum(1, np.maximum(edge, ceil_div(bytes_per_pe, machine.lrm_port_bytes)))


def mac_pe_cycles(
    machine: Machine, k: Count, n: Count, a_bits: int, b_bits: int, block: int
) -> Count:
    steps = ceil_div(k, depth_at_once(machine, b_bits))
    cycles = ceil_div(steps * n * multiplier_passes(a_bits, b_bits, 8), machine.macs_per_pe)
    if block:  # the ALU applies each block's multiplier
        return (
            cycles + ceil_div(n * ceil_div(k, block), machine.alu_lanes) * machine.multiply_cycles
        )
    return cycles


def window_lead(taps: Count, offset: Count, step: int, stride: int) -> Count:
    """Along one axis, the hops from a PE to the nearest PE inside its window."""
    last = offset + (taps - 1) * step
    return np.maximum(0, np.maximum(offset // stride, -(last // stride)))


def shift_pe_cycles(machine: Machine, size: Count, taps: Count, reach: int, lead: Count) -> Count:
    # Each tap is passed on from the one before it, `reach` PEs away.
    return ceil_div(size, machine.link_bytes) * ((taps - 1) * reach + lead)


def combine_pe_cycles(machine: Machine, groups: Count, n: Count, element_bytes: int) -> Count:
    # The groups' PEs of one position are neighbours in a ring, and each value goes round it.
    return (groups - 1) * (
        ceil_div(n * element_bytes, machine.link_bytes) + ceil_div(n, machine.alu_lanes)
    )
