"""Tilings for two nests that are interleaved: a product on the matrix unit, and a neighbour that needs other engines.

Both are cut into the same parts, so that they take turns one for one.
"""

from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from ....isa.costs import Count, Machine, ceil_div
from ....isa.kinds import kind_of
from ....isa.types import Array
from ...check.tilings import tile_rules
from ...cost.interleaved import Loaded, pair_bounds
from ...cost.kinds.matrix import effort
from ...nests.ir import Nest
from ...nests.signatures import signature
from ...plan.cascade import Cascade
from ...plan.interleaving import lrm_for_both
from ...plan.kinds.matrix import suits_matrix_unit
from ...plan.slots import Unit, engines_of
from ...plan.tiling import Level, Tiling
from ..kinds.matrix import best_fold, gains_by_halves, position_tiles, usual_units, whole_pieces
from ..nests.frontier import Contenders, Costed, Frontier
from ..nests.tilings import Search

Sizes = tuple[int, ...]
_PERCENTS = (45, 55, 64, 72, 80, 88)  # of a depthwise layer, for the vector unit
_CHANNEL_TILES = (1, 2, 4, 8)  # in one part, of the nest that is not the product
_DOUBT = 0.03  # of a pair's estimate, which a gain must pass: the estimates' median error


def may_gain(first: Nest, second: Nest, machine: Machine) -> bool:
    """Whether just one of them needs the matrix unit all the time, and the second reads the first."""
    products = [nest for nest in (first, second) if nest.is_product]
    return (
        kind_of(machine).shares_lrm
        and len(products) == 1
        and bool(products[0].weights)
        and suits_matrix_unit(products[0])
        and len(first.positions) == len(second.positions) > 0
        and first.output.view.buffer in second.reads
    )


