"""Scheduling: every nest tiled, every byte of L2M placed, and prefetches moved early."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from ...hwconfigs.config import HWConfig
from ...hwconfigs.errors import NpulabError, suggest
from ...hwconfigs.units import format_size
from ...isa.costs import machine_of
from ..lower.nests import Lowered, Nest
from ..lower.views import Buffer
from .candidates import candidates
from .cascades import Cascade, choose_in_blocks, external_steps
from .depth_first import fuse_depth_first
from .estimate import staging_bytes
from .residency import Block, Residency, gaps, lowest_fit, place_tensors
from .search import Search
from .split import split_across_cores
from .streams import Stream, streams_of, widened
from .tiling import Tiling

LOOK_BACK = 32  # cascades; nothing is prefetched earlier than that


@dataclass(frozen=True)
class ScheduleOptions:
    """Switches for seeing what each part of the scheduler is worth."""

    fusion: bool = True  # read by lowering
    depth_first: bool = True
    prefetch: bool = True
    split: bool = True  # several cores share one inference; if not, each runs one of its own
    pins: Mapping[str, Mapping[str, int]] = field(
        default_factory=dict
    )  # region: n, k, groups, links


class Staging(NamedTuple):
    offset: int
    size: int
    copies: int


class Member(NamedTuple):
    """A nest of a cascade. Offsets are from the cascade's address."""

    tiling: Tiling
    streams: list[tuple[Stream, int]]
    staging: dict[int, Staging]


@dataclass(frozen=True, eq=False)
class Placed:
    cascade: Cascade
    members: list[Member]
    address: int
    size: int
    prefetch_at: int  # the cascade before which its first weights are asked for
    after: int  # the last cascade that used its L2M, or -1

    @property
    def streams(self) -> list[Stream]:
        return [stream for member in self.members for stream, _ in member.streams]

    @property
    def reads_while_running(self) -> bool:
        inputs = any(
            step < len(m.tiling.nest.steps) - 1 for m in self.members for step in m.staging
        )
        return inputs or not all(stream.is_whole for stream in self.streams)


@dataclass(frozen=True)
class Plan:
    lowered: Lowered
    cascades: list[Placed]
    resident: Mapping[Buffer, int]
    replicas: int
    sharers: int  # the cores that each nest is split across

    def __str__(self) -> str:
        lines = [f"tensor {b.name}: {format_size(b.size)} at {a}" for b, a in self.resident.items()]
        for number, placed in enumerate(self.cascades):
            blocks = f", in {placed.cascade.counts} blocks" if placed.cascade.in_blocks else ""
            lines.append(
                f"cascade {number}: {format_size(placed.size)} at {placed.address}, prefetched before cascade {placed.prefetch_at}{blocks}"
            )
            for member in placed.members:
                region = self.lowered.regions[self.lowered.region_of[member.tiling.nest]]
                lines.append(f"  {region.name}: {member.tiling.describe()}")
        return "\n".join(lines) + "\n"


def _power_of_two(size: int) -> str:
    return format_size(1 << (size - 1).bit_length())


def _refusal(lowered: Lowered, cascades: list[Cascade], search: Search) -> NpulabError:
    """Names the neediest node, so that one change of the config is enough."""
    machine, needs = search.machine, []
    for nest in (nest for cascade in cascades for nest in cascade.nests):
        region = lowered.regions[lowered.region_of[nest]]
        op = (
            region.ops[region.nodes.index(region.name)] if region.name in region.nodes else "output"
        )
        who, sizes = (
            f"{lowered.name}: node '{region.name}' ({op})",
            tuple(d.size for d in nest.dims),
        )
        lrm = min(int(np.min(batch.lrm_bytes)) for batch in candidates(nest, sizes, machine))
        l2m = search.frontier(nest, external_steps(nest, set())).l2m_bytes
        if lrm > machine.lrm_size:
            needs.append((1, lrm, who, "LRM", machine.lrm_size))
        elif not len(l2m):
            return NpulabError(
                f"{who} has no tiling that fits with --pin {search.pins[nest]}. Pin fewer keys, or other values."
            )
        else:
            needs.append((0, int(l2m[0]), who, "L2M", machine.l2m_size))
    _, need, who, memory, size = max(needs)
    key = f"{memory.lower()}_size"
    return NpulabError(
        f"{who} needs {need} bytes of {memory} for its smallest tile, and {key} is {size}.\nTry --set {key}={_power_of_two(need)}."
    )


