"""Takes each cascade's best tilings for the L2M that it gets, and gives what is spare to the rings of its constants."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import takewhile

from ...isa.costs import RATE_BITS
from ..nests.signatures import signature
from ..place.l2m import LOOK_BACK, Buffers, Member, Placer, buffers_of
from ..plan.cascade import Cascade
from ..plan.plan import Tiled
from ..plan.rules import Illegal
from ..plan.streams import LEAST_PIECE_BYTES, MOST_PIECES, Stream
from ..plan.tiling import ALL
from .cascades.costs import choose_in_blocks, total_of
from .cascades.fusing import estimate_of
from .refusal import lack_of_room
from .residency import Residency

# A ring that starts late only has to cover the external latency. This is 100 ns at 2.6 TB/s.
_LATE_RING_BYTES = 256 << 10


def _ring_slots(
    stream: Stream, room: int, free: int, has_staged_inputs: bool, early_bytes: int
) -> int:
    """It leaves about half of the room for prefetching the next nest's weights, and keeps to what is `free`."""
    if has_staged_inputs:  # they would queue behind all of it
        most = 0
    elif stream.repeats > 1:
        most = room
    else:
        most = min(room // 2, free, max(early_bytes, _LATE_RING_BYTES) * MOST_PIECES)
    if stream.size <= max(most, min(room, LEAST_PIECE_BYTES)):
        return ALL
    # The nest's inputs would queue behind a long prefetch.
    share = min(room // 2, 4 * LEAST_PIECE_BYTES) if has_staged_inputs else room // 2
    # The array trails the reads by a ring's length, which only an early start makes up for.
    share = min(share, free, max(early_bytes, _LATE_RING_BYTES))
    return max(stream.slots, share // stream.unit_bytes if stream.kind == "weights" else 0)


def _widened(least: Buffers, budget: int, early_bytes: int, gap: int) -> Buffers:
    members, spare = list[Member](), budget - least.size
    for member in least.members:
        buffers, streams = dict(member.tiling.buffers), []
        for stream, offset in member.streams:
            if stream.kind != "tables" and stream.kind not in buffers:
                room = spare + stream.l2m_bytes
                free, is_staged = room - (budget - gap), least.has_staged_inputs
                buffers[stream.kind] = _ring_slots(stream, room, free, is_staged, early_bytes)
                stream = replace(stream, slots=buffers[stream.kind])
                spare = room - stream.l2m_bytes
            streams.append((stream, offset))
        members.append(member._replace(tiling=member.tiling.with_buffers(buffers), streams=streams))
    return Buffers(members, budget - spare)


def _widened_beside(least: Buffers, budget: int, early_bytes: int, gap: int) -> Buffers:
    """Buffers that do not fit the `gap` beside the cascade before cannot be filled until that ends."""
    widest = _widened(least, budget, early_bytes, budget)
    if not least.size <= gap < widest.size:
        return widest
    narrower = _widened(least, budget, early_bytes, gap)
    return narrower if narrower.size <= gap else widest


def _early_bytes(earlier: Sequence[tuple[Buffers, float]], read_rate: int) -> int:
    """What the read channel could bring before the next cascade starts, beside earlier ones' weights."""
    recent = takewhile(lambda each: not each[0].reads_while_running, reversed(earlier[-LOOK_BACK:]))
    rate, spare = read_rate / 2**RATE_BITS, 0.0
    for buffers, cycles in reversed(list(recent)):
        spare = max(0, spare - sum(stream.size for stream in buffers.streams)) + cycles * rate
    return int(spare)


def _in_blocks(
    cascade: Cascade, residency: Residency, budget: int, for_good: bool
) -> tuple[Tiled, float]:
    """With its estimated cycles. Its constants stay whole, but that is left open for a pair in a lone block."""
    search, held = residency.search, residency.held
    if cascade.locals:
        return Tiled(cascade, cascade.fused_tilings), estimate_of(cascade, search, held)[0].cycles
    if not (choices := choose_in_blocks(cascade, search, held, budget)):
        raise lack_of_room(cascade, residency, budget, in_block=True)
    tilings = [
        each.with_buffers({"weights": ALL, "parameters": ALL, **each.buffers})
        if for_good or cascade.reads_ahead(each.nest)
        else each
        for each in (choice.tiling for choice in choices)
    ]
    cycles = total_of(cascade, search, choices, [choice.estimate.cycles for choice in choices])
    return Tiled(cascade, tilings), cycles


def tiled_in_turn(residency: Residency, prefetch: bool) -> list[Tiled]:
    """Each cascade has all the L2M that the tensors leave."""
    found, earlier = list[Tiled](), list[tuple[Buffers, float]]()
    machine, gaps = residency.search.machine, dict[Hashable, int]()
    placer = Placer(residency.arena.copy(), 0, prefetch, machine.queue_depth)
    for number, cascade in enumerate(residency.cascades):
        budget = residency.budget(number)
        if cascade.runs_in_blocks:
            tiled, cycles = _in_blocks(cascade, residency, budget, False)
        else:
            choice = residency.frontier(number).best(cascade.nests[0], budget)
            tiled, cycles = Tiled(cascade, [choice.tiling]), choice.estimate.cycles
        buffers = buffers_of(tiled, residency.held)
        if not cascade.holds_constants:
            early = _early_bytes(earlier, machine.read_rate) if prefetch else 0
            gap = placer.arena.largest_gap(range(max(number - prefetch, 0), number + 1))
            if residency.search.given.lowered.fold:  # equal layers must come out equal
                gap = gaps.setdefault((*map(signature, cascade.nests), budget), gap)
            buffers = _widened_beside(buffers, budget, early, gap)
            tiled = Tiled(cascade, [member.tiling for member in buffers.members])
        placer.place_next(cascade, buffers)
        found.append(tiled)
        earlier.append((buffers, cycles))
    return found


def tiled_for_good(residency: Residency, is_required: bool) -> list[Tiled] | None:
    """With all weights in L2M at once, if they fit."""
    placer, found = Placer(residency.arena.copy(), 0, True, 0), list[Tiled]()
    rings = (
        count
        for cascade in residency.cascades
        for nest in cascade.nests
        for kind, count in vars(residency.search.given.of(nest).buffers).items()
        if kind != "inputs"
    )
    if not is_required and any(count not in (None, "all") for count in rings):
        return None
    try:
        for cascade in residency.cascades:
            budget = placer.arena.largest_gap(range(len(residency.cascades)))
            found.append(_in_blocks(cascade, residency, budget, True)[0])
            placer.place_for_good(cascade, buffers_of(found[-1], residency.held))
    except Illegal:
        if is_required:
            raise
        return None
    return found
