"""How the nests of a cascade in LRM overlap on chip: their loads, arithmetic and stores are followed through the first blocks."""

from collections.abc import Hashable
from math import prod
from typing import Any, NamedTuple

from ...isa.costs import Machine
from ...isa.kinds.matrix import matrix_latency_cycles
from ...isa.table import Duty
from ..nests.signatures import signature
from ..plan.cascade import Cascade
from ..plan.fusion import line_dim
from ..plan.halves import HALVES, stretches_of
from ..plan.tiling import DOUBLE, Tiling
from .kinds import costs_of
from .operands import hidden_by_halves, tile_bytes, transposing_cycles

Known = dict[Hashable, Any]
_BLOCKS_FOLLOWED = 3  # by then the engines have settled into their pace


class Overlapped(NamedTuple):
    """A cascade's cycles when every operand is in L2M."""

    cycles: float
    first_block: float
    on_matrix_unit: float  # of its cycles
    unissued: float  # and those that cannot overlap a block's reads, as the queues are too short


class _Flow(NamedTuple):
    """The loads or the stores of one local, for one block."""

    cycles: float
    chunks: int
    parts: int  # in which its nest can use or give it
    is_needed_first: bool
    last_reader: int
    latency: int
    held_back: float = 0.0  # the cycles for which there is no room until its nest has begun


class _Work(NamedTuple):
    """What one nest does for one block."""

    cycles: float
    instructions: int  # on the engine that computes
    loads: list[_Flow]
    stores: list[_Flow]


def _filled(cascade: Cascade) -> float:
    """The share of all blocks' cells that lies inside the tensors."""
    last, share = cascade.nests[-1], 1.0
    for dim, each in cascade.ranges[last].items():
        count, computed = cascade.counts[each.axis], cascade.sizes(last)[dim]
        halos = (count - 1) * (computed - cascade.block[each.axis] * each.factor)
        share *= min(1, (last.dims[dim].size + halos) / (count * computed))
    return share


def _computing(tiling: Tiling, filled: float, machine: Machine) -> tuple[float, int]:
    nest, costs = tiling.nest, costs_of(machine)
    steps, queued = [0] * nest.store, 1  # the probe
    halved = [number for stretch in stretches_of(tiling) for number in stretch]
    for number in range(nest.reduction + 1 if tiling.on_matrix_unit else 0, nest.store):
        if nest.steps[number].duty is not Duty.load or tiling.is_spread(number):
            runs = tiling.slab * (tiling.k_tiles if number <= nest.reduction else 1)
            steps[number] = runs * costs.step_cycles(tiling, number, filled, machine)
            if not (machine.requant_lanes and nest.steps[number].duty is Duty.requantize):
                queued += tiling.places * runs * (HALVES if number in halved else 1)
    cycles = sum(steps) - hidden_by_halves(tiling, steps)
    return float(tiling.places * (cycles + costs.exchange_cycles(tiling, machine)) + 1), queued


def _flow(cascade: Cascade, tiling: Tiling, step: int, filled: float, machine: Machine) -> _Flow:
    assert cascade.locals and tiling.fused
    nest, member = tiling.nest, tiling.fused.member
    local = member.sources.get(step, member.result)
    chunks, line = cascade.locals.chunks(local).number, line_dim(nest, step)
    tiles = tiling.trips[line] if line is not None and local.pattern.line > 1 else 1
    paid = tile_bytes(tiling, step, machine) * filled * tiles / chunks
    one = costs_of(machine).flow_cycles(
        tiling, step, paid, cascade.locals.chunk_bytes(local), filled, machine
    )
    one += transposing_cycles(tiling, step, machine) * filled * tiles / chunks
    is_multiplied = nest.is_product and step == 0
    return _Flow(
        cycles=float(chunks * one),
        chunks=chunks,
        parts=chunks if prod(member.patch) == 1 and not is_multiplied else 1,
        is_needed_first=is_multiplied or not nest.is_product,
        last_reader=max(local.readers, default=0),
        latency=machine.flow_latency_cycles,
    )


