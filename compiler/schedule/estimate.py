"""Predicts a tiling's cycles and L2M from `isa.costs`, for whole batches of candidates at once."""

from collections.abc import Collection, Iterable
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from ...isa import costs
from ...isa.costs import Count, Machine
from ...isa.table import TABLE
from ..lower.nests import PerChannel
from ..lower.terms import Role
from .tiling import STREAM_SLOTS, Level, Tiling, link_axes


def _largest(*counts: Count) -> Count:
    return reduce(np.maximum, counts)


def _paid(element_bytes: int, lanes: Iterable[tuple[int, Count]], unit_bytes: int) -> Count:
    """The bytes charged for a box whose lanes are (stride in elements, count)."""
    run: Count = 1
    size = run
    for stride, count in sorted(lanes, key=lambda lane: lane[0]):
        size = size * count
        joins = run == stride
        if np.any(joins):
            run = np.where(joins, run * count, run)
    return costs.paid_bytes(size * element_bytes, run * element_bytes, unit_bytes)


def _tile_bytes(tiling: Tiling, step: int, machine: Machine) -> Count:
    """What one load, store or mac.view moves through L2M's port."""
    access = tiling.nest.accesses[step]
    links = (
        {
            link.axis: (link, span)
            for link, span in zip(link_axes(tiling.nest) or (), tiling.spans, strict=False)
        }
        if step == 0
        else {}
    )
    lanes = []
    for axis, (index, stride) in enumerate(zip(access.index, access.view.strides, strict=True)):
        if axis in links:
            lanes.append((abs(stride), links[axis][0].stride * links[axis][1]))
        elif stride:
            for dim, factor in reversed(index.steps):
                lanes.append(
                    (
                        abs(stride) * factor if index.divisor == 1 else -1,
                        tiling.extent(dim, Level.INNER),
                    )
                )
    return _paid(access.view.buffer.type.bytes, lanes, machine.l2m_word_bytes)


class Core(NamedTuple):
    """Cycles when every operand is in L2M."""

    cycles: Count
    drain: Count  # the part in which the engines cannot overlap
    inner: Count  # one k tile
    epilogue: Count


def _array_step(tiling: Tiling, number: int, machine: Machine) -> Count:
    nest = tiling.nest
    step, n, k = nest.steps[number], tiling.n, tiling.k
    if step.op.startswith("mac"):
        b = step.weights.type if step.weights else nest.accesses[number].view.buffer.type
        busy = costs.mac_pe_cycles(machine, k * n, nest.steps[number - 1].type.bits, b.bits)
        if step.weights and step.weights.block:
            busy = busy + n * costs.ceil_div(k, step.weights.block) * machine.multiply_cycles
        return costs.array_cycles(
            machine,
            busy,
            tiling.weight_tile_bytes if step.weights else _tile_bytes(tiling, number, machine),
        )
    bus = tiling.groups * n * sum(s.type.bytes for s in step.sources if isinstance(s, PerChannel))
    busy = (
        n * (k if number <= nest.reduction else 1) * costs.alu_cycles(machine, *TABLE[step.op].work)
    )
    return costs.array_cycles(machine, busy, bus + (0 if step.table is None else step.table.nbytes))


def _shift(tiling: Tiling, machine: Machine) -> Count:
    links = link_axes(tiling.nest) or ()
    reach = max(costs.ceil_div(link.step, link.stride) for link in links)
    size = tiling.window_elements * tiling.nest.steps[0].type.bytes
    return costs.array_cycles(
        machine,
        costs.shift_pe_cycles(machine, size, prod(link.taps for link in links), reach, 0),
        0,
    )


