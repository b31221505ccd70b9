"""A cascade is what runs at one time: nests, the loops over blocks that they share, and the memory that keeps their inner tensors.

One nest alone is a cascade of one, with no blocks.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from ...isa.costs import Count, ceil_div
from ..nests.caching import cached_property
from ..nests.ir import Causal, Nest, Recurrence
from ..nests.views import Buffer
from .locals import Locals
from .tiling import Tiling


class BlockRange(NamedTuple):
    """In block b of size B, a dim runs from `factor*B*b + low` to `factor*(B*b + B-1) + high`."""

    axis: int  # of the blocks
    factor: int = 1
    low: int = 0
    high: int = 0

    def extent(self, block: Sequence[Count]) -> Count:
        return self.factor * (block[self.axis] - 1) + self.high - self.low + 1


Ranges = Mapping[int, BlockRange]  # by dim; a dim without one is whole in every block


@dataclass(frozen=True, eq=False)
class Cascade:
    nests: tuple[Nest, ...]
    ranges: Mapping[Nest, Ranges] = field(default_factory=dict)
    block: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()  # of blocks, along each axis
    inner: Collection[Buffer] = ()  # the tensors that never leave it
    locals: Locals | None = None  # if it keeps them in LRM, and not in L2M
    causal: Mapping[Nest, Causal] = field(default_factory=dict)  # those that can leave keys out
    is_recurrent: bool = False  # each block reads what the one before wrote
    shared_dim: int | None = None  # where cores split a nest, each has one block along this
    interleaved: Collection[Nest] = ()  # each takes turns with the nest before it, tile by tile

    def sizes(self, nest: Nest) -> tuple[int, ...]:
        """Of what a nest computes in one block."""
        sizes = [dim.size for dim in nest.dims]
        for dim, each in self.ranges.get(nest, {}).items():
            extent = int(each.extent(self.block))
            # In LRM, padding enters at the array's edge, and takes no PEs.
            sizes[dim] = min(extent, sizes[dim]) if self.locals else extent
        return tuple(sizes)

    @cached_property
    def tensors(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for nest in self.nests for buffer in nest.tensors))

    @cached_property
    def blocks(self) -> int:
        return prod(self.counts)

    @property
    def is_depth_first(self) -> bool:
        """Whether its nests take turns on each block, and hand it on through L2M."""
        return bool(self.counts) and not self.locals

    @property
    def runs_in_blocks(self) -> bool:
        """Depth first, or fused in LRM."""
        return bool(self.counts or self.locals)

    @property
    def holds_constants(self) -> bool:
        """Every block needs all of them, so they stay whole in L2M."""
        return bool(self.blocks > 1 or self.locals or self.is_recurrent)

    @property
    def pairs(self) -> list[int]:
        """The number of the first nest of each two that are interleaved."""
        return [number for number, nest in enumerate(self.nests[1:]) if nest in self.interleaved]

    def is_paired(self, nest: Nest) -> bool:
        return any(nest in self.nests[number : number + 2] for number in self.pairs)

    def reads_ahead(self, nest: Nest) -> bool:
        """Whether an estimate has all its weights read before the blocks start."""
        return self.holds_constants or not self.is_paired(nest)

    @cached_property
    def fused_tilings(self) -> tuple[Tiling, ...]:
        """In LRM a block is one tile of each nest, so their tilings follow from the cascade's choices."""
        assert self.locals
        pairs = enumerate(self.nests)
        return tuple(self.locals.tiling(n, self.sizes(nest), self.block) for n, nest in pairs)


def fused(locals_: Locals, block: tuple[int, ...]) -> Cascade:
    """`block` counts cells."""
    fusion, ranges = locals_.fusion, dict[Nest, Ranges]()
    for member in fusion.members:
        ranges[member.nest] = own = {}
        for dim, axis in member.axis_of.items():
            patch, (before, after) = member.patch[axis], fusion.halo[axis]
            own[dim] = BlockRange(axis, patch, -before * patch, (after + 1) * patch - 1)
    counts = tuple(map(ceil_div, fusion.cells, block))
    return Cascade(fusion.nests, ranges, block, counts, locals_.inner, locals_)


def step_by_step(recurrence: Recurrence) -> Cascade:
    ranges = {nest: {0: BlockRange(0)} for nest in recurrence.nests}
    return Cascade(recurrence.nests, ranges, (1,), (recurrence.steps,), is_recurrent=True)


def shared_by_cores(nest: Nest, dim: int, share: int) -> Cascade:
    return Cascade((nest,), {nest: {dim: BlockRange(0)}}, (share,), shared_dim=dim)


def lifetimes(cascades: Sequence[Cascade]) -> dict[Buffer, range]:
    """The cascades for which each tensor between cascades is alive."""
    alive: dict[Buffer, range] = {}
    for number, cascade in enumerate(cascades):
        for buffer in cascade.tensors:
            if buffer not in cascade.inner:
                first = alive[buffer].start if buffer in alive else number
                alive[buffer] = range(first, number + 1)
    return alive


def external_steps(nest: Nest, in_l2m: Collection[Buffer]) -> tuple[int, ...]:
    return tuple(step for step, access in nest.accesses.items() if access.view.buffer not in in_l2m)


def passed_on(cascades: Sequence[Cascade], stages: Sequence[range]) -> dict[Buffer, range]:
    """The tensors that several stages of a pipeline use, with their lifetimes."""
    return {
        buffer: life
        for buffer, life in lifetimes(cascades).items()
        if any(life.start < stage.start < life.stop for stage in stages)
    }