def _batch(
    nest: Nest, sizes: Sizes, trips: Array, n: Array, unit: Unit, fold: int, machine: Machine
) -> Tiling:
    """`trips` has a row for each of the last three dims of positions. Each sum is one tile."""
    tile: list[Count] = [size if dim in nest.reduced else 1 for dim, size in enumerate(sizes)]
    for dim, count in zip(reversed(nest.positions), trips[::-1], strict=False):
        grain = fold if dim == nest.positions[-1] else 1
        tile[dim] = ceil_div(sizes[dim] // grain, count) * grain
    tile[nest.channel] = n
    engines, ones = engines_of(nest, kind_of(machine), unit), np.ones(len(n), np.int64)
    batch = Tiling(nest, sizes, engines, tuple(tile), ones, unit=unit, fold=fold)
    return replace(batch, halves=gains_by_halves(batch, machine))


def _units(nest: Nest, sizes: Sizes, machine: Machine, may_fold: bool) -> list[tuple[Unit, int]]:
    """Each with its fold."""
    if not nest.is_product:
        shares = suits_matrix_unit(nest) and nest.weights
        return [(Unit.VECTOR, 1), *[(Unit.BOTH, 1)] * bool(shares)]
    fold = best_fold(nest, sizes, machine) if may_fold else 1
    return [
        *((unit, 1) for unit in usual_units(nest, sizes, machine)),
        *[(Unit.MATRIX, fold)] * (fold > 1),
    ]


def _alike(
    nests: Sequence[Nest], sizes: Sequence[Sizes], machine: Machine
) -> Iterator[tuple[Tiling, Tiling]]:
    """By channels, where the second works on each by itself. Else by positions, with all channels in a part."""
    first, second = nests
    channels = [own[nest.channel] for nest, own in zip(nests, sizes, strict=True)]
    by_channels = not second.is_product and channels[0] == channels[1]
    z, y, x = ([1, 1] + [sizes[1][dim] for dim in second.positions])[-3:]
    cuts = np.unique(ceil_div(np.array((z, y, x)), position_tiles((z, y, x), machine)), axis=0)
    widths = whole_pieces(channels[0], machine.array_cols) if by_channels else _CHANNEL_TILES
    choices = (
        _units(n, own, machine, not by_channels) for n, own in zip(nests, sizes, strict=True)
    )
    for units in product(*choices):
        percents = _PERCENTS if any(unit is Unit.BOTH for unit, _ in units) else (0,)
        cut, width, percent = (g.ravel() for g in np.meshgrid(range(len(cuts)), widths, percents))
        pair = []
        for nest, own, size, (unit, fold) in zip(nests, sizes, channels, units, strict=True):
            n = width if by_channels else ceil_div(size, width ** (not nest.is_product))
            batch = _batch(nest, own, cuts[cut].T, n, unit, fold, machine)
            slab = np.ones_like(n) if by_channels else batch.trips[nest.channel]
            pair.append(
                replace(batch, slab=slab, vector_percent=percent if unit is Unit.BOTH else 0)
            )
        yield pair[0], pair[1]


def _candidates(
    nests: Sequence[Nest], sizes: Sequence[Sizes], machine: Machine
) -> list[list[Loaded]]:
    found = []
    for pair in _alike(nests, sizes, machine):
        legal = lrm_for_both(pair, kind_of(machine)) <= machine.lrm_size
        legal &= pair[0].visits[Level.TILE] == pair[1].visits[Level.TILE]
        for rule in (rule for tiling in pair for rule in tile_rules(tiling, machine)):
            legal &= rule.holds
        if len(kept := np.flatnonzero(legal)):
            held = (
                replace(t.some(kept), slab=t.slab[None, kept], streamed=np.array([[False]]))
                for t in pair
            )
            found.append([Loaded.of(tiling, machine) for tiling in held])
    return found


def _contenders(
    cascade: Cascade, nests: Sequence[Nest], external: Sequence[Collection[int]], search: Search
) -> tuple[Contenders, list[Tiling]]:
    """With the second's batch for each of the first's."""
    sizes, machine = tuple(map(cascade.sizes, nests)), search.machine
    key, find = (
        (*map(signature, nests), sizes, search.array),
        partial(_candidates, nests, sizes, machine),
    )
    is_staged = any(step <= nests[0].reduction for step in external[0])
    firsts, seconds = list[Costed](), list[Tiling]()
    for first, second in search.cache.candidates.get(key, find):
        busy = sum(each.alone.cycles * effort(each.tiling) for each in (first, second))
        for level in (Level.TILE, Level.WHOLE)[: 1 + is_staged]:
            staged = first._replace(tiling=first.tiling.at_level(level))
            bounds = pair_bounds((staged, second), external, cascade.holds_constants, machine)
            weighted = search.busy_weight * (busy + bounds.channel_cycles) + _DOUBT * bounds.working
            firsts.append(Costed(staged.tiling, bounds, weighted, 0))
            seconds.append(second.tiling)
    return Contenders.of(firsts), seconds


def pair_frontiers(
    cascade: Cascade, number: int, external: Sequence[tuple[int, ...]], search: Search
) -> tuple[Frontier, Frontier] | None:
    """For nest `number` and the next, each with the costs of both. None if the search has no such tilings, or is not free."""
    first, second = nests = cascade.nests[number : number + 2]
    if not (
        may_gain(first, second, search.machine) and search.given.nests.keys().isdisjoint(nests)
    ):
        return None
    key = (*map(signature, nests), *map(cascade.sizes, nests), *external, cascade.holds_constants)
    if key not in search.shared:
        search.shared[key] = _contenders(cascade, nests, external, search)
    contenders, seconds = search.shared[key]
    room = search.machine.l2m_size - sum(b.size for b in {*first.tensors, *second.tensors})
    if (key, room) not in search.frontiers:
        search.frontiers[key, room] = contenders.frontier(room, search.machine)
    frontier = search.frontiers[key, room]
    return (frontier, replace(frontier, batches=seconds)) if frontier else None


def sharing_lrm(
    cascade: Cascade, number: int, external: Sequence[tuple[int, ...]], search: Search
) -> list[Frontier]:
    """For two nests that a schedule interleaves: each by itself, in as near to half of LRM as both allow."""
    size = search.machine.lrm_size

    def within(side: int, share: int) -> Frontier:
        nest = cascade.nests[number + side]
        return search.with_lrm(max(1, share)).frontier(
            nest, external[side], cascade.sizes(nest), True
        )

    shares = [size // 2, size - size // 2]
    if cramped := [side for side in (0, 1) if not within(side, shares[side])]:
        side = cramped[0]
        least = bisect(range(size), False, shares[side], key=lambda own: bool(within(side, own)))
        shares[side], shares[1 - side] = least, size - least
    return list(map(within, (0, 1), shares))
