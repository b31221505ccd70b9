"""A tiling, and the geometry that follows from it.

The loops of a nest, outermost first, with the levels at which a buffer can be refilled:

    outer dims        WHOLE
      slabs           SLAB      some channel tiles, whose weights stay in L2M
        stripes       STRIPE    the loops over positions, but for the innermost
          positions   TILE
            channels  CHANNELS  the slab's channel tiles
              k       INNER

The first few loops over positions may also stand outside that over slabs.
Every count may be an array of candidates, so the search and the emitter share these formulas.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...isa.costs import Count, ceil_div, packed_bytes, round_up
from ...isa.types import Array, Type
from ..nests.caching import cached_in_first_argument, cached_property, sharing_results
from ..nests.ir import Nest, Result, Role
from ..nests.views import Access, Index
from ..nests.windows import LinkAxis, fill_beside_links, fold_axis, link_axes
from .fusion import FusedNest
from .slots import NO_ENGINE, Engines, SlotPlan, Unit, plan_slots

DOUBLE = 2  # buffers: one in use while the other is filled or drained
# Beside its numbered slots of LRM: what a PE loads for its neighbours' windows, and a group's part of a reduction.
PATCHES, PARTIAL = -1, -2
ALL = 1 << 40  # buffers: as many as hold a stream whole
STREAM_SLOTS = 3  # one in use, one arriving, and one that covers the external latency


class Level(IntEnum):
    WHOLE = 0
    SLAB = 1
    STRIPE = 2
    TILE = 3
    CHANNELS = 4
    INNER = 5


_LEVEL_OF = {Role.OUTER: Level.WHOLE, Role.CHANNEL: Level.CHANNELS, Role.REDUCE: Level.INNER}


def balanced(size: int, limit: int) -> int:
    """The least tile that needs no more trips than `limit` does."""
    return ceil_div(size, ceil_div(size, limit))


class Fused(NamedTuple):
    """A nest's part in a cascade that keeps LRM. Its loads and its store are of locals, once for each block."""

    member: FusedNest
    moved: tuple[int, ...]  # the steps that still reach L2M
    kept: Mapping[int, int]  # for each dim that blocks cut: the positions that are no halo
    grid_dims: Sequence[int]
    group_dim: int | None  # with None, all groups do the same