def estimate_core(tiling: Tiling, machine: Machine) -> Core:
    nest = tiling.nest
    inner_load = inner_array = side_load = epilogue = store = 0
    for number, step in enumerate(nest.steps):
        if step.op in ("load", "store"):
            elements = (
                tiling.n
                if number > nest.reduction
                else tiling.k * (1 if nest.is_product else tiling.n)
            )
            per_pe = (
                tiling.patch_bytes if tiling.spans and number == 0 else elements * step.type.bytes
            )
            cycles = costs.flow_cycles(machine, _tile_bytes(tiling, number, machine), per_pe)
            if step.op == "store":
                store = cycles
            elif number < nest.reduction:
                inner_load = inner_load + cycles
            else:
                side_load = side_load + cycles
        elif number <= nest.reduction:
            inner_array = inner_array + _array_step(tiling, number, machine)
        else:
            epilogue = epilogue + _array_step(tiling, number, machine)
    shift = _shift(tiling, machine) if tiling.spans else 0
    tiles, k_tiles = tiling.visits[Level.CHANNELS], tiling.k_tiles
    # With one k tile, a product's input stays in LRM for all of the slab's channels.
    fetches = (
        np.where(k_tiles == 1, tiling.visits[Level.TILE], tiles * k_tiles)
        if nest.is_product
        else tiles * k_tiles
    )
    filled = prod(tiling.sizes[d] / (tiling.trips[d] * tiling.tile[d]) for d in nest.positions)
    array = tiles * (k_tiles * inner_array + epilogue) + fetches * shift
    # The load engine runs at most two k tiles ahead, which may not cover an epilogue.
    hidden = np.where(k_tiles > 2, np.minimum(epilogue, 2 * inner_load + side_load), epilogue)
    load = (fetches * inner_load + tiles * side_load) * filled + tiles * (epilogue - hidden)
    latency = machine.flow_latency_cycles
    if nest.is_product:
        # The next stationary input is issued only a queue's length ahead, and loads after any side inputs.
        ahead = 2 if np.any(side_load) else machine.queue_depth / (len(nest.steps) - 2)
        cover = np.minimum(tiling.slab, ahead) * (inner_array + epilogue) + shift
        array = array + (k_tiles == 1) * (tiling.slab > ahead) * fetches * np.maximum(
            0, inner_load * filled + latency - cover
        )
    round_trips = (
        (fetches * (inner_load * filled + latency + shift + inner_array)) / 2
        if nest.reduction >= 0
        else 0
    )
    round_trips = _largest(
        round_trips, tiles * (_largest(store, side_load) * filled + epilogue + latency) / 2
    )
    first, last = inner_load + side_load * (k_tiles == 1) + latency, store + latency
    work = shift + inner_array + epilogue
    cycles = _largest(
        first + array + last,
        load + work + latency + last,
        first
        + work
        + (k_tiles - 1) * _largest(inner_load, shift + inner_array)
        + tiles * store * filled
        + latency,
        first + round_trips + last,
    )
    drain = cycles - _largest(array, load, tiles * store * filled, round_trips)
    return Core(
        cycles,
        drain,
        _largest(inner_load, shift + inner_array),
        _largest(epilogue, store, side_load),
    )


class Estimate(NamedTuple):
    cycles: Count
    channel_cycles: Count  # for which it holds the external channels
    l2m_bytes: Count
    drain: Count


def staging_bytes(tiling: Tiling, step: int, in_block: bool) -> tuple[Count, Count]:
    """The size of one staging buffer, and how many there are."""
    level = tiling.staging_level(step)
    size = prod(tiling.box(step, level)) * tiling.nest.accesses[step].view.buffer.type.bytes
    return size, 2 if in_block else np.minimum(2, tiling.visits[level])


