"""Predicts the cycles of two nests that are interleaved on the matrix machine. Each may be a batch of tilings."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...isa.costs import Count, Machine, cycles_per_byte
from ...isa.kinds import kind_of
from ...isa.resources import resources_of
from ...isa.table import Duty
from ..plan.interleaving import SLACK
from ..plan.tiling import Level, Tiling
from .estimate import Bounds, nest_bounds
from .kinds.matrix import engine_cycles, pipelined, step_runs
from .operands import OnChip, largest


class Loaded(NamedTuple):
    """A nest's tilings, with what they take alone and for how long they hold each engine."""

    tiling: Tiling
    alone: OnChip
    engines: dict[int, Count]

    @staticmethod
    def of(tiling: Tiling, machine: Machine) -> "Loaded":
        runs = step_runs(tiling, machine)
        return Loaded(
            tiling, pipelined(tiling, runs, machine), engine_cycles(tiling, runs, machine)
        )


def _lead(second: Tiling) -> Count:
    """In parts. A window reaches into the next stripe."""
    nest = second.nest
    has_window = any(len(index.steps) > 1 for index in nest.accesses[0].index)
    columns = second.trips[nest.positions[-1]]
    reach = np.minimum(second.position_tiles - 1, columns + (columns > 1))
    return SLACK + has_window * reach


def _cycles(first: Loaded, second: Loaded) -> Count:
    """Each runs some parts alone. In the turns between, the busiest engine sets the pace."""
    own = [each.alone.cycles - each.alone.drain for each in (first, second)]
    engines = first.engines.keys() | second.engines.keys()
    together = largest(*own, *(first.engines.get(e, 0) + second.engines.get(e, 0) for e in engines))
    alone = np.minimum(1, _lead(second.tiling) / second.tiling.visits[Level.TILE])
    return alone * sum(own) + (1 - alone) * together + first.alone.drain + second.alone.drain


def pair_bounds(
    pair: Sequence[Loaded], external: Sequence[Collection[int]], in_block: bool, machine: Machine
) -> Bounds:
    """As `nest_bounds`. Either nest's transfers have the time of both to hide in."""
    cycles = _cycles(*pair)
    first, second = (
        nest_bounds(each.tiling, each.alone._replace(cycles=cycles), own, in_block, machine, (), {})
        for each, own in zip(pair, external, strict=True)
    )
    channel, drain = first.channel_cycles + second.channel_cycles, first.drain + second.drain
    working = first.working + second.working - cycles
    if (port := resources_of(machine).l2m_port).users:
        matrix = kind_of(machine).engine_for(Duty.matmul)
        moving = channel / cycles_per_byte(machine, machine.read_rate) / port.width
        working = largest(
            working, sum(each.engines.get(matrix, 0) for each in pair) + moving + drain
        )
    # Apart, a nest that waits for its weights would have had the other's time for reading too.
    readings = (
        own.channel_cycles + other.alone.cycles
        for own, each, other, steps in zip((first, second), pair, pair[::-1], external, strict=True)
        if each.tiling.nest.is_product and not (in_block or steps)
    )
    reading = largest(first.reading, second.reading, channel, *readings)
    return Bounds(
        working, reading, first.overhang, channel, first.l2m_bytes + second.l2m_bytes, drain
    )
