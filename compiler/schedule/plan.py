"""Scheduling: every nest tiled, every byte of L2M placed, and prefetches moved early."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from math import inf

import numpy as np

from ...hwconfigs.config import HWConfig
from ...hwconfigs.errors import NpulabError, suggest
from ...hwconfigs.units import format_size
from ...isa.costs import machine_of
from ...isa.kinds import kind_of
from ..lower.nests import Lowered, Nest
from ..lower.views import Buffer
from .cascades import Cascade, external_steps
from .grouping import form_cascades
from .kinds import TILERS
from .placement import Placed, place
from .residency import Residency, place_tensors
from .search import Search
from .split import split_across_cores
from .tiling import Tiling

OBJECTIVES = ("cycles", "energy")


@dataclass(frozen=True)
class ScheduleOptions:
    """What the compiler aims for, and switches for seeing what each of its parts is worth."""

    fusion: bool = True  # in lowering, and through LRM
    depth_first: bool = True
    prefetch: bool = True
    split: bool = True  # several cores share one inference; if not, each runs one of its own
    pins: Mapping[str, Mapping[str, int]] = field(
        default_factory=dict
    )  # region: n, k, groups, links
    integer_io: bool = False  # the host quantizes the inputs, and dequantizes the outputs
    objective: str = "cycles"  # or energy, on chip and in external memory

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            raise NpulabError(
                f"--objective: there is no '{self.objective}'. {suggest(self.objective, OBJECTIVES)}"
            )


@dataclass(frozen=True)
class Plan:
    lowered: Lowered
    cascades: list[Placed]
    resident: Mapping[Buffer, int]
    replicas: int
    sharers: int  # the cores that each nest is split across
    kind: str

    def describe(self, placed: Placed, tiling: Tiling) -> str:
        if fused := placed.cascade.fused:
            stage = fused.layout.stages.stages[placed.cascade.nests.index(tiling.nest)]
            return f"{fused.layout.describe(stage)}, fused"
        streams = bool(tiling.streamed and tiling.nest.weights)
        return TILERS[self.kind].describe(tiling) + ", weights streamed" * streams

    def lrm_bytes(self, placed: Placed) -> int:
        if fused := placed.cascade.fused:
            return fused.layout.chunking.lrm_bytes
        return int(max(TILERS[self.kind].lrm_needed(member.tiling) for member in placed.members))

    def __str__(self) -> str:
        lines = [f"tensor {b.name}: {format_size(b.size)} at {a}" for b, a in self.resident.items()]
        for number, placed in enumerate(self.cascades):
            counts = "x".join(map(str, placed.cascade.counts))
            lines.append(
                f"cascade {number}: {format_size(placed.size)} at {placed.address}, "
                f"prefetched before cascade {placed.prefetch_at}, about {placed.cycles:,.0f} cycles"
                + f", in {counts} blocks"
                * placed.cascade.in_blocks
            )
            for member in placed.members:
                nest = member.tiling.nest
                region = self.lowered.regions[self.lowered.region_of[nest]]
                lines.append(f"  {region.name}: {self.describe(placed, member.tiling)}")
                lines += (
                    f"    staging for {nest.accesses[step].view.buffer.name}: {copies} x {format_size(size)} at {placed.address + offset}"
                    for step, (offset, size, copies) in member.staging.items()
                )
                lines += (
                    f"    {stream.kind}: {format_size(stream.l2m_bytes)} of {format_size(stream.size)} at {placed.address + offset}"
                    for stream, offset in member.streams
                )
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
        lrm = min(
            int(np.min(search.tiler.lrm_needed(batch)))
            for batch in search.tiler.candidates(nest, sizes, machine)
        )
        l2m = search.frontier(nest, external_steps(nest, set()))
        if lrm > machine.lrm_size:
            needs.append((1, lrm, who, "LRM", machine.lrm_size))
        elif not l2m:
            return NpulabError(
                f"{who} has no tiling that fits with --pin {search.pins[nest]}. Pin fewer keys, or other values."
            )
        else:
            needs.append((0, l2m.least_l2m_bytes, who, "L2M", machine.l2m_size))
    _, need, who, memory, size = max(needs)
    key = f"{memory.lower()}_size"
    return NpulabError(
        f"{who} needs {need} bytes of {memory} for its smallest tile, and {key} is {size}.\nTry --set {key}={_power_of_two(need)}."
    )


def _pins(lowered: Lowered, options: ScheduleOptions) -> dict[Nest, Mapping[str, int]]:
    regions = {region.name: region for region in lowered.regions if region.nests}
    for name in options.pins:
        if name not in regions:
            raise NpulabError(f"--pin: there is no region '{name}'. {suggest(name, regions)}")
    return {
        max(regions[name].nests, key=lambda nest: nest.macs): pins
        for name, pins in options.pins.items()
    }


def schedule(lowered: Lowered, hw: HWConfig, options: ScheduleOptions, thrift: float = 0.0) -> Plan:
    """With `thrift`, a cycle of traffic weighs so many more cycles of the run."""
    machine, splits = machine_of(hw), options.split and hw.cores > 1
    # Each core can count on its share of the channels, between refreshes.
    share = Fraction(
        hw.ext_refresh_interval_ns - hw.ext_refresh_ns, hw.ext_refresh_interval_ns * hw.cores
    )
    machine = machine._replace(
        read_rate=max(1, int(machine.read_rate * share)),
        write_rate=max(1, int(machine.write_rate * share)),
    )
    search = Search(machine, _pins(lowered, options), thrift)
    # A core cannot read another's L2M, so a split inference passes its tensors through external memory.
    keeps_results = hw.l2m_results == "kept" and not splits
    if splits:
        cascades = [split_across_cores(nest, search) for nest in lowered.nests]
    else:
        in_lrm = options.fusion and not kind_of(hw).shares_lrm
        cascades = form_cascades(
            lowered.nests, search, options.depth_first and keeps_results, in_lrm
        )
    residency = place_tensors(cascades, search) if keeps_results else Residency(cascades, search)
    if any(
        residency.cost(number, residency.budget(number)) == inf for number in range(len(cascades))
    ):
        raise _refusal(lowered, cascades, search)
    placed = place(residency, options.prefetch)
    return Plan(
        lowered, placed, residency.addresses, *((1, hw.cores) if splits else (hw.cores, 1)), hw.kind
    )
