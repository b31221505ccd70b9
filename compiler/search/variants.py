"""Chooses between ways to write a layer as nests. That comes before all other choices, so rough rates decide."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from ...isa.costs import RATE_BITS, Machine, alu_cycles, own_lanes_for
from ...isa.kinds import kind_of
from ...isa.kinds.matrix import swap_cycles
from ...isa.table import TABLE, Duty
from ..check.given import Given
from ..nests.ir import Nest
from ..nests.variants.gathering import is_lone, longest_run, strided_outputs
from ..nests.variants.hoisting import Invariant, invariants_in
from ..nests.variants.reuse import Repeat, repeats_in
from ..nests.variants.transposing import readers_of_planes
from ..schedule.value import Schedule

# Of scores. A memory must hold a block of them, of their exponentials, and the other operands.
_ROWS_HELD = 48
_CYCLES_OF_A_NEST = (
    300  # that has next to no work: its way through the engines, and the overlap that it costs
)
_PIECES_IN_A_TILE = 2  # along the channels, in a usual tile


def _step_cycles(op: str, machine: Machine) -> float:
    """For one element, on one PE or on the matrix machine."""
    own, lanes = own_lanes_for(machine, op), getattr(machine, kind_of(machine).lanes_key)
    return float(1 / own if own else alu_cycles(machine, *TABLE[op].work) / lanes)


def _gains_by_hoisting(invariants: list[Invariant], machine: Machine) -> bool:
    pes = 1 if kind_of(machine).shares_lrm else machine.array_rows * machine.array_cols
    saved = sum(
        each.elements * _step_cycles(each.nest.steps[each.step].op, machine) for each in invariants
    )
    return saved / pes > _CYCLES_OF_A_NEST * len(invariants)


def _gains(repeat: Repeat, machine: Machine, stays_on_chip: bool) -> bool:
    """Whether working an exponential out again takes longer than storing and loading it."""
    kind, element = kind_of(machine), repeat.steps[-1].type.bytes
    # A PE's own LRM may then be too small to fuse the row, which costs far more.
    if not kind.shares_lrm:
        return False
    saved = sum(_step_cycles(s.op, machine) for s in repeat.steps if s.duty is Duty.compute)
    row_bytes = repeat.later.dims[-1].size * element
    is_fused = stays_on_chip and _ROWS_HELD * row_bytes <= machine.lrm_size
    moving = 0 if is_fused else 2 * element / machine.flow_bytes
    # Fewer queries than that leave the matrix unit waiting for each piece of the keys.
    rows = max(_ROWS_HELD, 2 * machine.arrays * swap_cycles(machine))
    if not stays_on_chip or rows * row_bytes > machine.l2m_size:
        moving += element * 2**RATE_BITS * (1 / machine.read_rate + 1 / machine.write_rate)
    return bool(saved > moving)


def _wastes_bursts(writers: list[Nest], machine: Machine) -> bool:
    """And whether L2M can hold the output, or blocks of it. The figures are for one run."""
    run, per_byte = max(map(longest_run, writers)), 2**RATE_BITS / machine.write_rate
    stored = run if is_lone(writers) else max(run, machine.l2m_word_bytes)
    gathering = (stored + run) / machine.flow_bytes + run * per_byte
    is_held = is_lone(writers) or 2 * writers[0].output.view.buffer.size <= machine.l2m_size
    return is_held and bool(machine.ext_burst_bytes * per_byte > 2 * gathering)


def _is_read_often(readers: list[Nest], machine: Machine, stays_on_chip: bool) -> bool:
    """Whether transposing their inputs for each product takes longer than a copy that does it once."""
    tile = _PIECES_IN_A_TILE * machine.array_cols
    sizes = {nest: nest.accesses[0].view.buffer for nest in readers}
    read = sum(
        nest.macs
        * buffer.type.bytes
        / (min(tile, nest.dims[nest.channel].size) if nest.is_product else 1)
        for nest, buffer in sizes.items()
    )
    size = sum(buffer.size for buffer in set(sizes.values()))
    copying = 1 / machine.transpose_bytes + 2 / machine.flow_bytes
    if not stays_on_chip or 2 * size > machine.l2m_size:
        copying += 2**RATE_BITS * (1 / machine.read_rate + 1 / machine.write_rate)
    return bool(read / machine.transpose_bytes > size * copying)


def with_variants(given: Given, machine: Machine, stays_on_chip: bool) -> Schedule:
    """A schedule that speaks of a layer's nests has chosen how that layer is written."""
    schedule, lowered, chosen = given.schedule, given.lowered, dict[str, Any]()
    named = {lowered.region_of[nest] for nest in chain(given.nests, given.stages, *given.cascades)}

    def is_open(key: str, nests: Iterable[Nest]) -> bool:
        regions = {lowered.region_of[nest] for nest in nests}
        is_free = getattr(schedule.lowering, key) is None and not (
            schedule.sequence or schedule.tensors
        )
        return is_free and bool(regions) and named.isdisjoint(regions)

    repeats, strided = repeats_in(lowered), strided_outputs(lowered).values()
    if is_open("keep_exponentials", (each.later for each in repeats)):
        chosen["keep_exponentials"] = all(_gains(each, machine, stays_on_chip) for each in repeats)
    invariants = invariants_in(lowered)
    if stays_on_chip and is_open("hoist_invariants", (each.nest for each in invariants)):
        chosen["hoist_invariants"] = _gains_by_hoisting(invariants, machine)
    if stays_on_chip and is_open("gather_results", chain(*strided)):
        chosen["gather_results"] = all(_wastes_bursts(each, machine) for each in strided)
    if machine.transpose_bytes and is_open(
        "transpose_inputs", planar := readers_of_planes(lowered)
    ):
        chosen["transpose_inputs"] = _is_read_often(planar, machine, stays_on_chip)
    if not any(chosen.values()):
        return schedule
    return replace(schedule, lowering=replace(schedule.lowering, **chosen)).with_origin(
        schedule.origin
    )
