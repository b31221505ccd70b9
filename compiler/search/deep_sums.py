"""Chooses the products to sum in parts: those that would read their input or their weights many times."""

from dataclasses import replace
from itertools import chain

from ...isa.costs import Machine, ceil_div, round_up
from ..check.given import Given
from ..nests.ir import Nest
from ..nests.signatures import signature
from ..nests.variants.partial_sums import MOST_PARTS, cuttable, depth_grain, parts_of
from ..nests.work import touched_bytes, weight_bytes
from ..schedule.value import Schedule
from .cache import SearchCache
from .nests.tilings import Search

# Of L2M, for a part's input. The rest is for the weights' ring and the sums' staging buffers.
_INPUT_SHARE = 0.8
_PASSES = (
    1,
    2,
)  # in which a part may take its input. Two halve the sums' traffic, and read the weights twice
_USUAL_GRAIN = 64  # a part of so many fills the rows of most arrays
_WORTH_IT = 0.97  # times the cost of the whole


def _depths(nest: Nest, room: float) -> set[int]:
    size, inputs = nest.dims[-1].size, touched_bytes(nest.accesses[0], nest)
    counts = (int(ceil_div(inputs, passes * room)) for passes in _PASSES)
    grain = round_up(_USUAL_GRAIN, depth_grain(nest))
    depths = (round_up(ceil_div(size, count), grain) for count in counts if count <= MOST_PARTS)
    return {depth for depth in depths if depth < size}


def _best_depth(nest: Nest, search: Search) -> int | None:
    """Its tensors are too large to stay, so all of them are taken to lie in external memory."""
    l2m = search.machine.l2m_size

    def cost(each: Nest) -> float:
        return search.frontier(each, tuple(each.accesses)).cost(l2m)

    room = _INPUT_SHARE * l2m
    if min(weight_bytes(nest), nest.accesses[0].view.buffer.size) <= room:
        return None
    depths = sorted(_depths(nest, room))
    costs = {depth: sum(map(cost, parts_of(nest, depth, ""))) for depth in depths}
    best = min(costs, key=costs.__getitem__, default=None)
    return best if best and costs[best] < _WORTH_IT * cost(nest) else None


def with_deep_sums_cut(given: Given, machine: Machine, cache: SearchCache) -> Schedule:
    """A schedule that speaks of a layer's nests has chosen how that layer is written."""
    schedule, lowered = given.schedule, given.lowered
    if schedule.sequence or schedule.tensors:
        return schedule
    named = {lowered.region_of[nest] for nest in chain(given.nests, given.stages, *given.cascades)}
    search, depths, cuts = Search(machine, cache, given), dict[str, int | None](), {}
    for nest in (each for each in cuttable(lowered) if lowered.region_of[each] not in named):
        if (key := signature(nest)) not in depths:
            depths[key] = _best_depth(nest, search)
        if depth := depths[key]:
            cuts[given.names.of_nest[nest]] = depth
    if not cuts:
        return schedule
    lowering = replace(schedule.lowering, partial_sums=schedule.lowering.partial_sums | cuts)
    return replace(schedule, lowering=lowering).with_origin(schedule.origin)
