"""Gives each tensor and each cascade its part of one core's L2M, and finds how early the weights can be asked for."""

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...hwconfigs.units import format_size
from ..nests.caching import cached_property
from ..nests.views import Buffer
from ..plan.cascade import Cascade
from ..plan.plan import Tiled, staged_steps
from ..plan.rules import Illegal
from ..plan.slots import Unit
from ..plan.streams import Grain, Stream, between_inputs, streams_of
from ..plan.tiling import Level, Tiling
from .allocator import Arena, Interval
from .inner import inner_layout

# Cascades. It keeps placing linear in the model's length, and on the zoo twice as many gain nothing.
LOOK_BACK = 32
_EARLY = 6  # cascades ahead, for weights to come in few pieces


class Staging(NamedTuple):
    offset: int
    size: int
    copies: int


class Member(NamedTuple):
    """A nest of a cascade. Offsets are from the cascade's address."""

    tiling: Tiling
    streams: list[tuple[Stream, int]]
    staging: dict[int, Staging]
    gathered: int  # where its windows are laid out, if they are

    @property
    def has_staged_inputs(self) -> bool:
        return any(step != self.tiling.nest.store for step in self.staging)


@dataclass(frozen=True)
class Buffers:
    """All that a cascade holds in L2M, one after another."""

    members: list[Member]
    size: int

    @cached_property
    def streams(self) -> list[Stream]:
        return [stream for member in self.members for stream, _ in member.streams]

    def in_pieces(self, grain: Grain) -> "Buffers":
        def cut(member: Member) -> Member:
            streams = [(replace(each, grain=grain), at) for each, at in member.streams]
            return member._replace(streams=streams)

        return Buffers(list(map(cut, self.members)), self.size)

    @cached_property
    def pieces(self) -> int:
        """The places that its prefetch takes in the read queue."""
        return sum(stream.pieces for stream in self.streams)

    @property
    def has_staged_inputs(self) -> bool:
        return any(member.has_staged_inputs for member in self.members)

    @cached_property
    def reads_while_running(self) -> bool:
        return self.has_staged_inputs or not all(stream.is_whole for stream in self.streams)


@dataclass(frozen=True, eq=False)
class Placed:
    cascade: Cascade
    buffers: Buffers
    address: int
    prefetch_at: int  # the cascade before which its first weights are asked for
    after: int  # the last cascade that used its L2M, or -1
    stays: bool = False  # in a pipeline: its weights are read once, for all samples

    @property
    def members(self) -> list[Member]:
        return self.buffers.members

    @property
    def tilings(self) -> list[Tiling]:
        return [member.tiling for member in self.members]


def buffers_of(tiled: Tiled, in_l2m: Mapping[Buffer, object] | set[Buffer]) -> Buffers:
    cascade, members = tiled.cascade, list[Member]()
    offset = inner_layout(cascade).size
    for tiling in tiled.tilings:
        members.append(member := Member(tiling, [], {}, offset))
        offset += int(tiling.gathered_bytes)
        for step in staged_steps(cascade, tiling, in_l2m):
            size, copies = (
                tiling.staging_bytes(step),
                tiling.staging_copies(step, cascade.blocks > 1),
            )
            member.staging[step] = Staging(offset, int(size), int(copies))
            offset += int(size * copies)
        loads_each_k = (
            tiling.level is Level.INNER and tiling.unit is Unit.VECTOR and 0 in member.staging
        )
        for stream in streams_of(tiling):
            member.streams.append((between_inputs(stream) if loads_each_k else stream, offset))
            offset += stream.l2m_bytes
    return Buffers(members, offset)


def place_tensor(arena: Arena, buffer: Buffer, life: range, from_top: bool) -> int:
    address = (arena.highest if from_top else arena.lowest)(buffer.size, life)
    if address is None:
        raise Illegal(
            buffer,
            "held_in",
            f"it needs {format_size(buffer.size)} of L2M, and of {format_size(arena.size)} the largest "
            f"gap while it lives is {format_size(arena.largest_gap(life))}. Try held_in: external, or a larger l2m_size.",
        )
    arena.take(address, buffer.size, life)
    return address


def no_room(cascade: Cascade, needed: int, free: int, size: int) -> Illegal:
    is_alone = len(cascade.nests) == 1 or cascade.is_recurrent
    smaller = (
        "fewer buffers, or a smaller tile, slab or fetch"
        if is_alone
        else "a smaller block, or fewer nests"
    )
    beside = (
        ""
        if free == size
        else f", of which the tensors and weights that stay there leave {format_size(free)}"
    )
    return Illegal(
        cascade.nests[0] if is_alone else cascade.nests,
        "",
        f"its buffers need {format_size(needed)} of L2M. There is {format_size(size)}{beside}.\n"
        f"Try {smaller}, or hold a tensor in external memory.",
    )