def _members(number: int, residency: Residency, starts_early: bool) -> tuple[list[Member], int]:
    cascade, search, budget = residency.cascades[number], residency.search, residency.budget(number)
    if cascade.in_blocks:
        choices = choose_in_blocks(cascade, search, residency.held, budget) or []
    else:
        choices = [residency.frontier(number).best(cascade.nests[0], budget)]
    members, offset = [], cascade.inner_bytes
    for choice in choices:
        tiling, nest, staging = choice.tiling, choice.tiling.nest, {}
        for step in external_steps(nest, residency.held):
            if nest.accesses[step].view.buffer not in cascade.inner:
                size, copies = map(int, staging_bytes(tiling, step, cascade.in_blocks))
                staging[step] = Staging(offset, size, copies)
                offset += size * copies
        streams = streams_of(tiling, cascade.in_blocks)
        if not cascade.in_blocks:
            spare = budget - offset - sum(stream.l2m_bytes for stream in streams)
            has_staged_inputs = any(step < len(nest.steps) - 1 for step in staging)
            streams = widened(streams, spare, has_staged_inputs, starts_early)
        members.append(Member(tiling, [], staging))
        for stream in streams:
            members[-1].streams.append((stream, offset))
            offset += stream.l2m_bytes
    return members, offset


def _place(
    number: int,
    residency: Residency,
    earlier: list[Placed],
    taken: list[list[Block]],
    prefetch: bool,
) -> Placed:
    starts_early = prefetch and bool(earlier) and not earlier[-1].reads_while_running
    members, size = _members(number, residency, starts_early)
    # The read DMA works in order. So a prefetch passes no other read, and must not fill the queue.
    start, queued = number, sum(stream.pieces for member in members for stream, _ in member.streams)
    while prefetch and start > max(
        0, number - LOOK_BACK, earlier[-1].prefetch_at if earlier else 0
    ):
        queued += sum(stream.pieces for stream in earlier[start - 1].streams)
        if earlier[start - 1].reads_while_running or queued > residency.search.machine.queue_depth:
            break
        start -= 1
    address, free_from, blocks = 0, number, list[Block]()
    for cascade in range(number, max(start - 2, -1), -1):
        blocks += taken[cascade]
        found = lowest_fit(gaps(blocks, residency.size), size) if size else 0
        if found is None:
            break
        address, free_from = found, cascade
    assert size <= residency.budget(number), "the estimate covers all that a cascade holds"
    after = free_from - 1 if prefetch else number - 1
    while (
        after > number - 2 * LOOK_BACK
        and after >= 0
        and prefetch
        and not any(first < address + size and address < end for first, end in taken[after])
    ):
        after -= 1
    start = max(start, free_from) if size else max(start, earlier[-1].prefetch_at if earlier else 0)
    for cascade in range(start, number + 1) if size else ():
        taken[cascade].append((address, address + size))
    return Placed(residency.cascades[number], members, address, size, start, after)


def _pins(lowered: Lowered, options: ScheduleOptions) -> dict[Nest, Mapping[str, int]]:
    regions = {region.name: region for region in lowered.regions if region.nests}
    for name in options.pins:
        if name not in regions:
            raise NpulabError(f"--pin: there is no region '{name}'. {suggest(name, regions)}")
    return {
        max(regions[name].nests, key=lambda nest: nest.macs): pins
        for name, pins in options.pins.items()
    }


def schedule(lowered: Lowered, hw: HWConfig, options: ScheduleOptions) -> Plan:
    machine, splits = machine_of(hw), options.split and hw.cores > 1
    # Each core can count on its share of the channels.
    machine = machine._replace(
        read_rate=max(1, machine.read_rate // hw.cores),
        write_rate=max(1, machine.write_rate // hw.cores),
    )
    search = Search(machine, _pins(lowered, options))
    if splits:
        cascades = [split_across_cores(nest, search) for nest in lowered.nests]
    elif options.depth_first:
        cascades = fuse_depth_first(lowered.nests, search)
    else:
        cascades = [Cascade((nest,)) for nest in lowered.nests]
    # A core cannot read another's L2M, so a split inference passes its tensors through external memory.
    residency = Residency(cascades, search) if splits else place_tensors(cascades, search)
    if any(
        residency.cost(number, residency.budget(number)) == inf for number in range(len(cascades))
    ):
        raise _refusal(lowered, cascades, search)
    placed, taken = list[Placed](), [list(blocks) for blocks in residency.taken]
    for number in range(len(cascades)):
        placed.append(_place(number, residency, placed, taken, options.prefetch))
    return Plan(lowered, placed, residency.addresses, *((1, hw.cores) if splits else (hw.cores, 1)))
