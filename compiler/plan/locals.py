"""How fused nests take their locals: the groups that share each line, and the chunks in which they go along it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from ...isa.costs import ceil_div
from ..nests.caching import cached_in_first_argument, cached_property
from ..nests.views import Buffer
from ..nests.windows import link_axes
from .fusion import FusedNest, Fusion, Local, line_dim
from .slots import NO_ENGINE, Unit
from .tiling import ALL, Fused, Level, Tiling, balanced

_WINDOW_SHARE = 8  # a window may take this many times the bytes of a chunk of sums


class Chunks(NamedTuple):
    """How a group takes its share of a line."""

    size: int
    number: int


@lru_cache(maxsize=4096)
def _largest_divisor(size: int, most: int) -> int:
    return max(part for part in range(1, min(size, max(1, most)) + 1) if size % part == 0)


@dataclass(frozen=True, eq=False)
class Locals:
    """All that a cascade in LRM chooses, but for its block."""

    fusion: Fusion
    inner: frozenset[Buffer]  # the results that are not stored
    groups: int  # that share out each line
    chunk: int  # the most elements in one
    copies: int  # of each local that is loaded or stored
    halves: bool = False

    @cached_property
    def _window_bytes(self) -> Mapping[int, int]:
        """For each length of line, the most that a window takes of one element."""
        found: dict[int, int] = {}
        for local in (local for local in self.fusion.locals if local.taps > 1):
            line = local.pattern.line
            found[line] = max(found.get(line, 0), local.taps * local.type.bytes)
        return found

    @cached_in_first_argument
    def _chunks_of_line(self, line: int, is_split: bool) -> Chunks:
        """Lines of one length are taken alike, so that each nest finds a chunk where the last one left it."""
        share = line // self.groups if is_split and line > 1 else line
        if line in self._window_bytes:
            most = min(self.chunk, _WINDOW_SHARE * self.chunk // self._window_bytes[line])
            size = _largest_divisor(share, most)
        elif not is_split:
            size = share
        elif self.groups > 1 or self.fusion.has_windows:
            size = _largest_divisor(share, self.chunk)
        else:
            size = balanced(share, self.chunk)
        return Chunks(size, ceil_div(share, size))

    def chunks(self, local: Local) -> Chunks:
        return self._chunks_of_line(local.pattern.line, local.is_split)

    def chunk_bytes(self, local: Local) -> int:
        """A local is laid out as [chunk][place in the patch][element]."""
        return prod(local.pattern.patch) * self.chunks(local).size * local.type.bytes

    def bytes_of(self, local: Local) -> int:
        size, number = self.chunks(local)
        return number * size * prod(local.pattern.patch) * local.type.bytes

    def copies_of(self, local: Local) -> int:
        return self.copies if local.arrives or local in self.stored else 1

    def is_stored(self, member: FusedNest) -> bool:
        return member.nest.output.view.buffer not in self.inner

    @cached_property
    def stored(self) -> list[Local]:
        members = filter(self.is_stored, self.fusion.members)
        return list(dict.fromkeys(member.result for member in members))

    def _k_tile(self, member: FusedNest, line: int) -> int:
        nest = member.nest
        if not nest.is_product:
            return self._chunks_of_line(line, True).size
        is_contiguous = not link_axes(nest) and prod(member.patch) == 1
        return line if is_contiguous else self.chunks(member.sources[0]).size

    def _group_dim(self, member: FusedNest, block: tuple[int, ...]) -> int | None:
        nest, heads = member.nest, self.fusion.heads
        if heads is not None and block[heads] > 1:
            return next(dim for dim, axis in member.axis_of.items() if axis == heads)
        if self.groups > 1 and not nest.is_product and line_dim(nest, 0) in nest.reduced:
            return line_dim(nest, 0)
        return nest.channel if nest.dims[nest.channel].size > 1 else None

    def tiling(self, number: int, sizes: tuple[int, ...], block: tuple[int, ...]) -> Tiling:
        """Of a member, whose dims have these `sizes` in a block of so many cells."""
        member = self.fusion.members[number]
        nest, tile, groups = member.nest, list(sizes), self.groups
        channels = self._chunks_of_line(sizes[nest.channel], True)
        tile[nest.channel] = channels.size
        if (line := line_dim(nest, 0)) in nest.reduced and line is not None:
            tile[line] = self._k_tile(member, sizes[line])
        if (
            group_dim := self._group_dim(member, block)
        ) in member.axis_of and group_dim is not None:
            groups, tile[group_dim] = sizes[group_dim], 1
        dim_of = {axis: dim for dim, axis in member.axis_of.items()}
        first = (0,) if member.on_matrix_unit else ()
        second = (nest.reduction,) if nest.multiplies_tensors else ()
        store = (nest.store,) if self.is_stored(member) else ()
        fused = Fused(
            member=member,
            moved=tuple(sorted((*first, *member.loads, *second, *store))),
            kept={dim: block[axis] * member.patch[axis] for axis, dim in dim_of.items()},
            grid_dims=[dim_of[axis] for axis in self.fusion.grid_axes],
            group_dim=group_dim,
        )
        engines = [0] * len(nest.steps)  # they share slots, and so run as if on one
        if member.on_matrix_unit:  # but for that, which runs ahead
            engines[:2] = NO_ENGINE, 1
        return Tiling(
            nest=nest,
            sizes=sizes,
            engines=tuple(engines),
            tile=tuple(tile),
            groups=groups,
            links=bool(link_axes(nest)),
            slab=channels.number,
            level=Level.WHOLE,
            buffers={"weights": ALL, "parameters": ALL},
            fused=fused,
            unit=Unit.MATRIX if member.on_matrix_unit else Unit.VECTOR,
            halves=self.halves,
        )

    @cached_property
    def cell_tilings(self) -> tuple[Tiling, ...]:
        """For a block of one cell. LRM and constants do not depend on the block."""
        tilings, block = [], (1,) * len(self.fusion.cells)
        for number, member in enumerate(self.fusion.members):
            sizes = [dim.size for dim in member.nest.dims]
            for dim, axis in member.axis_of.items():
                sizes[dim] = member.patch[axis]
            tilings.append(self.tiling(number, tuple(sizes), block))
        return tuple(tilings)

    @property
    def cuts_quads(self) -> bool:
        """Sparse weights come in fours."""
        nests = enumerate(self.fusion.nests)
        sparse = (self.cell_tilings[number] for number, nest in nests if nest.k_grain > 1)
        return any(each.tile[each.nest.reduced[-1]] % each.nest.k_grain for each in sparse)


@cached_in_first_argument
def locals_of(
    fusion: Fusion,
    inner: frozenset[Buffer],
    groups: int,
    chunk: int,
    copies: int,
    halves: bool = False,
) -> Locals:
    """None of it depends on the hardware, so a sweep works each out once."""
    return Locals(fusion, inner, groups, chunk, copies, halves)