@dataclass(frozen=True)
class Tiling:
    nest: Nest
    sizes: tuple[int, ...]  # the nest's own, or those of one block
    engines: Engines
    tile: tuple[Count, ...]  # for each dim, in one group
    groups: Count
    links: bool = False  # a PE loads its own patch, and its window comes from its neighbours
    slab: Count = 1
    streamed: Any = False  # weights pass through L2M tile by tile, again for each position tile
    level: Level = Level.INNER  # where the reduction's external inputs are staged
    order: tuple[int, ...] = ()  # of the loops over positions, if not that of the nest's dims
    outside: int = 0  # how many of those stand outside the loop over slabs
    # The slots in the ring of its weights, and of its parameters. Without any, the fewest that keep the array busy.
    buffers: Mapping[str, int] = field(default_factory=dict)
    fused: Fused | None = None
    unit: Unit = Unit.VECTOR
    vector_percent: Count = 0  # of a tile's positions, where both units work
    fold: int = 1  # the neighbouring columns that share a row of LRM, and lie side by side in the matrix unit
    input_buffers: int = DOUBLE  # with 1, the reduction waits while its next input is staged
    halves: bool = False  # see halves.py

    def listed(self, figure: Any) -> Array:
        """A figure of a batch that has no slabs yet, candidate by candidate.

        Such a batch may be a table, with a row for each k tile. Most figures then vary along one side only.
        """
        shape = np.broadcast_shapes((1, len(self.groups)), np.shape(self.k))
        return np.broadcast_to(figure, shape).T.ravel()

    def some(self, numbers: Array) -> "Tiling":
        """Those candidates of a batch, in the order of `listed`."""
        columns, rows = np.divmod(numbers, len(self.k) if np.ndim(self.k) == 2 else 1)

        def pick(count: Count) -> Count:
            if np.ndim(count) == 2:
                return count[rows, 0]
            return count[columns] if np.ndim(count) else count

        tile, percent = tuple(map(pick, self.tile)), pick(self.vector_percent)
        return replace(self, tile=tile, groups=self.groups[columns], vector_percent=percent)

    def one(self, nest: Nest, row: int, column: int) -> "Tiling":
        """One candidate of a batch, in plain integers. `slab` and `streamed` have rows."""

        def pick(count: Count) -> int:
            return int(count[column] if np.ndim(count) else count)

        return replace(
            self,
            nest=nest,
            tile=tuple(map(pick, self.tile)),
            vector_percent=pick(self.vector_percent),
            groups=int(self.groups[column]),
            slab=int(self.slab[row, column]),
            streamed=bool(self.streamed[row, 0]),
        )

    def at_level(self, level: Level, input_buffers: int = DOUBLE) -> "Tiling":
        """It keeps what has been worked out, as none of that depends on the staging."""
        return sharing_results(self, level=level, input_buffers=input_buffers)

    def with_buffers(self, buffers: Mapping[str, int]) -> "Tiling":
        """As `at_level`."""
        return sharing_results(self, buffers=buffers)

    @cached_in_first_argument
    def least_ring_bytes(self) -> Count:
        """The L2M in which its constants keep the array busy."""
        slabs = np.minimum(DOUBLE, self.visits[Level.SLAB])
        ring = STREAM_SLOTS * (self.weight_tile_bytes + self.parameter_tile_bytes)
        held = np.where(self.streamed, ring, self.channel_tile_bytes * self.slab * slabs)
        return np.minimum(self.all_weight_bytes, held)

    def filled(self, dims: Iterable[int]) -> Count:
        """The share of the tiles along these dims that lies inside the tensor."""
        return prod(self.sizes[dim] / (self.trips[dim] * self.tile[dim]) for dim in dims)

    @cached_property
    def on_matrix_unit(self) -> bool:
        return self.unit is not Unit.VECTOR

    @cached_property
    def position_loops(self) -> Sequence[int]:
        return self.order or self.nest.positions

    @cached_property
    def vector_columns(self) -> Count:
        """Where both units work: the vector unit takes the tile's last so many along its innermost positions."""
        columns = self.tile[self.nest.positions[-1]]
        share = (columns * self.vector_percent + 50) // 100
        return share + (share < 1) - (share >= columns)

    @property
    def gathered_bytes(self) -> Count:
        """Of L2M, for one tile's windows."""
        is_gathered = self.unit is Unit.GATHERED
        return self.positions * self.k * self.nest.steps[0].type.bytes if is_gathered else 0

    @property
    def moved(self) -> Iterable[int]:
        """The steps that read or write L2M."""
        return self.fused.moved if self.fused else self.nest.accesses

    @property
    def grid_dims(self) -> Sequence[int]:
        """Those that lie along the grid's z, y and x."""
        return self.fused.grid_dims if self.fused else self.nest.positions[-3:]

    @cached_property
    def group_dim(self) -> int | None:
        """The dim that the groups share out."""
        if self.fused:
            return self.fused.group_dim
        return self.nest.heads if self.has_heads else self.nest.channel

    @cached_property
    def has_heads(self) -> bool:
        """Whether each group is one head of a product of tensors, on the matrix unit."""
        return self.unit is Unit.MATRIX and self.nest.heads is not None

    @cached_property
    def rows(self) -> Count:
        """The positions of all its heads."""
        return self.positions * self.groups if self.has_heads else self.positions

    @property
    def combines(self) -> bool:
        """Whether the groups each reduce a part, and then join their results."""
        return self.group_dim in self.nest.reduced

    def patch(self, dim: int) -> int:
        """The positions along a dim that one PE, or one row of LRM, holds."""
        if self.fused:
            return self.fused.member.patch[self.fused.member.axis_of[dim]]
        return self.fold if dim == self.nest.positions[-1] else 1

    @property
    def places(self) -> int:
        """The positions in a patch."""
        return prod(self.fused.member.patch) if self.fused else 1

    @cached_property
    def window(self) -> Sequence[LinkAxis]:
        """For y and x, if the first step's window comes over the links."""
        return (link_axes(self.nest) or ()) if self.links else ()

    def is_whole(self, link: LinkAxis) -> Any:
        """Whether the PEs hold a link's axis from its start, so that padding enters at the array's edge."""
        if self.fused or link.axis < 0:
            return True
        size = self.nest.dims[link.position].size
        is_uncut = link.offset <= 0 and self.sizes[link.position] == size
        return is_uncut & (self.tile[link.position] == size)

    def holders(self, link: LinkAxis) -> Count:
        """The PEs along a link's axis that hold input."""
        if link.axis < 0:
            return 1
        tile = self.tile[link.position]
        if self.fused:
            return tile // self.patch(link.position)
        whole = link.whole_holders(self.sizes[link.position])
        return tile + link.halo + self.is_whole(link) * (whole - tile - link.halo)

    @cached_property
    def slots(self) -> SlotPlan:
        if not self.fused:
            return plan_slots(self.nest, self.engines, -1)
        # A local is read where it lies, unless it must be shifted or spread. The last step writes one.
        engines = list(self.engines)
        for step in (self.nest.store, *self.fused.member.sources):
            if not self.is_spread(step) and not (self.links and step == 0):
                engines[step] = NO_ENGINE
        last = self.nest.steps[-1].sources[0]
        assert isinstance(last, Result)
        return plan_slots(self.nest, tuple(engines), last.step)

    def elements(self, step: int) -> Count:
        """That one run of a step gives in each position."""
        if step >= self.nest.reduction:
            return self.n
        return self.k if self.nest.is_product else self.k * self.n

    def is_spread(self, step: int) -> bool:
        """Whether a step takes a local of one value, which must be repeated."""
        local = self.fused.member.sources.get(step) if self.fused else None
        if local is None or (self.links and step == 0):
            return False
        return bool(local.pattern.line == 1 < self.elements(step))

    @cached_property
    def positions(self) -> Count:
        """Of one tile, in each group."""
        return prod(self.tile[dim] for dim in self.nest.positions)

    @cached_property
    def n(self) -> Count:
        return self.tile[self.nest.channel]

    @cached_property
    def k(self) -> Count:
        return prod(self.tile[dim] for dim in self.nest.reduced)

    def folded_k(self, k: Count) -> Count:
        """What a sum of k products grows to, so that it covers the windows of a fold."""
        axis = fold_axis(self.nest) if self.fold > 1 else None
        return ceil_div(k, axis.taps) * axis.span(self.fold) if axis else k

    def width(self, dim: int) -> Count:
        """What one tile covers of a dim, in all groups."""
        return self.tile[dim] * self.groups if dim == self.group_dim else self.tile[dim]

    @cached_property
    def channels(self) -> Count:
        return self.width(self.nest.channel)

    @cached_property
    def trips(self) -> list[Count]:
        return [ceil_div(size, self.width(dim)) for dim, size in enumerate(self.sizes)]

    @cached_property
    def k_tiles(self) -> Count:
        return prod(self.trips[dim] for dim in self.nest.reduced)

    @cached_property
    def position_tiles(self) -> Count:
        return prod(self.trips[dim] for dim in self.nest.positions)

    @cached_property
    def outer(self) -> int:
        return prod(self.trips[dim] for dim in self.nest.with_role(Role.OUTER))

    @cached_property
    def passes(self) -> Count:
        """How often the loops go through all slabs, for one set of weights."""
        return prod(self.trips[dim] for dim in self.position_loops[: self.outside])

    @cached_property
    def visits(self) -> dict[Level, Count]:
        """How often the loops reach each level."""
        slabs = self.outer * (self.trips[self.nest.channel] // self.slab)
        tiles = slabs * self.position_tiles
        channel_tiles = tiles * self.slab
        return {
            Level.WHOLE: self.outer,
            Level.SLAB: slabs * self.passes if self.outside else slabs,
            Level.STRIPE: slabs * prod(self.trips[dim] for dim in self.position_loops[:-1]),
            Level.TILE: tiles,
            Level.CHANNELS: channel_tiles,
            Level.INNER: channel_tiles * self.k_tiles,
        }

    def extent(self, dim: int, level: Level) -> Count:
        """How much of a dim the loops inside `level` cover."""
        if dim != self.nest.channel:
            return self.width(dim) if self.is_fixed(dim, level) else self.sizes[dim]
        if level > Level.WHOLE:
            return self.channels * self.slab if level < Level.CHANNELS else self.channels
        # A core's last tile is computed whole, and so reads into the next core's share.
        is_share = self.sizes[dim] != self.nest.dims[dim].size
        return round_up(self.sizes[dim], self.channels) if is_share else self.sizes[dim]

    def is_fixed(self, dim: int, level: Level) -> bool:
        """Whether the loop over a dim lies outside `level`."""
        role, loops = self.nest.dims[dim].role, self.position_loops
        if role is not Role.POSITION:
            return level >= _LEVEL_OF[role]
        if dim in loops[: self.outside]:
            return level >= Level.SLAB
        return level >= (Level.TILE if dim == loops[-1] else Level.STRIPE)

    def access(self, step: int) -> Access:
        """How a step reaches L2M. A fused window loads only its block's own positions."""
        access = self.nest.accesses[step]
        if step or not (self.fused and self.links):
            return access
        index = list(access.index)
        for link in (link for link in self.window if link.axis >= 0):
            index[link.axis] = Index(((link.position, link.stride),))
        return replace(access, index=tuple(index), fill=fill_beside_links(self.nest))

    @cached_in_first_argument
    def box(self, step: int, level: Level) -> list[Count]:
        """The extent on each axis of what a step touches inside `level`."""
        kept = self.fused.kept if self.fused and step == self.nest.store else {}
        window, extents = self.window if step == 0 else (), []
        for axis, index in enumerate(self.access(step).index):
            reach = sum(
                stride * ((kept[dim] if dim in kept else self.extent(dim, level)) - 1)
                for dim, stride in index.steps
            )
            # A PE's patch is loaded whole, a little past the last tap.
            reach = reach + sum(link.stride - 1 for link in window if link.axis == axis)
            extent = reach + 1 if index.divisor == 1 else ceil_div(reach, index.divisor) + 1
            if self.is_capped(step, axis, level):
                extent = np.minimum(extent, self.axis_size(step, axis))
            extents.append(extent)
        return extents

    def axis_size(self, step: int, axis: int) -> int:
        access = self.nest.accesses[step]
        return (access.rows or access.view).shape[0] if axis == 0 else access.view.shape[axis]

    def is_capped(self, step: int, axis: int, level: Level) -> bool:
        """Whether a box can be held inside the tensor on this axis, and so be no larger than it."""
        access = self.nest.accesses[step]
        return access.clamp or not any(
            self.is_fixed(dim, level)
            or (dim == self.nest.channel and level > Level.WHOLE)
            or self.sizes[dim] != self.nest.dims[dim].size
            for dim, _ in access.index[axis].steps
        )

    def staging_level(self, step: int) -> Level:
        if step == self.nest.reduction:
            return Level.INNER if self.level > Level.STRIPE else Level.SLAB
        return self.level if step < self.nest.reduction or self.fused else Level.CHANNELS

    @cached_property
    def window_elements(self) -> Count:
        """What one tap holds."""
        taps = prod(link.taps for link in self.window)
        return self.k // taps if self.nest.is_product else self.n

    @cached_property
    def slot_bytes(self) -> dict[int, Count]:
        """Of one copy, in each position."""
        inner = self.elements(0)
        sizes = {
            number: slot.element_bytes * (inner if slot.inner else self.n * self.fold)
            for number, slot in enumerate(self.slots.slots)
        }
        if self.links and not self.fused:
            patch = prod(link.stride for link in self.window)
            sizes[PATCHES] = self.window_elements * (patch * self.nest.steps[0].type.bytes)
        if self.combines:
            sizes[PARTIAL] = Type.i64.bytes
        return sizes

    @cached_property
    def slot_copies(self) -> dict[int, int]:
        copies = {number: slot.copies for number, slot in enumerate(self.slots.slots)}
        # With links, the patches are doubled in place of the window.
        return copies | {PATCHES: DOUBLE, PARTIAL: 1} | ({0: 1} if self.links else {})

    @cached_property
    def lrm_bytes(self) -> Count:
        """Of its slots, for each position."""
        return sum(size * self.slot_copies[slot] for slot, size in self.slot_bytes.items())

    @cached_property
    def block_word_bytes(self) -> Count:
        weights = self.nest.weights
        return (
            4 * self.channels * ceil_div(self.k, weights.block) if weights and weights.block else 0
        )

    @cached_property
    def weight_tile_bytes(self) -> Count:
        weights = self.nest.weights
        if weights is None:
            return 0
        if not self.nest.is_product:
            return self.channels * self.k * weights.type.bytes
        packed = packed_bytes(self.folded_k(self.k), self.channels * self.fold, weights.type.bits)
        return packed + self.block_word_bytes

    @cached_property
    def parameter_tile_bytes(self) -> Count:
        return (
            self.channels * self.fold * sum(vector.type.bytes for vector in self.nest.per_channel)
        )

    @cached_property
    def channel_tile_bytes(self) -> Count:
        return self.weight_tile_bytes * self.k_tiles + self.parameter_tile_bytes

    @cached_property
    def all_weight_bytes(self) -> Count:
        """With the parameters of each channel."""
        return self.channel_tile_bytes * self.trips[self.nest.channel] * self.outer

    def staging_bytes(self, step: int) -> Count:
        """Of one buffer."""
        box = self.box(step, self.staging_level(step))
        return prod(box) * self.nest.accesses[step].view.buffer.type.bytes

    def staging_copies(self, step: int, repeats: bool) -> Count:
        """`repeats` says that the nest runs again, for another block or sample."""
        most = self.input_buffers if step < self.nest.reduction else DOUBLE
        return most if repeats else np.minimum(most, self.visits[self.staging_level(step)])
