"""Predicts a cascade's cycles and L2M. For a nest, it does so for whole batches of tilings at once.

The machine's kind gives the cycles when all operands are in L2M. This adds external memory.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...isa import costs
from ...isa.costs import Count, Machine
from ...isa.resources import resources_of
from ..plan.cascade import Cascade
from ..plan.tiling import DOUBLE, STREAM_SLOTS, Level, Tiling
from .fused import Overlapped
from .operands import OnChip, largest
from .traffic import Traffic, over_link, staged_traffic, weight_traffic

# The share of nests that have weights after them. With 1, a long tail would look free.
_FOLLOWED = 0.9


class Estimate(NamedTuple):
    cycles: Count
    channel_cycles: Count  # for which it holds the external channels
    l2m_bytes: Count
    drain: Count


class Bounds(NamedTuple):
    """An estimate that still leaves open how much L2M is free beside the nest."""

    working: Count  # the cycles, if reading takes no longer
    reading: Count
    overhang: Count  # of `reading`: while the channel could bring the next nest's weights
    channel_cycles: Count
    l2m_bytes: Count
    drain: Count

    def estimate(self, room: float, machine: Machine) -> Estimate:
        """The next weights go into half of what the nest leaves free of `room` bytes."""
        free = (room - self.l2m_bytes) / 2 * 2**costs.RATE_BITS / machine.read_rate
        reading = self.reading - np.minimum(np.maximum(free, 0), self.overhang)
        return Estimate(
            np.maximum(self.working, reading), self.channel_cycles, self.l2m_bytes, self.drain
        )


def _given_ring_bytes(tiling: Tiling) -> Count:
    channel_tiles, total = tiling.trips[tiling.nest.channel] * tiling.outer, 0
    for kind, size, depth in (
        ("weights", tiling.weight_tile_bytes, tiling.k_tiles),
        ("parameters", tiling.parameter_tile_bytes, 1),
    ):
        slots = float(tiling.buffers.get(kind, 0)) or np.where(
            tiling.streamed, STREAM_SLOTS, DOUBLE
        )
        held = slots * np.where(tiling.streamed, 1, tiling.slab * depth)
        total = total + size * np.minimum(held, channel_tiles * depth)
    return total


def _l2m_bytes(tiling: Tiling, external: Collection[int], whole: bool, repeats: bool) -> Count:
    """With its constants `whole`, or else in the least rings that keep the array busy."""
    weights = tiling.all_weight_bytes
    if tiling.buffers and not whole:
        weights = _given_ring_bytes(tiling)
    elif not whole:
        weights = tiling.least_ring_bytes()
    tables = sum(table.nbytes for table in tiling.nest.tables.values())
    staging = (tiling.staging_bytes(s) * tiling.staging_copies(s, repeats) for s in external)
    return weights + tables + sum(staging) + tiling.gathered_bytes


class _Work(NamedTuple):
    """What external transfers have to overlap with, in cycles."""

    paces: Sequence[Count]  # each a least time for all of it
    first: Count  # before anything can be written
    last: Count  # after everything is read
    drain: Count


def _total(operands: Sequence[Traffic]) -> Traffic:
    read, write, lead, tail, left, turnover = zip(*operands, strict=True)
    return Traffic(sum(read), sum(write), sum(lead), sum(tail), largest(*left), largest(*turnover))


def _bounds(
    traffic: Traffic, work: _Work, writes: bool, l2m_bytes: Count, machine: Machine
) -> Bounds:
    read, write, lead, tail, _, turnover = traffic
    reading = read + work.last + tail
    if machine.ext_bus == costs.SHARED_BUS:  # but for the last, writes take their turns with reads
        reading = read + write + work.last + (machine.ext_latency_cycles if writes else 0)
    return Bounds(
        working=largest(lead + largest(*work.paces, turnover) + tail, write + (work.first + lead)),
        reading=reading,
        overhang=0,
        channel_cycles=read + write,
        l2m_bytes=l2m_bytes,
        drain=work.drain + lead + tail,
    )


def _fed_from_l2m(
    tiling: Tiling, on_chip: OnChip, level: Level, bus_cycles: Count, own: Count, machine: Machine
) -> Count:
    """The least cycles in which the matrix unit can get its staged inputs, as it holds each while it works.

    Of the `bus_cycles`, so many are their `own`.
    """
    boxes, products = tiling.visits[level], tiling.visits[Level.INNER]
    work, arrival = (
        (on_chip.cycles - on_chip.drain) / boxes,
        bus_cycles / boxes + machine.ext_latency_cycles,
    )
    # All other transfers of one turn stand between two reads of the input.
    two_buffers = (arrival + work + on_chip.k_tile - on_chip.cycles / products) / DOUBLE
    # The next read is issued only a queue's length before it is needed.
    queued = np.maximum(products, tiling.visits[Level.CHANNELS] * (len(tiling.nest.steps) - 3))
    cover = work * np.minimum(1, machine.queue_depth * boxes / queued)
    # Where the queue holds less than one box's work, no two reads are ever under way.
    late = largest(arrival / DOUBLE, (cover < work) * own / boxes) - cover
    return largest(boxes * two_buffers, boxes * work + (boxes - 1) * late)


def _port_cycles(traffic: Traffic, machine: Machine) -> Count:
    """The matrix unit stands still for all but the first and last bytes."""
    read = largest(0, traffic.read - traffic.lead)
    written = largest(0, traffic.write - traffic.tail)
    size = read / costs.cycles_per_byte(machine, machine.read_rate)
    size = size + written / costs.cycles_per_byte(machine, machine.write_rate)
    return size / resources_of(machine).l2m_port.width


def _matrix_unit_paces(
    tiling: Tiling,
    on_chip: OnChip,
    levels: Sequence[Level],
    traffic: Traffic,
    inputs: Count,
    machine: Machine,
) -> list[Count]:
    paces = []
    if levels and tiling.input_buffers > 1:
        bus = traffic.read + traffic.write * (machine.ext_bus == costs.SHARED_BUS)
        paces.append(_fed_from_l2m(tiling, on_chip, max(levels), bus, inputs, machine))
    if resources_of(machine).l2m_port.users:
        paces.append(on_chip.cycles + _port_cycles(traffic, machine))
    return paces


def _later_weights(tiling: Tiling, level: Level) -> Count:
    """The share of the weights that is read after the last inputs, which are staged at this level."""
    visits = tiling.visits
    by_slabs = (
        np.maximum(0, 1 / visits[level] - DOUBLE / visits[Level.SLAB])
        if level is Level.WHOLE
        else 0
    )
    return np.where(tiling.streamed, 1 / visits[level], by_slabs)


def nest_bounds(
    tiling: Tiling,
    on_chip: OnChip,
    external: Collection[int],
    in_block: bool,
    machine: Machine,
    pooled: Collection[int],
    known: dict[Hashable, Traffic],
) -> Bounds:
    """`external` are the steps whose tensors are in external memory, or `pooled`. In a block, weights stay whole.

    `known` keeps each operand's traffic for the next estimate of this batch on this machine.
    """
    nest, visits, operands, weights = tiling.nest, tiling.visits, [Traffic()], None
    if not in_block and (nest.weights or nest.per_channel):
        has_staged_inputs = any(step != nest.store for step in external)
        if has_staged_inputs not in known:
            known[has_staged_inputs] = weight_traffic(tiling, on_chip, has_staged_inputs, machine)
        operands = [weights := known[has_staged_inputs]]
    exposed: Count = 0  # the reads that nothing hides, as their one buffer is in use
    inputs: Count = 0
    for step in external:
        level = tiling.staging_level(step)
        if (key := (step, level, step in pooled)) not in known:
            memory = over_link(machine) if step in pooled else machine
            in_use = on_chip.k_tile if level is Level.INNER else on_chip.epilogue
            known[key] = staged_traffic(tiling, step, in_use, memory)
        operands.append(known[key])
        inputs = known[key].read if step == 0 else inputs
        if tiling.input_buffers == 1 and step < nest.reduction:
            later = visits[level] - 1
            exposed = exposed + later * (
                known[key].read / visits[level] + machine.ext_latency_cycles + on_chip.drain
            )
    traffic = _total(operands)

    # After the last read, the array still has that buffer's worth of work.
    levels = [tiling.staging_level(step) for step in external if step <= nest.reduction]
    last_input = on_chip.cycles / visits[min(levels, default=Level.INNER)]
    if levels and weights:
        last_input = last_input - _later_weights(tiling, min(levels)) * weights.read
    last_work = (
        largest(
            last_input,
            traffic.left
            if not levels or min(levels) is Level.WHOLE
            else on_chip.cycles / visits[Level.INNER],
        )
        + on_chip.drain
    )
    paces = [on_chip.cycles]
    if tiling.on_matrix_unit:
        paces += _matrix_unit_paces(tiling, on_chip, levels, traffic, inputs, machine)
    work = _Work(
        [pace + exposed for pace in paces] if tiling.input_buffers == 1 else paces,
        on_chip.cycles / visits[Level.CHANNELS],
        last_work,
        on_chip.drain,
    )
    l2m_bytes = _l2m_bytes(tiling, external, in_block, in_block)
    bounds = _bounds(traffic, work, nest.store in external, l2m_bytes, machine)
    if external or in_block:
        return bounds
    # Only the last tile counts: a last slab's work is too long to fill with the next nest's weights.
    return bounds._replace(overhang=_FOLLOWED * (last_input + on_chip.drain))


def fused_l2m_bytes(cascade: Cascade, external: Sequence[Collection[int]]) -> Count:
    pairs = zip(cascade.fused_tilings, external, strict=True)
    return sum(_l2m_bytes(*pair, True, cascade.blocks > 1) for pair in pairs)


def fused_estimate(
    cascade: Cascade, on_chip: Overlapped, external: Sequence[Collection[int]], machine: Machine
) -> Estimate:
    """For a cascade in LRM. `external` has the steps of each nest whose tensors are in external memory."""
    pairs = list(zip(cascade.fused_tilings, external, strict=True))
    staged = [(tiling, step) for tiling, steps in pairs for step in steps]
    writes = [step == tiling.nest.store for tiling, step in staged]
    constants = sum(_l2m_bytes(tiling, (), True, False) for tiling, _ in pairs)
    weights, first = constants * 2**costs.RATE_BITS / machine.read_rate, on_chip.first_block
    if all(writes):  # the constants may have been prefetched, so half of the wait is counted
        lead = max(0, weights - first) / 2
        last_work = first / len(pairs) + on_chip.cycles - first
    else:  # staged inputs queue behind them
        lead, last_work = weights, first
    operands = [Traffic(read=weights, lead=lead)]
    operands += [staged_traffic(*each, 0, machine, cascade.blocks) for each in staged]
    l2m_bytes = fused_l2m_bytes(cascade, external) if staged else constants
    traffic, paces = _total(operands), [on_chip.cycles]
    if on_chip.on_matrix_unit and resources_of(machine).l2m_port.users:
        paces.append(on_chip.on_matrix_unit + _port_cycles(traffic, machine))
    if on_chip.unissued and not all(writes):
        waiting = traffic.read - weights + cascade.blocks * machine.ext_latency_cycles
        paces.append(on_chip.unissued + waiting)
    work = _Work(paces, first, last_work, 0)
    return _bounds(traffic, work, any(writes), l2m_bytes, machine).estimate(0, machine)