class Placer:
    """Places one core's cascades in order, around the tensors in `arena`. Its steps are the cascades, from number `first`."""

    def __init__(
        self,
        arena: Arena,
        first: int,
        prefetch: bool,
        queue_depth: int,
        coarse: Grain | None = None,
    ) -> None:
        """`coarse` is for the weights that can be asked for early."""
        self.arena, self.first, self.prefetch = arena, first, prefetch
        self.queue_depth, self.coarse = queue_depth, coarse
        self.placed: list[Placed] = []
        self.likes: Mapping[int, Placed] = {}  # of some cascades, whose addresses they are to take

    @property
    def last_prefetch(self) -> int:
        return self.placed[-1].prefetch_at - self.first if self.placed else 0

    def earliest_prefetch(self, buffers: Buffers) -> int:
        """The read engine works in order. So a prefetch passes no other read, and must not fill the queue."""
        start = len(self.placed)
        earliest = max(start - LOOK_BACK, self.last_prefetch) if self.prefetch else start
        queued = buffers.pieces
        while start > earliest:
            passed = self.placed[start - 1].buffers
            queued += passed.pieces
            if passed.reads_while_running or queued > self.queue_depth:
                break
            start -= 1
        return start

    def longest_free(self, size: int, wanted_from: int) -> tuple[int, int]:
        """An address for `size` bytes, and the cascade from which they are free, back to `wanted_from`."""
        last = len(self.placed)
        starts = range(max(wanted_from, 0), last + 1)
        if not size:
            return 0, starts[0]

        def lowest(start: int) -> int | None:
            return self.arena.lowest(size, range(start, last + 1))

        # What is free from one cascade on is free from any later one.
        free_from = starts[bisect(starts, False, key=lambda start: lowest(start) is not None)]
        address = lowest(free_from) or 0
        return address, free_from

    def last_user(self, wanted: Interval, free_from: int) -> int:
        """The cascade that must end before those bytes are written. Past the look-back, any stands for it."""
        if not self.prefetch:
            return len(self.placed) - 1
        oldest = max(len(self.placed) - 2 * LOOK_BACK, -1)
        for number in range(free_from - 1, oldest, -1):
            if any(
                first < wanted[1] and wanted[0] < end for first, end in self.arena.taken[number]
            ):
                return number
        return oldest

    def _require_room(self, cascade: Cascade, size: int, life: range) -> None:
        if size > (free := self.arena.largest_gap(life)):
            raise no_room(cascade, size, free, self.arena.size)

    def _free_from(self, wanted: Interval, earliest: int) -> int:
        """The cascade from which those bytes are free up to the next one, back to `earliest`."""
        for number in range(len(self.placed), max(earliest, 0) - 1, -1):
            if any(a < wanted[1] and wanted[0] < b for a, b in self.arena.taken[number]):
                return number + 1
        return max(earliest, 0)

    def _place_like(self, cascade: Cascade, buffers: Buffers, like: Placed) -> bool:
        wanted = like.address, like.address + buffers.size
        if grains := [stream.grain for stream in like.buffers.streams if stream.grain != Grain()]:
            buffers = buffers.in_pieces(grains[0])
        start = self.earliest_prefetch(buffers)
        free_from = self._free_from(wanted, start - 1) if buffers.size else max(start - 1, 0)
        if buffers.size != like.buffers.size or free_from > len(self.placed):
            return False
        self._settle(cascade, buffers, like.address, start, free_from)
        return True

    def place_next(self, cascade: Cascade, buffers: Buffers) -> None:
        number, size = len(self.placed), buffers.size
        if number in self.likes and self._place_like(cascade, buffers, self.likes[number]):
            return
        self._require_room(cascade, size, range(number, number + 1))
        start = self.earliest_prefetch(buffers)
        # The cascade before `start` may still be running when the prefetch is issued.
        address, free_from = self.longest_free(size, start - 1)
        grain = self.coarse if number + _EARLY < len(self.arena.taken) else None
        if grain and self.last_prefetch < start > free_from and not buffers.reads_while_running:
            coarse = buffers.in_pieces(grain)
            if (sooner := self.earliest_prefetch(coarse)) < start and number - sooner >= _EARLY:
                buffers, start = coarse, sooner
                address, free_from = self.longest_free(size, start - 1)
        self._settle(cascade, buffers, address, start, free_from)

    def _settle(
        self, cascade: Cascade, buffers: Buffers, address: int, start: int, free_from: int
    ) -> None:
        number, size = len(self.placed), buffers.size
        after = self.last_user((address, address + size), free_from)
        start = max(start, free_from if size else self.last_prefetch)
        if size:
            self.arena.take(address, size, range(start, number + 1))
        after = after + self.first if after >= 0 else -1
        self.placed.append(Placed(cascade, buffers, address, start + self.first, after))

    def place_for_good(self, cascade: Cascade, buffers: Buffers) -> None:
        """In L2M that no other cascade ever uses."""
        always, size = range(len(self.arena.taken)), buffers.size
        self._require_room(cascade, size, always)
        address = self.arena.lowest(size, always) or 0 if size else 0
        self.arena.take(address, size, range(1))
        self.placed.append(Placed(cascade, buffers, address, self.first, -1, stays=True))


def place_core(
    cascades: Sequence[Tiled],
    tensors: Mapping[Buffer, bool],
    settled: Mapping[Buffer, int],
    alive: Mapping[Buffer, range],
    placer: Placer,
    for_good: bool,
) -> dict[Buffer, int]:
    """Gives the addresses of those `tensors` that are `alive` on this core. Beside flash, they are `settled` already."""
    for buffer, address in settled.items():
        placer.arena.take(address, buffer.size, alive[buffer])
    own = (
        (buffer, from_top)
        for buffer, from_top in tensors.items()
        if buffer in alive and not settled
    )
    addresses = {b: place_tensor(placer.arena, b, alive[b], from_top) for b, from_top in own}
    addresses |= settled
    for tiled in cascades:
        place = placer.place_for_good if for_good else placer.place_next
        place(tiled.cascade, buffers_of(tiled, addresses))
    return addresses