def _summing_ahead(tiling: Tiling, number: int, filled: float, machine: Machine) -> _Flow:
    """The matrix unit is counted as a load, though it could run beside others."""
    assert tiling.fused
    result, chunks = tiling.fused.member.result, int(tiling.slab)
    cycles = chunks * costs_of(machine).step_cycles(tiling, tiling.nest.reduction, filled, machine)
    last_reader = max(result.readers, default=number) if result.is_summed_ahead else number
    # Sums that still need an epilogue pass through two buffers of a chunk each.
    held_back = 0 if result.is_summed_ahead else cycles * max(0, 1 - DOUBLE / chunks)
    latency = matrix_latency_cycles(machine)
    return _Flow(float(cycles), chunks, chunks, True, last_reader, latency, float(held_back))


def _work(cascade: Cascade, tiling: Tiling, filled: float, machine: Machine, known: Known) -> _Work:
    assert tiling.fused
    member = tiling.fused.member
    lines = tuple(local.pattern.line for local in member.sources.values())
    key = (
        signature(tiling.nest),
        tiling.tile,
        tiling.groups,
        tiling.group_dim,
        tiling.halves,
        member.patch,
        lines,
        filled,
    )
    if key not in known:
        known[key] = _computing(tiling, filled, machine)
    cycles, instructions = known[key]
    work = _Work(cycles, instructions, [], [])
    if tiling.on_matrix_unit:
        work.loads.append(_summing_ahead(tiling, cascade.nests.index(tiling.nest), filled, machine))
    for step in (*member.loads, *{tiling.nest.store}.intersection(tiling.moved)):
        flows = work.stores if step == tiling.nest.store else work.loads
        flows.append(_flow(cascade, tiling, step, filled, machine))
    return work


def _block_ends(works: list[_Work], blocks: int, copies: int, latency: int) -> list[float]:
    """When each of the first blocks is stored."""
    loading = working = storing = 0.0
    # For each block, when each nest is computed and when it is stored. The first are of no block.
    computed = [[0.0] * len(works) for _ in range(copies)]
    stored = [[0.0] * len(works) for _ in range(copies)]
    for block in range(min(blocks, _BLOCKS_FOLLOWED + copies - 1)):
        computed.append([])
        stored.append([])
        for number, (cycles, _, loads, stores) in enumerate(works):
            start, least_end = max(working, stored[block][number] if stores else 0), 0.0
            for flow in loads:
                loading = max(loading, computed[block][flow.last_reader])
                if flow.is_needed_first:
                    start = max(start, loading + flow.cycles / flow.parts + flow.latency)
                loading += flow.cycles
                if flow.held_back:
                    loading = max(loading, start + cycles / flow.chunks + flow.held_back)
                least_end = max(least_end, loading + flow.latency + cycles / flow.chunks)
            working = max(start + cycles, least_end)
            for flow in stores:
                begin = max(storing, start + cycles / flow.parts)
                storing = max(begin + flow.cycles, working + flow.cycles / flow.parts)
            computed[-1].append(working)
            stored[-1].append(storing + latency)
    return [each[-1] for each in stored[copies:]]


def overlapped(cascade: Cascade, machine: Machine, known: Known) -> Overlapped:
    """`known` keeps what its nests cost on this machine, for other cascades that have them."""
    assert cascade.locals
    filled = _filled(cascade)
    works = [_work(cascade, tiling, filled, machine, known) for tiling in cascade.fused_tilings]
    ends = _block_ends(works, cascade.blocks, cascade.locals.copies, machine.flow_latency_cycles)
    later = ends[-DOUBLE - 1 :] if len(ends) > DOUBLE + 1 else ends[-DOUBLE:]
    pace = (later[-1] - later[0]) / max(1, len(later) - 1)
    pairs = zip(cascade.fused_tilings, works, strict=True)
    products = sum(work.loads[0].cycles for tiling, work in pairs if tiling.on_matrix_unit)
    cycles = ends[-1] + (cascade.blocks - len(ends)) * pace
    # A block is issued only once the rest of the block before fits the queue.
    late = max(0, 1 - machine.queue_depth / sum(work.instructions for work in works))
    arriving = sum(flow.cycles / flow.parts + flow.latency for flow in works[0].loads)
    unissued = (cascade.blocks - 1) * (late * sum(work.cycles for work in works) + arriving)
    return Overlapped(cycles, ends[0], cascade.blocks * products, unissued * bool(late))
