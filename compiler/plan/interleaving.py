"""Two nests of a cascade that take turns tile by tile, so that one's engines work while the other's do.

A *part* is what a nest does in one turn of its loops over slabs and positions. The first nest runs some
parts alone. Then both take turns, and the second runs its last parts alone.
"""

from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...isa.costs import Count
from ...isa.kinds import Kind
from ...isa.types import Array
from ..nests.ir import Role
from .cascade import Cascade
from .chains.blocks import reads_by_dim
from .kinds import lrm_needed
from .tiling import Level, Tiling

# Turns. The pipeline and the store work in order, so a part is there only well into the next turn.
SLACK = 2


class Turns(NamedTuple):
    parts: tuple[int, int]  # of each nest, in one block
    rates: tuple[int, int]  # the parts of each in one turn
    lead: int  # the second's parts of turn t need `lead + t * rates[0]` of the first's
    shared: int  # the turns in which both run


def lrm_for_both(pair: Sequence[Tiling], kind: Kind) -> Count:
    return sum(lrm_needed(each, each.lrm_bytes, kind) for each in pair)


def _parts(tiling: Tiling, staged: Collection[int]) -> int:
    """A part reads its own inputs, unless they are read once for all."""
    visits = (tiling.visits[tiling.staging_level(step)] for step in staged)
    return int(min([tiling.visits[Level.TILE], *(each for each in visits if each > 1)]))


def _loops(tiling: Tiling, parts: int) -> dict[int, tuple[int, int]]:
    """Those around a part, outermost first: for each dim, the trips and what one covers."""
    nest, positions, found = tiling.nest, list(tiling.position_loops), dict[int, tuple[int, int]]()
    positions.insert(tiling.outside, nest.channel)
    for dim in (*nest.with_role(Role.OUTER), *positions):
        slab = tiling.slab if dim == nest.channel else 1
        if prod(trips for trips, _ in found.values()) < parts:
            found[dim] = tiling.trips[dim] // slab, tiling.width(dim) * slab
    return found


def _spans(cascade: Cascade, tiling: Tiling, parts: int) -> list[tuple[Array, Array]]:
    """For each dim, its first and last place in each part, as in the first block. Tiles count whole."""
    loops, ranges, found = _loops(tiling, parts), cascade.ranges[tiling.nest], []
    counters = np.unravel_index(np.arange(parts), [1, *(trips for trips, _ in loops.values())])
    counter_of = dict(zip(loops, counters[1:], strict=True))
    for dim, trips in enumerate(tiling.trips):
        width = loops[dim][1] if dim in loops else trips * tiling.width(dim)
        first = counter_of.get(dim, counters[0]) * width + (ranges[dim].low if dim in ranges else 0)
        found.append((first, first + width - 1))
    return found


def _needed(cascade: Cascade, first: Tiling, second: Tiling, parts: Sequence[int]) -> Array:
    """For each part of the second nest, how many of the first's must be stored."""
    spans, ranges = _spans(cascade, second, parts[1]), cascade.ranges[first.nest]
    reached = np.zeros((len(first.sizes), parts[1]), np.int64)
    for dim, step, axis in reads_by_dim(first.nest, second.nest):
        index = second.nest.accesses[step].index[axis]
        last = index.offset + sum(stride * spans[own][stride > 0] for own, stride in index.steps)
        place = last // index.divisor - (ranges[dim].low if dim in ranges else 0)
        reached[dim] = np.maximum(reached[dim], place)
    number = np.zeros(parts[1], np.int64)
    for dim, (trips, width) in _loops(first, parts[0]).items():
        number = number * trips + np.minimum(reached[dim] // width, trips - 1)
    return number + 1


def turns_of(
    cascade: Cascade, tilings: Sequence[Tiling], staged: Sequence[Collection[int]]
) -> Turns:
    """`staged` are the steps of each of the two whose tensors lie in external memory."""
    first, second = map(_parts, tilings, staged)
    rates = max(1, round(first / second)), max(1, round(second / first))
    needed = _needed(cascade, tilings[0], tilings[1], (first, second))
    lead = int((needed - np.arange(second) // rates[1] * rates[0]).max())
    # The second nest ends last, as what follows waits for its last store.
    count = min((first - lead) // rates[0] - (SLACK - 1), (second - 1) // rates[1])
    return Turns((first, second), rates, lead, max(0, count))
