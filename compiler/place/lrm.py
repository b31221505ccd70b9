"""Where slots and locals lie in LRM. They are placed so that the next nest can start before this one ends.

What is loaded lies lowest and what is stored highest, so that one nest's first load spares another's last store.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ...isa.costs import round_up
from ...isa.kinds import Kind
from ...isa.table import Duty
from ..nests.caching import cached_in_first_argument
from ..nests.ir import Nest, Result
from ..plan.kinds import geometry_of, lrm_needed
from ..plan.locals import Locals
from ..plan.plan import Plan
from ..plan.tiling import PATCHES, Tiling
from .allocator import Arena

_ALIGNMENT = 32  # for the host's vectors; the hardware asks for none
Sizes = dict[Hashable, int]  # by a local, or by a nest and its slot


class _Zones(NamedTuple):
    """Another engine fills or drains what is loaded or stored, so only the working buffers share bytes."""

    loaded: Sizes
    working: dict[Hashable, range]  # from the zone's start
    working_bytes: int
    stored: Sizes

    @property
    def size(self) -> int:
        return sum(self.loaded.values()) + self.working_bytes + sum(self.stored.values())


class LrmMap(NamedTuple):
    buffers: Mapping[Hashable, range]  # in each position
    # Where positions share one LRM: the bytes of one's row, and all of the rows.
    pitch: int = 0
    rows: range = range(0)


def _in_a_row(sizes: Sizes, first: int) -> dict[Hashable, range]:
    found = {}
    for key, size in sizes.items():
        found[key] = range(first, first + size)
        first += size
    return found


def _slot_sizes(tiling: Tiling) -> Sizes:
    """Wide slots first, which keeps the accumulators aligned."""
    slots = tiling.slots.slots
    order = sorted(tiling.slot_bytes, key=lambda n: -slots[n].element_bytes if n >= 0 else 0)
    return {(tiling.nest, n): tiling.slot_bytes[n] * tiling.slot_copies[n] for n in order}


def _moved_slots(tiling: Tiling) -> tuple[list[int], list[int]]:
    """Those that are loaded, and those that are stored."""
    steps, slot_of = tiling.nest.steps, tiling.slots.slot_of
    loads = (n for n, step in enumerate(steps) if step.duty is Duty.load and n in slot_of)
    loaded = [PATCHES if tiling.links and n == 0 else slot_of[n] for n in loads]
    stored = (slot_of[each.step] for each in steps[-1].sources if isinstance(each, Result))
    return loaded, [slot for slot in stored if slot not in loaded]


def _zones(tilings: Sequence[Tiling], locals_: Locals | None) -> _Zones:
    loaded, stored = Sizes(), Sizes()
    needs = [(_slot_sizes(tiling), range(n, n + 1)) for n, tiling in enumerate(tilings)]
    for local in locals_.fusion.locals if locals_ else ():
        assert locals_
        size = locals_.bytes_of(local) * locals_.copies_of(local)
        if local.arrives or local in locals_.stored:
            (loaded if local.arrives else stored)[local] = size
        else:
            needs.append(({local: size}, range(local.producer, max(local.readers) + 1)))
    for tiling, (sizes, _) in zip(tilings, needs, strict=False) if locals_ else ():
        # The matrix unit fills the next block's sums while other nests still work on this one.
        sums = ((tiling.nest, tiling.slots.slot_of[h.producer]) for h in tiling.slots.handovers)
        loaded |= {slot: sizes.pop(slot) for slot in sums}
    if not locals_:
        (tiling,), (sizes, _) = tilings, needs[0]
        for zone, slots in zip((loaded, stored), _moved_slots(tiling), strict=True):
            zone |= {(tiling.nest, slot): sizes.pop((tiling.nest, slot)) for slot in slots}
    arena, working = Arena(len(tilings), alignment=1), dict[Hashable, range]()
    totals = ((sizes, life, sum(sizes.values())) for sizes, life in needs)
    for sizes, life, total in sorted(totals, key=lambda need: (-len(need[1]), -need[2])):
        working |= _in_a_row(sizes, arena.allocate(total, life))
    return _Zones(loaded, working, arena.extent, stored)


@cached_in_first_argument
def _fused_zones(locals_: Locals) -> _Zones:
    return _zones(locals_.cell_tilings, locals_)


def fused_bytes(locals_: Locals) -> int:
    """For each cell."""
    return _fused_zones(locals_).size


def fused_fits(locals_: Locals, size: int) -> bool:
    """Most that do not fit show it by their locals alone, which are quicker to count than their slots."""
    moved = [each for each in locals_.fusion.locals if each.arrives or each in locals_.stored]
    others = (each for each in locals_.fusion.locals if each not in moved)
    least = locals_.copies * sum(map(locals_.bytes_of, moved))
    least += max(map(locals_.bytes_of, others), default=0)
    return least <= size and fused_bytes(locals_) <= size


def position_bytes(tiling: Tiling, locals_: Locals | None) -> int:
    """The LRM of one position of a nest, with that of all the nests that are fused with it."""
    return fused_bytes(locals_) if locals_ else tiling.lrm_bytes


def _buffers(zones: _Zones, top: int) -> dict[Hashable, range]:
    first, last = sum(zones.loaded.values()), top - sum(zones.stored.values())
    if round_up(first, _ALIGNMENT) + zones.working_bytes <= last:
        first = round_up(first, _ALIGNMENT)
    working = {key: range(first + at.start, first + at.stop) for key, at in zones.working.items()}
    return _in_a_row(zones.loaded, 0) | working | _in_a_row(zones.stored, last)


def _lrm_map(
    tiling: Tiling, locals_: Locals | None, kind: Kind, top: int, high: bool, beside: int
) -> LrmMap:
    """The nest with which it is interleaved takes the bytes `beside` it."""
    zones = _fused_zones(locals_) if locals_ else _zones([tiling], None)
    if not (rows := geometry_of(kind).shared_rows(tiling)):
        return LrmMap(_buffers(zones, top))
    size = rows * zones.size
    first = max(beside, (top - size) // _ALIGNMENT * _ALIGNMENT) if high else 0
    return LrmMap(_buffers(zones, zones.size), zones.size, range(first, first + size))


def lrm_maps(plan: Plan, lrm_size: int) -> dict[Nest, LrmMap]:
    """Where positions share one LRM, cascades take its two ends in turn, and overlap if both fit."""
    cascades, kind = plan.cascades, plan.kind
    needs = (
        lrm_needed(tiling, position_bytes(tiling, cascade.locals), kind)
        for cascade, tilings in cascades
        for tiling in tilings
    )
    # Two of the largest nests fit below it side by side, and the host need not hold more.
    top = min(lrm_size, 2 * int(max(needs, default=0)))
    maps, high = dict[Nest, LrmMap](), False
    firsts = {stage.cascades.start for stage in plan.stages}
    if plan.lowered.fold:  # equal layers must all start at the same end
        first, end, _ = plan.layer_starts
        firsts = set(range(2 * first - end, len(cascades), end - first))
    for number, (cascade, tilings) in enumerate(cascades):
        high = high and number not in firsts
        others = {n + side: tilings[n + 1 - side] for n in cascade.pairs for side in (0, 1)}
        for place, tiling in enumerate(tilings):
            if not place or not cascade.locals:
                other = others.get(place)
                beside = lrm_needed(other, other.lrm_bytes, kind) if other else 0
                is_high = high != (tiling.nest in cascade.interleaved)
                found = _lrm_map(tiling, cascade.locals, kind, top, is_high, beside)
            maps[tiling.nest] = found
        high = not found.rows.start
    return maps