def _transfer(tiling: Tiling, step: int, machine: Machine, rate: int) -> tuple[Count, Count]:
    """The cycles of one staging transfer, and of all of them."""
    access, level = tiling.nest.accesses[step], tiling.staging_level(step)
    lanes = [
        (
            -1 if access.rows and axis == 0 else abs(stride),
            np.minimum(extent, tiling.rows(step, axis)),
        )
        for axis, (stride, extent) in enumerate(
            zip(access.view.strides, tiling.box(step, level), strict=True)
        )
    ]
    one = costs.dma_cycles(
        _paid(access.view.buffer.type.bytes, lanes, machine.ext_burst_bytes), rate
    )
    dims = [
        d
        for d in tiling.nest.with_role(Role.POSITION)
        if tiling.is_fixed(d, level) and access.uses(d)
    ]
    filled = prod(tiling.sizes[d] / (tiling.trips[d] * tiling.tile[d]) for d in dims)
    return one, one * tiling.visits[level] * filled


def estimate(
    tiling: Tiling, core: Core, external: Collection[int], in_block: bool, machine: Machine
) -> Estimate:
    """`external` are the steps whose tensors are in external memory. In a block, weights stay whole."""
    nest, latency, visits = tiling.nest, machine.ext_latency_cycles, tiling.visits
    channel_tile = tiling.weight_tile_bytes * tiling.k_tiles + tiling.parameter_tile_bytes
    total = channel_tile * tiling.trips[nest.channel] * tiling.outer
    slabs = channel_tile * tiling.slab * np.minimum(2, visits[Level.SLAB])
    ring = STREAM_SLOTS * (tiling.weight_tile_bytes + tiling.parameter_tile_bytes)
    l2m = total if in_block else np.minimum(total, np.where(tiling.streamed, ring, slabs))
    l2m = l2m + sum(table.nbytes for table in nest.tables.values())
    read: Count = 0
    write = lead = tail = bound = read
    if not in_block and (nest.weights or nest.per_channel):
        per_byte = 2**costs.RATE_BITS / machine.read_rate
        one = (
            costs.round_up(
                tiling.weight_tile_bytes + tiling.parameter_tile_bytes, machine.ext_burst_bytes
            )
            * per_byte
        )
        read = np.where(tiling.streamed, one * visits[Level.INNER], total * per_byte)
        bound = np.where(
            tiling.streamed, visits[Level.INNER] * (one + latency + core.inner) / STREAM_SLOTS, 0
        )
        first_slab = channel_tile * tiling.slab * per_byte
        if any(step < len(nest.steps) - 1 for step in external):
            # The inputs queue behind the first weights.
            lead = np.where(tiling.streamed, one, first_slab)
        else:
            # The first position tile may outrun its weights, unless they were prefetched.
            outrun = first_slab - core.cycles / visits[Level.TILE]
            # The second slab follows the first, and is of no use until all of it is there.
            second = (visits[Level.SLAB] > 1) * (2 * first_slab - core.cycles / visits[Level.SLAB])
            lead = one / 2 + np.where(tiling.streamed, 0, _largest(0, outrun / 2, second))
    for step in external:
        size, copies = staging_bytes(tiling, step, in_block)
        l2m = l2m + size * copies
        writes = step == len(nest.steps) - 1
        one, all_of_them = _transfer(
            tiling, step, machine, machine.write_rate if writes else machine.read_rate
        )
        count = visits[tiling.staging_level(step)]
        use = core.inner if tiling.staging_level(step) is Level.INNER else core.epilogue
        bound = _largest(
            bound, (all_of_them + count * (latency + machine.flow_latency_cycles + use)) / 2
        )
        if writes:
            write, tail = all_of_them, one + latency
        else:
            read, lead = read + all_of_them, lead + one + latency
    staged = [tiling.staging_level(step) for step in external if step <= nest.reduction]
    # After the last transfer, the array still has that buffer's worth of work.
    last_work = core.cycles / visits[min(staged, default=Level.INNER)] + core.drain
    first_work = core.cycles / visits[Level.CHANNELS] + lead
    cycles = _largest(
        lead + _largest(core.cycles, bound) + tail, read + last_work + tail, write + first_work
    )
    return Estimate(cycles, read + write, l2m, core.drain + lead + tail)
